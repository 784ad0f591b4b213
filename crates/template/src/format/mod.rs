//! Values as text, in Go's ways.

pub mod escape;
pub mod float;
pub mod json;
pub mod printf;
pub mod time;
pub mod toml;
pub mod yaml;

use crate::error::Fallible;
use crate::value::{Role, Value};

/// Text that stops growing at its limit, so that writers need not check each piece.
#[derive(Default)]
pub struct Sink {
    bytes: Vec<u8>,
    /// What an error calls it.
    name: &'static str,
    limit: usize,
    has_overflowed: bool,
    paid_bytes: usize,
}

impl Sink {
    pub fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, ..Self::default() }
    }

    pub fn put(&mut self, text: impl AsRef<[u8]>) {
        self.repeat(text, 1);
    }

    pub fn put_char(&mut self, character: char) {
        self.put(character.encode_utf8(&mut [0; 4]));
    }

    pub fn repeat(&mut self, text: impl AsRef<[u8]>, count: usize) {
        let text = text.as_ref();
        self.has_overflowed |= text.len().saturating_mul(count) > self.limit - self.bytes.len();
        if !self.has_overflowed && !text.is_empty() {
            (0..count).for_each(|_| self.bytes.extend_from_slice(text));
        }
    }

    /// Writes each item, with `separator` between two.
    pub fn join<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: impl AsRef<[u8]>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        for (position, item) in items.into_iter().enumerate() {
            if self.has_overflowed {
                return;
            }
            self.repeat(&separator, position.min(1));
            write(self, item);
        }
    }

    /// How much it has grown since this was last asked.
    pub fn unpaid_bytes(&mut self) -> usize {
        self.bytes.len() - std::mem::replace(&mut self.paid_bytes, self.bytes.len())
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn check(&self) -> Fallible<()> {
        if self.has_overflowed {
            return Err(format!("{} is over {} bytes", self.name, self.limit).into());
        }
        Ok(())
    }

    pub fn finish(self) -> Fallible<Vec<u8>> {
        self.check().map(|()| self.bytes)
    }

    pub fn value(self) -> Fallible<Value> {
        self.finish().map(Value::from)
    }

    /// As `%v` does.
    pub fn show(&mut self, value: &Value) {
        self.walk(value, &mut |sink, scalar| match scalar {
            Value::Bool(truth) => sink.put(truth.to_string()),
            Value::Int(number) => sink.put(number.to_string()),
            Value::Float(number) => sink.put(float::general(*number, None)),
            Value::Text(text) => sink.put(text),
            Value::Time(time) => time::write(sink, *time, time::DEFAULT_LAYOUT),
            Value::Scratch => sink.put("{}"),
            _ => sink.put("<nil>"),
        });
    }

    /// Writes Go's brackets around a collection, and leaves what is in it to `scalar`.
    fn walk(&mut self, value: &Value, scalar: &mut dyn FnMut(&mut Self, &Value)) {
        match value.plain() {
            Value::List(list) => {
                self.put("[");
                self.join(list.iter(), " ", |sink, item| sink.walk(item, scalar));
                self.put("]");
            }
            Value::Map(map) => {
                self.put("map[");
                self.join(&map.entries, " ", |sink, (key, item)| {
                    scalar(sink, &Value::from(&**key));
                    sink.put(":");
                    sink.walk(item, scalar);
                });
                self.put("]");
            }
            Value::Record(record) => match (&record.role, record.get("Path")) {
                (Role::Metadata, Some(path)) => scalar(self, path),
                _ => {
                    self.put("{");
                    self.join(&record.fields, " ", |sink, (_, item)| sink.walk(item, scalar));
                    self.put("}");
                }
            },
            other => scalar(self, other),
        }
    }

    /// Go puts a space between two values if neither is a string.
    pub fn print(&mut self, values: &[Value]) {
        let mut follows_text = true;
        for value in values {
            let is_text = matches!(value, Value::Text(_));
            self.repeat(" ", usize::from(!is_text && !follows_text));
            self.show(value);
            follows_text = is_text;
        }
    }
}

/// The keys and values of a map or a struct.
fn members(value: &Value) -> Option<Vec<(&str, &Value)>> {
    match value.plain() {
        Value::Map(map) => Some(map.entries.iter().map(|(key, it)| (&**key, it)).collect()),
        Value::Record(record) => Some(record.fields.iter().map(|(key, it)| (*key, it)).collect()),
        _ => None,
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
