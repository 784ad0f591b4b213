//! `tentpeg node`.

mod audit;
mod drain;
mod drain_monitor;
mod fence;
pub mod page;
mod pool;
mod rejoin;
mod volumes;

use api::NodeListStub;
use api::client::routes;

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
            return self.view.show(&client, &lookup::required_own_node(&client)?);
        }
        if let Some(prefix) = &self.node {
            return self.view.show(&client, prefix);
        }
        let route = routes::nodes()
            .with_some("os", self.os.then_some(true))
            .with_some("allocated", self.allocs.then_some(true));
        self.view.style.show(&client, &self.paging.apply(route), |nodes| Ok(self.list(&nodes)))
    }

    fn list(&self, nodes: &[NodeListStub]) -> String {
        if self.quiet {
            return nodes.iter().map(|node| node.id.as_str()).collect::<Vec<_>>().join("\n");
        } else if nodes.is_empty() {
            return "No nodes registered".to_owned();
        }
        let table = tables::node_table(nodes, self.view.detail);
        let table = table.show_if(self.os, "OS").show_if(self.allocs, "Running Allocs").render();
        let unsettled = nodes.iter().filter(|node| !node.status_description.is_empty());
        let notes = unsettled.map(|node| {
            output::harmless(&format!("Node {}: {}", short_id(&node.id), node.status_description))
        });
        match notes.collect::<Vec<_>>().join("\n") {
            notes if notes.is_empty() => table,
            notes => format!("{table}\n\n{notes}"),
        }
    }
}
