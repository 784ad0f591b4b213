//! `tentpeg node`.

mod audit;
mod drain;
mod drain_monitor;
mod fence;
pub mod page;
mod pool;
mod rejoin;
mod volumes;

use anyhow::{Context, Result};
use api::NodeListStub;
use api::client::{Client, routes};

use super::format::short_id;
use super::options::{Connection, Paging};
use super::{Outcome, lookup, output, tables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List nodes, or show one with its resources and allocations
    #[command(
        after_help = "Examples:\n  tentpeg node status\n  tentpeg node status -self -verbose\n  tentpeg node status -stats 23cf7b64"
    )]
    Status(StatusArgs),
    /// Move a node's work to other nodes, or cancel that
    Drain(drain::DrainArgs),
    /// Say whether a node is given new allocations
    Eligibility(drain::EligibilityArgs),
    /// List all that Tentpeg holds on a host, with its owner, and find leaks
    Audit(audit::Args),
    /// Declare that a node which is down is powered off, and free its claims on volumes
    Fence(fence::Args),
    /// Settle work that the server never heard of, or move a node to this cluster
    Rejoin(rejoin::Args),
    /// Work with node pools
    #[command(subcommand)]
    Pool(pool::Command),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Status(args) => args.run(),
            Self::Drain(args) => args.run(),
            Self::Eligibility(args) => args.run(),
            Self::Audit(args) => args.run(),
            Self::Fence(args) => args.run(),
            Self::Rejoin(args) => args.run(),
            Self::Pool(command) => command.run(),
        }
    }
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The node's ID, or a prefix of it. Without it, nodes are listed
    node: Option<String>,
    /// Show the node of the agent that is asked
    #[arg(long = "self", conflicts_with = "node")]
    own: bool,
    /// In a list, count each node's running allocations
    #[arg(long)]
    allocs: bool,
    /// In a list, show each node's operating system
    #[arg(long)]
    os: bool,
    /// List only IDs
    #[arg(long, conflicts_with_all = ["json", "verbose"])]
    quiet: bool,
    #[command(flatten)]
    view: page::View,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    connection: Connection,
}

impl StatusArgs {
    fn run(self) -> Outcome {
        let client = self.connection.client()?;
        if self.own {
            let id = lookup::own_node(&client)?;
            let id = id.context("this agent is a server only, and has no node")?;
            return self.view.show(&client, &id);
        }
        if let Some(prefix) = &self.node {
            return self.view.show(&client, prefix);
        }
        let route = self.paging.apply(routes::nodes().with_some("os", self.os.then_some(true)));
        self.view.style.show(&client, &route, |nodes| self.list(&client, &nodes))
    }

    fn list(&self, client: &Client, nodes: &[NodeListStub]) -> Result<String> {
        if self.quiet {
            return Ok(nodes.iter().map(|node| node.id.as_str()).collect::<Vec<_>>().join("\n"));
        } else if nodes.is_empty() {
            return Ok("No nodes registered".to_owned());
        }
        let count_running = |node: &NodeListStub| {
            let allocations = client.get(&routes::node_allocations(&node.id))?;
            Ok(allocations
                .iter()
                .filter(|allocation| allocation.client_status == "running")
                .count())
        };
        let running = self
            .allocs
            .then(|| nodes.iter().map(count_running).collect::<Result<Vec<_>>>())
            .transpose()?;
        let table = tables::nodes(nodes, self.view.detail, self.os, running.as_deref());
        let unsettled = nodes.iter().filter(|node| !node.status_description.is_empty());
        let notes = unsettled.map(|node| {
            output::harmless(&format!("Node {}: {}", short_id(&node.id), node.status_description))
        });
        Ok(match notes.collect::<Vec<_>>().join("\n") {
            notes if notes.is_empty() => table,
            notes => format!("{table}\n\n{notes}"),
        })
    }
}
