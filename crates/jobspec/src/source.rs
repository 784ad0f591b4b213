//! Files as they were saved, their text, and places in that text.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Diagnostic;
use crate::limits::MAX_FILE_BYTES;
use crate::scanner::Scanner;

/// A file's bytes, and the name to show in its errors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Source {
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into() }
    }

    /// The file's text, with no byte order mark and with LF line ends.
    pub fn text(&self) -> Result<String, Diagnostic> {
        self.text_with(Quoting::Allowed)
    }

    fn text_with(&self, quoting: Quoting) -> Result<String, Diagnostic> {
        self.check_size()?;
        let text = match self.bytes.as_slice() {
            [0xFF, 0xFE, rest @ ..] => self.utf16(rest, u16::from_le_bytes),
            [0xFE, 0xFF, rest @ ..] => self.utf16(rest, u16::from_be_bytes),
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => self.utf8(rest, quoting),
        }?;
        Ok(with_plain_line_ends(&text))
    }

    pub(crate) fn check_size(&self) -> Result<(), Diagnostic> {
        if self.bytes.len() > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(self.error(&format!("the file is larger than the limit of {limit} MiB")));
        }
        Ok(())
    }

    pub(crate) fn decode(&self) -> Result<Arc<File>, Diagnostic> {
        self.decode_with(Quoting::Allowed)
    }

    pub(crate) fn decode_with(&self, quoting: Quoting) -> Result<Arc<File>, Diagnostic> {
        Ok(self.file(self.text_with(quoting)?, quoting))
    }

    fn file(&self, text: String, quoting: Quoting) -> Arc<File> {
        Arc::new(File { name: self.name.clone(), text, quoting })
    }

    fn utf8(&self, bytes: &[u8], quoting: Quoting) -> Result<String, Diagnostic> {
        str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let file = self.file(String::from_utf8_lossy(bytes).into_owned(), quoting);
            file.at(error.valid_up_to()..error.valid_up_to())
                .error("the file is not valid UTF-8")
                .with_help("save it as UTF-8")
        })
    }

    fn utf16(&self, bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Diagnostic> {
        let (pairs, odd_byte) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        match text {
            Ok(text) if odd_byte.is_empty() => Ok(text),
            _ => Err(self.error("the file is not valid UTF-16")),
        }
    }

    fn error(&self, message: &str) -> Diagnostic {
        Diagnostic::new(format!("{}: {message}", self.name))
    }
}

/// A line may end in LF after any number of CRs. A CR alone is text, unless most lines end so: the
/// first comment would then run to the end of the file.
fn with_plain_line_ends(text: &str) -> String {
    let lines = text.split_inclusive('\n').flat_map(|line| match line.strip_suffix('\n') {
        Some(line) => [line.trim_end_matches('\r'), "\n"],
        None => [line, ""],
    });
    let text = String::from_iter(lines);
    let [returns, feeds] = ['\r', '\n'].map(|end| text.matches(end).count());
    if returns > feeds { text.replace('\r', "\n") } else { text }
}

/// Whether errors may show a file's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    Allowed,
    /// The file may hold secrets, and once it is malformed there is no telling on which lines.
    Forbidden,
}

/// Decoded text, shared by every location in it.
pub(crate) struct File {
    pub name: String,
    pub text: String,
    pub quoting: Quoting,
}

impl File {
    pub fn new(name: &str, text: String) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), text, quoting: Quoting::Allowed })
    }

    pub fn at(self: &Arc<Self>, span: Range<usize>) -> Location {
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.floor_char_boundary(span.end).max(start);
        Location { file: Arc::clone(self), span: start..end, may_hold_secret: false }
    }

    /// Whether this is a JSON object, as no HCL file starts with a brace.
    pub fn looks_like_json(self: &Arc<Self>) -> bool {
        let mut scanner = Scanner::new(self);
        scanner.skip_blank(true).is_ok() && scanner.sees("{")
    }
}

/// A stretch of a file. It displays as `FILE:LINE:COLUMN`.
#[derive(Clone)]
pub struct Location {
    file: Arc<File>,
    span: Range<usize>,
    may_hold_secret: bool,
}

impl Location {
    /// An error that points here.
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), location: Some(self.clone()), help: None }
    }

    /// The same place, whose line no error shows.
    #[must_use]
    pub fn unquoted(self) -> Self {
        Self { may_hold_secret: true, ..self }
    }

    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.file.text[..self.span.start].matches('\n').count() + 1
    }

    /// The column in characters, counted from 1.
    pub fn column(&self) -> usize {
        self.split_line().0.chars().count() + 1
    }

    /// Like [`Self::error`], in the shape that `map_err` takes.
    pub(crate) fn blame(&self) -> impl Fn(String) -> Diagnostic {
        |message| self.error(message)
    }

    pub(crate) fn is_in_json(&self) -> bool {
        self.file.looks_like_json()
    }

    /// A job file may hold a registry's password, and errors end up in the logs of pipelines.
    pub(crate) fn is_quotable(&self) -> bool {
        let (before, after) = self.split_line();
        self.file.quoting == Quoting::Allowed
            && !self.may_hold_secret
            && ![before, after].concat().to_ascii_lowercase().contains("password")
    }

    pub(crate) fn text(&self) -> &str {
        &self.file.text[self.span.clone()]
    }

    /// The first line, cut where this location starts.
    pub(crate) fn split_line(&self) -> (&str, &str) {
        let (before, after) = self.file.text.split_at(self.span.start);
        (before.rsplit('\n').next().unwrap_or(""), after.split('\n').next().unwrap_or(""))
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.span == other.span
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.file.name, self.line(), self.column())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
