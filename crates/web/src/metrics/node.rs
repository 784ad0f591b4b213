//! A node's series about itself and its host. None of them names a job.

use std::collections::BTreeMap;

use model::call::{self, HostUsage, Output, TaskUsage};
use model::{AllocId, Grant, NodeInfo, Phase, TaskName, TaskState};
use node::{AllocVitals, Handle, Vitals};
use tokio::time::timeout;

use super::PATIENCE;
use super::sheet::{Label, Sheet, label};
use super::tasks::may_see;
use crate::request::Request;

pub type Usages = BTreeMap<AllocId, BTreeMap<TaskName, TaskUsage>>;

/// What has to be asked of the host, which may not answer.
#[derive(Default)]
pub struct Measurements {
    pub host: Option<HostUsage>,
    pub tasks: Usages,
    pub is_complete: bool,
}

impl Measurements {
    pub async fn take(request: &Request) -> Self {
        let (telemetry, mut taken) = (&request.agent.metrics.telemetry, Self::default());
        let Some(node) = &request.agent.node else { return Self { is_complete: true, ..taken } };
        let of_host = async {
            if telemetry.publishes_host_usage {
                let Output::HostUsage(usage) = ask(node, call::Request::HostUsage).await? else {
                    return None;
                };
                taken.host = Some(*usage);
            }
            Some(())
        };
        let of_tasks = async {
            let allocs = telemetry.publishes_task_usage.then(|| node.vitals().allocs);
            let is_wanted =
                |it: &AllocVitals| it.phase == Phase::Running && may_see(&request.permissions, it);
            let wanted: Vec<_> = allocs.into_iter().flatten().filter(is_wanted).collect();
            for AllocVitals { id: alloc, .. } in wanted {
                // One that has ended meanwhile has nothing to measure.
                if let Some(Output::AllocUsage(usage)) =
                    ask(node, call::Request::AllocUsage { alloc }).await
                {
                    taken.tasks.insert(alloc, usage);
                }
            }
        };
        let (host, tasks) = tokio::join!(timeout(PATIENCE, of_host), timeout(PATIENCE, of_tasks));
        Self { is_complete: host == Ok(Some(())) && tasks.is_ok(), ..taken }
    }
}

async fn ask(node: &Handle, request: call::Request) -> Option<Output> {
    node.call(request).output.recv().await
}

pub fn add(sheet: &mut Sheet, node: &Handle, vitals: &Vitals, host: Option<&HostUsage>) {
    add_resources(sheet, vitals);
    add_allocations(sheet, vitals);
    let tally = node.tally();
    sheet
        .row(labels(&vitals.info))
        .gauge(
            "tentpeg.node.adopted_tasks",
            "Tasks that its last start adopted.",
            tally.adopted_tasks,
        )
        .gauge(
            "tentpeg.node.orphans_released",
            "Orphans that it has released.",
            tally.orphans_released,
        )
        .gauge("tentpeg.node.orphans_pending", "Orphans yet to be released.", tally.orphans_pending)
        .gauge("tentpeg.node.stuck_kills", "Kills that cannot finish.", tally.stuck_kills)
        .gauge("tentpeg.node.pending_releases", "Releases yet to finish.", tally.pending_releases)
        .gauge("tentpeg.node.ledger_failing", "1 if writes of it fail.", vitals.is_ledger_failing);
    if let Some(host) = host {
        add_host(sheet, &vitals.info, host);
    }
}

fn labels(info: &NodeInfo) -> impl Iterator<Item = Label> {
    let class = if info.class.is_empty() { "none" } else { &info.class };
    let place = [label("datacenter", &info.datacenter), label("node_pool", &info.pool)];
    place.into_iter().chain([label("node_class", class), label("node_id", info.id)])
}

fn add_resources(sheet: &mut Sheet, vitals: &Vitals) {
    let NodeInfo { capacity, reserved, .. } = &*vitals.info;
    let holders = || vitals.allocs.iter().filter(|alloc| !alloc.phase.has_ended());
    let sum = |of: fn(&Grant) -> u64| holders().map(|alloc| of(&alloc.grant)).sum::<u64>();
    let (cpu, memory, disk) =
        (sum(Grant::cpu_mhz), sum(Grant::memory_mb), sum(|it| it.disk_mb.into()));
    let free_cpu = capacity.cpu_mhz.saturating_sub(reserved.cpu_mhz + cpu);
    let free_memory = capacity.memory_mb.saturating_sub(reserved.memory_mb + memory);
    let free_disk = capacity.disk_mb.saturating_sub(reserved.disk_mb + disk);
    sheet
        .row(labels(&vitals.info))
        .gauge("nomad.client.allocated.cpu", "MHz set aside for tasks.", cpu)
        .gauge("nomad.client.allocated.memory", "MiB of memory set aside for tasks.", memory)
        .gauge("nomad.client.allocated.disk", "MiB of disk set aside for tasks.", disk)
        .gauge("nomad.client.unallocated.cpu", "MHz left to allocate.", free_cpu)
        .gauge("nomad.client.unallocated.memory", "MiB of memory left to allocate.", free_memory)
        .gauge("nomad.client.unallocated.disk", "MiB of disk left to allocate.", free_disk);
}

fn add_allocations(sheet: &mut Sheet, vitals: &Vitals) {
    let allocs = |is: fn(&AllocVitals) -> bool| vitals.allocs.iter().filter(|it| is(it)).count();
    let pending = allocs(|it| it.phase == Phase::Pending && !it.is_blocked);
    let (running, ended) =
        (allocs(|it| it.phase == Phase::Running), allocs(|it| it.phase.has_ended()));
    let all_tasks = || vitals.allocs.iter().flat_map(|alloc| &alloc.tasks);
    let tasks = |state| all_tasks().filter(|task| task.state == state).count();
    sheet
        .row(labels(&vitals.info))
        .gauge(
            "nomad.client.allocations.blocked",
            "Behind a predecessor.",
            allocs(|it| it.is_blocked),
        )
        .gauge("nomad.client.allocations.pending", "Other pending allocations.", pending)
        .gauge("nomad.client.allocations.running", "Running allocations.", running)
        .gauge("nomad.client.allocations.terminal", "Allocations that have ended.", ended)
        .gauge("nomad.client.tasks.pending", "Pending tasks.", tasks(TaskState::Pending))
        .gauge("nomad.client.tasks.running", "Running tasks.", tasks(TaskState::Running))
        .gauge("nomad.client.tasks.dead", "Dead tasks.", tasks(TaskState::Dead));
}

fn add_host(sheet: &mut Sheet, info: &NodeInfo, host: &HostUsage) {
    let (total, available) = (host.memory_total_bytes, host.memory_available_bytes);
    sheet
        .row(labels(info))
        .gauge("nomad.client.uptime", "Seconds since the host booted.", host.uptime.as_secs())
        .gauge("nomad.client.host.memory.total", "Bytes of memory.", total)
        .gauge("nomad.client.host.memory.available", "Bytes that can be had.", available)
        .gauge("nomad.client.host.memory.free", "Bytes that hold nothing.", host.memory_free_bytes)
        .gauge("nomad.client.host.memory.used", "Bytes in use.", total.saturating_sub(available));
    for core in &host.cores {
        let busy = 100.0 - core.idle_percent;
        let mhz = f64::from(info.capacity.core_mhz) * busy / 100.0;
        sheet
            .row(labels(info).chain([label("cpu", &core.name)]))
            .gauge("nomad.client.host.cpu.user", "Percent in user space.", core.user_percent)
            .gauge("nomad.client.host.cpu.system", "Percent in the kernel.", core.system_percent)
            .gauge("nomad.client.host.cpu.idle", "Percent idle.", core.idle_percent)
            .gauge("nomad.client.host.cpu.total", "Percent busy, by its older name.", busy)
            .gauge("nomad.client.host.cpu.total_percent", "Percent busy.", busy)
            .gauge("nomad.client.host.cpu.total_ticks", "MHz in use.", mhz);
    }
    let disk = &host.disk;
    let used =
        100.0 * disk.used_bytes as f64 / (disk.used_bytes + disk.available_bytes).max(1) as f64;
    sheet
        .row(labels(info).chain([label("disk", &disk.path)]))
        .gauge("nomad.client.host.disk.size", "Bytes of the allocations' disk.", disk.size_bytes)
        .gauge("nomad.client.host.disk.used", "Bytes in use.", disk.used_bytes)
        .gauge("nomad.client.host.disk.available", "Bytes left.", disk.available_bytes)
        .gauge("nomad.client.host.disk.used_percent", "Percent in use.", used)
        .gauge(
            "nomad.client.host.disk.inodes_percent",
            "Percent of inodes.",
            disk.inodes_used_percent,
        );
}
