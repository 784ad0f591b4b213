//! `tentpeg volume detach`, `deregister` and `delete`.
//!
//! The last two take only a whole ID. Otherwise, deleting `data` twice would delete `data-2`.

use anyhow::{Result, anyhow, ensure};
use api::client::{self, Client, routes};

use super::{Kind, SecretFlags, status};
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Tentpeg detaches a volume by itself once its node has released it. On a node that is ready, this retries a pending detach at once. On one that is down, it is \"tentpeg node fence\" for this one volume, with the same risk: be sure that the node is off.\n\nExamples:\n  tentpeg volume detach data 23cf7b64"
)]
pub struct DetachArgs {
    /// The volume's ID, or a prefix of it
    volume: String,
    /// The node's ID, or a prefix of it
    node: String,
    #[command(flatten)]
    connection: Connection,
}

impl DetachArgs {
    pub fn run(self) -> Outcome {
        let (volume, client) = lookup::csi_volume(&self.connection.client()?, &self.volume)?;
        let node = lookup::node_id(&client, &self.node)?;
        client.delete(&routes::detach_csi_volume(&volume.id, &node))?;
        output::done(format!("Successfully detached volume {:?} from node {node}!", volume.id))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tentpeg volume deregister data")]
pub struct DeregisterArgs {
    /// The volume's whole ID
    volume: String,
    /// First drop its claims on nodes that are down. Be sure that they are off
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connection: Connection,
}

impl DeregisterArgs {
    pub fn run(self) -> Outcome {
        let (client, id) = (self.connection.client()?, &self.volume);
        let route = routes::deregister_csi_volume(id).with("force", self.force);
        with_hint(client.delete(&route), &client, id)?;
        output::done(format!("Successfully deregistered volume {id:?}!"))
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "A volume that is in use is not deleted. A registered host volume is only forgotten.\n\nExamples:\n  tentpeg volume delete data\n  tentpeg volume delete -type host 0c903229-311d-4a8a-b77e-45c31b83fab3"
)]
pub struct DeleteArgs {
    /// The volume's whole ID
    volume: String,
    /// The type of volume
    #[arg(long = "type", value_name = "TYPE", default_value = "csi")]
    kind: Kind,
    /// Forget a host volume whose node is gone for good
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    connection: Connection,
}

impl DeleteArgs {
    pub fn run(self) -> Outcome {
        let (client, id, secrets) = (self.connection.client()?, &self.volume, self.secrets.read()?);
        let route = match self.kind {
            Kind::Csi => {
                ensure!(!self.force, "-force is only for host volumes");
                routes::delete_csi_volume(id)
            }
            Kind::Host => {
                ensure!(secrets.0.is_empty(), "-secret is only for CSI volumes");
                routes::delete_host_volume(id).with("force", self.force)
            }
        };
        with_hint(client.with_secrets(&secrets)?.delete(&route), &client, id)?;
        output::done(format!("Successfully deleted volume {id:?}!"))
    }
}

/// If there is no such volume, names those that may have been meant.
fn with_hint<T>(result: Result<T, client::Error>, client: &Client, id: &str) -> Result<T> {
    result.map_err(|error| {
        let found = error.is_not_found().then(|| status::with_prefix(client, id, None).ok());
        match found.flatten().filter(|found| !found.is_empty()) {
            Some(found) => anyhow!(
                "{error}\n\nGive a volume's whole ID, and its type if that is not csi:\n{}",
                status::candidates(&found)
            ),
            None => error.into(),
        }
    })
}
