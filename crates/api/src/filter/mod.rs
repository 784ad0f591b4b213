//! The expressions of the `filter` parameter, such as `Status == "running" and "dc1" in Datacenters`.

mod evaluate;
mod parse;
#[cfg(test)]
mod tests;
mod token;

use std::str::FromStr;

use dialect::pattern::Regex;
use serde_json::Value;

pub const MAX_BYTES: usize = 4096;

/// Of parentheses, `not`, `any` and `all`.
pub const MAX_DEPTH: usize = 32;

/// How many times one expression may use `matches`, as each is compiled.
pub const MAX_PATTERNS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the filter is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("invalid filter, at byte {offset}: {message}")]
    Syntax { offset: usize, message: String },
    #[error("cannot filter on {selector}: {message}")]
    Mismatch { selector: String, message: String },
}

#[derive(Debug, Clone)]
pub struct Filter(Expression);

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        parse::parse(text).map(Self)
    }
}

impl Filter {
    /// Fails if the filter names a field that `object` does not have, or tests a value in a way
    /// that does not suit its type. Below the top level, what is missing counts as null.
    pub fn matches(&self, object: &Value) -> Result<bool, Error> {
        evaluate::Scope::new(object).holds(&self.0)
    }
}

#[derive(Debug, Clone)]
enum Expression {
    Or(Vec<Self>),
    And(Vec<Self>),
    Not(Box<Self>),
    Test(Selector, Test),
    Each(Box<Each>),
}

/// The steps from the object, or from a name that `any` or `all` binds, to a value.
#[derive(Debug, Clone)]
struct Selector {
    first: String,
    rest: Vec<String>,
}

#[derive(Debug, Clone)]
enum Test {
    Equals(String),
    Contains(String),
    Matches(Regex),
    IsEmpty,
    IsNil,
}

/// `any COLLECTION as NAME { BODY }`, or `all`.
#[derive(Debug, Clone)]
struct Each {
    all: bool,
    collection: Selector,
    /// With `as KEY, NAME`, the name for the index or key. Without it, `name` is a map's key.
    key: Option<String>,
    name: String,
    body: Expression,
}
