//! Functions that encode and decode text.

use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use unicode_normalization::char::is_combining_mark;

use super::{Arguments, Function, function, yaml_decode, yaml_encode};
use crate::hcl2::value::{Entries, MAPPING_BYTES};
use crate::hcl2::{Budget, Outcome, Value};

/// What a URL's query escapes. Spaces are left, to become plus signs.
const QUERY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

/// About what a decoder holds for each value while it reads.
const TOKEN_BYTES: usize = 256;

pub const FUNCTIONS: &[Function] = &[
    function("base64decode", 1..=1, |call| utf8(decode_base64(&call.text(0)?)?)),
    function("base64encode", 1..=1, |call| call.map_text(|text| BASE64_STANDARD.encode(text))),
    function("csvdecode", 1..=1, decode_csv),
    function("jsondecode", 1..=1, decode_json),
    function("jsonencode", 1..=1, |call| {
        to_json_text(&call.values[0], call.budget).map(Value::string)
    }),
    function("urlencode", 1..=1, encode_query),
    function("yamldecode", 1..=1, yaml_decode::decode),
    function("yamlencode", 1..=1, yaml_encode::encode),
];

pub fn decode_base64(text: &str) -> Outcome<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    bytes.map_err(|_| "the text is not valid Base64".into())
}

pub fn utf8(bytes: Vec<u8>) -> Outcome<Value> {
    String::from_utf8(bytes).map(Value::string).map_err(|_| "the result is not UTF-8 text".into())
}

fn encode_query(call: &Arguments) -> Outcome<Value> {
    let text = call.text(0)?;
    let pieces = utf8_percent_encode(&text, QUERY);
    call.budget.admit_value(pieces.clone().map(str::len).sum())?;
    Ok(Value::string(pieces.to_string().replace(' ', "+")))
}

/// Text to decode, once the budget has paid for the values that its punctuation could make.
/// It loses a byte order mark, which `file` keeps.
pub fn structured_text(call: &Arguments) -> Outcome<Rc<str>> {
    let text = call.text(0)?;
    let values = text.matches([',', ':', '[', '\n', '\r']).count() * TOKEN_BYTES;
    call.budget.charge(values + text.matches('{').count() * MAPPING_BYTES)?;
    Ok(text.strip_prefix('\u{feff}').map(Rc::from).unwrap_or(text))
}

fn decode_json(call: &Arguments) -> Outcome<Value> {
    let json = serde_json::from_str(&structured_text(call)?).map_err(|error| error.to_string())?;
    Ok(Value::from_json(&json))
}

/// JSON as Go writes it: compact, with no exponents, and safe inside HTML.
pub fn to_json_text(value: &Value, budget: &Budget) -> Outcome<String> {
    let mut json = String::new();
    write_json(value, &mut json, budget).map(|()| json)
}

fn write_json(value: &Value, json: &mut String, budget: &Budget) -> Outcome<()> {
    let comma = |position| (position > 0).then_some(',');
    match value {
        Value::Null => *json += "null",
        Value::Bool(_) | Value::Number(_) => *json += &value.to_text()?,
        Value::String(text) => write_json_string(text, json, budget)?,
        Value::Sequence(_, list) => {
            json.push('[');
            for (position, item) in list.items.iter().enumerate() {
                json.extend(comma(position));
                write_json(item, json, budget)?;
            }
            json.push(']');
        }
        Value::Mapping(_, map) => {
            json.push('{');
            for (position, (key, item)) in map.items.iter().enumerate() {
                json.extend(comma(position));
                write_json_string(key, json, budget)?;
                json.push(':');
                write_json(item, json, budget)?;
            }
            json.push('}');
        }
    }
    Ok(())
}

/// An accent after an escape is escaped too. In a string's composed form it would otherwise join
/// the escape's last letter, and turn `\n` into `\ń`.
fn write_json_string(text: &str, json: &mut String, budget: &Budget) -> Outcome<()> {
    let mut follows_escape = false;
    json.push('"');
    for character in text.chars() {
        let is_coded = matches!(character, ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
            || follows_escape && is_combining_mark(character);
        let short = "\"\\\x08\x0c\n\r\t".find(character);
        if let Some(position) = short {
            json.extend(['\\', b"\"\\bfnrt"[position].into()]);
        } else if is_coded {
            let mut units = [0; 2];
            json.extend(character.encode_utf16(&mut units).iter().map(|it| format!("\\u{it:04x}")));
        } else {
            json.push(character);
        }
        follows_escape = is_coded || short.is_some();
        budget.admit_value(json.len())?;
    }
    json.push('"');
    Ok(())
}

fn decode_csv(call: &Arguments) -> Outcome<Value> {
    let text = structured_text(call)?;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?;
    let columns: Vec<Rc<str>> = header.iter().map(Rc::from).collect();
    let distinct: std::collections::BTreeSet<_> = columns.iter().collect();
    if columns.is_empty() || distinct.len() < columns.len() {
        return Err("the first line must give each column a name of its own".into());
    }
    let row = |record: csv::Result<csv::StringRecord>| {
        let record = record.map_err(|error| error.to_string())?;
        let cells: Entries =
            columns.iter().cloned().zip(record.iter().map(Value::string)).collect();
        let row = Value::object(cells);
        call.budget.charge(row.size()).map(|()| row)
    };
    Ok(Value::list(reader.records().map(row).collect::<Outcome<Vec<_>>>()?))
}
