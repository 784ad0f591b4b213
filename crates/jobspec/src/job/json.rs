//! Jobs written as the API's JSON, with or without the `{"Job": ...}` around them.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::limits::MAX_NAME_BYTES;

use super::{Format, Parsed};
use crate::hcl1::{self, Node, Value};
use crate::source::File;
use crate::{Diagnostics, Location};

pub fn read(file: &Arc<File>) -> Result<Parsed, Diagnostics> {
    let root = hcl1::json::parse(file)?;
    let node = child(&root, "Job").unwrap_or(&root);
    if node.items().is_empty() {
        return Err(node.location.error("expected a job, as a JSON object with fields").into());
    }
    let job = api::decode::from_value(&node.to_json()).map_err(|error| {
        let steps = error.path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let reached =
            steps.scan(node, |node, step| child(node, step).inspect(|child| *node = child));
        reached.last().unwrap_or(node).location.error(error.to_string())
    })?;
    Ok(Parsed { job, format: Format::Json, locations: locations(node) })
}

fn locations(job: &Node) -> BTreeMap<String, Location> {
    let mut locations = BTreeMap::from([(String::new(), job.location.clone())]);
    for (name, group) in named(job, "TaskGroups") {
        let path = format!("group {name:?}");
        // A longer name is refused anyway, and each task would copy it.
        let tasks = named(group, "Tasks").filter(|_| name.len() <= MAX_NAME_BYTES);
        let place = |(name, task): (&str, &Node)| {
            (format!("{path} > task {name:?}"), task.location.clone())
        };
        locations.extend(tasks.map(place));
        locations.insert(path, group.location.clone());
    }
    locations
}

/// The elements of the list at `key` that have a name.
fn named<'a>(node: &'a Node, key: &str) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
    let elements = match child(node, key).map(|list| &list.value) {
        Some(Value::List(elements)) => elements.as_slice(),
        _ => &[],
    };
    elements.iter().filter_map(|element| match &child(element, "Name")?.value {
        Value::String(name) => Some((name.as_str(), element)),
        _ => None,
    })
}

/// The element or entry that one step of a path names.
fn child<'a>(node: &'a Node, step: &str) -> Option<&'a Node> {
    match &node.value {
        Value::List(elements) => elements.get(step.parse::<usize>().ok()?),
        _ => node
            .items()
            .iter()
            .rfind(|item| item.key.eq_ignore_ascii_case(step))
            .map(|item| &item.node),
    }
}
