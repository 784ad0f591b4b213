//! Choosing the allocation and the task that a command is about.

use anyhow::{Context, Result, bail};
use api::Allocation;
use api::client::{Client, routes};
use api::job::{Task, TaskGroup};

use crate::cli::format::short_id;
use crate::cli::lookup;
use crate::cli::options::Connection;

/// An allocation, named by its own ID or by its job's.
#[derive(clap::Args)]
pub struct Target {
    /// The allocation's ID, or a prefix of it. With -job, a job's
    allocation: String,
    /// Pick one of a job's allocations: the newest, and a running one if there is any
    #[arg(long)]
    job: bool,
    /// With -job, pick from this group
    #[arg(long, requires = "job")]
    group: Option<String>,
}

impl Target {
    /// The allocation, and a client in its namespace. `task` narrows the choice in a job.
    pub fn find(
        &self,
        connection: &Connection,
        task: Option<&str>,
    ) -> Result<(Allocation, Client)> {
        let client = connection.client()?;
        if !self.job {
            return find(&client, &self.allocation);
        }
        let (job, client) = lookup::job(&client, &self.allocation)?;
        let chosen = (client.get(&routes::job_allocations(&job.id))?.into_iter())
            .filter(|allocation| {
                self.group.as_ref().is_none_or(|group| allocation.task_group == *group)
            })
            .max_by_key(|allocation| {
                let has_task = task.is_some_and(|task| allocation.task_states.contains_key(task));
                (has_task, allocation.client_status == "running", allocation.create_index)
            });
        let group =
            self.group.as_ref().map(|group| format!(" in group {group:?}")).unwrap_or_default();
        let chosen =
            chosen.with_context(|| format!("job {:?} has no allocations{group}", job.id))?;
        Ok((client.get(&routes::allocation(&chosen.id))?, client))
    }
}

/// The allocation, and a client in its namespace.
pub fn find(client: &Client, prefix: &str) -> Result<(Allocation, Client)> {
    let (id, client) = lookup::allocation_id(client, prefix)?;
    Ok((client.get(&routes::allocation(&id))?, client))
}

pub fn tasks(allocation: &Allocation) -> &[Task] {
    group(allocation).map_or(&[], |group| &group.tasks)
}

pub fn group(allocation: &Allocation) -> Option<&TaskGroup> {
    let mut groups = allocation.job.task_groups.iter();
    groups.find(|group| group.name.as_ref() == Some(&allocation.task_group))
}

/// The task that was named, or else the allocation's only one.
pub fn task<'a>(allocation: &'a Allocation, named: Option<&'a str>) -> Result<&'a str> {
    let names: Vec<_> = tasks(allocation).iter().map(|task| task.name.as_str()).collect();
    let (id, list) = (short_id(&allocation.id), names.join(", "));
    match (named, &names[..]) {
        (Some(name), _) if names.contains(&name) => Ok(name),
        (Some(name), _) => bail!("allocation {id} has no task {name:?}; it has: {list}"),
        (None, [only]) => Ok(only),
        (None, _) => bail!("allocation {id} has several tasks; choose one with -task: {list}"),
    }
}

/// A task that may be named by a flag or by an argument.
#[derive(clap::Args)]
pub struct TaskName {
    /// The task, if -task does not name it
    #[arg(value_name = "TASK")]
    task_argument: Option<String>,
    /// The task
    #[arg(long)]
    task: Option<String>,
}

impl TaskName {
    pub fn get(&self) -> Option<&str> {
        self.task.as_deref().or(self.task_argument.as_deref())
    }
}
