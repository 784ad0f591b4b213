//! `nomadVar` and its kin.

use std::sync::Arc;

use model::inquiry::{Finding, Inquiry};
use model::{Stamps, Variable, VariableKey};

use super::split_off;
use crate::call::{Body, Call, Function, Kind, function};
use crate::error::Fallible;
use crate::value::{Holds, Role, Value};

pub const FUNCTIONS: &[Function] = &[
    function("nomadVar", 1..=1, variable),
    function("nomadVarExists", 1..=1, exists),
    function("nomadVarList", 0..=1, |call| list(call, false)),
    function("nomadVarListSafe", 0..=1, |call| list(call, true)),
];

pub const ITEMS_METHODS: &[Function] = &[
    METADATA,
    PARENT,
    method("Keys", |call| Ok(Value::list(owner(call)?.items.0.keys()))),
    method("Values", |call| Ok(Value::list(call.entries(0)?.values()))),
    method("Tuples", tuples),
];

pub const ITEM_METHODS: &[Function] =
    &[METADATA, PARENT, method("String", |call| Ok(call.arguments[0].plain().clone()))];

const METADATA: Function =
    method("Metadata", |call| owner(call).map(|variable| metadata(&variable.key, variable.stamps)));
const PARENT: Function = method("Parent", parent);

const fn method(name: &'static str, body: Body) -> Function {
    function(name, 0..=0, body).of_kind(Kind::Method)
}

/// The argument, as `PATH` or `PATH@NAMESPACE`.
fn key(call: &mut Call) -> Fallible<VariableKey> {
    let text = call.optional_text(0)?;
    let (path, namespace) = split_off(text.trim(), '@');
    let namespace = call.namespace(namespace)?.into();
    Ok(VariableKey { namespace, path: path.trim_matches('/').to_owned() })
}

fn variable(call: &mut Call) -> Fallible<Value> {
    let key = key(call)?;
    if key.path.is_empty() {
        return Ok(Value::Nil);
    }
    let inquiry = Inquiry::Variable(key);
    if let Some(Finding::Variable(Some(variable))) = call.ask(&inquiry)? {
        return Ok(items(&variable));
    }
    call.wait(&inquiry, "it does not exist");
    Ok(Value::Nil)
}

fn exists(call: &mut Call) -> Fallible<Value> {
    let key = key(call)?;
    let finding = if key.path.is_empty() { None } else { call.ask(&Inquiry::Variable(key))? };
    Ok(matches!(finding, Some(Finding::Variable(Some(_)))).into())
}

fn list(call: &mut Call, needs_one: bool) -> Fallible<Value> {
    let inquiry = Inquiry::VariableList(key(call)?);
    let Some(Finding::VariableList(found)) = call.ask(&inquiry)? else { return Ok(Value::Nil) };
    if needs_one && found.is_empty() {
        call.wait(&inquiry, "there are none");
    }
    Ok(Value::list(found.iter().map(|meta| metadata(&meta.key, meta.stamps))))
}

fn items(variable: &Arc<Variable>) -> Value {
    let entries = variable.items.0.iter();
    let entries = entries.map(|(key, value)| (key.as_str().into(), item(variable, key, value)));
    Value::map_of(Holds::ItemsOf(variable.clone()), entries.collect())
}

pub fn item(variable: &Arc<Variable>, key: &str, value: &str) -> Value {
    let fields = vec![("Key", key.into()), ("Value", value.into())];
    Value::record(Role::ItemOf(variable.clone()), fields)
}

/// The variable whose items, or item, a method was taken of.
fn owner<'a>(call: &Call<'a, '_>) -> Fallible<&'a Arc<Variable>> {
    match &call.arguments[0] {
        Value::Map(map) if let Holds::ItemsOf(variable) = &map.holds => Ok(variable),
        Value::Record(record) if let Role::ItemOf(variable) = &record.role => Ok(variable),
        _ => Err("it is not of a variable".into()),
    }
}

fn tuples(call: &mut Call) -> Fallible<Value> {
    let tuple = |(key, value): (&String, &String)| {
        Value::record(Role::Plain, vec![("K", key.into()), ("V", value.into())])
    };
    Ok(Value::list(owner(call)?.items.0.iter().map(tuple)))
}

fn parent(call: &mut Call) -> Fallible<Value> {
    let variable = owner(call)?;
    let mut fields = describe(&variable.key, variable.stamps);
    fields.push(("Items", items(variable)));
    fields.push(("Metadata", metadata(&variable.key, variable.stamps)));
    Ok(Value::record(Role::Plain, fields))
}

fn metadata(key: &VariableKey, stamps: Stamps) -> Value {
    Value::record(Role::Metadata, describe(key, stamps))
}

fn describe(key: &VariableKey, stamps: Stamps) -> Vec<(&'static str, Value)> {
    vec![
        ("Namespace", key.namespace.as_str().into()),
        ("Path", key.path.as_str().into()),
        ("CreateIndex", stamps.create_index.0.into()),
        ("ModifyIndex", stamps.modify_index.0.into()),
        ("CreateTime", Value::Time(stamps.created_at)),
        ("ModifyTime", Value::Time(stamps.modified_at)),
    ]
}
