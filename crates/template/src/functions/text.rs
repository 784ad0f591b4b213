//! consul-template's helpers for strings. The string to work on comes last, to suit a pipeline.

use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::format::Sink;
use crate::value::{SLOT_BYTES, Value};

pub const FUNCTIONS: &[Function] = &[
    function("toLower", 1..=1, lower),
    function("toUpper", 1..=1, upper),
    function("toTitle", 1..=1, title),
    function("trimSpace", 1..=1, trim_space),
    function("trim", 2..=2, trim),
    function("trimPrefix", 2..=2, trim_prefix),
    function("trimSuffix", 2..=2, trim_suffix),
    function("replaceAll", 3..=3, replace),
    function("split", 2..=2, |call| match call.text(1)?.trim() {
        "" => Ok(Value::list::<Value>([])),
        text => split(call, text, &call.text(0)?),
    }),
    function("splitToMap", 3..=3, split_to_map),
    function("join", 2..=2, |call| join(call, call.list(1)?)),
    function("indent", 2..=2, indent),
];

pub fn lower(call: &mut Call) -> Fallible<Value> {
    Ok(call.text(0)?.to_lowercase().into())
}

pub fn upper(call: &mut Call) -> Fallible<Value> {
    Ok(call.text(0)?.to_uppercase().into())
}

pub fn title(call: &mut Call) -> Fallible<Value> {
    let (mut titled, mut is_in_word) = (String::new(), false);
    for next in call.text(0)?.chars() {
        if is_in_word {
            titled.push(next)
        } else {
            titled.extend(next.to_uppercase())
        }
        is_in_word = next.is_alphanumeric() || next == '_' || next == '\'';
    }
    Ok(titled.into())
}

pub fn trim_space(call: &mut Call) -> Fallible<Value> {
    Ok(call.text(0)?.trim().into())
}

pub fn trim(call: &mut Call) -> Fallible<Value> {
    let cut: std::collections::BTreeSet<_> = call.text(0)?.chars().collect();
    Ok(call.text(1)?.trim_matches(|next| cut.contains(&next)).into())
}

pub fn trim_prefix(call: &mut Call) -> Fallible<Value> {
    let text = call.bytes(1)?;
    Ok(text.strip_prefix(call.bytes(0)?).unwrap_or(text).into())
}

pub fn trim_suffix(call: &mut Call) -> Fallible<Value> {
    let text = call.bytes(1)?;
    Ok(text.strip_suffix(call.bytes(0)?).unwrap_or(text).into())
}

pub fn replace(call: &mut Call) -> Fallible<Value> {
    let (old, new, text) = (call.text(0)?, call.bytes(1)?, call.text(2)?);
    call.write(|sink| sink.join(text.split(&*old), new, |sink, piece| sink.put(piece)))
}

/// An empty separator gives each character.
pub fn split(call: &Call, text: &str, separator: &str) -> Fallible<Value> {
    call.collect(text.split(separator).filter(|piece| !separator.is_empty() || !piece.is_empty()))
}

fn split_to_map(call: &mut Call) -> Fallible<Value> {
    let (outer, inner, text) = (call.text(0)?, call.text(1)?, call.text(2)?);
    let pieces = text.trim().split(&*outer);
    call.renderer.budget.allow(pieces.clone().count() * SLOT_BYTES)?;
    let long_enough = pieces.filter(|piece| piece.len() >= inner.len());
    Ok(Value::text_map(long_enough.filter_map(|piece| piece.split_once(&*inner))))
}

/// With the first argument between them.
pub fn join(call: &Call, items: &[Value]) -> Fallible<Value> {
    let separator = call.bytes(0)?;
    call.write(|sink| sink.join(items, separator, Sink::show))
}

/// Empty lines stay empty.
fn indent(call: &mut Call) -> Fallible<Value> {
    let (spaces, text) = (call.count(0)?, call.text(1)?);
    call.write(|sink| {
        for line in text.split_inclusive('\n') {
            sink.repeat(" ", if line == "\n" { 0 } else { spaces });
            sink.put(line);
        }
    })
}
