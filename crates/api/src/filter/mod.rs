//! The expressions of the `filter` parameter, such as `Status == "running" and "dc1" in Datacenters`.

mod evaluate;
mod parse;
#[cfg(test)]
mod tests;
mod token;

use std::cell::Cell;
use std::str::FromStr;

use dialect::pattern::Regex;
use serde_json::Value;

pub const MAX_BYTES: usize = 4096;

/// Of parentheses, `not`, `any` and `all`.
pub const MAX_DEPTH: usize = 32;

/// How many times one expression may use `matches`, as each is compiled.
pub const MAX_PATTERNS: usize = 16;

/// What one filter may spend on `matches`. A step is a byte of text at one place in a pattern.
const MAX_STEPS: usize = 500_000_000;

/// Each object adds this much, so that a plain pattern gets through a list of any length.
const STEPS_PER_OBJECT: usize = 10_000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the filter is longer than {MAX_BYTES} bytes")]
    TooLong,
    #[error("invalid filter, at byte {offset}: {message}")]
    Syntax { offset: usize, message: String },
    #[error("cannot filter on {selector}: {message}")]
    Mismatch { selector: String, message: String },
    #[error(
        "`matches` needs more than its limit of {MAX_STEPS} steps and {STEPS_PER_OBJECT} for each \
         object: use a shorter pattern or `contains`, or put a cheaper test before it"
    )]
    TooCostly,
}

/// It serves one request, as all its searches share a budget.
#[derive(Debug, Clone)]
pub struct Filter {
    expression: Expression,
    steps_left: Cell<usize>,
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::TooLong);
        }
        Ok(Self { expression: parse::parse(text)?, steps_left: Cell::new(MAX_STEPS) })
    }
}

impl Filter {
    /// Fails if the filter names a field that `object` does not have, or tests a value in a way
    /// that does not suit its type. Below the top level, what is missing counts as null.
    pub fn matches(&self, object: &Value) -> Result<bool, Error> {
        self.steps_left.set(self.steps_left.get().saturating_add(STEPS_PER_OBJECT));
        evaluate::Scope::new(object, &self.steps_left).holds(&self.expression)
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
    /// `width` is the steps that each byte may take.
    Matches {
        regex: Regex,
        width: usize,
    },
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
