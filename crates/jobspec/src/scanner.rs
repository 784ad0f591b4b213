//! A cursor over a file's text, with what all three syntaxes share: comments, nesting and errors.

use std::sync::Arc;

use crate::limits::{MAX_NESTING, MAX_PARTS};
use crate::source::File;
use crate::{Diagnostic, Location};

pub(crate) struct Scanner<'a> {
    file: &'a Arc<File>,
    pub offset: usize,
    depth: usize,
    parts: usize,
    /// The start and end of the last space skipped, within a line and across lines. Every level of
    /// a nested expression looks past the same space for an operator.
    skipped: [Option<(usize, usize)>; 2],
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a Arc<File>) -> Self {
        Self { file, offset: 0, depth: 0, parts: 0, skipped: [None; 2] }
    }

    pub fn rest(&self) -> &'a str {
        &self.file.text[self.offset..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn advance(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.offset += character.len_utf8();
        Some(character)
    }

    pub fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        if found {
            self.offset += token.len();
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Diagnostic> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|character| !accept(character)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    /// Skips spaces and comments, and line ends too if `across_lines`.
    pub fn skip_blank(&mut self, across_lines: bool) -> Result<(), Diagnostic> {
        let (from, mode) = (self.offset, usize::from(across_lines));
        if let Some((_, end)) = self.skipped[mode].filter(|(start, _)| *start == from) {
            self.offset = end;
            return Ok(());
        }
        loop {
            self.take_while(|next| is_space(next) || across_lines && next == '\n');
            let start = self.offset;
            if self.eat("#") || self.eat("//") {
                self.take_while(|next| next != '\n');
            } else if self.eat("/*") {
                let length = self.rest().find("*/");
                self.offset += length.ok_or_else(|| self.unclosed(start, "comment"))? + "*/".len();
            } else {
                self.skipped[mode] = Some((from, self.offset));
                return Ok(());
            }
        }
    }

    /// Reads `count` digits in `radix`, as the code of an escaped character.
    pub fn digits(&mut self, count: usize, radix: u32) -> Option<u32> {
        (0..count).try_fold(0, |code, _| Some(code * radix + self.advance()?.to_digit(radix)?))
    }

    /// The character that the escape sequence since `start` stands for.
    pub fn escaped(&self, start: usize, code: Option<u32>) -> Result<char, Diagnostic> {
        code.and_then(char::from_u32).ok_or_else(|| {
            self.since(start).error("unknown escape sequence").with_help(r"write a backslash as \\")
        })
    }

    /// Reads what follows `<<` on its line: whether the heredoc is indented, and its closing word.
    pub fn heredoc_opening(&mut self) -> Result<(bool, &'a str), Diagnostic> {
        let indented = self.eat("-");
        let marker = self.take_while(|next| next.is_alphanumeric() || matches!(next, '_' | '-'));
        if marker.is_empty() {
            return Err(self.expected("the word that ends the heredoc"));
        }
        self.take_while(is_space);
        if !self.eat("\n") {
            let marker = if self.here().is_quotable() { marker } else { "WORD" };
            return Err(self.expected(&format!("a new line after `<<{marker}`")));
        }
        Ok((indented, marker))
    }

    /// Counts one more level of nesting, until the matching [`Self::leave`].
    pub fn enter(&mut self) -> Result<(), Diagnostic> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self
                .here()
                .error(format!("nested deeper than the limit of {MAX_NESTING}")));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Counts one more object, list or item of a list.
    pub fn count_part(&mut self) -> Result<(), Diagnostic> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            let message = format!(
                "the file passes the limit of {MAX_PARTS} blocks, lists and items of lists"
            );
            return Err(self.here().error(message));
        }
        Ok(())
    }

    pub fn here(&self) -> Location {
        self.since(self.offset)
    }

    pub fn since(&self, start: usize) -> Location {
        self.file.at(start..self.offset)
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.peek() {
            None => "the end of the file".to_owned(),
            Some('\n') => "the end of the line".to_owned(),
            Some(character) if !self.here().is_quotable() && !character.is_control() => {
                "something else".to_owned()
            }
            Some(character) if character.is_ascii_graphic() => format!("`{character}`"),
            Some(character) => format!("{character:?}"),
        };
        let error = self.here().error(format!("expected {what}, found {found}"));
        match self.peek() {
            Some('\'' | '‘' | '“' | '”') => {
                error.with_help("strings take straight double quotes")
            }
            _ => error,
        }
    }

    pub fn unclosed(&self, start: usize, what: &str) -> Diagnostic {
        self.since(start).error(format!("this {what} is never closed"))
    }
}

/// Within a line. Text from a web page is indented with no-break spaces, and files that were joined
/// have a byte order mark between them.
fn is_space(character: char) -> bool {
    character != '\n' && character.is_whitespace() || character == '\u{feff}'
}
