//! Errors that show their place, the text there, and a likely fix.

use std::fmt;

use crate::Location;
use crate::limits::MAX_DIAGNOSTICS;

/// How much of a long line is shown on each side of the place, so that it fits a terminal.
const CONTEXT_CHARACTERS: usize = 70;

/// Messages quote the input; past this length a quotation helps nobody.
const MESSAGE_CHARACTERS: usize = 1000;

/// One error.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub message: String,
    pub location: Option<Location>,
    pub help: Option<String>,
}

impl Diagnostic {
    /// An error that belongs to no place in a file.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, help: None }
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds a "did you mean" if one of `known` is close to `typed`.
    pub fn suggesting<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match api::suggest::nearest(typed, known) {
            Some(name) => self.with_help(format!("did you mean {name:?}?")),
            None => self,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = printable(self.message.chars().take(MESSAGE_CHARACTERS));
        match &self.location {
            Some(location) if location.is_quotable() => {
                write!(formatter, "{location}: {message}\n{}", excerpt(location))?;
            }
            Some(location) => write!(formatter, "{location}: {message}")?,
            None => formatter.write_str(&message)?,
        }
        self.help.iter().try_for_each(|help| write!(formatter, "\n  {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// The source line, and under it a row of carets.
fn excerpt(location: &Location) -> String {
    let (before, after) = location.split_line();
    let hidden = before.chars().count().saturating_sub(CONTEXT_CHARACTERS);
    let before = printable(before.chars().skip(hidden));
    let after = printable(after.chars().take(CONTEXT_CHARACTERS));
    let number = location.line().to_string();
    let gutter = " ".repeat(number.len());
    let padding = " ".repeat(before.chars().count());
    let carets = "^".repeat(location.text().chars().take(after.chars().count()).count().max(1));
    format!("  {number} | {before}{after}\n  {gutter} | {padding}{carets}")
}

/// Keeps a file's control characters from driving the reader's terminal.
fn printable(text: impl Iterator<Item = char>) -> String {
    text.map(|character| if character.is_control() { ' ' } else { character }).collect()
}

/// One or more errors, in the order in which they were found.
#[derive(Clone, Debug)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Fails with the first errors of `found`, if there are any.
    pub fn check(found: impl IntoIterator<Item = Diagnostic>) -> Result<(), Self> {
        let found: Vec<_> = found.into_iter().take(MAX_DIAGNOSTICS).collect();
        if found.is_empty() { Ok(()) } else { Err(Self(found)) }
    }

    #[must_use]
    pub fn map(self, change: impl FnMut(Diagnostic) -> Diagnostic) -> Self {
        Self(self.0.into_iter().map(change).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.iter().map(Diagnostic::to_string).collect();
        formatter.write_str(&texts.join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}
