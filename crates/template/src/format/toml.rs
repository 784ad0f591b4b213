//! TOML, laid out as Nomad lays it out.

use super::{Sink, escape, float, members};
use crate::value::Value;

type Table<'a> = Vec<(&'a str, &'a Value)>;

/// What is no map writes nothing.
pub fn write(sink: &mut Sink, value: &Value) {
    table(sink, &members(value).unwrap_or_default(), &mut Vec::new());
}

/// Its plain keys must come before any header.
fn table<'a>(sink: &mut Sink, entries: &Table<'a>, path: &mut Vec<&'a str>) {
    let mut nested = Vec::new();
    for &(key, value) in entries {
        match (members(value), tables(value)) {
            (Some(inner), _) => nested.push((key, 1, vec![inner])),
            (_, Some(array)) => nested.push((key, 2, array)),
            _ if matches!(value, Value::Nil) => {}
            _ => {
                new_line(sink, path.len());
                pair(sink, key, value);
            }
        }
    }
    for (key, brackets, tables) in nested {
        path.push(key);
        for inner in tables {
            if sink.has_overflowed {
                break;
            }
            if path.len() == 1 || brackets == 2 {
                new_line(sink, 0);
            }
            new_line(sink, path.len() - 1);
            sink.repeat("[", brackets);
            sink.join(path.iter(), ".", |sink, key| name(sink, key));
            sink.repeat("]", brackets);
            table(sink, &inner, path);
        }
        path.pop();
    }
}

/// The members of a list that holds only maps.
fn tables(value: &Value) -> Option<Vec<Table<'_>>> {
    match value {
        Value::List(list) if !list.is_empty() => list.iter().map(members).collect(),
        _ => None,
    }
}

fn new_line(sink: &mut Sink, depth: usize) {
    sink.repeat("\n", usize::from(!sink.is_empty()));
    sink.repeat("  ", depth);
}

fn name(sink: &mut Sink, key: &str) {
    let is_bare = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare && !key.is_empty() {
        sink.put(key);
    } else {
        escape::json(sink, key.as_bytes(), false);
    }
}

fn pair(sink: &mut Sink, key: &str, value: &Value) {
    name(sink, key);
    sink.put(" = ");
    inline(sink, value);
}

fn inline(sink: &mut Sink, value: &Value) {
    match value.plain() {
        Value::Text(text) => escape::json(sink, text, false),
        Value::Float(number) if number.fract() == 0.0 => sink.put(float::fixed(*number, 1)),
        Value::Float(number) => sink.put(number.to_string().to_lowercase()),
        Value::Time(time) => sink.put(time.0.to_string()),
        scalar @ (Value::Bool(_) | Value::Int(_)) => sink.show(scalar),
        Value::List(list) => {
            sink.put("[");
            sink.join(list.iter(), ", ", inline);
            sink.put("]");
        }
        other => {
            sink.put("{");
            let members = members(other).unwrap_or_default();
            sink.join(members, ", ", |sink, (key, value)| pair(sink, key, value));
            sink.put("}");
        }
    }
}
