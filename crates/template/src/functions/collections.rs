//! consul-template's helpers for lists and maps.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::services::grouped;
use crate::budget::MAX_VALUE_DEPTH;
use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::field;
use crate::value::{Entries, MAP_BYTES, Role, Value};

pub const FUNCTIONS: &[Function] = &[
    function("contains", 2..=2, |call| Ok(holds(&call.arguments[1], &call.arguments[0]).into())),
    function("in", 2..=2, |call| Ok(holds(&call.arguments[0], &call.arguments[1]).into())),
    function("containsAll", 2..=2, |call| Ok((!presence(call)?.contains(&false)).into())),
    function("containsAny", 2..=2, |call| Ok(presence(call)?.contains(&true).into())),
    function("containsNone", 2..=2, |call| Ok((!presence(call)?.contains(&true)).into())),
    function("containsNotAll", 2..=2, |call| Ok(presence(call)?.contains(&false).into())),
    function("loop", 1..=2, count),
    function("byKey", 1..=1, by_key),
    function("explode", 1..=1, explode_pairs),
    function("explodeMap", 1..=1, |call| {
        explode(call, call.entries(0)?.iter().map(|(key, it)| (key.to_string(), it.clone())))
    }),
    function("mergeMap", 2..=2, |call| merge_all(call, false)),
    function("mergeMapWithOverride", 2..=2, |call| merge_all(call, true)),
    function("sprig_merge", 1..=16, |call| merge_all(call, false)),
    function("sprig_mergeOverwrite", 1..=16, |call| merge_all(call, true)),
];

/// An item of a list, or a part of a string.
fn holds(haystack: &Value, needle: &Value) -> bool {
    match (haystack, haystack.as_text(), needle.as_text()) {
        (Value::List(list), ..) => list.contains(needle),
        (_, Some(text), Some(part)) => text.contains(&*part),
        _ => false,
    }
}

/// Of each of the first argument's items in the second.
fn presence(call: &mut Call) -> Fallible<Vec<bool>> {
    let (needles, haystack) = (call.list(0)?, &call.arguments[1]);
    call.renderer.budget.read(needles.len().saturating_mul(haystack.weight()))?;
    Ok(needles.iter().map(|needle| holds(haystack, needle)).collect())
}

/// Its bounds may be strings, as they are when they come from a key.
fn count(call: &mut Call) -> Fallible<Value> {
    let bound = |position: usize| match call.arguments[position].as_text() {
        Some(text) => text.parse().map_err(|_| "a bound is not an integer".into()),
        None => call.int(position),
    };
    let range = if call.arguments.len() == 1 { 0..bound(0)? } else { bound(0)?..bound(1)? };
    call.collect(range)
}

fn key_of(pair: &Value) -> Fallible<String> {
    Ok(field::get(pair, "Key", true)?.as_text().ok_or("a key is not a string")?.into_owned())
}

/// Groups the pairs of a `tree` by their first directory, which it takes off their keys.
fn by_key(call: &mut Call) -> Fallible<Value> {
    let mut members = Vec::new();
    for pair in call.list(0)? {
        let key = key_of(pair)?;
        if let (Value::Record(record), Some((top, rest))) = (pair, key.split_once('/')) {
            let mut fields = record.fields.clone();
            fields.iter_mut().filter(|(name, _)| *name == "Key").for_each(|it| it.1 = rest.into());
            members.push((top.to_owned(), Value::record(Role::Plain, fields)));
        }
    }
    Ok(grouped(members))
}

fn explode_pairs(call: &mut Call) -> Fallible<Value> {
    let pairs = call.list(0)?.iter().map(|it| Ok((key_of(it)?, field::get(it, "Value", true)?)));
    explode(call, pairs.collect::<Fallible<Vec<_>>>()?)
}

enum Branch {
    Leaf(Value),
    Fork(BTreeMap<Arc<str>, Branch>),
}

impl Branch {
    fn into_value(self) -> Value {
        match self {
            Self::Leaf(value) => value,
            Self::Fork(fork) => {
                fork.into_iter().map(|(key, it)| (key, it.into_value())).collect::<Entries>().into()
            }
        }
    }
}

/// Makes maps in maps of keys that are paths.
fn explode(call: &mut Call, pairs: impl IntoIterator<Item = (String, Value)>) -> Fallible<Value> {
    const CLASH: &str = "a key has both a value and keys under it";
    let mut root = Branch::Fork(BTreeMap::new());
    for (path, value) in pairs {
        if path.split('/').count() > MAX_VALUE_DEPTH {
            return Err(format!("a key is nested over {MAX_VALUE_DEPTH} deep").into());
        }
        let mut place = &mut root;
        for name in path.split('/') {
            let Branch::Fork(fork) = place else { return Err(CLASH.into()) };
            call.renderer.budget.allocate(if fork.is_empty() { MAP_BYTES } else { 0 })?;
            place = fork.entry(name.into()).or_insert_with(|| Branch::Fork(BTreeMap::new()));
        }
        if matches!(place, Branch::Fork(fork) if !fork.is_empty()) {
            return Err(CLASH.into());
        }
        *place = Branch::Leaf(value);
    }
    Ok(root.into_value())
}

fn merge_all(call: &Call, overrides: bool) -> Fallible<Value> {
    let mut merged = Entries::new();
    for position in 0..call.arguments.len() {
        merge(&mut merged, call.entries(position)?, overrides);
    }
    Ok(merged.into())
}

/// Maps are merged in depth, and an empty value always gives way.
fn merge(merged: &mut Entries, other: &Entries, overrides: bool) {
    for (key, new) in other {
        let value = match (merged.get(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                let mut inner = old.entries.clone();
                merge(&mut inner, &new.entries, overrides);
                inner.into()
            }
            (Some(old), _) if old.is_true() && !overrides => continue,
            _ => new.clone(),
        };
        merged.insert(key.clone(), value);
    }
}
