//! The scratchpad: the one thing that a template can change, for the length of a rendering.

use std::collections::BTreeMap;

use crate::call::{Call, Function, Kind, function};
use crate::error::Fallible;
use crate::value::{Entries, SLOT_BYTES, Value};

pub const FUNCTIONS: &[Function] = &[function("scratch", 0..=0, |_| Ok(Value::Scratch))];

pub const METHODS: &[Function] = &[
    function("Key", 1..=1, |call| Ok(note(call)?.is_some().into())).of_kind(Kind::Method),
    function("Get", 1..=1, get).of_kind(Kind::Method),
    function("Set", 2..=2, |call| set(call, true)).of_kind(Kind::Method),
    function("SetX", 2..=2, |call| set(call, false)).of_kind(Kind::Method),
    function("MapSet", 3..=3, |call| set_in_map(call, true)).of_kind(Kind::Method),
    function("MapSetX", 3..=3, |call| set_in_map(call, false)).of_kind(Kind::Method),
    function("MapValues", 1..=1, map_values).of_kind(Kind::Method),
];

#[derive(Default)]
pub struct Scratchpad(BTreeMap<String, Note>);

enum Note {
    Value(Value),
    /// Kept open, so that adding to it does not copy it.
    Map(Entries),
}

fn note<'a>(call: &'a Call) -> Fallible<Option<&'a Note>> {
    Ok(call.renderer.scratchpad.0.get(&*call.text(1)?))
}

fn get(call: &mut Call) -> Fallible<Value> {
    Ok(match note(call)? {
        None => Value::Nil,
        Some(Note::Value(value)) => value.clone(),
        Some(Note::Map(entries)) => entries.clone().into(),
    })
}

fn set(call: &mut Call, overwrites: bool) -> Fallible<Value> {
    if overwrites || note(call)?.is_none() {
        let name = call.text(1)?;
        call.renderer.budget.allocate(SLOT_BYTES + name.len())?;
        call.renderer
            .scratchpad
            .0
            .insert(name.into_owned(), Note::Value(call.arguments[2].clone()));
    }
    Ok("".into())
}

fn set_in_map(call: &mut Call, overwrites: bool) -> Fallible<Value> {
    let (name, key) = (call.text(1)?, call.text(2)?);
    call.renderer.budget.allocate(2 * SLOT_BYTES + name.len() + key.len())?;
    let note = call.renderer.scratchpad.0.entry(name.into_owned());
    let note = note.or_insert_with(|| Note::Map(Entries::new()));
    if let Note::Value(whole @ Value::Map(map)) = &*note {
        call.renderer.budget.allocate(whole.weight())?;
        *note = Note::Map(map.entries.clone());
    }
    let Note::Map(entries) = note else { return Err("what is at that key is not a map".into()) };
    if overwrites || !entries.contains_key(&*key) {
        entries.insert(key.into(), call.arguments[3].clone());
    }
    Ok("".into())
}

fn map_values(call: &mut Call) -> Fallible<Value> {
    Ok(match note(call)? {
        Some(Note::Map(entries)) => Value::list(entries.values()),
        Some(Note::Value(Value::Map(map))) => Value::list(map.entries.values()),
        _ => Value::list::<Value>([]),
    })
}
