//! Consul's keys, kept in variables. The key `a/b` is the item `value` of the variable `kv/a/b`,
//! or else the item `b` of `kv/a`.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::inquiry::{Finding, Inquiry};
use model::{Variable, VariableKey};

use super::split_off;
use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::value::{Role, Value};

/// The item that holds the key of its variable's own path.
const OWN_ITEM: &str = "value";

pub const FUNCTIONS: &[Function] = &[
    function("key", 1..=1, key),
    function("keyExists", 1..=1, |call| Ok(read(call)?.is_some().into())),
    function("keyOrDefault", 2..=2, |call| {
        Ok(read(call)?.filter(Value::is_true).unwrap_or_else(|| call.arguments[1].clone()))
    }),
    function("ls", 1..=1, |call| pairs(call, Reach::Children, false)),
    function("safeLs", 1..=1, |call| pairs(call, Reach::Children, true)),
    function("tree", 1..=1, |call| pairs(call, Reach::Descendants, false)),
    function("safeTree", 1..=1, |call| pairs(call, Reach::Descendants, true)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Children,
    Descendants,
}

/// The argument, less any `@DATACENTER`: a cluster has one set of keys.
fn path(call: &Call) -> Fallible<String> {
    Ok(split_off(&call.text(0)?, '@').0.trim_matches('/').to_owned())
}

fn variable_key(call: &mut Call, path: &str) -> Fallible<VariableKey> {
    let path = format!("{}{path}", Variable::KV_PREFIX);
    Ok(VariableKey { namespace: call.namespace(None)?.into(), path })
}

fn key(call: &mut Call) -> Fallible<Value> {
    let (path, value) = (path(call)?, read(call)?);
    if value.is_none() && !path.is_empty() {
        let prefix = Variable::KV_PREFIX;
        let subject = format!("item {OWN_ITEM:?} of variable \"{prefix}{path}\"");
        call.wait(&subject, "it does not exist");
    }
    Ok(value.unwrap_or_else(|| "".into()))
}

/// One of a key's two places is enough to be allowed to read, and the first decides a denial.
fn read(call: &mut Call) -> Fallible<Option<Value>> {
    let path = path(call)?;
    if path.is_empty() {
        return Ok(None);
    }
    let own = Inquiry::Variable(variable_key(call, &path)?);
    let own_finding = call.renderer.reads.finding(&own)?;
    if let Some(value) = item(own_finding.as_ref(), OWN_ITEM) {
        return Ok(Some(value));
    }
    if let Some((directory, name)) = path.rsplit_once('/') {
        let parent = Inquiry::Variable(variable_key(call, directory)?);
        match call.renderer.reads.finding(&parent)? {
            None => call.wait_for_answer(&parent),
            finding if own_finding.is_some() => {
                if let Some(value) = item(finding.as_ref(), name) {
                    return Ok(Some(value));
                }
            }
            Some(_) => {}
        }
    }
    call.ask(&own).map(|_| None)
}

fn item(finding: Option<&Finding>, name: &str) -> Option<Value> {
    let Finding::Variable(Some(variable)) = finding? else { return None };
    variable.items.0.get(name).map(Value::from)
}

fn pairs(call: &mut Call, reach: Reach, needs_one: bool) -> Fallible<Value> {
    let path = path(call)?;
    let inquiry = Inquiry::VariableTree(variable_key(call, &path)?);
    let Some(Finding::VariableTree(found)) = call.ask(&inquiry)? else { return Ok(Value::Nil) };
    for variable in found.iter() {
        call.renderer.budget.step(variable.items.0.len())?;
        call.renderer.budget.read(variable.items.0.keys().map(String::len).sum())?;
    }
    let prefix = if path.is_empty() { path } else { path + "/" };
    let keys = keys(&found);
    let pairs = call.collect(keys.iter().filter_map(|(path, (variable, value))| {
        let key = path.strip_prefix(&prefix)?;
        let fields = || {
            vec![
                ("Path", path.into()),
                ("Key", key.into()),
                ("Value", (*value).into()),
                ("CreateIndex", variable.stamps.create_index.0.into()),
                ("ModifyIndex", variable.stamps.modify_index.0.into()),
            ]
        };
        let is_reached = reach == Reach::Descendants || !key.contains('/');
        is_reached.then(|| Value::record(Role::Plain, fields()))
    }))?;
    if needs_one && !pairs.is_true() {
        call.wait(&inquiry, "there are none");
    }
    Ok(pairs)
}

/// A variable comes after its parent, so that its own item replaces the parent's.
fn keys(variables: &[Arc<Variable>]) -> BTreeMap<String, (&Variable, &str)> {
    let mut keys = BTreeMap::new();
    for variable in variables {
        let Some(path) = variable.key.path.strip_prefix(Variable::KV_PREFIX) else { continue };
        for (name, value) in &variable.items.0 {
            let key = if name == OWN_ITEM { path.to_owned() } else { format!("{path}/{name}") };
            keys.insert(key, (&**variable, value.as_str()));
        }
    }
    keys
}
