//! The functions of Go's `text/template`.

use std::cmp::Ordering;

use crate::call::{ANY, Call, Function, Kind, function};
use crate::error::Fallible;
use crate::field;
use crate::format::{Sink, escape, printf};
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("and", 1..=ANY, last).of_kind(Kind::StopsAt(false)),
    function("or", 1..=ANY, last).of_kind(Kind::StopsAt(true)),
    function("not", 1..=1, |call| Ok((!call.arguments[0].is_true()).into())).of_kind(Kind::Quick),
    function("eq", 2..=ANY, |call| compare(call, Ordering::is_eq).map(Value::from)),
    function("ne", 2..=2, |call| compare(call, Ordering::is_eq).map(|equal| (!equal).into())),
    function("lt", 2..=2, |call| compare(call, Ordering::is_lt).map(Value::from)),
    function("le", 2..=2, |call| compare(call, Ordering::is_le).map(Value::from)),
    function("gt", 2..=2, |call| compare(call, Ordering::is_gt).map(Value::from)),
    function("ge", 2..=2, |call| compare(call, Ordering::is_ge).map(Value::from)),
    function("len", 1..=1, len).of_kind(Kind::Quick),
    function("index", 1..=ANY, index).of_kind(Kind::Quick),
    function("slice", 1..=4, slice),
    function("call", 1..=ANY, |_| Err("no value is a function".into())),
    function("print", 0..=ANY, |call| call.write(|sink| sink.print(call.arguments))),
    function("println", 0..=ANY, println),
    function("printf", 1..=ANY, printf),
    function("html", 0..=ANY, |call| escaped(call, escape::html)),
    function("js", 0..=ANY, |call| escaped(call, escape::js)),
    function("urlquery", 0..=ANY, |call| escaped(call, escape::url_query)),
    function("executeTemplate", 1..=2, execute_template).of_kind(Kind::Quick),
];

fn last(call: &mut Call) -> Fallible<Value> {
    Ok(call.arguments.last().cloned().unwrap_or_default())
}

/// Whether the first argument stands so to any other.
fn compare(call: &Call, holds: fn(Ordering) -> bool) -> Fallible<bool> {
    for other in &call.arguments[1..] {
        if call.arguments[0].compare(other)?.is_some_and(holds) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn len(call: &mut Call) -> Fallible<Value> {
    let value = call.arguments[0].plain();
    Ok(value.length().ok_or_else(|| format!("{} has no length", value.kind()))?.into())
}

fn index(call: &mut Call) -> Fallible<Value> {
    let mut value = call.arguments[0].clone();
    for position in 1..call.arguments.len() {
        let found = match value.plain() {
            Value::Nil => Some(Value::Nil),
            Value::Map(map) => Some(field::entry(map, &call.text(position)?)),
            Value::List(list) => list.get(call.count(position)?).cloned(),
            Value::Text(text) => text.get(call.count(position)?).map(|it| u16::from(*it).into()),
            other => return Err(format!("cannot index {}", other.kind()).into()),
        };
        value = found.ok_or("the index is out of range")?;
    }
    Ok(value)
}

pub fn slice(call: &mut Call) -> Fallible<Value> {
    let whole = call.arguments[0].plain();
    let bound = |position, default| match call.arguments.get(position) {
        Some(_) => call.count(position),
        None => Ok(default),
    };
    let range = bound(1, 0)?..bound(2, whole.length().unwrap_or(0))?;
    let part = match whole {
        Value::Text(text) => text.get(range).map(Value::from),
        Value::List(list) => list.get(range).map(Value::list),
        other => return Err(format!("cannot slice {}", other.kind()).into()),
    };
    part.ok_or_else(|| "the bounds are out of range".into())
}

fn println(call: &mut Call) -> Fallible<Value> {
    call.write(|sink| {
        sink.join(call.arguments, " ", Sink::show);
        sink.put("\n");
    })
}

fn printf(call: &mut Call) -> Fallible<Value> {
    let (format, mut sink) = (call.text(0)?, call.renderer.budget.sink());
    printf::write(&mut sink, &format, &call.arguments[1..], &mut call.renderer.budget)?;
    sink.value()
}

fn escaped(call: &Call, escape: fn(&mut Sink, &[u8])) -> Fallible<Value> {
    let printed = call.write(|sink| sink.print(call.arguments))?;
    call.write(|sink| escape(sink, printed.as_bytes().unwrap_or_default()))
}

fn execute_template(call: &mut Call) -> Fallible<Value> {
    let nodes = call.renderer.defined(&call.text(0)?)?;
    call.renderer.capture(nodes, call.arguments.get(1).cloned().unwrap_or_default())
}
