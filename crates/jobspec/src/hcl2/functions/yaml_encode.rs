//! `yamlencode`, byte for byte as Nomad writes it: a template that differed would restart its task
//! when a job moves over. No YAML crate has this style of quoted keys and folded strings.

use unicode_normalization::char::is_combining_mark;

use super::Arguments;
use crate::hcl2::{Budget, Outcome, Value};

const INDENT: usize = 2;

/// A quoted string is folded at the first space after this column.
const FOLD_COLUMN: usize = 80;

/// A longer key is written after a `?`, on lines of its own.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

pub fn encode(call: &Arguments) -> Outcome<Value> {
    let value = &call.values[0];
    let mut writer = Writer { text: String::new(), column: 0, budget: call.budget };
    writer.value(value, if value.depth() == 0 { INDENT } else { 0 })?;
    writer.new_line(0)?;
    if matches!(value, Value::Null | Value::Bool(_) | Value::Number(_)) {
        writer.write("...\n");
    }
    Ok(Value::string(writer.text))
}

struct Writer<'a> {
    text: String,
    column: usize,
    budget: &'a Budget,
}

impl Writer<'_> {
    /// Writes a value that starts here, and whose further lines start at `indent`.
    fn value(&mut self, value: &Value, indent: usize) -> Outcome<()> {
        match value {
            Value::String(text) if suits_block(text) => self.block(text, indent)?,
            Value::String(text) => self.quoted(text, Some(indent))?,
            Value::Sequence(_, list) if !list.items.is_empty() => {
                for (position, item) in list.items.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent)?;
                    }
                    self.write("- ");
                    self.value(item, indent + INDENT)?;
                }
            }
            Value::Mapping(_, map) if !map.items.is_empty() => {
                for (position, (key, item)) in map.items.iter().enumerate() {
                    if position > 0 {
                        self.new_line(indent)?;
                    }
                    self.entry(key, item, indent)?;
                }
            }
            _ => self.write(&super::encoding::to_json_text(value, self.budget)?),
        }
        Ok(())
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) -> Outcome<()> {
        if key.len() > MAX_SIMPLE_KEY_BYTES || key.contains('\n') {
            self.write("? ");
            self.value(&Value::string(key), indent + INDENT)?;
            self.new_line(indent)?;
            self.write(": ");
            return self.value(value, indent + INDENT);
        }
        self.quoted(key, None)?;
        self.write(":");
        let inner = match value {
            Value::Sequence(_, list) if !list.items.is_empty() => indent,
            Value::Mapping(_, map) if !map.items.is_empty() => indent + INDENT,
            _ => {
                self.write(" ");
                return self.value(value, indent + INDENT);
            }
        };
        self.new_line(inner)?;
        self.value(value, inner)
    }

    fn block(&mut self, text: &str, indent: usize) -> Outcome<()> {
        self.write(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        self.write(match text.strip_suffix('\n') {
            None => "-\n",
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => "+\n",
            Some(_) => "\n",
        });
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.new_line(indent)?;
            }
            self.write(line);
        }
        Ok(())
    }

    fn quoted(&mut self, text: &str, fold_to: Option<usize>) -> Outcome<()> {
        self.write("\"");
        let mut follows_escape = false;
        for (offset, character) in text.char_indices() {
            let (before, after) = (&text[..offset], &text[offset + character.len_utf8()..]);
            let may_fold = character == ' '
                && !before.is_empty()
                && !before.ends_with(' ')
                && !after.is_empty();
            let piece = escaped(character, follows_escape);
            follows_escape = piece.starts_with('\\');
            match fold_to {
                Some(indent) if may_fold && self.column > FOLD_COLUMN => {
                    self.new_line(indent)?;
                    self.write(if after.starts_with(' ') { "\\" } else { "" });
                }
                _ => self.write(&piece),
            }
            self.budget.admit_value(self.text.len())?;
        }
        self.write("\"");
        Ok(())
    }

    /// Moves to `indent` on a fresh line.
    fn new_line(&mut self, indent: usize) -> Outcome<()> {
        if self.column > 0 {
            self.write("\n");
        }
        self.write(&" ".repeat(indent));
        self.budget.admit_value(self.text.len())
    }

    fn write(&mut self, piece: &str) {
        self.text.push_str(piece);
        self.column = if piece.ends_with('\n') { 0 } else { self.column + piece.chars().count() };
    }
}

fn suits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.contains(" \n")
        && !text.ends_with(' ')
        && text.chars().all(|character| character == '\n' || is_printable(character))
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

/// As in JSON, an accent must not join the last letter of an escape.
fn escaped(character: char, follows_escape: bool) -> String {
    const SPECIAL: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\NLP";
    match (SPECIAL.chars().zip(LETTERS.chars()).find(|pair| pair.0 == character), character as u32)
    {
        (Some((_, letter)), _) => format!("\\{letter}"),
        _ if is_printable(character) && !(follows_escape && is_combining_mark(character)) => {
            character.into()
        }
        (_, code @ ..=0xFF) => format!("\\x{code:02X}"),
        (_, code @ ..=0xFFFF) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}
