//! The shapes of the wire types, as constant data from which a schema can be written.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub trait Described {
    const SHAPE: Shape;
}

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Any,
    Null,
    Boolean,
    /// With OpenAPI's name for its range.
    Integer(&'static str),
    Number,
    Text,
    /// RFC 3339.
    Time,
    Base64,
    Word(&'static [&'static str]),
    Nullable(&'static Shape),
    List(&'static Shape),
    Map(&'static Shape),
    Either(&'static Shape, &'static Shape),
    /// Behind a function, since an object may hold others of its kind.
    Object(fn() -> &'static Object),
}

#[derive(Debug)]
pub struct Object {
    pub name: &'static str,
    /// The lines of its comment.
    pub docs: &'static [&'static str],
    /// One for each field. They are apart from those, as that is how serde takes them.
    pub keys: &'static [&'static str],
    pub fields: &'static [Field],
}

impl Object {
    /// Each field, with its key.
    pub fn members(&self) -> impl Iterator<Item = (&'static str, &'static Field)> + use<> {
        self.keys.iter().copied().zip(self.fields)
    }
}

#[derive(Debug)]
pub struct Field {
    pub docs: &'static [&'static str],
    pub if_empty: IfEmpty,
    pub shape: Shape,
}

/// How a field is written while it has its default.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfEmpty {
    Shown,
    Absent,
    Null,
}

macro_rules! described {
    ($($type:ty $(where $inner:ident)? => $shape:expr,)*) => {$(
        impl$(<$inner: Described>)? Described for $type {
            const SHAPE: Shape = $shape;
        }
    )*};
}

described! {
    Value => Shape::Any,
    () => Shape::Null,
    bool => Shape::Boolean,
    u16 => Shape::Integer("uint16"),
    u32 => Shape::Integer("uint32"),
    u64 => Shape::Integer("uint64"),
    usize => Shape::Integer("uint64"),
    i32 => Shape::Integer("int32"),
    i64 => Shape::Integer("int64"),
    f64 => Shape::Number,
    String => Shape::Text,
    jiff::Timestamp => Shape::Time,
    model::call::Data => Shape::Base64,
    model::Secrets => Shape::Map(&Shape::Text),
    Map<String, Value> => Shape::Map(&Shape::Any),
    Option<T> where T => Shape::Nullable(&T::SHAPE),
    Vec<T> where T => Shape::List(&T::SHAPE),
    BTreeMap<String, T> where T => Shape::Map(&T::SHAPE),
}
