//! The parser of HCL1's native syntax.

use std::sync::Arc;

use super::json::list;
use super::{Item, Node, Value};
use crate::Diagnostic;
use crate::scanner::Scanner;
use crate::source::File;

pub(super) fn parse(file: &Arc<File>) -> Result<Node, Diagnostic> {
    let mut scanner = Scanner::new(file);
    let value = Value::Object(items(&mut scanner)?);
    match scanner.peek() {
        None => Ok(Node { value, location: file.at(0..0) }),
        Some(_) => Err(scanner.expected("a key")),
    }
}

/// The items up to a closing brace or the end of the file.
fn items(scanner: &mut Scanner) -> Result<Vec<Item>, Diagnostic> {
    let mut items = Vec::new();
    loop {
        scanner.skip_blank(true)?;
        if matches!(scanner.peek(), None | Some('}')) {
            return Ok(items);
        }
        items.push(item(scanner, false)?);
        scanner.skip_blank(true)?;
        scanner.eat(",");
    }
}

fn item(scanner: &mut Scanner, is_label: bool) -> Result<Item, Diagnostic> {
    scanner.enter()?;
    let start = scanner.offset;
    let key = match scanner.peek() {
        Some('"') => string(scanner)?,
        Some(first) if first.is_alphabetic() || first == '_' => word(scanner).to_owned(),
        _ => return Err(scanner.expected(if is_label { "`=` or `{`" } else { "a key" })),
    };
    let location = scanner.since(start);
    scanner.skip_blank(true)?;
    let node = if scanner.sees("{") || !is_label && scanner.eat("=") {
        node(scanner)?
    } else {
        scanner.count_part()?;
        let label = item(scanner, true)?;
        Node { location: label.location.clone(), value: Value::Object(vec![label]) }
    };
    scanner.leave();
    Ok(Item { key, location, node })
}

fn node(scanner: &mut Scanner) -> Result<Node, Diagnostic> {
    scanner.skip_blank(true)?;
    let start = scanner.offset;
    let value = if scanner.eat("{") {
        scanner.count_part()?;
        let items = items(scanner)?;
        if !scanner.eat("}") {
            return Err(scanner.unclosed(start, "block"));
        }
        Value::Object(items)
    } else if scanner.eat("[") {
        list(scanner, node)?
    } else if scanner.sees("<<") {
        Value::String(heredoc(scanner)?)
    } else if scanner.sees("\"") {
        Value::String(string(scanner)?)
    } else {
        literal(scanner)?
    };
    Ok(Node { value, location: scanner.since(start) })
}

fn word<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    scanner.take_while(|next| next.is_alphanumeric() || "_-+.".contains(next))
}

fn literal(scanner: &mut Scanner) -> Result<Value, Diagnostic> {
    let start = scanner.offset;
    match word(scanner) {
        "" => Err(scanner.expected("a value")),
        "true" => Ok(Value::Bool(true)),
        "false" => Ok(Value::Bool(false)),
        word => number(word).ok_or_else(|| {
            let location = scanner.since(start);
            if !location.is_quotable() {
                return location.error("this is not a value").with_help("a string goes in quotes");
            }
            let error = location.error(format!("`{word}` is not a value"));
            error.with_help(format!("did you mean the string \"{word}\", in quotes?"))
        }),
    }
}

fn number(word: &str) -> Option<Value> {
    let float = || serde_json::from_str(word).ok().map(Value::Float);
    integer(word).map(Value::Integer).or_else(float)
}

/// A decimal, `0x` hexadecimal or `0` octal number.
pub(super) fn integer(word: &str) -> Option<i64> {
    let (sign, digits) = word.strip_prefix('-').map_or(("", word), |digits| ("-", digits));
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

/// A quoted string. What is inside `${ }` stays as written, quotes and line ends included.
fn string(scanner: &mut Scanner) -> Result<String, Diagnostic> {
    let start = scanner.offset;
    scanner.expect("\"")?;
    let mut text = String::new();
    let mut open_braces = 0_usize;
    loop {
        let character = match (scanner.advance(), open_braces) {
            (None, _) | (Some('\n'), 0) => return Err(scanner.unclosed(start, "string")),
            (Some('"'), 0) => return Ok(text),
            (Some('\\'), 0) => {
                text.push(escape(scanner)?);
                continue;
            }
            (Some(character), _) => character,
        };
        match character {
            '{' if open_braces > 0 || text.ends_with('$') => open_braces += 1,
            '}' => open_braces = open_braces.saturating_sub(1),
            _ => {}
        }
        text.push(character);
    }
}

fn escape(scanner: &mut Scanner) -> Result<char, Diagnostic> {
    let start = scanner.offset - 1;
    let code = match scanner.advance() {
        Some(plain @ ('\\' | '"')) => Some(plain.into()),
        Some('a') => Some(0x07),
        Some('b') => Some(0x08),
        Some('t') => Some(0x09),
        Some('n') => Some(0x0A),
        Some('v') => Some(0x0B),
        Some('f') => Some(0x0C),
        Some('r') => Some(0x0D),
        Some('x') => scanner.digits(2, 16),
        Some('u') => scanner.digits(4, 16),
        Some('U') => scanner.digits(8, 16),
        Some('0'..='3') => {
            scanner.offset -= 1;
            scanner.digits(3, 8)
        }
        _ => None,
    };
    scanner.escaped(start, code)
}

/// An indented heredoc loses the indentation of its closing word, if every line has that much.
fn heredoc(scanner: &mut Scanner) -> Result<String, Diagnostic> {
    let start = scanner.offset;
    scanner.expect("<<")?;
    let (indented, marker) = scanner.heredoc_opening()?;
    let mut lines = Vec::new();
    let last = loop {
        let line = scanner.take_while(|next| next != '\n');
        if line.trim() == marker {
            break line;
        }
        if !scanner.eat("\n") {
            return Err(scanner.unclosed(start, "heredoc"));
        }
        lines.push(line);
    };
    let indent = &last[..last.len() - last.trim_start().len()];
    let unindent = indented && lines.iter().all(|line| line.is_empty() || line.starts_with(indent));
    let indent = if unindent { indent } else { "" };
    Ok(lines.iter().flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"]).collect())
}
