//! The most that one job or volume may ask for.

use crate::Job;
use crate::job::{Service, TaskGroup};

/// An evaluation holds a failure for each group, and must fit in one commit.
pub const MAX_GROUPS: usize = 256;

/// An allocation holds each task's latest events, and must fit in one commit.
pub const MAX_TASKS_PER_GROUP: usize = 64;

/// Of one group, whatever the server's `job_max_count`, which bounds their sum.
pub const MAX_COUNT: u32 = 1_000_000;

/// An allocation's ports must fit in one commit with it.
pub const MAX_PORTS_PER_GROUP: usize = 400;

/// Of a group and its tasks. An allocation's status holds each.
pub const MAX_SERVICES_PER_GROUP: usize = 64;
pub const MAX_CHECKS_PER_GROUP: usize = 128;

/// Constraints, affinities and spreads in one job. Each is weighed for every node.
pub const MAX_PLACEMENT_RULES: usize = 1024;

/// The `regexp` rules among them, each of which is compiled.
pub const MAX_PATTERNS: usize = 64;

/// Of a job's or a volume's id, a group's name and a label. Every allocation repeats them.
pub const MAX_NAME_BYTES: usize = 255;

/// Of `volume_mount` blocks, and again of those in a container's `config`. Each is made as the task
/// starts.
pub const MAX_MOUNTS_PER_TASK: usize = 64;

/// The kernel's `PATH_MAX`, less the NUL.
pub const MAX_PATH_BYTES: usize = 4095;

/// CSI's limits on a string, and on a map or a list of mount flags.
pub const MAX_CSI_TEXT_BYTES: usize = 128;
pub const MAX_CSI_MAP_BYTES: usize = 4096;

/// Of a plugin's id for a volume or a snapshot. Some plugins' ids are over CSI's limit.
pub const MAX_EXTERNAL_ID_BYTES: usize = 1024;

/// In one list of a volume's. Each is weighed for every node, as the next are.
pub const MAX_TOPOLOGIES: usize = 32;
pub const MAX_VOLUME_CONSTRAINTS: usize = 64;

/// Refuses a job that is too large to be worth looking through.
pub(super) fn check(job: &Job) -> Result<(), String> {
    let groups = &job.task_groups;
    let tasks = || groups.iter().flat_map(|group| &group.tasks);
    let levels = || {
        let groups = groups.iter().map(|group| (&group.constraints, &group.affinities));
        let tasks = tasks().map(|task| (&task.constraints, &task.affinities));
        groups.chain(tasks).chain([(&job.constraints, &job.affinities)])
    };
    let operators = || {
        levels().flat_map(|(constraints, affinities)| {
            let affinities = affinities.iter().map(|affinity| &affinity.operand);
            constraints.iter().map(|constraint| &constraint.operand).chain(affinities)
        })
    };
    let spreads = job.spreads.len() + groups.iter().map(|group| group.spreads.len()).sum::<usize>();
    let most_tasks = groups.iter().map(|group| group.tasks.len()).max().unwrap_or(0);
    let most_volumes = groups.iter().map(|group| group.volumes.len()).max().unwrap_or(0);
    let most_mounts = tasks().map(|task| task.volume_mounts.len()).max().unwrap_or(0);
    let most_services = groups.iter().map(|group| services(group).count()).max().unwrap_or(0);
    let checks = |group| services(group).map(|service| service.checks.len()).sum::<usize>();
    let sizes = [
        ("services in one group", most_services, MAX_SERVICES_PER_GROUP),
        ("checks in one group", groups.iter().map(checks).max().unwrap_or(0), MAX_CHECKS_PER_GROUP),
        ("groups", groups.len(), MAX_GROUPS),
        ("tasks in one group", most_tasks, MAX_TASKS_PER_GROUP),
        ("volumes in one group", most_volumes, model::VolumeRequest::MAX_PER_GROUP),
        ("volume mounts in one task", most_mounts, MAX_MOUNTS_PER_TASK),
        ("constraints, affinities and spreads", operators().count() + spreads, MAX_PLACEMENT_RULES),
        ("regexp rules", operators().filter(|name| *name == "regexp").count(), MAX_PATTERNS),
    ];
    match sizes.into_iter().find(|(_, size, limit)| size > limit) {
        Some((what, size, limit)) => {
            Err(format!("the job has {size} {what}; the limit is {limit}"))
        }
        None => Ok(()),
    }
}

fn services(group: &TaskGroup) -> impl Iterator<Item = &Service> {
    group.tasks.iter().flat_map(|task| &task.services).chain(&group.services)
}
