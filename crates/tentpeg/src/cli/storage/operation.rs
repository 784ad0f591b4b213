//! `tentpeg storage operation`.

use api::StorageOperation;
use api::client::routes;

use super::View;
use crate::cli::format::{Detail, Fields, bytes};
use crate::cli::options::{Connection, Paging};
use crate::cli::{Outcome, lookup, output, tables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List pending and recent operations, the newest first. JSON has the oldest first
    #[command(
        after_help = "Examples:\n  tentpeg storage operation list\n  tentpeg storage operation list -filter 'Status == \"pending\"'"
    )]
    List {
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        connection: Connection,
    },
    /// Show an operation, with what holds it up or why it failed
    Status {
        /// The operation's ID, or a prefix of it
        operation: String,
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { view, paging, connection } => {
                let newest_first = !view.style.is_for_programs();
                let route =
                    paging.apply(routes::storage_operations().with("reverse", newest_first));
                view.style.show(&connection.client()?, &route, |operations| {
                    Ok(tables::storage_operations(&operations, view.detail))
                })
            }
            Self::Status { operation, view, connection } => {
                let operation = lookup::storage_operation(&connection.client()?, &operation)?;
                if view.style.is_for_programs() {
                    view.style.print(&operation)
                } else {
                    output::done(page(&operation, view.detail))
                }
            }
        }
    }
}

fn page(operation: &StorageOperation, detail: Detail) -> String {
    Fields::default()
        .and("ID", &operation.id)
        .and("Kind", &operation.kind)
        .and("Namespace", &operation.namespace)
        .and("Volume ID", &operation.volume_id)
        .and("Plugin ID", &operation.plugin_id)
        .and_if_any("Profile", &operation.profile)
        .and_some("Size", (operation.bytes > 0).then(|| bytes(operation.bytes)))
        .and("Node ID", detail.id(&operation.node_id))
        .and("Node Name", &operation.node_name)
        .and("Status", &operation.status)
        .and("Status Description", &operation.status_description)
        .and_if_any("Planned Again As", &operation.successor_id)
        .and("Created", detail.when(operation.create_time))
        .and("Modified", detail.when(operation.modify_time))
        .render()
}
