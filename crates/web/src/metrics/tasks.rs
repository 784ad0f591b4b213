//! A node's series about each of its tasks.

use model::TaskGrant;
use model::acl::{NamespaceCapability, Permissions};
use model::call::TaskUsage;
use node::{AllocVitals, TaskVitals, Vitals};

use super::node::Usages;
use super::sheet::{Row, Sheet, label};

pub fn may_see(may: &Permissions, alloc: &AllocVitals) -> bool {
    may.in_namespace(&alloc.slot.job.namespace, NamespaceCapability::ReadJob)
}

pub fn add(sheet: &mut Sheet, vitals: &Vitals, usages: &Usages, may: &Permissions) {
    for alloc in &vitals.allocs {
        if !sheet.admits(may_see(may, alloc)) {
            continue;
        }
        for task in &alloc.tasks {
            let row = sheet.row([
                label("namespace", &alloc.slot.job.namespace),
                label("job", &alloc.slot.job.id),
                label("task_group", &alloc.slot.group),
                label("alloc_id", alloc.id),
                label("task", &task.name),
            ]);
            let row = add_counts(row, task);
            let usage = usages.get(&alloc.id).and_then(|tasks| tasks.get(&task.name));
            if let Some((usage, grant)) = usage.zip(alloc.grant.tasks.get(&task.name)) {
                add_usage(row, usage, grant);
            }
        }
    }
}

fn add_counts<'s, 'a>(row: Row<'s, 'a>, task: &TaskVitals) -> Row<'s, 'a> {
    let counts = task.counts;
    row.counter("nomad.client.allocs.restart", "A task's restarts.", task.restarts)
        .counter("nomad.client.allocs.running", "Its starts.", counts.started)
        .counter("nomad.client.allocs.complete", "Its exits with status 0.", counts.completed)
        .counter("nomad.client.allocs.failed", "Its other ends.", counts.failed)
        .counter(
            "nomad.client.allocs.oom_killed",
            "Its kills for lack of memory.",
            counts.oom_killed,
        )
}

fn add_usage(row: Row, usage: &TaskUsage, grant: &TaskGrant) {
    let (user, system) = (usage.user_percent, usage.system_percent);
    let (periods, throttled) = (usage.throttled_periods, usage.throttled_time.as_secs_f64() * 1e9);
    let allocated = u64::from(grant.memory_mb) << 20;
    row.gauge("nomad.client.allocs.cpu.allocated", "MHz set aside for a task.", grant.cpu_mhz)
        .gauge("nomad.client.allocs.cpu.user", "Percent of a core, in user space.", user)
        .gauge("nomad.client.allocs.cpu.system", "Percent of a core, in the kernel.", system)
        .gauge("nomad.client.allocs.cpu.total_percent", "Percent of a core.", user + system)
        .gauge("nomad.client.allocs.cpu.total_ticks", "MHz in use.", usage.cpu_mhz)
        .gauge("nomad.client.allocs.cpu.throttled_periods", "Times throttled.", periods)
        .gauge("nomad.client.allocs.cpu.throttled_time", "Nanoseconds throttled.", throttled)
        .gauge("nomad.client.allocs.memory.allocated", "Bytes set aside for a task.", allocated)
        .gauge("nomad.client.allocs.memory.usage", "Bytes in use.", usage.memory_bytes)
        .gauge("nomad.client.allocs.memory.max_usage", "The most so far.", usage.peak_memory_bytes)
        .gauge("nomad.client.allocs.memory.rss", "Anonymous bytes.", usage.rss_bytes)
        .gauge("nomad.client.allocs.memory.cache", "Bytes of page cache.", usage.cache_bytes)
        .gauge("nomad.client.allocs.memory.swap", "Bytes of swap.", usage.swap_bytes);
}
