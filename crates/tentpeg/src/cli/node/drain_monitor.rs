//! Following a drain to its end.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use api::client::{Client, routes};
use api::{Node, Why};

use crate::cli::format::short_id;
use crate::cli::monitor::{headline, note, patiently};
use crate::cli::{Outcome, output};

/// What a drain waits for can change while the node's record does not.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// Fails if the drain is cancelled.
pub fn monitor(client: &Client, id: &str) -> Outcome {
    let mut watch = client.watch(routes::node(id)).at_least_every(LOOK_AGAIN_AFTER);
    let mut node = watch.wait()?;
    let has_completed =
        |node: &Node| node.last_drain.as_ref().is_some_and(|it| it.status == "complete");
    if !node.drain && !has_completed(&node) {
        return output::done("No drain strategy set");
    }
    headline(format!(
        "Monitoring the drain of node {:?}; Ctrl-C does not cancel it",
        short_id(id)
    ))?;
    let mut told = BTreeSet::new();
    loop {
        let why = patiently(|| client.get(&routes::why_node(id)))?;
        for line in lines(&node, &why) {
            if told.insert(line.clone()) {
                note(output::harmless(&line))?;
            }
        }
        if has_completed(&node) {
            headline(format!("Drain complete for node {id}"))?;
            return Ok(ExitCode::SUCCESS);
        } else if !node.drain {
            headline(format!("Drain cancelled for node {id}"))?;
            return Ok(ExitCode::FAILURE);
        }
        node = patiently(|| watch.wait())?;
    }
}

/// This drain's events, and what the server says of the node and of the allocations left on it.
fn lines(node: &Node, why: &Why) -> Vec<String> {
    let started_at = node.last_drain.as_ref().and_then(|last| last.started_at);
    let events =
        node.events.iter().filter(|it| it.subsystem == "Drain" && it.timestamp > started_at);
    let mut lines: Vec<_> = events.map(|event| event.message.clone()).collect();
    lines.extend(why.reasons.iter().map(|reason| format!("Node: {reason}")));
    for alloc in &why.allocations {
        let (id, name) = (short_id(&alloc.id), &alloc.name);
        let reasons = alloc.reasons.iter().filter(|reason| *reason != "wanted");
        lines.extend(reasons.map(|reason| format!("Alloc {id:?} ({name}): {reason}")));
    }
    lines
}
