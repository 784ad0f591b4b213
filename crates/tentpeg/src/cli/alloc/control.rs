//! `tentpeg alloc signal`, `restart` and `stop`.

use std::process::ExitCode;

use anyhow::Result;
use api::client::{Client, routes};
use api::{AllocRestartRequest, AllocSignalRequest};

use super::target::{self, TaskName};
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup};

/// One task of an allocation, or all that are running.
#[derive(clap::Args)]
struct Tasks {
    /// The allocation's ID, or a prefix of it
    allocation: String,
    #[command(flatten)]
    name: TaskName,
    // Nomad takes it. These commands print nothing.
    #[arg(long = "verbose", hide = true)]
    _verbose: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Tasks {
    /// The allocation's ID and the task's name, which is empty for all.
    fn find(&self) -> Result<(Client, String, String)> {
        let (allocation, client) = target::find(&self.connection.client()?, &self.allocation)?;
        let task = self.name.get().map(|name| target::task(&allocation, Some(name))).transpose()?;
        Ok((client, allocation.id.clone(), task.unwrap_or_default().to_owned()))
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Without a task, every running one gets the signal.\n\nExample:\n  tentpeg alloc signal -s SIGHUP 641d5492 server"
)]
pub struct SignalArgs {
    /// The signal's name
    #[arg(long = "s", default_value = "SIGKILL")]
    signal: String,
    #[command(flatten)]
    tasks: Tasks,
}

impl SignalArgs {
    pub fn run(self) -> Outcome {
        let (client, id, task) = self.tasks.find()?;
        client.put(
            &routes::signal_allocation(&id),
            &AllocSignalRequest { task, signal: self.signal },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Without a task, every running one restarts.\n\nExample:\n  tentpeg alloc restart 641d5492 server"
)]
pub struct RestartArgs {
    /// Run the tasks that have finished again too, in the order of their lifecycles
    #[arg(long, conflicts_with_all = ["task", "task_argument"])]
    all_tasks: bool,
    #[command(flatten)]
    tasks: Tasks,
}

impl RestartArgs {
    pub fn run(self) -> Outcome {
        let (client, id, task_name) = self.tasks.find()?;
        client.put(
            &routes::restart_allocation(&id),
            &AllocRestartRequest { task_name, all_tasks: self.all_tasks },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg alloc stop 641d5492")]
pub struct StopArgs {
    /// The allocation's ID, or a prefix of it
    allocation: String,
    /// Skip the group's and each task's shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl StopArgs {
    pub fn run(self) -> Outcome {
        let (id, client) = lookup::allocation_id(&self.connection.client()?, &self.allocation)?;
        let route = routes::stop_allocation(&id).with("no_shutdown_delay", self.no_shutdown_delay);
        self.monitoring.follow(&client, &client.put(&route, &())?.eval_id)
    }
}
