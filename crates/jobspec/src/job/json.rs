//! Jobs written as the API's JSON, with or without the `{"Job": ...}` around them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Format, Parsed};
use crate::Diagnostics;
use crate::hcl1::{self, Node, Value};
use crate::source::File;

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
    Ok(Parsed { job, format: Format::Json, locations: BTreeMap::new() })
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
