//! `tentpeg node audit`: all that Tentpeg holds on a host, and whether any of it has leaked.

use std::process::ExitCode;

use anyhow::{Result, bail};
use api::Holding;
use api::client::{Client, routes};

use crate::cli::format::{self, Detail, counted, row};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output, tables};

/// Unlike 1, it says that the audit itself worked.
const LEAK_FOUND: u8 = 2;

#[derive(clap::Args)]
#[command(
    after_help = "It changes nothing, and exits 2 if anything has leaked. An audit of the agent's own node needs no server.\n\nExamples:\n  tentpeg node audit\n  tentpeg node audit -verbose 23cf7b64"
)]
pub struct Args {
    /// The node's ID, or a prefix of it [default: the agent's own node, or the only one]
    node: Option<String>,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let holdings = client.get(&routes::audit().with("node_id", self.node_id(&client)?))?;
        let leaks = holdings.iter().filter(|holding| holding.leaked).count();
        if self.style.is_for_programs() {
            self.style.print(&holdings)?;
        } else {
            output::say(page(&holdings, self.detail))?;
        }
        Ok(if leaks == 0 { ExitCode::SUCCESS } else { LEAK_FOUND.into() })
    }

    fn node_id(&self, client: &Client) -> Result<String> {
        let own = lookup::own_node(client)?;
        let has_server = || client.get(&routes::why_on_node()).map(|why| !why.no_server);
        match (&self.node, own) {
            (None, Some(own)) => Ok(own),
            (Some(prefix), Some(own)) if own.starts_with(prefix) && !has_server()? => Ok(own),
            (Some(prefix), _) => Ok(lookup::node(client, prefix)?.id),
            (None, None) => match &client.get(&routes::nodes())?[..] {
                [only] => Ok(only.id.clone()),
                [] => bail!("No nodes registered"),
                nodes => {
                    let list = tables::nodes(nodes, self.detail);
                    bail!("This agent has no node of its own: name one\n\n{list}")
                }
            },
        }
    }
}

fn page(holdings: &[Holding], detail: Detail) -> String {
    // An attempt has a cgroup in each hierarchy, and they come one after another.
    let is_same_cgroup = |one: &Holding, next: &Holding| {
        !detail.verbose
            && one.kind == "cgroup"
            && *one == Holding { name: one.name.clone(), ..next.clone() }
    };
    let things: Vec<_> = holdings.chunk_by(is_same_cgroup).collect();
    let rows = things.iter().map(|parts| {
        let Holding { kind, name, alloc_id, task, attempt, standing, leaked } = &parts[0];
        let attempt = if *attempt == 0 { String::new() } else { attempt.to_string() };
        let standing = if *leaked { "LEAKED" } else { standing };
        let name = match parts.len() - 1 {
            0 => name.clone(),
            more => format!("{name} (and {more} more)"),
        };
        row![detail.id(alloc_id), task, attempt, kind, standing, name]
    });
    let table = format::table("Alloc ID|Task|Attempt|Kind|Standing|Name", rows);
    match things.iter().filter(|parts| parts[0].leaked).count() {
        0 => format!("{table}\n\nNothing has leaked."),
        leaks => format!("{table}\n\nFound {}.", counted(leaks, "leak")),
    }
}
