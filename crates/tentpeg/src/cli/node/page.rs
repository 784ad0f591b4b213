//! One node in full.

use anyhow::Result;
use api::client::{Client, routes};
use api::{Allocation, AllocationListStub, HostStats, Node};

use super::rejoin::unknown_table;
use super::volumes::Storage;
use crate::cli::format::{self, Detail, Fields, Page, bytes, mebibytes, row, table};
use crate::cli::options::Style;
use crate::cli::{Outcome, lookup, output, tables};

#[derive(clap::Args)]
pub struct View {
    /// Leave out a node's events and resources
    #[arg(long)]
    pub short: bool,
    /// Show the use of each core, of memory and of disks
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub style: Style,
}

impl View {
    pub fn show(&self, client: &Client, prefix: &str) -> Outcome {
        let id = lookup::node(client, prefix)?.id;
        self.style.show(client, &routes::node(&id), |node| self.page(client, &node))
    }

    fn page(&self, client: &Client, node: &Node) -> Result<Page> {
        let allocations = client.get(&routes::node_allocations(&node.id))?;
        let host = if self.short { None } else { host_stats(client, node) };
        let storage = Storage::of(client, node)?;
        let mut page = Page::new(head(node, host.as_ref(), &storage));
        if self.detail.verbose {
            storage.add_sections(&mut page);
            page.section("Host Networks", host_networks(node));
            page.section("Drivers", drivers(node));
        }
        if !self.short {
            let events = node.events.iter().rev();
            let events = events
                .map(|event| row![format::time(event.timestamp), event.subsystem, event.message]);
            page.section("Node Events", table("Time|Subsystem|Message", events));
            page.section("Allocated Resources", allocated(node, &allocations));
        }
        if let Some(host) = &host {
            page.section(
                "Allocation Resource Utilization",
                utilization(client, node, &allocations),
            );
            page.section("Host Resource Utilization", host_utilization(node, host));
            if self.stats {
                add_host_details(&mut page, host);
            }
        }
        let stubs: Vec<_> = allocations.into_iter().map(stub).collect();
        page.section("Allocations", tables::allocations(&stubs, self.detail));
        page.section("Unknown Allocations", unknown_table(client, node, |_| true));
        if self.detail.verbose {
            page.section("Attributes", Fields::of(&node.attributes).render());
            page.section("Meta", Fields::of(&node.meta).render());
        }
        Ok(page)
    }
}

/// The rest of the page matters most just when the node does not answer.
fn host_stats(client: &Client, node: &Node) -> Option<HostStats> {
    let stats = (node.status == "ready")
        .then(|| client.get(&routes::host_stats().with("node_id", &node.id)))?;
    stats
        .map_err(|error| {
            output::warn(format!("Warning: the node's use of resources is unknown: {error}"))
        })
        .ok()
}

fn head(node: &Node, host: Option<&HostStats>, storage: &Storage) -> String {
    let detected = node.drivers.iter().filter(|(_, driver)| driver.detected);
    let drivers =
        detected.map(
            |(name, driver)| {
                if driver.healthy { name.clone() } else { format!("{name} (unhealthy)") }
            },
        );
    let fields = Fields::default()
        .and("ID", &node.id)
        .and("Name", &node.name)
        .and("Node Pool", &node.node_pool)
        .and("Class", &node.node_class)
        .and("DC", &node.datacenter)
        .and("Drain", drain(node))
        .and_some("Last Drain", node.last_drain.as_ref().map(last_drain))
        .and("Eligibility", &node.scheduling_eligibility)
        .and("Status", &node.status)
        .and_if_any("Status Description", &node.status_description)
        .and_some("Uptime", host.map(|host| format::span(host.uptime)));
    let networks = Vec::from_iter(node.host_networks.keys().map(String::as_str));
    let modes = Vec::from_iter(node.node_resources.networks.iter().map(|it| it.mode.as_str()));
    storage
        .add_fields(fields)
        .and("Host Networks", networks.join(","))
        .and("Network Modes", modes.join(","))
        .and("Driver Status", drivers.collect::<Vec<_>>().join(","))
        .render()
}

fn drain(node: &Node) -> String {
    let Some(drain) = &node.drain_strategy else { return false.to_string() };
    let deadline = match drain.deadline {
        ..0 => "force drain".to_owned(),
        0 => "no deadline".to_owned(),
        _ => format!("{} deadline", format::time(drain.force_deadline)),
    };
    let system = if drain.ignore_system_jobs { "; ignoring system jobs" } else { "" };
    format!("true; {deadline}{system}")
}

fn last_drain(last: &api::DrainMetadata) -> String {
    let message = last.meta.get("message").map(|message| format!(": {message}"));
    format!("{} at {}{}", last.status, format::time(last.updated_at), message.unwrap_or_default())
}

fn host_networks(node: &Node) -> String {
    let rows = node
        .host_networks
        .values()
        .map(|it| row![it.name, it.cidr, it.interface, it.reserved_ports]);
    format::table_if_any("Name|CIDR|Interface|ReservedPorts", rows)
}

fn drivers(node: &Node) -> String {
    let rows = node.drivers.iter().map(|(name, driver)| {
        row![
            name,
            driver.detected,
            driver.healthy,
            driver.health_description,
            format::time(driver.update_time)
        ]
    });
    table("Driver|Detected|Healthy|Message|Time", rows)
}

/// What tasks may have of a node: MHz, MiB of memory and MiB of disk.
fn usable(node: &Node) -> (u64, u64, u64) {
    let (all, reserved) = (&node.node_resources, &node.reserved_resources);
    (
        all.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares),
        all.memory.memory_mb.saturating_sub(reserved.memory.memory_mb),
        all.disk.disk_mb.saturating_sub(reserved.disk.disk_mb),
    )
}

fn allocated(node: &Node, allocations: &[Allocation]) -> String {
    let live = allocations.iter().filter(|allocation| {
        matches!(allocation.client_status.as_str(), "pending" | "running" | "unknown")
    });
    let held: Vec<_> = live.map(|allocation| &allocation.allocated_resources).collect();
    let tasks = || held.iter().flat_map(|resources| resources.tasks.values());
    let cpu: u64 = tasks().map(|task| task.cpu.cpu_shares).sum();
    let memory: u64 = tasks().map(|task| task.memory.memory_mb).sum();
    let disk: u64 = held.iter().map(|resources| resources.shared.disk_mb).sum();
    let (all_cpu, all_memory, all_disk) = usable(node);
    let share = |part, all| format!("{}/{}", mebibytes(part), mebibytes(all));
    let row = row![
        format!("{cpu}/{all_cpu} MHz"),
        share(memory, all_memory),
        share(disk, all_disk),
        held.len()
    ];
    table("CPU|Memory|Disk|Alloc Count", [row])
}

fn utilization(client: &Client, node: &Node, allocations: &[Allocation]) -> String {
    let (mut cpu, mut memory) = (0.0, 0);
    for allocation in allocations.iter().filter(|allocation| allocation.client_status == "running")
    {
        // One that has just ended has no figures, and uses nothing.
        if let Ok(stats) = client.get(&routes::allocation_stats(&allocation.id)) {
            cpu += stats.resource_usage.cpu_stats.total_ticks;
            memory += stats.resource_usage.memory_stats.usage;
        }
    }
    let (all_cpu, all_memory, _) = usable(node);
    table(
        "CPU|Memory",
        [row![
            format!("{cpu:.0}/{all_cpu} MHz"),
            format!("{}/{}", bytes(memory), mebibytes(all_memory))
        ]],
    )
}

fn host_utilization(node: &Node, host: &HostStats) -> String {
    let cpu = format!("{:.0}/{} MHz", host.cpu_ticks_consumed, node.node_resources.cpu.cpu_shares);
    let memory = format!("{}/{}", bytes(host.memory.used), bytes(host.memory.total));
    let disk = format!("{}/{}", bytes(host.alloc_dir_stats.used), bytes(host.alloc_dir_stats.size));
    table("CPU|Memory|Disk", [row![cpu, memory, disk]])
}

fn add_host_details(page: &mut Page, host: &HostStats) {
    let percent = format::percent;
    let cores = host
        .cpu
        .iter()
        .map(|core| row![core.cpu, percent(core.user), percent(core.system), percent(core.idle)]);
    page.section("CPU Stats", table("CPU|User|System|Idle", cores));
    let memory = [host.memory.total, host.memory.available, host.memory.used, host.memory.free];
    page.section("Memory Stats", table("Total|Available|Used|Free", [memory.map(bytes).to_vec()]));
    let disks = host.disk_stats.iter().map(|disk| {
        let (size, used, available) = (bytes(disk.size), bytes(disk.used), bytes(disk.available));
        row![
            disk.mountpoint,
            size,
            used,
            available,
            percent(disk.used_percent),
            percent(disk.inodes_used_percent)
        ]
    });
    page.section(
        "Disk Stats",
        table("Path|Size|Used|Available|Used Percent|Inodes Percent", disks),
    );
}

/// The part of an allocation that a list shows.
fn stub(allocation: Allocation) -> AllocationListStub {
    AllocationListStub {
        id: allocation.id,
        name: allocation.name,
        eval_id: allocation.eval_id,
        node_id: allocation.node_id,
        node_name: allocation.node_name,
        task_group: allocation.task_group,
        job_version: allocation.job.version.unwrap_or(0),
        desired_status: allocation.desired_status,
        client_status: allocation.client_status,
        create_index: allocation.create_index,
        create_time: allocation.create_time,
        modify_time: allocation.modify_time,
        ..AllocationListStub::default()
    }
}
