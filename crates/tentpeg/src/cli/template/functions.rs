//! The functions that a template can call, and how Go prints and tests values.

use std::cmp::Ordering;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

#[rustfmt::skip]
const NAMES: [&str; 16] = [
    "and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "len", "index", "print", "println",
    "printf", "sprig_toJson", "sprig_toPrettyJson",
];

pub(super) fn check_name(name: &str) -> Result<()> {
    ensure!(NAMES.contains(&name), "there is no function {name:?}; use {}", NAMES.join(", "));
    Ok(())
}

/// `and` and `or` evaluate no more arguments than they need.
pub(super) fn call(name: &str, arguments: impl Iterator<Item = Result<Value>>) -> Result<Value> {
    let mut values = Vec::new();
    for argument in arguments {
        match (name, argument?) {
            ("and", value) if !is_true(&value) => return Ok(value),
            ("or", value) if is_true(&value) => return Ok(value),
            (_, value) => values.push(value),
        }
    }
    Ok(match (name, &values[..]) {
        ("and" | "or", [.., last]) => last.clone(),
        ("not", [value]) => (!is_true(value)).into(),
        ("eq", [left, others @ ..]) if !others.is_empty() => {
            let orders: Result<Vec<_>> = others.iter().map(|right| compare(left, right)).collect();
            orders?.contains(&Ordering::Equal).into()
        }
        ("ne", [left, right]) => compare(left, right)?.is_ne().into(),
        ("lt", [left, right]) => compare(left, right)?.is_lt().into(),
        ("le", [left, right]) => compare(left, right)?.is_le().into(),
        ("gt", [left, right]) => compare(left, right)?.is_gt().into(),
        ("ge", [left, right]) => compare(left, right)?.is_ge().into(),
        ("len", [value]) => {
            length(value).with_context(|| format!("{} has no length", kind_of(value)))?.into()
        }
        ("index", [whole, keys @ ..]) => keys.iter().try_fold(whole, index)?.clone(),
        ("print", _) => print(&values).into(),
        ("println", _) => (Vec::from_iter(values.iter().map(shown)).join(" ") + "\n").into(),
        ("printf", [Value::String(format), rest @ ..]) => printf(format, rest)?.into(),
        ("sprig_toJson", [value]) => value.to_string().into(),
        ("sprig_toPrettyJson", [value]) => format!("{value:#}").into(),
        _ => bail!("wrong number or kind of arguments"),
    })
}

pub(super) fn is_true(value: &Value) -> bool {
    *value != false && value.as_f64() != Some(0.0) && length(value) != Some(0)
}

pub(super) fn shown(value: &Value) -> String {
    match value {
        Value::Null => "<no value>".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(shown)).join(" ")),
        Value::Object(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{key}:{}", shown(value)));
            format!("map[{}]", Vec::from_iter(entries).join(" "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "nil",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

fn length(value: &Value) -> Option<usize> {
    match value {
        Value::Null => Some(0),
        Value::String(text) => Some(text.len()),
        Value::Array(items) => Some(items.len()),
        Value::Object(entries) => Some(entries.len()),
        Value::Bool(_) | Value::Number(_) => None,
    }
}

fn compare(left: &Value, right: &Value) -> Result<Ordering> {
    let order = match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Some(right.is_null().cmp(&left.is_null())),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        // Times in nanoseconds are too large for a float to tell apart.
        (Value::Number(left), Value::Number(right)) => match (left.as_i128(), right.as_i128()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => left.as_f64().partial_cmp(&right.as_f64()),
        },
        _ => None,
    };
    order.with_context(|| format!("cannot compare {} with {}", kind_of(left), kind_of(right)))
}

fn index<'a>(whole: &'a Value, key: &Value) -> Result<&'a Value> {
    match (whole, key) {
        (Value::Object(_) | Value::Null, Value::String(key)) => Ok(&whole[key]),
        (Value::Array(items), Value::Number(position)) => {
            let item = position.as_u64().and_then(|at| items.get(usize::try_from(at).ok()?));
            item.with_context(|| format!("{position} is out of range for {} items", items.len()))
        }
        _ => bail!("cannot index {} with {}", kind_of(whole), kind_of(key)),
    }
}

/// Go puts a space between two values if neither is a string.
fn print(values: &[Value]) -> String {
    let spaced = values.iter().enumerate().map(|(position, value)| {
        let is_apart = position > 0 && !value.is_string() && !values[position - 1].is_string();
        format!("{}{}", if is_apart { " " } else { "" }, shown(value))
    });
    spaced.collect()
}

fn printf(mut format: &str, values: &[Value]) -> Result<String> {
    let (mut text, mut values) = (String::new(), values.iter());
    while let Some((before, rest)) = format.split_once('%') {
        text += before;
        let end = rest.find(|next: char| next.is_ascii_alphabetic() || next == '%');
        let (options, verb) = rest.split_at(end.context("a \"%\" has no verb")?);
        format = &verb[1..];
        let verb = &verb[..1];
        if verb == "%" {
            text.push('%');
            continue;
        }
        let unsupported = || format!("%{options}{verb} is not supported; use %s, %d, %v or %q");
        let value = values.next().context("the format has more verbs than there are values")?;
        let word = match verb {
            "s" | "d" | "t" | "v" => shown(value),
            "q" => Value::from(shown(value)).to_string(),
            _ => bail!(unsupported()),
        };
        let width = if options.is_empty() { Ok(0) } else { options.parse::<i16>() };
        let width = width.ok().filter(|_| !options.starts_with(['0', '+']));
        let width = width.with_context(unsupported)?;
        let room = usize::from(width.unsigned_abs());
        text += &if width < 0 { format!("{word:<room$}") } else { format!("{word:>room$}") };
    }
    ensure!(values.next().is_none(), "the format has fewer verbs than there are values");
    Ok(text + format)
}
