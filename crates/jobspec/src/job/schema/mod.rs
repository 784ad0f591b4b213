//! The job specification as tables: each block's fields, their JSON keys and their types.
//!
//! A key in lower case is not Nomad's: it holds a shorthand until the block's `finish` rewrites it.

mod job;
mod policy;
mod service;
mod task;

pub use job::JOB;

use crate::hcl2::{Budget, Outcome};

pub type Object = serde_json::Map<String, serde_json::Value>;

/// A field's name in HCL, its key in JSON, and its type.
pub type Field = (&'static str, &'static str, Kind);

type Finish = fn(&mut Object, &Budget) -> Outcome<()>;

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Integer,
    /// An integer that is not negative.
    Natural,
    Bool,
    /// A string such as `"30s"`, or a number of nanoseconds.
    Duration,
    /// A string such as `"10GiB"`, as whole mebibytes, rounded up.
    Size,
    Texts,
    Integers,
    /// Strings under free keys, written as a block or as an attribute.
    TextMap,
    /// Lists of strings under free keys, written either way too.
    TextsMap,
    /// A block that only a driver or plugin understands.
    Opaque,
    /// A block that appears at most once.
    One(&'static Schema),
    /// Blocks that make a list.
    Many(&'static Schema),
    /// Blocks that make a map by their labels.
    Keyed(&'static Schema),
}

pub struct Schema {
    pub fields: &'static [Field],
    /// The keys that take the block's label. With none, the block has no label.
    pub label_keys: &'static [&'static str],
    pub required: Option<&'static str>,
    pub finish: Option<Finish>,
}

impl Schema {
    const fn of(fields: &'static [Field]) -> Self {
        Self { fields, label_keys: &[], required: None, finish: None }
    }

    const fn labelled(self, label_keys: &'static [&'static str]) -> Self {
        Self { label_keys, ..self }
    }

    const fn requiring(self, name: &'static str) -> Self {
        Self { required: Some(name), ..self }
    }

    const fn finished_by(self, finish: Finish) -> Self {
        Self { finish: Some(finish), ..self }
    }
}
