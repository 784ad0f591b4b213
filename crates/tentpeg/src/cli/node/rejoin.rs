//! `tentpeg node rejoin`: settles work that the server never heard of, or takes in a foreign node.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use api::client::{Client, routes};
use api::{Node, NodeRejoinRequest};
use model::Fate;

use crate::cli::confirm::confirm;
use crate::cli::format::{counted, row, table_if_any};
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output};

const HELP: &str = "\
After a restore, a node can run allocations that the server never heard of. They run on, and count
as used, until you decide. A node of another cluster, which is listed as \"foreign\", is also moved
into this one. `tentpeg node status NODE` lists what there is to settle.

Examples:
  tentpeg node rejoin -keep 23cf7b64
  tentpeg node rejoin -stop 23cf7b64
  tentpeg node rejoin -stop -alloc 641d5492 23cf7b64";

#[derive(clap::Args)]
#[command(after_help = HELP, group = clap::ArgGroup::new("fate").required(true))]
pub struct Args {
    /// The node's ID, or a prefix of it
    node: String,
    /// Leave its unknown allocations running. They can still be stopped later
    #[arg(long, group = "fate")]
    keep: bool,
    /// Stop its unknown allocations, even those that were kept, and release their volumes
    #[arg(long, group = "fate")]
    stop: bool,
    /// Settle only this allocation, by its ID or a prefix. It can be given more than once
    #[arg(long, value_name = "ID")]
    alloc: Vec<String>,
    /// Do not ask for confirmation of a stop, which is otherwise asked for on a terminal
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let node = client.get(&routes::node(&lookup::node_id(&client, &self.node)?))?;
        let chosen = self.choose(&node)?;
        let must_ask = self.stop && !chosen.is_empty() && !self.yes && io::stdin().is_terminal();
        if must_ask && !is_confirmed(&client, &node, &chosen)? {
            return output::done("Cancelling node rejoin");
        }
        // Named one by one, so that the order reaches nothing that was not shown.
        let action = if self.keep { Fate::Keep } else { Fate::Stop }.name().to_owned();
        let alloc_ids = Some(chosen.iter().map(|id| (*id).clone()).collect());
        client.put(&routes::rejoin_node(&node.id), &NodeRejoinRequest { action, alloc_ids })?;
        output::done(self.summary(&node, &chosen))
    }

    fn choose<'a>(&self, node: &'a Node) -> Result<BTreeSet<&'a String>> {
        if self.alloc.is_empty() {
            let open = node.unknown_allocs.iter().filter(|(_, it)| self.stop || *it != "stopping");
            return Ok(open.map(|(id, _)| id).collect());
        }
        let find = |prefix: &String| {
            let mut found = node.unknown_allocs.keys().filter(|id| id.starts_with(prefix));
            match (found.next(), found.next()) {
                (Some(id), None) if !prefix.is_empty() => Ok(id),
                (None, _) => bail!("node {} has no unknown allocation {prefix:?}", node.id),
                _ => bail!("{prefix:?} does not name one allocation: give more of its ID"),
            }
        };
        self.alloc.iter().map(find).collect()
    }

    fn summary(&self, node: &Node, chosen: &BTreeSet<&String>) -> String {
        let Node { id, foreign_cluster, .. } = node;
        let mut lines = Vec::new();
        if !foreign_cluster.is_empty() {
            lines.push(format!("Node {id} is accepted, and will leave cluster {foreign_cluster}"));
        }
        let work = counted(chosen.len(), "unknown allocation");
        lines.push(match (chosen.is_empty(), self.keep) {
            (true, _) => format!("Node {id} has no unknown allocation to settle"),
            (_, true) => format!("Node {id} keeps {work}:"),
            (_, false) => format!("Node {id} is told to stop {work}:"),
        });
        lines.extend(chosen.iter().map(|alloc| format!("  {alloc}")));
        lines.join("\n")
    }
}

fn is_confirmed(client: &Client, node: &Node, chosen: &BTreeSet<&String>) -> Result<bool> {
    output::warn(format!("{}\n", unknown_table(client, node, |id| chosen.contains(id))));
    let work = counted(chosen.len(), "allocation");
    confirm(
        &format!("Stop {work} on node {} ({:?})?", node.id, node.name),
        "nothing was stopped, as there was no answer",
    )
}

/// Only the node knows their names, and a node that does not answer must still be shown.
pub fn unknown_table(client: &Client, node: &Node, is_shown: impl Fn(&String) -> bool) -> String {
    let ask = || client.get(&routes::why_on_node().with("node_id", &node.id)).ok();
    let can_tell = node.status == "ready" && !node.unknown_allocs.is_empty();
    let known = can_tell.then(ask).flatten().map(|why| why.allocations).unwrap_or_default();
    let rows = node.unknown_allocs.iter().filter(|(id, _)| is_shown(id)).map(|(id, standing)| {
        let name = known.iter().find(|it| it.id == *id).map_or("", |it| it.name.as_str());
        row![id, name, standing]
    });
    table_if_any("ID|Name|Standing", rows)
}
