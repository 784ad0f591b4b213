//! JSON, in and out.

use serde_json::Value as Json;

use super::{Sink, escape, float, members};
use crate::value::{Entries, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbers {
    /// As Go reads JSON of no declared type.
    Floats,
    Exact,
}

pub fn to_value(json: &Json, numbers: Numbers) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if numbers == Numbers::Exact => Value::Int(whole),
            _ => number.as_f64().map_or(Value::Nil, Value::Float),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => Value::list(items.iter().map(|item| to_value(item, numbers))),
        Json::Object(map) => {
            let entries = map.iter().map(|(key, it)| (key.as_str().into(), to_value(it, numbers)));
            entries.collect::<Entries>().into()
        }
    }
}

#[derive(Clone, Copy)]
pub struct Style {
    pub is_pretty: bool,
    pub escapes_html: bool,
}

impl Style {
    pub fn write(self, sink: &mut Sink, value: &Value, depth: usize) {
        match value.plain() {
            Value::Text(text) => escape::json(sink, text, self.escapes_html),
            Value::Float(number) if number.is_finite() => sink.put(float::json(*number)),
            Value::Time(time) => sink.put(time.0.to_string()),
            scalar @ (Value::Bool(_) | Value::Int(_)) => sink.show(scalar),
            Value::List(list) => {
                let items = list.iter().map(|item| (None, item));
                self.collection(sink, ["[", "]"], items.collect(), depth);
            }
            other => match members(other) {
                Some(members) => {
                    let members = members.into_iter().map(|(key, item)| (Some(key), item));
                    self.collection(sink, ["{", "}"], members.collect(), depth);
                }
                None => sink.put("null"),
            },
        }
    }

    fn collection(
        self,
        sink: &mut Sink,
        [open, close]: [&str; 2],
        members: Vec<(Option<&str>, &Value)>,
        depth: usize,
    ) {
        sink.put(open);
        sink.join(&members, ",", |sink, (key, item)| {
            self.new_line(sink, depth + 1);
            if let Some(key) = key {
                escape::json(sink, key.as_bytes(), self.escapes_html);
                sink.put(if self.is_pretty { ": " } else { ":" });
            }
            self.write(sink, item, depth + 1);
        });
        if !members.is_empty() {
            self.new_line(sink, depth);
        }
        sink.put(close);
    }

    fn new_line(self, sink: &mut Sink, depth: usize) {
        if self.is_pretty {
            sink.put("\n");
            sink.repeat("  ", depth);
        }
    }
}
