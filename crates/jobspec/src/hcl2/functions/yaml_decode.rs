//! `yamldecode`. It works on the parser's events, so that aliases share a value and never copy it.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::encoding::structured_text;
use super::{Arguments, time};
use crate::hcl2::number::Number;
use crate::hcl2::value::{Entries, MAPPING_BYTES};
use crate::hcl2::{Budget, Outcome, Value};
use crate::limits::{MAX_NESTING, STEP_BYTES};

pub fn decode(call: &Arguments) -> Outcome<Value> {
    let text = structured_text(call)?;
    let events = Parser::new_from_str(&text);
    let mut reader =
        Reader { events, anchors: BTreeMap::new(), was_plain: false, budget: call.budget };
    let document = reader.value(0)?.ok_or("the text holds no document")?;
    match reader.value(0)? {
        None => Ok(document),
        Some(_) => Err("the text holds more than one document".into()),
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Value>,
    /// Whether the latest event was a scalar with no quotes. Only such a `<<` merges.
    was_plain: bool,
    budget: &'a Budget,
}

impl Reader<'_> {
    /// The next value, or `None` at the end of the collection or text.
    fn value(&mut self, depth: usize) -> Outcome<Option<Value>> {
        let too_deep = || format!("the text nests deeper than the limit of {MAX_NESTING}");
        if depth > MAX_NESTING {
            return Err(too_deep());
        }
        self.budget.charge(STEP_BYTES)?;
        let Some(event) = self.events.next() else { return Ok(None) };
        let (event, _) = event.map_err(|error| error.to_string())?;
        self.was_plain = matches!(event, Event::Scalar(_, ScalarStyle::Plain, ..));
        let (anchor, value) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                (anchor, scalar(&text, style, tag.as_deref())?)
            }
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth + 1)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth + 1)?),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).ok_or("an alias is inside its own anchor")?;
                return Ok(Some(value.clone()));
            }
            Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => return Ok(None),
            _ => return self.value(depth),
        };
        if value.depth() > MAX_NESTING {
            return Err(too_deep());
        }
        self.anchors.insert(anchor, value.clone());
        Ok(Some(value))
    }

    fn sequence(&mut self, depth: usize) -> Outcome<Value> {
        let mut items = Vec::new();
        while let Some(item) = self.value(depth)? {
            items.push(item);
        }
        Ok(Value::tuple(items))
    }

    fn mapping(&mut self, depth: usize) -> Outcome<Value> {
        self.budget.charge(MAPPING_BYTES)?;
        let mut entries = Entries::new();
        while let Some(key) = self.value(depth)? {
            let may_merge = self.was_plain;
            let (key, value) = (key.to_text()?, self.value(depth)?.unwrap_or(Value::Null));
            if !may_merge || &*key != "<<" {
                entries.insert(key, value);
                continue;
            }
            self.budget.charge(value.size())?;
            for merged in value.elements().unwrap_or(std::slice::from_ref(&value)) {
                entries.extend(merged.entries()?.clone());
            }
        }
        Ok(Value::object(entries))
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Outcome<Value> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => {
            Err(format!("the tag {}{} is not supported", tag.handle, tag.suffix))
        }
        Some(tag) if matches!(&*tag.suffix, "str" | "binary") => Ok(Value::string(text)),
        _ if style == ScalarStyle::Plain => Ok(plain(text)),
        _ => Ok(Value::string(text)),
    }
}

/// What an unquoted word means, with the booleans of YAML 1.1.
fn plain(text: &str) -> Value {
    let in_radix = |prefix, radix| i128::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::Bool(false)
        }
        _ => {
            let prefixed = in_radix("0x", 16).or_else(|| in_radix("0o", 8)).map(Number::Integer);
            match prefixed.or_else(|| Number::parse(text)) {
                Some(number) => Value::Number(number),
                None => Value::string(time::from_yaml(text).as_deref().unwrap_or(text)),
            }
        }
    }
}
