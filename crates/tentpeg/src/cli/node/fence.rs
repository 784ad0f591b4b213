//! `tentpeg node fence`: an operator's word that a node is off, in place of the node's own.

use std::io::{self, IsTerminal};

use anyhow::Result;
use api::client::{Client, routes};

use crate::cli::confirm::confirm;
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output, tables};

const RISK: &str = "\
Fencing declares that a node is powered off, and frees its claims on volumes. Tentpeg cannot check
this. If the node is only out of reach, its tasks still write, and a volume that is mounted
elsewhere too can be corrupted beyond repair. Power the machine off, or cut it from its storage,
first.";

#[derive(clap::Args)]
#[command(after_help = format!("{RISK}\n\nExamples:\n  tentpeg node fence 23cf7b64"))]
pub struct Args {
    /// The ID of a node that is down, or a prefix of it
    node: String,
    /// Do not ask for confirmation, which is otherwise asked for on a terminal
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let id = lookup::node_id(&client, &self.node)?;
        if !self.yes && io::stdin().is_terminal() && !is_confirmed(&client, &id)? {
            return output::done("Cancelling node fence");
        }
        client.put(&routes::fence_node(&id), &serde_json::json!({}))?;
        output::done(format!(
            "Node {id} is fenced: it counts as powered off, and its claims are freed"
        ))
    }
}

fn is_confirmed(client: &Client, id: &str) -> Result<bool> {
    let name = match client.get(&routes::node(id)) {
        Err(error) if error.is_not_found() => String::new(),
        node => format!(" ({:?})", node?.name),
    };
    output::warn(format!("{RISK}\n"));
    let held = super::volumes::claimed_on(client, id)?;
    if !held.is_empty() {
        output::warn(format!("It holds:\n{}\n", tables::csi_volumes(&held)));
    }
    confirm(
        &format!("Is node {id}{name} powered off?"),
        "nothing was fenced, as there was no answer",
    )
}
