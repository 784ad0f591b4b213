//! The cluster's nodes, with the field names of Consul's catalog.

use std::sync::Arc;

use model::inquiry::{Finding, Inquiry, NodeSummary};

use super::split_off;
use crate::call::{Call, Function, function};
use crate::error::Fallible;
use crate::value::{Role, Value};

pub const FUNCTIONS: &[Function] = &[
    function("node", 0..=1, node),
    function("nodes", 0..=1, nodes),
    function("datacenters", 0..=1, datacenters),
];

fn ask(call: &mut Call) -> Fallible<Arc<[NodeSummary]>> {
    let Some(Finding::Nodes(found)) = call.ask(&Inquiry::Nodes)? else { return Ok([].into()) };
    call.renderer.budget.step(found.len()).map(|()| found)
}

/// `NAME@DATACENTER`, where an id serves as a name, and no name means the task's own node.
fn node(call: &mut Call) -> Fallible<Value> {
    let text = call.optional_text(0)?;
    let (name, datacenter) = split_off(&text, '@');
    let own = call.renderer.reads.world()?.env("node.unique.id");
    let name = if name.is_empty() { own.as_deref().unwrap_or_default() } else { name };
    let (found, id) = (ask(call)?, name.parse().ok());
    let is_meant = |it: &&NodeSummary| it.name == name || Some(it.id) == id;
    let meant = found.iter().filter(is_meant).find(|it| is_in(it, datacenter));
    Ok(meant.map_or(Value::Nil, |it| Value::record(Role::Plain, vec![("Node", record(it))])))
}

/// `@DATACENTER~NEAR`
fn nodes(call: &mut Call) -> Fallible<Value> {
    let (text, found) = (call.optional_text(0)?, ask(call)?);
    let datacenter = split_off(split_off(&text, '~').0, '@').1;
    let mut nodes: Vec<_> = found.iter().filter(|it| is_in(it, datacenter)).collect();
    nodes.sort_by_key(|node| &node.name);
    Ok(Value::list(nodes.into_iter().map(record)))
}

fn datacenters(call: &mut Call) -> Fallible<Value> {
    let found = ask(call)?;
    let mut names: Vec<_> = found.iter().map(|node| &node.datacenter).collect();
    names.sort();
    names.dedup();
    Ok(Value::list(names))
}

fn is_in(node: &NodeSummary, datacenter: Option<&str>) -> bool {
    datacenter.is_none_or(|wanted| node.datacenter == wanted)
}

fn record(node: &NodeSummary) -> Value {
    let address = node.address.to_string();
    let tagged = Value::text_map([("lan", &address), ("wan", &address)]);
    let fields = vec![
        ("ID", node.id.to_string().into()),
        ("Node", node.name.as_str().into()),
        ("Address", address.into()),
        ("Datacenter", node.datacenter.as_str().into()),
        ("TaggedAddresses", tagged),
        ("Meta", Value::text_map(&node.meta)),
    ];
    Value::record(Role::Plain, fields)
}
