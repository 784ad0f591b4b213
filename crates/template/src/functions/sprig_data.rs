//! Sprig's functions for defaults, lists and maps.

use super::builtin;
use crate::call::{ANY, Call, Function, Kind, function};
use crate::error::Fallible;
use crate::format::printf::type_name;
use crate::value::{Entries, Value};

pub const FUNCTIONS: &[Function] = &[
    function("sprig_default", 1..=2, |call| {
        Ok(call.arguments.get(1).filter(|it| it.is_true()).unwrap_or(&call.arguments[0]).into())
    }),
    function("sprig_empty", 1..=1, |call| Ok((!call.arguments[0].is_true()).into())),
    function("sprig_coalesce", 0..=ANY, |call| {
        Ok(or_nil(call.arguments.iter().find(|it| it.is_true())))
    }),
    function("sprig_all", 0..=ANY, |call| Ok(call.arguments.iter().all(Value::is_true).into())),
    function("sprig_any", 0..=ANY, |call| Ok(call.arguments.iter().any(Value::is_true).into())),
    function("sprig_ternary", 3..=3, |call| {
        Ok(call.arguments[usize::from(!call.arguments[2].is_true())].clone())
    }),
    function("sprig_fail", 1..=1, |call| Err(call.quoted_or("the template failed itself").into())),
    function("sprig_kindOf", 1..=1, |call| Ok(kind(&call.arguments[0]).into())),
    function("sprig_kindIs", 2..=2, |call| Ok((call.text(0)? == kind(&call.arguments[1])).into())),
    function("sprig_list", 0..=ANY, |call| Ok(Value::list(call.arguments))),
    function("sprig_first", 1..=1, |call| Ok(or_nil(call.list(0)?.first()))).of_kind(Kind::Quick),
    function("sprig_last", 1..=1, |call| Ok(or_nil(call.list(0)?.last()))).of_kind(Kind::Quick),
    function("sprig_rest", 1..=1, |call| Ok(Value::list(call.list(0)?.iter().skip(1)))),
    function("sprig_initial", 1..=1, |it| Ok(Value::list(it.list(0)?.iter().rev().skip(1).rev()))),
    function("sprig_append", 2..=2, |call| {
        Ok(Value::list(call.list(0)?.iter().chain(&call.arguments[1..])))
    }),
    function("sprig_prepend", 2..=2, |call| {
        Ok(Value::list(call.arguments[1..].iter().chain(call.list(0)?)))
    }),
    function("sprig_concat", 0..=ANY, |call| Ok(Value::list(each(call, Call::list)?.concat()))),
    function("sprig_reverse", 1..=1, |call| Ok(Value::list(call.list(0)?.iter().rev()))),
    function("sprig_compact", 1..=1, |it| {
        Ok(Value::list(it.list(0)?.iter().filter(|it| it.is_true())))
    }),
    function("sprig_has", 2..=2, |call| Ok(call.list(1)?.contains(&call.arguments[0]).into())),
    function("sprig_uniq", 1..=1, unique),
    function("sprig_without", 1..=ANY, without),
    function("sprig_slice", 1..=3, builtin::slice),
    function("sprig_sortAlpha", 1..=1, |call| {
        let mut texts = texts(call)?;
        texts.sort();
        Ok(Value::list(texts))
    }),
    function("sprig_toStrings", 1..=1, |call| Ok(Value::list(texts(call)?))),
    function("sprig_until", 1..=1, |call| steps(call, 0, call.int(0)?, call.int(0)?.signum())),
    function("sprig_untilStep", 3..=3, |call| {
        steps(call, call.int(0)?, call.int(1)?, call.int(2)?)
    }),
    function("sprig_dict", 0..=ANY, dictionary),
    function("sprig_get", 2..=2, |call| Ok(entry(call)?.cloned().unwrap_or_else(|| "".into())))
        .of_kind(Kind::Quick),
    function("sprig_hasKey", 2..=2, |call| Ok(entry(call)?.is_some().into())).of_kind(Kind::Quick),
    function("sprig_keys", 1..=ANY, |call| {
        let keys = each(call, Call::entries)?.into_iter().flat_map(Entries::keys);
        Ok(Value::list(keys.map(|key| &**key)))
    }),
    function("sprig_values", 1..=1, |call| Ok(Value::list(call.entries(0)?.values()))),
    function("sprig_pick", 1..=ANY, |call| select(call, true)),
    function("sprig_omit", 1..=ANY, |call| select(call, false)),
    function("sprig_dig", 3..=ANY, dig),
];

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or_default()
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Nil => "invalid",
        Value::List(_) => "slice",
        Value::Map(_) => "map",
        _ => type_name(value),
    }
}

/// Every argument, as `take` reads it.
fn each<'a, 'w, T>(
    call: &Call<'a, 'w>,
    take: fn(&Call<'a, 'w>, usize) -> Fallible<T>,
) -> Fallible<Vec<T>> {
    (0..call.arguments.len()).map(|position| take(call, position)).collect()
}

fn texts(call: &Call) -> Fallible<Vec<String>> {
    call.list(0)?.iter().map(|item| call.shown(item)).collect()
}

fn unique(call: &mut Call) -> Fallible<Value> {
    let mut kept = Vec::new();
    for item in call.list(0)? {
        call.renderer.budget.read(kept.len().saturating_mul(item.weight()))?;
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    Ok(Value::list(kept))
}

fn without(call: &mut Call) -> Fallible<Value> {
    let unwanted = &call.arguments[1..];
    call.renderer.budget.read(unwanted.len().saturating_mul(call.arguments[0].weight()))?;
    Ok(Value::list(call.list(0)?.iter().filter(|item| !unwanted.contains(item))))
}

fn steps(call: &Call, start: i64, stop: i64, step: i64) -> Fallible<Value> {
    let all = std::iter::successors(Some(start), |last| last.checked_add(step));
    call.collect(all.take_while(|next| step != 0 && stop.cmp(next) == step.cmp(&0)))
}

fn dictionary(call: &mut Call) -> Fallible<Value> {
    let entries = call.arguments.chunks(2).map(|pair| {
        Ok((call.shown(&pair[0])?.into(), pair.get(1).cloned().unwrap_or_else(|| "".into())))
    });
    entries.collect::<Fallible<Entries>>().map(Value::from)
}

fn entry<'a>(call: &Call<'a, '_>) -> Fallible<Option<&'a Value>> {
    Ok(call.entries(0)?.get(&*call.text(1)?))
}

/// The entries whose keys are among the other arguments, or those whose keys are not.
fn select(call: &Call, keeps_named: bool) -> Fallible<Value> {
    let (mut others, mut named) = (call.entries(0)?.clone(), Entries::new());
    for position in 1..call.arguments.len() {
        named.extend(others.remove_entry(&*call.text(position)?));
    }
    Ok(if keeps_named { named } else { others }.into())
}

/// `KEY... DEFAULT MAP`
fn dig(call: &mut Call) -> Fallible<Value> {
    let default = call.arguments.len() - 2;
    let mut value = Some(&call.arguments[default + 1]);
    for position in 0..default {
        let key = call.text(position)?;
        value = if let Some(Value::Map(map)) = value { map.entries.get(&*key) } else { None };
    }
    Ok(value.unwrap_or(&call.arguments[default]).clone())
}
