//! `tentpeg volume snapshot`.

use api::client::routes;
use api::{CsiSnapshot, CsiSnapshots};

use super::SecretFlags;
use crate::cli::flags::assignment;
use crate::cli::format::{self, bytes, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a snapshot of a volume
    #[command(
        after_help = "To restore it, create a volume whose snapshot_id is the snapshot's ID.\n\nExamples:\n  tentpeg volume snapshot create data before-upgrade"
    )]
    Create(CreateArgs),
    /// List the snapshots that a plugin has
    #[command(after_help = "Examples:\n  tentpeg volume snapshot list -plugin local")]
    List(ListArgs),
    /// Delete a snapshot
    Delete(DeleteArgs),
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The volume's ID, or a prefix of it
    volume: String,
    /// What the plugin is asked to call the snapshot
    name: Option<String>,
    /// A parameter for the plugin. Repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    parameter: Vec<(String, String)>,
    #[command(flatten)]
    shown: Shown,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// The plugin's ID, or a prefix of it
    #[arg(long)]
    plugin: String,
    /// List at most this many
    #[arg(long, value_name = "COUNT")]
    per_page: Option<u32>,
    /// Start where an earlier page ended
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
    #[command(flatten)]
    shown: Shown,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// The plugin's whole ID
    plugin: String,
    /// The snapshot's whole ID
    snapshot: String,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
struct Shown {
    #[command(flatten)]
    style: Style,
    // A snapshot's ID is of no use unless it is whole, so it always is.
    #[arg(long = "verbose", hide = true)]
    _verbose: bool,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Create(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Delete(DeleteArgs { plugin, snapshot, secrets, connection }) => {
                let client = connection.client()?.with_secrets(&secrets.read()?)?;
                client.delete(&routes::delete_snapshot(&plugin, &snapshot))?;
                output::done(format!("Deleted snapshot {snapshot}."))
            }
        }
    }
}

impl CreateArgs {
    fn run(self) -> Outcome {
        let secrets = self.secrets.read()?;
        let (volume, client) = lookup::csi_volume(&self.connection.client()?, &self.volume)?;
        let snapshot = CsiSnapshot {
            source_volume_id: volume.id,
            plugin_id: volume.plugin_id,
            name: self.name.unwrap_or_default(),
            parameters: self.parameter.into_iter().collect(),
            secrets,
            ..CsiSnapshot::default()
        };
        let request = CsiSnapshots { snapshots: vec![snapshot], ..CsiSnapshots::default() };
        self.shown.print(&client.put(&routes::create_snapshots(), &request)?.snapshots)
    }
}

impl ListArgs {
    fn run(self) -> Outcome {
        let (client, secrets) = (self.connection.client()?, self.secrets.read()?);
        let route = routes::snapshots(&lookup::plugin(&client, &self.plugin)?.id)
            .with_some("per_page", self.per_page)
            .with_some("next_token", self.page_token);
        let CsiSnapshots { snapshots, next_token } = client.with_secrets(&secrets)?.get(&route)?;
        self.shown.print(&snapshots)?;
        output::end_page(Some(next_token))
    }
}

impl Shown {
    fn print(&self, snapshots: &[CsiSnapshot]) -> Outcome {
        if self.style.is_for_programs() {
            return self.style.print(&snapshots);
        } else if snapshots.is_empty() {
            return output::done("No snapshots");
        }
        let rows = snapshots.iter().map(|snapshot| {
            row![
                snapshot.id,
                snapshot.external_source_volume_id,
                bytes(snapshot.size_bytes),
                format::time(jiff::Timestamp::from_second(snapshot.create_time).ok()),
                snapshot.is_ready,
            ]
        });
        output::done(table("Snapshot ID|Volume ID|Size|Create Time|Ready?", rows))
    }
}
