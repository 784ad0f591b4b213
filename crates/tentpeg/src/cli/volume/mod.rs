//! `tentpeg volume`.

mod init;
pub mod page;
mod remove;
mod snapshot;
pub mod status;
mod submit;

use anyhow::{Result, anyhow};
use model::Secrets;

use super::Outcome;
use super::flags::assignment;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write an example volume specification
    Init(init::Args),
    /// Have a plugin make a volume, or grow one, and register it
    Create(submit::CreateArgs),
    /// Register a volume that already exists, or update one
    Register(submit::RegisterArgs),
    /// List volumes, or show one with its claims
    Status(status::Args),
    /// Retry a CSI volume's detach from a node, or take it from a node that is down
    Detach(remove::DetachArgs),
    /// Forget a CSI volume, and keep its data
    Deregister(remove::DeregisterArgs),
    /// Delete a volume and its data
    Delete(remove::DeleteArgs),
    /// Work with snapshots of CSI volumes
    #[command(subcommand)]
    Snapshot(snapshot::Command),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Init(args) => args.run(),
            Self::Create(args) => args.run(),
            Self::Register(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Detach(args) => args.run(),
            Self::Deregister(args) => args.run(),
            Self::Delete(args) => args.run(),
            Self::Snapshot(command) => command.run(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    Csi,
    Host,
}

#[derive(clap::Args)]
struct SecretFlags {
    /// A secret for the plugin. Repeatable
    // Not checked by clap, whose error would repeat the value.
    #[arg(long, value_name = "NAME=VALUE")]
    secret: Vec<String>,
}

impl SecretFlags {
    fn read(&self) -> Result<Secrets> {
        let pairs = self.secret.iter().map(|text| assignment(text));
        pairs.collect::<Result<_, _>>().map(Secrets).map_err(|why| anyhow!("-secret: {why}"))
    }
}
