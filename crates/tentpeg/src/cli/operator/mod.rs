//! `tentpeg operator`.

mod metrics;
mod scheduler;
mod snapshot;

use super::{Outcome, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work with snapshots of the cluster's state
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Work with the scheduler's settings, such as which jobs may preempt others
    #[command(subcommand)]
    Scheduler(scheduler::Command),
    /// Show an agent's metrics
    #[command(after_help = "Examples:\n  tentpeg operator metrics -format=prometheus")]
    Metrics(metrics::Args),
    /// Print the OpenAPI description of the HTTP API. This needs no agent
    #[command(after_help = "Examples:\n  tentpeg operator openapi > tentpeg.json")]
    Openapi,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Snapshot(command) => command.run(),
            Self::Scheduler(command) => command.run(),
            Self::Metrics(args) => args.run(),
            Self::Openapi => output::json(&web::openapi()),
        }
    }
}
