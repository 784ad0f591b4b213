//! `yamldecode`.

use dialect::yaml::{Builder, Entry, Reader, Scalar};

use super::encoding::structured_text;
use super::{Arguments, time};
use crate::hcl2::number::Number;
use crate::hcl2::value::{Entries, MAPPING_BYTES};
use crate::hcl2::{Budget, Outcome, Value};
use crate::limits::{MAX_NESTING, STEP_BYTES};

pub fn decode(call: &Arguments) -> Outcome<Value> {
    let text = structured_text(call)?;
    let mut reader = Reader::new(&text, MAX_NESTING, Values(call.budget));
    let mut next = || reader.document().map_err(|error| error.to_string());
    let document = next()?.ok_or("the text holds no document")?;
    match next()? {
        None => Ok(document),
        Some(_) => Err("the text holds more than one document".into()),
    }
}

struct Values<'a>(&'a Budget);

impl Builder for Values<'_> {
    type Value = Value;
    type Error = String;

    fn scalar(&mut self, scalar: Scalar<'_>, foreign_tag: Option<&str>) -> Outcome<Value> {
        if let Some(tag) = foreign_tag {
            return Err(format!("the tag {tag} is not supported"));
        }
        self.0.charge(STEP_BYTES)?;
        Ok(match scalar {
            Scalar::Null => Value::Null,
            Scalar::Bool(flag) => Value::Bool(flag),
            Scalar::Word(word) => meaning(word),
            Scalar::Text(text) => Value::string(text),
        })
    }

    fn sequence(&mut self, items: Vec<Value>) -> Outcome<Value> {
        self.0.charge(STEP_BYTES).map(|()| Value::tuple(items))
    }

    fn mapping(&mut self, written: Vec<Entry<Value>>) -> Outcome<Value> {
        self.0.charge(MAPPING_BYTES)?;
        let mut entries = Entries::new();
        for entry in written {
            match entry {
                // An alias can repeat a long key, which is compared each time.
                Entry::Pair { key, value } => {
                    self.0.charge(key.size())?;
                    entries.insert(key.to_text()?, value);
                }
                Entry::Merge(value) => {
                    self.0.charge(value.size())?;
                    for merged in value.elements().unwrap_or(std::slice::from_ref(&value)) {
                        entries.extend(merged.entries()?.clone());
                    }
                }
            }
        }
        Ok(Value::object(entries))
    }
}

/// A number, a time, or else the word itself.
fn meaning(word: &str) -> Value {
    let in_radix = |prefix, radix| i128::from_str_radix(word.strip_prefix(prefix)?, radix).ok();
    let prefixed = in_radix("0x", 16).or_else(|| in_radix("0o", 8)).map(Number::Integer);
    match prefixed.or_else(|| Number::parse(word)) {
        Some(number) => Value::Number(number),
        None => Value::string(time::from_yaml(word).as_deref().unwrap_or(word)),
    }
}
