//! Following a drain to its end.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use api::client::{Client, routes};
use api::{Node, Why};

use crate::cli::format::short_id;
use crate::cli::monitor::{headline, note};
use crate::cli::{Outcome, output};

/// What a drain waits for can change while the node's record does not.
const LOOK_AGAIN_AFTER: &str = "500ms";
/// Long enough for a change of leader, which the drain outlasts.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Fails if the drain is cancelled.
pub fn monitor(client: &Client, id: &str) -> Outcome {
    let mut node = client.get(&routes::node(id))?;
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
        let next = routes::node(id).with("index", node.modify_index).with("wait", LOOK_AGAIN_AFTER);
        node = patiently(|| client.get(&next))?;
    }
}

fn patiently<T>(ask: impl Fn() -> Result<T, api::client::Error>) -> Result<T> {
    let since = Instant::now();
    loop {
        match ask() {
            Err(error) if !error.is_not_found() && since.elapsed() < PATIENCE => {
                std::thread::sleep(RETRY_PAUSE);
            }
            result => return Ok(result?),
        }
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
