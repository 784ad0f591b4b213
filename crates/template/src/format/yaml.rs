//! YAML 1.1, in and out, laid out as Nomad lays it out.

use dialect::yaml::{Builder, Entry, Error, Reader, Scalar};

use super::{Sink, escape, members};
use crate::budget::{Budget, MAX_VALUE_DEPTH};
use crate::error::{Fallible, Fault};
use crate::syntax::integer;
use crate::value::{Entries, MAP_BYTES, Value};

/// The first document.
pub fn read(text: &str, budget: &mut Budget) -> Fallible<Value> {
    let document = Reader::new(text, MAX_VALUE_DEPTH, Values { budget, maps: 0 }).document();
    document.map(Option::unwrap_or_default).map_err(|error| match error {
        Error::Syntax { line, .. } => format!("the text is not YAML, at its line {line}").into(),
        Error::TooDeep { max_depth } => format!("the text is nested over {max_depth} deep").into(),
        Error::Cycle => "an alias is inside its own anchor".into(),
        Error::Refused(fault) => fault,
    })
}

struct Values<'a> {
    budget: &'a mut Budget,
    maps: usize,
}

impl Values<'_> {
    /// Aliases can make a value that is far larger than its text.
    fn allowed(&self, value: Value) -> Fallible<Value> {
        self.budget.allow(value.weight()).map(|()| value)
    }

    /// Any value serves as a key, as it prints.
    fn name(&mut self, key: &Value) -> Fallible<String> {
        let mut name = self.budget.sink();
        name.show(key);
        let name = name.finish()?;
        self.budget.allocate(name.len()).map(|()| String::from_utf8_lossy(&name).into_owned())
    }
}

impl Builder for Values<'_> {
    type Value = Value;
    type Error = Fault;

    fn scalar(&mut self, scalar: Scalar<'_>, _: Option<&str>) -> Fallible<Value> {
        Ok(match scalar {
            Scalar::Null => Value::Nil,
            Scalar::Bool(truth) => truth.into(),
            Scalar::Word(word) => number(word).unwrap_or_else(|| word.into()),
            Scalar::Text(text) => text.into(),
        })
    }

    fn sequence(&mut self, items: Vec<Value>) -> Fallible<Value> {
        self.allowed(Value::list(items))
    }

    fn mapping(&mut self, written: Vec<Entry<Value>>) -> Fallible<Value> {
        self.maps += usize::from(!written.is_empty());
        self.budget.foresee(self.maps * MAP_BYTES)?;
        let mut entries = Entries::new();
        for entry in written {
            match entry {
                Entry::Pair { key, value } => _ = entries.insert(self.name(&key)?.into(), value),
                Entry::Merge(value) => {
                    self.budget.allocate(value.weight())?;
                    let maps =
                        if let Value::List(list) = &value { list.to_vec() } else { vec![value] };
                    for (key, item) in maps.iter().filter_map(members).flatten() {
                        entries.entry(key.into()).or_insert_with(|| item.clone());
                    }
                }
            }
        }
        self.allowed(entries.into())
    }
}

fn number(word: &str) -> Option<Value> {
    Some(match word {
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
    let is_typed = Scalar::plain(text) != Scalar::Word(text) || number(text).is_some();
    if is_typed || looks_like_time || text == "<<" || text.contains(is_special) {
        escape::json(sink, text.as_bytes(), false);
    } else if has_syntax {
        sink.put(format!("'{}'", text.replace('\'', "''")));
    } else {
        sink.put(text);
    }
}
