//! JSON that keeps its places, its order and its repeated keys.

use std::sync::Arc;

use super::{Item, Node, Value};
use crate::Diagnostic;
use crate::scanner::Scanner;
use crate::source::File;

pub(crate) fn parse(file: &Arc<File>) -> Result<Node, Diagnostic> {
    let mut scanner = Scanner::new(file);
    let root = node(&mut scanner)?;
    scanner.skip_blank(true)?;
    match scanner.peek() {
        None => Ok(root),
        Some(_) => Err(scanner.expected("the end of the file")),
    }
}

fn node(scanner: &mut Scanner) -> Result<Node, Diagnostic> {
    scanner.skip_blank(true)?;
    let start = scanner.offset;
    let value = if scanner.eat("{") {
        scanner.count_part()?;
        Value::Object(sequence(scanner, "}", item)?)
    } else if scanner.eat("[") {
        list(scanner, node)?
    } else if scanner.sees("\"") {
        Value::String(string(scanner)?)
    } else {
        literal(scanner)?
    };
    Ok(Node { value, location: scanner.since(start) })
}

/// What follows a `[`.
pub(super) fn list(
    scanner: &mut Scanner,
    node: fn(&mut Scanner) -> Result<Node, Diagnostic>,
) -> Result<Value, Diagnostic> {
    let element = |scanner: &mut Scanner| {
        // An object or a list counts itself.
        if !matches!(scanner.peek(), Some('{' | '[')) {
            scanner.count_part()?;
        }
        node(scanner)
    };
    scanner.count_part()?;
    sequence(scanner, "]", element).map(Value::List)
}

/// Elements between commas, up to `close`. As in HCL1, a comma may follow the last.
fn sequence<T>(
    scanner: &mut Scanner,
    close: &str,
    element: impl Fn(&mut Scanner) -> Result<T, Diagnostic>,
) -> Result<Vec<T>, Diagnostic> {
    scanner.enter()?;
    let mut elements = Vec::new();
    loop {
        scanner.skip_blank(true)?;
        if scanner.eat(close) {
            scanner.leave();
            return Ok(elements);
        }
        elements.push(element(scanner)?);
        scanner.skip_blank(true)?;
        if !scanner.eat(",") && !scanner.sees(close) {
            return Err(scanner.expected(&format!("`,` or `{close}`")));
        }
    }
}

fn item(scanner: &mut Scanner) -> Result<Item, Diagnostic> {
    let start = scanner.offset;
    let key = string(scanner)?;
    let location = scanner.since(start);
    scanner.skip_blank(true)?;
    scanner.expect(":")?;
    Ok(Item { key, location, node: node(scanner)? })
}

fn string(scanner: &mut Scanner) -> Result<String, Diagnostic> {
    let start = scanner.offset;
    scanner.expect("\"")?;
    loop {
        match scanner.advance() {
            Some('"') => break,
            Some('\\') => _ = scanner.advance(),
            Some('\n') | None => return Err(scanner.unclosed(start, "string")),
            Some(_) => {}
        }
    }
    let location = scanner.since(start);
    serde_json::from_str(location.text())
        .map_err(|_| location.error("this string holds a bad escape or a control character"))
}

fn literal(scanner: &mut Scanner) -> Result<Value, Diagnostic> {
    let start = scanner.offset;
    let word = scanner.take_while(|next| next.is_alphanumeric() || "+-.".contains(next));
    match word {
        "" => Err(scanner.expected("a value")),
        "null" => Ok(Value::Null),
        "true" | "false" => Ok(Value::Bool(word == "true")),
        _ => (word.parse().map(Value::Integer))
            .or_else(|_| serde_json::from_str(word).map(Value::Float))
            .map_err(|_| match scanner.since(start) {
                place if place.is_quotable() => {
                    place.error(format!("`{word}` is not a JSON value"))
                }
                place => place.error("this is not a JSON value"),
            }),
    }
}
