//! The parser of HCL2's native syntax: here its blocks and attributes.
//!
//! It is written by hand because the `hcl-edit` crate misreads files that Nomad accepts. That ends
//! a heredoc at any line that starts with its word, lets an empty heredoc swallow the attributes
//! after it, and refuses an object that repeats a key.

mod expression;
mod template;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ast::{Attribute, Block, Body, Expression};
use crate::scanner::Scanner;
use crate::source::File;
use crate::{Diagnostic, Location};

type Parsed<T> = Result<T, Diagnostic>;

pub fn body(file: &Arc<File>) -> Parsed<Body> {
    let mut parser = Parser { scanner: Scanner::new(file), across_lines: false };
    let body = parser.body()?;
    parser.end("an attribute or a block").map(|()| body)
}

/// A file that holds one expression.
pub fn expression(file: &Arc<File>) -> Parsed<Expression> {
    let mut parser = Parser { scanner: Scanner::new(file), across_lines: true };
    let expression = parser.expression()?;
    parser.end("the end of the value").map(|()| expression)
}

struct Parser<'a> {
    scanner: Scanner<'a>,
    /// Whether a line end is mere space here, as it is inside brackets.
    across_lines: bool,
}

impl<'a> Parser<'a> {
    /// The attributes and blocks up to a closing brace or the end of the file.
    fn body(&mut self) -> Parsed<Body> {
        let mut body = Body::default();
        let mut seen = BTreeMap::<&str, Location>::new();
        loop {
            self.scanner.skip_blank(true)?;
            if matches!(self.scanner.peek(), None | Some('}')) {
                return Ok(body);
            }
            let start = self.scanner.offset;
            let name = self.item_name()?;
            let location = self.scanner.since(start);
            if self.eat("=")? {
                if let Some(first) = seen.insert(name, location.clone()) {
                    return Err(location.error(format!("{name} is already set, at {first}")));
                }
                let value = self.expression()?;
                body.attributes.push(Attribute { name: name.to_owned(), location, value });
            } else {
                body.blocks.push(self.block(name, start)?);
            }
            self.skip()?;
            if !matches!(self.scanner.peek(), None | Some('\n' | '}')) {
                return Err(self.scanner.expected("a new line"));
            }
        }
    }

    fn item_name(&mut self) -> Parsed<&'a str> {
        let quoted = self.scanner.sees("\"");
        self.name("an attribute or a block").map_err(|error| match quoted {
            true => error.with_help(r#"a quoted key needs a map, as in meta = { "a.b" = "c" }"#),
            false => error,
        })
    }

    fn block(&mut self, name: &str, start: usize) -> Parsed<Block> {
        let mut labels = Vec::new();
        let mut location = self.scanner.since(start);
        while !self.eat("{")? {
            self.skip()?;
            labels.push(if self.scanner.sees("\"") {
                self.label()?
            } else {
                self.name(if labels.is_empty() { "`=` or `{`" } else { "`{`" })?.to_owned()
            });
            location = self.scanner.since(start);
        }
        let body = self.nested(false, Self::body)?;
        if !self.scanner.eat("}") {
            return Err(self.scanner.unclosed(start, "block"));
        }
        Ok(Block { name: name.to_owned(), labels, location, body })
    }

    fn end(&mut self, expected: &str) -> Parsed<()> {
        self.skip()?;
        self.scanner.peek().map_or(Ok(()), |_| Err(self.scanner.expected(expected)))
    }

    /// Parses one level deeper, where line ends are space or not as `across_lines` says.
    fn nested<T>(
        &mut self,
        across_lines: bool,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.scanner.enter()?;
        let outer = std::mem::replace(&mut self.across_lines, across_lines);
        let parsed = parse(self)?;
        self.across_lines = outer;
        self.scanner.leave();
        Ok(parsed)
    }

    fn skip(&mut self) -> Parsed<()> {
        self.scanner.skip_blank(self.across_lines)
    }

    /// Skips space and runs `read`. If that finds nothing, the space is left too, so that what was
    /// read before does not appear to include it.
    fn attempt<T>(
        &mut self,
        read: impl FnOnce(&mut Scanner<'a>) -> Option<T>,
    ) -> Parsed<Option<T>> {
        let start = self.scanner.offset;
        self.skip()?;
        let found = read(&mut self.scanner);
        if found.is_none() {
            self.scanner.offset = start;
        }
        Ok(found)
    }

    fn eat(&mut self, token: &str) -> Parsed<bool> {
        Ok(self.attempt(|scanner| scanner.eat(token).then_some(()))?.is_some())
    }

    fn eat_keyword(&mut self, keyword: &str) -> Parsed<bool> {
        Ok(self.attempt(|scanner| identifier(scanner).filter(|word| *word == keyword))?.is_some())
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        self.skip()?;
        self.scanner.expect(token)
    }

    fn name(&mut self, expected: &str) -> Parsed<&'a str> {
        self.skip()?;
        identifier(&mut self.scanner).ok_or_else(|| self.scanner.expected(expected))
    }
}

fn identifier<'a>(scanner: &mut Scanner<'a>) -> Option<&'a str> {
    scanner.peek().filter(|first| first.is_alphabetic() || *first == '_')?;
    Some(scanner.take_while(|next| next.is_alphanumeric() || matches!(next, '_' | '-')))
}
