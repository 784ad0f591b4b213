//! YAML 1.1, in and out, laid out as Nomad lays it out.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Sink, escape, members};
use crate::budget::{Budget, MAX_VALUE_DEPTH};
use crate::error::Fallible;
use crate::syntax::integer;
use crate::value::{Entries, Value};

/// The first document.
pub fn read(text: &str, budget: &mut Budget) -> Fallible<Value> {
    let events = Parser::new_from_str(text);
    let mut reader = Reader { events, anchors: BTreeMap::new(), was_plain: false, budget };
    Ok(reader.value(0)?.unwrap_or_default())
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Value>,
    /// Whether the latest event was a scalar with no quotes. Only such a `<<` merges.
    was_plain: bool,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    /// The next value, or `None` at the end of the collection or text.
    fn value(&mut self, depth: usize) -> Fallible<Option<Value>> {
        let too_deep = || format!("the text is nested over {MAX_VALUE_DEPTH} deep").into();
        if depth > MAX_VALUE_DEPTH {
            return Err(too_deep());
        }
        let Some(event) = self.events.next() else { return Ok(None) };
        let at_line = |error: saphyr_parser::ScanError| error.marker().line();
        let event =
            event.map_err(|it| format!("the text is not YAML, at its line {}", at_line(it)));
        let (event, _) = event?;
        self.was_plain = matches!(event, Event::Scalar(_, ScalarStyle::Plain, ..));
        let (anchor, value) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, tag)
                if tag.as_ref().is_none_or(|tag| tag.suffix != "str") =>
            {
                (anchor, typed(&text).unwrap_or_else(|| (&*text).into()))
            }
            Event::Scalar(text, _, anchor, _) => (anchor, (&*text).into()),
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth + 1)?),
            Event::Alias(anchor) => {
                (0, self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?.clone())
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => return self.value(depth),
        };
        if value.depth() > MAX_VALUE_DEPTH {
            return Err(too_deep());
        }
        self.budget.allow(value.weight())?;
        self.anchors.insert(anchor, value.clone());
        Ok(Some(value))
    }

    fn sequence(&mut self, depth: usize) -> Fallible<Value> {
        let mut items = Vec::new();
        while let Some(item) = self.value(depth)? {
            items.push(item);
        }
        Ok(Value::list(items))
    }

    fn mapping(&mut self, depth: usize) -> Fallible<Value> {
        let mut entries = Entries::new();
        while let Some(key) = self.value(depth)? {
            let may_merge = self.was_plain;
            let (value, mut name) = (self.value(depth)?.unwrap_or_default(), self.budget.sink());
            name.show(&key);
            let name = name.finish()?;
            self.budget.allocate(name.len())?;
            if !may_merge || name != b"<<" {
                entries.insert(String::from_utf8_lossy(&name).into(), value);
                continue;
            }
            self.budget.allocate(value.weight())?;
            let merged = if let Value::List(list) = &value { list.to_vec() } else { vec![value] };
            for (key, item) in merged.iter().filter_map(members).flatten() {
                entries.entry(key.into()).or_insert_with(|| item.clone());
            }
        }
        Ok(entries.into())
    }
}

/// What an unquoted word means, unless it is a string.
fn typed(word: &str) -> Option<Value> {
    Some(match word {
        "" | "~" | "null" | "Null" | "NULL" => Value::Nil,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" => f64::INFINITY.into(),
        "-.inf" | "-.Inf" | "-.INF" => f64::NEG_INFINITY.into(),
        ".nan" | ".NaN" | ".NAN" => f64::NAN.into(),
        _ if let Some(number) = integer(word) => number.into(),
        _ => word.parse::<f64>().ok().filter(|number| number.is_finite())?.into(),
    })
}

/// Writes `value` from where the line has got to. Its further lines are `depth` levels in.
pub fn write(sink: &mut Sink, value: &Value, depth: usize) {
    let new_line = format!("\n{}", "  ".repeat(depth));
    match (value.plain(), members(value)) {
        (_, Some(members)) if members.is_empty() => sink.put("{}"),
        (owner, Some(members)) => sink.join(members, &new_line, |sink, (key, item)| {
            let is_field = matches!(owner, Value::Record(_));
            line(sink, &if is_field { key.to_lowercase() } else { key.to_owned() });
            let (gap, depth) = match item.plain() {
                Value::List(list) if !list.is_empty() => (new_line.clone(), depth),
                other if other.depth() > 0 && other.is_true() => {
                    (format!("{new_line}  "), depth + 1)
                }
                _ => (" ".to_owned(), depth + 1),
            };
            sink.put(format!(":{gap}"));
            write(sink, item, depth);
        }),
        (Value::List(list), _) if list.is_empty() => sink.put("[]"),
        (Value::List(list), _) => sink.join(list.iter(), &new_line, |sink, item| {
            sink.put("- ");
            write(sink, item, depth + 1);
        }),
        (Value::Text(text), _) => string(sink, &String::from_utf8_lossy(text), depth.max(1)),
        (Value::Time(time), _) => sink.put(time.0.to_string()),
        (Value::Float(number), _) if !number.is_finite() => {
            sink.put(number.to_string().replace("inf", ".inf").replace("NaN", ".nan"));
        }
        (Value::Nil, _) => sink.put("null"),
        (scalar, _) => sink.show(scalar),
    }
}

fn is_special(next: char) -> bool {
    next.is_control() || "\u{2028}\u{2029}\u{feff}".contains(next)
}

/// As a block, if it has several lines that one can hold.
fn string(sink: &mut Sink, text: &str, depth: usize) {
    let body = text.strip_suffix('\n').unwrap_or(text);
    let is_block = text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !body.ends_with([' ', '\n'])
        && !text.contains(|next| next != '\n' && is_special(next));
    if !is_block {
        return line(sink, text);
    }
    sink.put(if body.len() < text.len() { "|\n" } else { "|-\n" });
    sink.join(body.split('\n'), "\n", |sink, line| {
        sink.repeat("  ", if line.is_empty() { 0 } else { depth });
        sink.put(line);
    });
}

fn line(sink: &mut Sink, text: &str) {
    // Other readers take these for dates, or for numbers in base 60.
    let looks_like_time = text.starts_with(|first: char| first.is_ascii_digit())
        && (text.bytes().all(|next| next.is_ascii_digit() || next == b':')
            || text.get(..10).is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok()));
    let has_syntax = text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        || matches!(text.as_bytes(), [b'-' | b'?'] | [b'-' | b'?', b' ', ..])
        || ["---", "..."].iter().any(|marker| text.starts_with(marker))
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #");
    if typed(text).is_some() || looks_like_time || text == "<<" || text.contains(is_special) {
        escape::json(sink, text.as_bytes(), false);
    } else if has_syntax {
        sink.put(format!("'{}'", text.replace('\'', "''")));
    } else {
        sink.put(text);
    }
}
