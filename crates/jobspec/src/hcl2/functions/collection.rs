//! Functions on lists, sets and maps.

use std::collections::BTreeSet;

use super::{Arguments, Function, MANY, function, string, texts};
use crate::hcl2::number::Number;
use crate::hcl2::value::{Entries, MappingKind, SequenceKind, VALUE_BYTES};
use crate::hcl2::{Outcome, Type, Value};

/// Nomad's own limit on `range`.
const MAX_RANGE: usize = 1024;

pub const FUNCTIONS: &[Function] = &[
    function("chunklist", 2..=2, chunk_list),
    function("coalesce", 1..=MANY, coalesce),
    function("coalescelist", 1..=MANY, coalesce_list),
    function("compact", 1..=1, compact),
    function("concat", 1..=MANY, concat),
    function("contains", 2..=2, |call| Ok(Value::Bool(call.list(0)?.contains(&call.values[1])))),
    function("distinct", 1..=1, distinct),
    function("element", 2..=2, element),
    function("flatten", 1..=1, |call| Ok(Value::tuple(flatten(call.list(0)?)))),
    function("index", 2..=2, |call| call.values[0].element(&call.values[1]).cloned()),
    function("keys", 1..=1, keys),
    function("length", 1..=1, length),
    function("lookup", 3..=3, lookup),
    function("merge", 0..=MANY, merge),
    function("range", 1..=3, range),
    function("reverse", 1..=1, reverse),
    function("setintersection", 1..=MANY, set_intersection),
    function("setproduct", 2..=MANY, set_product),
    function("setunion", 1..=MANY, set_union),
    function("slice", 3..=3, slice),
    function("sort", 1..=1, sort),
    function("values", 1..=1, values),
    function("zipmap", 2..=2, zip_map),
];

/// The elements of a list, converted to one type.
fn uniform(list: &Value) -> Outcome<Vec<Value>> {
    Type::Any.convert_all(list.elements()?)
}

/// Whether the value's elements are known to have one type.
fn is_uniform(value: &Value) -> bool {
    matches!(
        value,
        Value::Sequence(SequenceKind::List | SequenceKind::Set, _)
            | Value::Mapping(MappingKind::Map, _)
    )
}

/// A list if `source` is uniform, and a tuple otherwise.
fn sequence_like(source: &Value, items: impl IntoIterator<Item = Value>) -> Value {
    if is_uniform(source) { Value::list(items) } else { Value::tuple(items) }
}

fn chunk_list(call: &Arguments) -> Outcome<Value> {
    let size = Some(call.integer(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    Ok(Value::list(call.get(0, uniform)?.chunks(size).map(|chunk| Value::list(chunk.to_vec()))))
}

/// As in Nomad, though not in its manual, an empty string counts as a value.
fn coalesce(call: &Arguments) -> Outcome<Value> {
    let first = call.values.iter().find(|value| **value != Value::Null);
    Type::common(call.values)?.convert(first.ok_or("every argument is null")?)
}

fn coalesce_list(call: &Arguments) -> Outcome<Value> {
    for list in call.values {
        if *list != Value::Null && !list.elements()?.is_empty() {
            return Ok(list.clone());
        }
    }
    Err("every list is empty".into())
}

fn compact(call: &Arguments) -> Outcome<Value> {
    let mut strings = Type::String.convert_all(call.list(0)?)?;
    strings.retain(|item| matches!(item, Value::String(text) if !text.is_empty()));
    Ok(Value::list(strings))
}

fn concat(call: &Arguments) -> Outcome<Value> {
    let all = call.rest(0, Value::elements)?.concat();
    let list =
        call.values.iter().all(is_uniform).then(|| Type::Any.convert_all(&all).ok()).flatten();
    Ok(list.map_or_else(|| Value::tuple(all), Value::list))
}

fn distinct(call: &Arguments) -> Outcome<Value> {
    let mut seen = BTreeSet::new();
    Ok(Value::list(call.get(0, uniform)?.into_iter().filter(|item| seen.insert(item.clone()))))
}

/// The index wraps around in both directions.
fn element(call: &Arguments) -> Outcome<Value> {
    let list = call.list(0)?;
    let index = call.integer::<i128>(1)?.checked_rem_euclid(list.len() as i128);
    Ok(list[index.ok_or("the list is empty")? as usize].clone())
}

fn flatten(list: &[Value]) -> Vec<Value> {
    list.iter()
        .flat_map(|item| item.elements().map_or_else(|_| vec![item.clone()], flatten))
        .collect()
}

fn keys(call: &Arguments) -> Outcome<Value> {
    let keys = call.get(0, Value::entries)?.keys().cloned().map(Value::String);
    Ok(sequence_like(&call.values[0], keys))
}

fn values(call: &Arguments) -> Outcome<Value> {
    Ok(sequence_like(&call.values[0], call.get(0, Value::entries)?.values().cloned()))
}

fn length(call: &Arguments) -> Outcome<Value> {
    match &call.values[0] {
        Value::Sequence(_, list) => Ok(Value::integer(list.items.len())),
        Value::Mapping(_, map) => Ok(Value::integer(map.items.len())),
        other => Err(other.is_not("a list, set or map") + "; strlen measures a string"),
    }
}

/// The default takes the type of a map's values, where those are strings, numbers or bools.
fn lookup(call: &Arguments) -> Outcome<Value> {
    let (map, default) = (call.get(0, Value::entries)?, &call.values[2]);
    match (map.get(&call.text(1)?), map.values().next()) {
        (Some(found), _) => Ok(found.clone()),
        (None, Some(sample)) if is_uniform(&call.values[0]) && sample.depth() == 0 => {
            call.get(2, |_| Type::of(sample).convert(default))
        }
        (None, _) => Ok(default.clone()),
    }
}

fn merge(call: &Arguments) -> Outcome<Value> {
    let mut merged = Entries::new();
    for map in call.values.iter().filter(|map| **map != Value::Null) {
        merged.extend(map.entries()?.clone());
    }
    let all_maps = !call.values.is_empty() && call.values.iter().all(is_uniform);
    Ok(Value::mapping(if all_maps { MappingKind::Map } else { MappingKind::Object }, merged))
}

fn range(call: &Arguments) -> Outcome<Value> {
    let zero = Number::Integer(0);
    let numbers = call.rest(0, Value::to_number)?;
    let (mut next, end) =
        if let [start, end, ..] = *numbers { (start, end) } else { (zero, numbers[0]) };
    let step = numbers.get(2).copied().unwrap_or(Number::Integer(if end < next { -1 } else { 1 }));
    let direction = step.cmp(&zero);
    if next != end && end.cmp(&next) != direction {
        return Err("the step does not lead from the start to the end".into());
    }
    let mut list = Vec::new();
    while next != end && end.cmp(&next) == direction {
        if list.len() == MAX_RANGE {
            return Err(format!("the range passes the limit of {MAX_RANGE} numbers"));
        }
        list.push(Value::Number(next));
        next = next.add(step)?;
    }
    Ok(Value::list(list))
}

/// Nomad's manual says that this takes a list, and its binary takes a string.
fn reverse(call: &Arguments) -> Outcome<Value> {
    match call.list(0) {
        Ok(list) => Ok(sequence_like(&call.values[0], list.iter().rev().cloned())),
        Err(_) => string::reverse(call),
    }
}

fn set_intersection(call: &Arguments) -> Outcome<Value> {
    let lists = call.rest(0, Value::elements)?;
    let element = Type::common(lists.iter().copied().flatten())?;
    let mut common = element.convert_all(lists[0])?;
    for list in &lists[1..] {
        let set: BTreeSet<_> = element.convert_all(list)?.into_iter().collect();
        common = set.intersection(&common.into_iter().collect()).cloned().collect();
    }
    Ok(Value::sequence(SequenceKind::Set, common))
}

fn set_union(call: &Arguments) -> Outcome<Value> {
    let all = call.rest(0, Value::elements)?.concat();
    Ok(Value::sequence(SequenceKind::Set, Type::Any.convert_all(&all)?))
}

fn set_product(call: &Arguments) -> Outcome<Value> {
    let lists = call.rest(0, uniform)?;
    let count = lists.iter().map(Vec::len).fold(1, usize::saturating_mul);
    call.admit(count, VALUE_BYTES * lists.len())?;
    let combination = |mut number: usize| {
        let mut picks = Vec::new();
        for list in lists.iter().rev() {
            picks.push(list[number % list.len()].clone());
            number /= list.len();
        }
        Value::tuple(picks.into_iter().rev())
    };
    let product = Value::list((0..count).map(combination));
    call.budget.admit_value(product.size())?;
    match call.values.iter().any(|value| matches!(value, Value::Sequence(SequenceKind::Set, _))) {
        true => Ok(Value::sequence(SequenceKind::Set, product.elements()?.to_vec())),
        false => Ok(product),
    }
}

fn slice(call: &Arguments) -> Outcome<Value> {
    let (list, start, end): (_, usize, usize) = (call.list(0)?, call.integer(1)?, call.integer(2)?);
    let part = list
        .get(start..end)
        .ok_or_else(|| format!("{start} to {end} is not within a list of {}", list.len()))?;
    Ok(sequence_like(&call.values[0], part.to_vec()))
}

fn sort(call: &Arguments) -> Outcome<Value> {
    let mut strings = call.get(0, texts)?;
    strings.sort();
    Ok(Value::list(strings.into_iter().map(Value::String)))
}

fn zip_map(call: &Arguments) -> Outcome<Value> {
    let (keys, values) = (call.get(0, texts)?, call.list(1)?);
    if keys.len() != values.len() {
        return Err(format!("there are {} keys and {} values", keys.len(), values.len()));
    }
    let kind = if is_uniform(&call.values[1]) { MappingKind::Map } else { MappingKind::Object };
    Ok(Value::mapping(kind, keys.into_iter().zip(values.iter().cloned()).collect()))
}
