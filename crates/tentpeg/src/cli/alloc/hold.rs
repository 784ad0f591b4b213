//! `tentpeg alloc hold` and `release`.

use api::client::routes;
use api::{AllocHold, AllocationListStub};

use crate::cli::format::{self, Detail, row, short_id};
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg alloc hold -m \"checking its disk\" 641d5492")]
pub struct HoldArgs {
    /// The allocation's ID, or a prefix of it
    allocation: String,
    /// A message, which is shown with the hold
    #[arg(long = "m")]
    message: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl HoldArgs {
    pub fn run(self) -> Outcome {
        let (id, client) = lookup::allocation_id(&self.connection.client()?, &self.allocation)?;
        let request = AllocHold { message: self.message.unwrap_or_default(), since: None };
        client.put(&routes::hold_allocation(&id), &request)?;
        let id = short_id(&id);
        output::done(format!(
            "Allocation {id:?} is told to stop, and is on hold until `tentpeg alloc release {id}`"
        ))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg alloc release 641d5492")]
pub struct ReleaseArgs {
    /// The ID of an allocation that is on hold, or a prefix of it
    allocation: String,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl ReleaseArgs {
    pub fn run(self) -> Outcome {
        let (id, client) = lookup::allocation_id(&self.connection.client()?, &self.allocation)?;
        let released = client.put(&routes::release_allocation(&id), &())?;
        self.monitoring.follow(&client, &released.eval_id)
    }
}

/// Those of the allocations that are on hold. Empty if none is.
pub fn table(allocations: &[AllocationListStub], detail: Detail) -> String {
    let rows = allocations.iter().filter_map(|allocation| {
        let AllocHold { since, message } = allocation.hold.as_ref()?;
        Some(row![detail.id(&allocation.id), allocation.name, format::time(*since), message])
    });
    format::table_if_any("ID|Name|Since|Message", rows)
}

pub(super) fn describe(AllocHold { since, message }: &AllocHold) -> String {
    let separator = if message.is_empty() { "" } else { ": " };
    format!("since {}{separator}{message}", format::time(*since))
}
