//! One entry of the log, and its two forms. Whatever it holds, each form is a single line.

use std::fmt::Debug;

use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

/// Of a message or a field's value. The rest is cut off.
const MAX_TEXT_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub level: Level,
    pub target: &'static str,
    /// The file and line of the call.
    pub site: &'static str,
    pub message: String,
    pub fields: Vec<(&'static str, Value)>,
}

impl Line {
    /// The field that says how many times a line has come since it was last shown.
    pub const REPEATS: &str = "repeats";

    pub fn new(level: Level, target: &'static str, site: &'static str) -> Self {
        Self { level, target, site, message: String::new(), fields: Vec::new() }
    }

    pub fn of(event: &Event<'_>) -> Self {
        let call = event.metadata();
        let mut line = Self::new(*call.level(), call.target(), call.name());
        event.record(&mut line);
        line
    }

    /// Whether its repeats are to be held back. One of the plugin's may already stand for several.
    pub fn is_trouble(&self) -> bool {
        let has = |wanted| self.fields.iter().any(|(name, _)| *name == wanted);
        let is_bad = self.level <= Level::WARN || self.level == Level::INFO && has("error");
        is_bad && !has(Self::REPEATS)
    }

    /// Without a time, which the journal adds by itself.
    pub fn text(&self) -> String {
        let Self { level, target, message, .. } = self;
        let mut text = format!("{level:>5} {target}: {}", escaped(message));
        for (name, value) in &self.fields {
            text += &match value {
                Value::String(word) if is_plain(word) => format!(" {name}={word}"),
                Value::String(words) => format!(" {name}={words:?}"),
                other => format!(" {name}={other}"),
            };
        }
        text
    }

    pub fn json(&self, at: Timestamp) -> String {
        let heading = [
            ("timestamp", format!("{at:.6}").into()),
            ("level", self.level.as_str().into()),
            ("target", self.target.into()),
            ("message", self.message.as_str().into()),
        ];
        let member = |(name, value): &(&str, Value)| format!("{}:{value}", Value::from(*name));
        format!("{{{}}}", Vec::from_iter(heading.iter().chain(&self.fields).map(member)).join(","))
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, text: &str) {
        let text = match text.char_indices().find(|(offset, _)| *offset >= MAX_TEXT_BYTES) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.to_owned(),
        };
        match field.name() {
            "message" => self.message = text,
            name => self.fields.push((name, text.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }
}

fn is_plain(word: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_graphic() && !matches!(it, '"' | '=' | '\\');
    !word.is_empty() && word.chars().all(is_plain)
}

/// Spells out whatever does not print: line ends, a terminal's escapes, changes of direction.
fn escaped(message: &str) -> String {
    let mut text = String::with_capacity(message.len());
    for character in message.chars() {
        match character {
            ' '..='~' => text.push(character),
            other => text.extend(other.escape_debug()),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line(message: &str, job: &str) -> Line {
        let fields = vec![("job", job.into()), ("attempt", 2.into())];
        Line { message: message.to_owned(), fields, ..Line::new(Level::WARN, "node", "here") }
    }

    #[test]
    fn a_value_is_quoted_only_if_it_could_pass_for_more() {
        assert_eq!(line("failed", "web").text(), " WARN node: failed job=web attempt=2");
        assert_eq!(
            line("a\n INFO b", "é node=\"x\"\u{1b}").text(),
            r#" WARN node: a\n INFO b job="é node=\"x\"\u{1b}" attempt=2"#
        );
    }

    proptest! {
        #[test]
        fn no_text_makes_a_second_line(said in "(.|[\\x00-\\x1f\\x7f-\\x9f\u{2028}\u{202e}])*") {
            let line = line(&said, &said);
            let is_unsafe = |it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{202e}');
            prop_assert!(!line.text().contains(is_unsafe));
            let json = line.json(Timestamp::UNIX_EPOCH);
            prop_assert!(!json.contains(['\n', '\r']));
            let read: Value = serde_json::from_str(&json).unwrap();
            prop_assert!(read["message"] == *said && read["job"] == *said);
        }
    }
}
