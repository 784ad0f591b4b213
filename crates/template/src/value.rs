//! The values that a template handles. They never change, so copies share them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use model::{Timestamp, Variable};

use crate::error::Fallible;

/// About what a value takes in a list or map, apart from its text.
pub const SLOT_BYTES: usize = 48;
/// The least that a map with an entry takes: a tree map's smallest node has room for eleven.
pub const MAP_BYTES: usize = 640;

pub type Entries = BTreeMap<Arc<str>, Value>;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Any bytes, as in Go.
    Text(Arc<[u8]>),
    Time(Timestamp),
    List(Arc<Measured<Vec<Value>>>),
    Map(Arc<Measured<Map>>),
    Record(Arc<Measured<Record>>),
    /// The handle whose methods reach the rendering's scratchpad.
    Scratch,
}

/// A collection that knows what it costs to walk, however much of it is shared.
pub struct Measured<T> {
    inner: T,
    weight: usize,
    depth: usize,
}

impl<T> std::ops::Deref for Measured<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

pub struct Map {
    pub entries: Entries,
    pub holds: Holds,
}

/// A map's type in Go, which decides its methods and what a missing key gives.
pub enum Holds {
    Anything,
    Texts,
    ItemsOf(Arc<Variable>),
}

/// A struct of Go's.
pub struct Record {
    pub fields: Vec<(&'static str, Value)>,
    pub role: Role,
}

pub enum Role {
    Plain,
    /// It prints as its `Path`.
    Metadata,
    /// It stands for its `Value` wherever text is wanted.
    ItemOf(Arc<Variable>),
}

impl Record {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }
}

/// The weight and depth of a collection of `members`, each with the length of its key.
fn measure<'a>(members: impl Iterator<Item = (usize, &'a Value)>) -> (usize, usize) {
    members.fold((SLOT_BYTES, 1), |(weight, depth), (key, value)| {
        (weight.saturating_add(key).saturating_add(value.weight()), depth.max(value.depth() + 1))
    })
}

impl Value {
    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        let inner: Vec<Self> = items.into_iter().map(Into::into).collect();
        let (weight, depth) = measure(inner.iter().map(|item| (0, item)));
        Self::List(Arc::new(Measured { inner, weight, depth }))
    }

    pub fn map_of(holds: Holds, entries: Entries) -> Self {
        let (weight, depth) = measure(entries.iter().map(|(key, value)| (key.len(), value)));
        Self::Map(Arc::new(Measured { inner: Map { entries, holds }, weight, depth }))
    }

    pub fn text_map(entries: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let entries = entries.into_iter();
        let entries = entries.map(|(key, text)| (key.as_ref().into(), text.as_ref().into()));
        Self::map_of(Holds::Texts, entries.collect())
    }

    pub fn record(role: Role, fields: Vec<(&'static str, Self)>) -> Self {
        let (weight, depth) = measure(fields.iter().map(|(_, value)| (0, value)));
        Self::Record(Arc::new(Measured { inner: Record { fields, role }, weight, depth }))
    }

    /// Its size in bytes if nothing in it were shared.
    pub fn weight(&self) -> usize {
        match self {
            Self::Text(text) => SLOT_BYTES + text.len(),
            Self::List(list) => list.weight,
            Self::Map(map) => map.weight,
            Self::Record(record) => record.weight,
            _ => SLOT_BYTES,
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Map(map) => map.depth,
            Self::Record(record) => record.depth,
            _ => 0,
        }
    }

    /// The memory that only this value holds, which for a function's result is what it allocated.
    pub fn unshared_bytes(&self) -> usize {
        let member = |value: &Self| SLOT_BYTES + value.unshared_bytes();
        match self {
            Self::Text(text) if Arc::strong_count(text) == 1 => text.len(),
            Self::List(list) if Arc::strong_count(list) == 1 => list.iter().map(member).sum(),
            Self::Map(map) if Arc::strong_count(map) == 1 => {
                let entries =
                    map.entries.iter().map(|(key, it)| SLOT_BYTES + key.len() + member(it));
                entries.reduce(usize::saturating_add).map_or(0, |bytes| bytes.max(MAP_BYTES))
            }
            Self::Record(record) if Arc::strong_count(record) == 1 => {
                record.fields.iter().map(|(_, value)| member(value)).sum()
            }
            _ => 0,
        }
    }

    /// A variable's item as its text, and anything else as it is.
    pub fn plain(&self) -> &Self {
        match self {
            Self::Record(record) if matches!(record.role, Role::ItemOf(_)) => {
                record.get("Value").unwrap_or(self)
            }
            _ => self,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self.plain() { Some(text) } else { None }
    }

    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        self.as_bytes().map(String::from_utf8_lossy)
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Nil => Some(0),
            Self::Text(text) => Some(text.len()),
            Self::List(list) => Some(list.len()),
            Self::Map(map) => Some(map.entries.len()),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(truth) => *truth,
            _ => self.as_float() != Some(0.0) && self.length() != Some(0),
        }
    }

    /// For errors.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "a string",
            Self::Time(_) => "a time",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Record(_) => "a struct",
            Self::Scratch => "the scratchpad",
        }
    }

    /// `None` if either is NaN.
    pub fn compare(&self, other: &Self) -> Fallible<Option<Ordering>> {
        Ok(match (self.plain(), other.plain()) {
            (left @ Self::Nil, right) | (left, right @ Self::Nil) => {
                Some(matches!(right, Self::Nil).cmp(&matches!(left, Self::Nil)))
            }
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Bool(left), Self::Bool(right)) => Some(left.cmp(right)),
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(right)),
            (Self::Time(left), Self::Time(right)) => Some(left.cmp(right)),
            (left, right) => match (left.as_float(), right.as_float()) {
                (Some(left), Some(right)) => left.partial_cmp(&right),
                _ => Err(format!("cannot compare {} with {}", left.kind(), right.kind()))?,
            },
        })
    }
}

/// Deep, and false for values of different kinds.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self.plain(), other.plain()) {
            (Self::List(left), Self::List(right)) => left.inner == right.inner,
            (Self::Map(left), Self::Map(right)) => left.entries == right.entries,
            (Self::Record(left), Self::Record(right)) => left.fields == right.fields,
            (left, right) => matches!(left.compare(right), Ok(Some(Ordering::Equal))),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => |$it:ident| $value:expr,)*) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

conversions! {
    bool => |it| Self::Bool(it),
    i64 => |it| Self::Int(it),
    u16 => |it| Self::Int(it.into()),
    u64 => |it| Self::Int(it.try_into().unwrap_or(i64::MAX)),
    usize => |it| Self::Int(it.try_into().unwrap_or(i64::MAX)),
    f64 => |it| Self::Float(it),
    &[u8] => |it| Self::Text(it.into()),
    Vec<u8> => |it| Self::Text(it.into()),
    &str => |it| it.as_bytes().into(),
    &String => |it| it.as_bytes().into(),
    String => |it| it.into_bytes().into(),
    Entries => |it| Self::map_of(Holds::Anything, it),
    &Value => |it| it.clone(),
}
