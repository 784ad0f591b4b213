//! `tentpeg job restart`.

mod pace;
mod work;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use api::client::{Client, routes};
use api::{AllocationListStub, Job};

use self::pace::{BatchSize, OnError, Pace, Pause};
use self::work::{Method, Restarter};
use super::target::Target;
use crate::cli::format::{self, Detail};
use crate::cli::monitor::{headline, note};
use crate::cli::{Outcome, output};

const HELP: &str = "\
Each batch runs again before the next begins. Checks are not waited for. The batches are paced by
this command, so no more are restarted once it ends. Exits 1 if any allocation had an error.

Examples:
  tentpeg job restart web
  tentpeg job restart -batch-size 25% -batch-wait 30s -group app web
  tentpeg job restart -reschedule -on-error fail web";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// How many allocations to restart at once. A percentage is rounded up
    #[arg(long, value_name = "N|N%", default_value = "1")]
    batch_size: BatchSize,
    /// How long to wait between batches, or "ask"
    #[arg(long, value_name = "DURATION|ask", default_value = "0s")]
    batch_wait: Pause,
    /// Restart only this group's allocations. Repeatable
    #[arg(long)]
    group: Vec<String>,
    /// Restart only this task. Repeatable
    #[arg(long, conflicts_with_all = ["all_tasks", "reschedule"])]
    task: Vec<String>,
    /// Run the tasks that have finished again too, in the order of their lifecycles
    #[arg(long)]
    all_tasks: bool,
    /// Replace each allocation with a new one, perhaps on another node
    #[arg(long)]
    reschedule: bool,
    /// With -reschedule, skip the group's and each task's shutdown_delay
    #[arg(long, requires = "reschedule")]
    no_shutdown_delay: bool,
    /// What to do after a batch that had an error
    #[arg(long, value_enum, default_value = "ask")]
    on_error: OnError,
    /// Answer yes to every question
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    detail: Detail,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (id, client) = self.target.find()?;
        self.check(&client.get(&routes::job(&id))?)?;
        let allocations = self.choose(client.get(&routes::job_allocations(&id))?);
        if allocations.is_empty() {
            return output::done("No allocations to restart");
        }
        headline(format!("Restarting {}", format::counted(allocations.len(), "allocation")))?;
        let restarter = Restarter { client: &client, method: self.method(), detail: self.detail };
        let mut pace = Pace { pause: self.batch_wait, on_error: self.on_error, yes: self.yes };
        let batches = allocations.chunks(self.batch_size.of(allocations.len()));
        let (total, mut errors) = (batches.len(), 0);
        for (number, batch) in (1..).zip(batches) {
            check_no_deployment(&client, &id)?;
            headline(format!("Restarting batch {number} of {total}"))?;
            let failures = restarter.restart(batch);
            failures.iter().try_for_each(|error| note(format!("Error: {error:#}")))?;
            errors += failures.len();
            if number < total && !pace.goes_on(!failures.is_empty())? {
                bail!("the restart was given up after batch {number} of {total}");
            }
        }
        ensure!(errors == 0, "the restart ended with {}", format::counted(errors, "error"));
        headline("Finished job restart".into())?;
        output::done("All allocations restarted successfully!")
    }

    fn method(&self) -> Method {
        if self.reschedule {
            Method::Replace { no_shutdown_delay: self.no_shutdown_delay }
        } else if self.all_tasks {
            Method::AllTasks
        } else if self.task.is_empty() {
            Method::RunningTasks
        } else {
            Method::Tasks(self.task.iter().cloned().collect())
        }
    }

    fn has_group(&self, name: &str) -> bool {
        self.group.is_empty() || self.group.iter().any(|wanted| wanted == name)
    }

    fn check(&self, job: &Job) -> Result<()> {
        let is_sysbatch = job.r#type.as_deref() == Some("sysbatch");
        ensure!(!(self.reschedule && is_sysbatch), "a sysbatch job cannot be rescheduled");
        let (mut groups, mut tasks) = (BTreeSet::new(), BTreeSet::new());
        for group in &job.task_groups {
            let name = group.name.as_deref().unwrap_or_default();
            groups.insert(name);
            tasks.extend(group.tasks.iter().filter(|_| self.has_group(name)).map(|it| &it.name));
        }
        if let Some(name) = self.group.iter().find(|name| !groups.contains(name.as_str())) {
            bail!("the job has no group {name:?}");
        }
        if let Some(name) = self.task.iter().find(|name| !tasks.contains(name)) {
            bail!("none of the groups to restart has a task {name:?}");
        }
        Ok(())
    }

    fn choose(&self, mut allocations: Vec<AllocationListStub>) -> Vec<String> {
        allocations.retain(|it| {
            let has_task = self.task.iter().any(|name| it.task_states.contains_key(name));
            (it.desired_status == "run" && it.client_status == "running")
                && self.has_group(&it.task_group)
                && (self.task.is_empty() || has_task)
        });
        // By group, and then by index: a longer name has a higher one.
        allocations.sort_by_key(|it| (it.task_group.clone(), it.name.len(), it.name.clone()));
        allocations.into_iter().map(|it| it.id).collect()
    }
}

/// A restart would fail the health of what a deployment has just placed.
fn check_no_deployment(client: &Client, id: &str) -> Result<()> {
    let latest = client.get(&routes::latest_deployment(id))?;
    let is_clear = !latest.as_ref().is_some_and(crate::cli::deployment::follow::is_active);
    ensure!(is_clear, "job {id:?} has a deployment under way: wait for it to end");
    Ok(())
}
