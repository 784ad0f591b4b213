//! Values. They share their parts, and each knows its full size and depth, so that limits are
//! checked without walking it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;
use unicode_normalization::UnicodeNormalization;

use super::Outcome;
use super::number::Number;

/// The memory of one value, apart from what it points to.
pub const VALUE_BYTES: usize = 32;

/// About one node of a `BTreeMap`, which even a map of one entry takes.
pub const MAPPING_BYTES: usize = 512;

/// The most that a float takes as text, since it is never written with an exponent.
const FLOAT_TEXT_BYTES: usize = 330;

pub type Entries = BTreeMap<Rc<str>, Value>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Bool(bool),
    Number(Number),
    String(Rc<str>),
    Sequence(SequenceKind, Rc<Measured<Vec<Value>>>),
    Mapping(MappingKind, Rc<Measured<Entries>>),
    Null,
}

/// The elements of a list or a set have one type; those of a tuple need not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SequenceKind {
    Tuple,
    List,
    Set,
}

/// The values of a map have one type; those of an object need not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MappingKind {
    Object,
    Map,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Measured<T> {
    pub items: T,
    size: usize,
    depth: usize,
}

/// In Unicode's composed form, as all of HCL's strings and keys are.
pub fn composed(text: &str) -> Rc<str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() }
}

impl Value {
    pub fn string(text: impl AsRef<str>) -> Self {
        Self::String(composed(text.as_ref()))
    }

    pub fn integer(integer: usize) -> Self {
        Self::Number(Number::Integer(integer as i128))
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(SequenceKind::Tuple, items)
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(SequenceKind::List, items)
    }

    pub fn sequence(kind: SequenceKind, items: impl IntoIterator<Item = Value>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        if kind == SequenceKind::Set && items.len() > 1 {
            items.sort_by_cached_key(|item| {
                let mut contents = String::new();
                item.write_contents(&mut contents);
                (contents, item.clone())
            });
            items.dedup();
        }
        let size = items.iter().map(Value::size).fold(VALUE_BYTES, usize::saturating_add);
        let depth = items.iter().map(Value::depth).max().unwrap_or(0) + 1;
        Self::Sequence(kind, Rc::new(Measured { items, size, depth }))
    }

    pub fn object(items: Entries) -> Self {
        Self::mapping(MappingKind::Object, items)
    }

    pub fn mapping(kind: MappingKind, items: Entries) -> Self {
        let sizes = items.iter().flat_map(|(key, value)| [VALUE_BYTES + key.len(), value.size()]);
        let size = sizes.fold(MAPPING_BYTES, usize::saturating_add);
        let depth = items.values().map(Value::depth).max().unwrap_or(0) + 1;
        Self::Mapping(kind, Rc::new(Measured { items, size, depth }))
    }

    /// About the memory that a copy with no shared parts would take.
    pub fn size(&self) -> usize {
        match self {
            Self::String(text) => VALUE_BYTES + text.len(),
            Self::Number(Number::Float(_)) => FLOAT_TEXT_BYTES,
            Self::Sequence(_, sequence) => sequence.size,
            Self::Mapping(_, mapping) => mapping.size,
            _ => VALUE_BYTES,
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Sequence(_, sequence) => sequence.depth,
            Self::Mapping(_, mapping) => mapping.depth,
            _ => 0,
        }
    }

    /// Nomad orders the collections in a set by their contents as text, so `[10]` precedes `[2]`.
    fn write_contents(&self, text: &mut String) {
        let write = |item: &Value| {
            match item {
                Self::String(string) => text.extend(["\"", &**string, "\""]),
                Self::Bool(_) | Self::Number(_) => text.extend(item.to_text().as_deref()),
                _ => item.write_contents(text),
            }
            text.push(';');
        };
        match self {
            Self::Sequence(_, sequence) => sequence.items.iter().for_each(write),
            Self::Mapping(_, mapping) => mapping.items.values().for_each(write),
            _ => {}
        }
    }

    /// Says that this value is not what was `wanted`.
    pub fn is_not(&self, wanted: &str) -> String {
        let found = match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Number(number) => return format!("expected {wanted}, found the number {number}"),
            Self::String(text) if text.starts_with("${") => {
                "a reference that has no value until the task runs"
            }
            Self::String(_) => "a string",
            Self::Sequence(SequenceKind::Set, _) => "a set",
            Self::Sequence(..) => "a list",
            Self::Mapping(..) => "a map",
        };
        format!("expected {wanted}, found {found}")
    }

    pub fn to_text(&self) -> Outcome<Rc<str>> {
        match self {
            Self::String(text) => Ok(Rc::clone(text)),
            Self::Number(number) => Ok(number.to_string().into()),
            Self::Bool(flag) => Ok(flag.to_string().into()),
            _ => Err(self.is_not("a string")),
        }
    }

    pub fn to_number(&self) -> Outcome<Number> {
        let number = match self {
            Self::Number(number) => Some(*number),
            Self::String(text) => Number::parse(text),
            _ => None,
        };
        number.ok_or_else(|| self.is_not("a number"))
    }

    pub fn to_integer<T: TryFrom<i128>>(&self) -> Outcome<T> {
        match self.to_number()? {
            Number::Integer(whole) => {
                whole.try_into().map_err(|_| format!("{whole} is out of range"))
            }
            Number::Float(_) => Err(self.is_not("a whole number")),
        }
    }

    pub fn to_bool(&self) -> Outcome<bool> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            Self::String(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::String(text) if matches!(&**text, "false" | "0") => Ok(false),
            _ => Err(self.is_not("true or false")),
        }
    }

    pub fn elements(&self) -> Outcome<&[Value]> {
        match self {
            Self::Sequence(_, sequence) => Ok(&sequence.items),
            _ => Err(self.is_not("a list")),
        }
    }

    pub fn entries(&self) -> Outcome<&Entries> {
        match self {
            Self::Mapping(_, mapping) => Ok(&mapping.items),
            _ => Err(self.is_not("a map")),
        }
    }

    /// Each key and value, as a loop sees them. A set's elements are their own keys.
    pub fn pairs(&self) -> Outcome<Box<dyn Iterator<Item = (Value, Value)> + '_>> {
        Ok(match self {
            Self::Sequence(SequenceKind::Set, set) => {
                Box::new(set.items.iter().map(|item| (item.clone(), item.clone())))
            }
            Self::Sequence(_, list) => {
                Box::new((0..).map(Self::integer).zip(list.items.iter().cloned()))
            }
            Self::Mapping(_, map) => Box::new(
                map.items.iter().map(|(key, item)| (Self::String(Rc::clone(key)), item.clone())),
            ),
            _ => return Err(self.is_not("a list, set or map")),
        })
    }

    /// The element that `self[key]` names.
    pub fn element(&self, key: &Value) -> Outcome<&Value> {
        match self {
            Self::Sequence(SequenceKind::Tuple | SequenceKind::List, list) => {
                let index: i128 = key.to_integer().map_err(|why| format!("list index: {why}"))?;
                let element = usize::try_from(index).ok().and_then(|index| list.items.get(index));
                element.ok_or_else(|| format!("no index {index} in a list of {}", list.items.len()))
            }
            Self::Mapping(_, map) => {
                let key = key.to_text()?;
                map.items.get(&key).ok_or_else(|| format!("this map has no key {key:?}"))
            }
            _ => Err(self.is_not("a list or map to look into")),
        }
    }

    pub fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => {
                Number::parse(&number.to_string()).map_or(Self::Null, Self::Number)
            }
            Json::String(text) => Self::string(text),
            Json::Array(items) => Self::tuple(items.iter().map(Self::from_json)),
            Json::Object(items) => Self::object(
                items.iter().map(|(key, item)| (composed(key), Self::from_json(item))).collect(),
            ),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Number(number) => {
                self.to_integer::<i64>().map_or(number.float().into(), Json::from)
            }
            Self::String(text) => Json::from(&**text),
            Self::Sequence(_, list) => list.items.iter().map(Self::to_json).collect(),
            Self::Mapping(_, map) => {
                map.items.iter().map(|(key, item)| (&**key, item.to_json())).collect()
            }
        }
    }
}
