//! Nomad's older HCL, or JSON, as one located tree.
//!
//! Labels become nesting, so `plugin "exec" { a = 1 }` and `{"plugin": {"exec": {"a": 1}}}` are
//! the same tree. Read it through [`Body`].

mod body;
pub(crate) mod json;
mod syntax;

pub use body::Body;
pub(crate) use body::elements;

use crate::source::Quoting;
use crate::{Diagnostics, Location, Source};

/// A whole file.
#[derive(Clone, Debug)]
pub struct Document {
    pub root: Node,
}

impl Document {
    /// A reader of the file's top level.
    pub fn body(&self) -> Body<'_> {
        Body::new(self.root.location.clone(), String::new(), self.root.items())
    }
}

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub location: Location,
}

impl Node {
    /// The entries of an object; any other value has none.
    pub fn items(&self) -> &[Item] {
        match &self.value {
            Value::Object(items) => items,
            _ => &[],
        }
    }

    /// The value without its places. Of a repeated key, the last value wins.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Integer(number) => (*number).into(),
            Value::Float(number) => (*number).into(),
            Value::String(text) => text.as_str().into(),
            Value::List(nodes) => nodes.iter().map(Self::to_json).collect(),
            Value::Object(items) => {
                items.iter().map(|item| (&item.key, item.node.to_json())).collect()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String(String),
    List(Vec<Node>),
    /// Entries in the order written. A key may repeat.
    Object(Vec<Item>),
}

/// One entry of an object.
#[derive(Clone, Debug)]
pub struct Item {
    pub key: String,
    /// Where the key was written.
    pub location: Location,
    pub node: Node,
}

/// Reads a file as JSON if it starts with a brace, and as HCL1 otherwise.
pub fn parse(source: Source) -> Result<Document, Diagnostics> {
    parse_with(&source, Quoting::Allowed)
}

pub(crate) fn parse_with(source: &Source, quoting: Quoting) -> Result<Document, Diagnostics> {
    let file = source.decode_with(quoting)?;
    let root = if file.looks_like_json() { json::parse(&file) } else { syntax::parse(&file) }?;
    Ok(Document { root })
}
