//! Why a template gave no text, and where.

use std::fmt::{self, Display};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    pub message: String,
}

/// The first thing that a rendering lacked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub line: usize,
    pub column: usize,
    pub reason: String,
}

impl Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}: {}", self.line, self.column, self.reason)
    }
}

impl From<Error> for Wait {
    fn from(Error { line, column, message }: Error) -> Self {
        Self { line, column, reason: message }
    }
}

pub(crate) type Fallible<T> = Result<T, Fault>;

/// An error on its way out. Its message holds names from the template and kinds of values, and
/// never a value, which might be a secret.
#[derive(Debug)]
pub(crate) struct Fault {
    /// An offset in the source. The innermost action or call sets it.
    pub at: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at: Some(at), message: message.into() }
    }

    pub fn or_at(self, at: usize) -> Self {
        Self { at: self.at.or(Some(at)), ..self }
    }

    /// Says which function failed, unless the fault is from a template that it ran.
    pub fn in_call(self, name: &str, at: usize) -> Self {
        if self.at.is_some() { self } else { Self::new(at, format!("{name}: {}", self.message)) }
    }

    pub fn locate(self, source: &str) -> Error {
        let before = source.get(..self.at.unwrap_or(0)).unwrap_or(source);
        let last_line = before.rsplit('\n').next().unwrap_or(before);
        let (line, column) = (before.matches('\n').count() + 1, last_line.chars().count() + 1);
        Error { line, column, message: self.message }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { at: None, message }
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}
