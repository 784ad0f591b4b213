//! `tentpeg alloc status`.

use api::client::{Client, routes};
use api::job::Task;
use api::{AllocResourceUsage, Allocation, ResourceUsage, TaskState};

use super::{target, volumes};
use crate::cli::format::{self, Detail, Fields, Page, bytes, mebibytes, percent, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg alloc status 641d5492\n  tentpeg alloc status -stats 641d\n  tentpeg alloc status -json"
)]
pub struct Args {
    /// The allocation's ID, or a prefix of it. With -json and without it, all are listed
    #[arg(required_unless_present_any = ["json", "template"])]
    allocation: Option<String>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        match &self.allocation {
            Some(prefix) => self.view.show(&client, prefix),
            None => self.view.style.print(&client.get(&routes::allocations().untyped())?),
        }
    }
}

#[derive(clap::Args)]
pub struct View {
    /// Show only each task's state and last event
    #[arg(long)]
    pub short: bool,
    /// Show each task's use of memory and CPU in detail
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub style: Style,
}

impl View {
    pub fn show(&self, client: &Client, prefix: &str) -> Outcome {
        let (id, client) = lookup::allocation_id(client, prefix)?;
        self.style.show(&client, &routes::allocation(&id), |allocation| {
            Ok(if self.short {
                self.short_page(&allocation)
            } else {
                self.page(&client, &allocation)
            })
        })
    }

    fn short_page(&self, allocation: &Allocation) -> Page {
        let head = Fields::default()
            .and("ID", &allocation.id)
            .and("Name", &allocation.name)
            .and("Created", self.detail.when(allocation.create_time))
            .and("Modified", self.detail.when(allocation.modify_time));
        let rows = states(allocation).map(|(task, state)| {
            let (event, time) =
                state.events.last().map_or(("", 0), |event| (&event.r#type, event.time));
            row![
                task.name,
                state.state,
                event,
                format::unix_time(time),
                lifecycle(task).unwrap_or("main".to_owned())
            ]
        });
        let mut page = Page::new(head.render());
        page.section("Tasks", table("Name|State|Last Event|Time|Lifecycle", rows));
        page
    }

    fn page(&self, client: &Client, allocation: &Allocation) -> Page {
        let mut page = Page::new(self.head(allocation));
        page.section(&addresses_title(allocation), addresses(allocation));
        super::checks::add(&mut page, client, allocation);
        let usage = usage(client, allocation);
        for (task, state) in states(allocation) {
            let used = usage.tasks.get(&task.name).map(|task| &task.resource_usage);
            let role = lifecycle(task).map(|role| format!(" ({role})")).unwrap_or_default();
            let title = format!("Task {:?}{role} is {:?}", task.name, state.state);
            page.section(
                &title,
                format!("Task Resources:\n{}", resources(allocation, &task.name, used)),
            );
            if let Some(used) = used.filter(|_| self.stats) {
                add_usage_details(&mut page, used);
            }
            volumes::add(&mut page, client, allocation, task, self.detail);
            add_events(&mut page, state);
        }
        if self.detail.verbose && !allocation.metrics.score_meta_data.is_empty() {
            let scores = allocation.metrics.score_meta_data.iter();
            let rows = scores.map(|node| row![node.node_id, format!("{:.3}", node.norm_score)]);
            page.section("Placement Metrics", table("Node|Final Score", rows));
        }
        page
    }

    fn head(&self, allocation: &Allocation) -> String {
        let detail = self.detail;
        let victims: Vec<_> =
            allocation.preempted_allocations.iter().map(|id| detail.id(id)).collect();
        let standing = allocation.deployment_status.as_ref();
        let health = |standing: &api::AllocDeploymentStatus| match standing.healthy {
            Some(true) => "healthy",
            Some(false) => "unhealthy",
            None => "unset",
        };
        let reschedules =
            allocation.reschedule_tracker.as_ref().map(|tracker| tracker.events.len());
        Fields::default()
            .and("ID", &allocation.id)
            .and("Eval ID", detail.id(&allocation.eval_id))
            .and("Name", &allocation.name)
            .and("Node ID", detail.id(&allocation.node_id))
            .and("Node Name", &allocation.node_name)
            .and("Job ID", &allocation.job_id)
            .and("Job Version", allocation.job.version.unwrap_or(0))
            .and("Client Status", &allocation.client_status)
            .and("Client Description", &allocation.client_description)
            .and("Desired Status", &allocation.desired_status)
            .and("Desired Description", &allocation.desired_description)
            .and("Created", detail.when(allocation.create_time))
            .and("Modified", detail.when(allocation.modify_time))
            .and_if_any("Deployment ID", detail.id(&allocation.deployment_id))
            .and_some("Deployment Health", standing.map(health))
            .and_some("Canary", standing.map(|it| it.canary).filter(|is_canary| *is_canary))
            .and_some("Reschedule Attempts", reschedules.filter(|count| *count > 0))
            .and_if_any("Replacement Alloc ID", detail.id(&allocation.next_allocation))
            .and_some("On Hold", allocation.hold.as_ref().map(super::hold::describe))
            .and_if_any("Preempted By", detail.id(&allocation.preempted_by_allocation))
            .and_if_any("Preempted Allocs", &victims.join(","))
            .and_if_any("Follow-up Eval ID", detail.id(&allocation.followup_eval_id))
            .render()
    }
}

/// The rest of the page matters most just when the node does not answer.
fn usage(client: &Client, allocation: &Allocation) -> AllocResourceUsage {
    if allocation.client_status != "running" {
        return AllocResourceUsage::default();
    }
    client.get(&routes::allocation_stats(&allocation.id)).unwrap_or_else(|error| {
        output::warn(format!("Warning: the tasks' use of resources is unknown: {error}"));
        AllocResourceUsage::default()
    })
}

/// The tasks that the node has reported on, in the order of the job file.
fn states(allocation: &Allocation) -> impl Iterator<Item = (&Task, &TaskState)> {
    target::tasks(allocation)
        .iter()
        .filter_map(|task| Some((task, allocation.task_states.get(&task.name)?)))
}

fn lifecycle(task: &Task) -> Option<String> {
    let lifecycle = task.lifecycle.as_ref()?;
    Some(format!("{}{}", lifecycle.hook, if lifecycle.sidecar { " sidecar" } else { "" }))
}

fn addresses_title(allocation: &Allocation) -> String {
    match allocation.allocated_resources.shared.networks.first().filter(|it| it.mode != "host") {
        Some(network) => format!("Allocation Addresses (mode = {:?}):", network.mode),
        None => "Allocation Addresses:".to_owned(),
    }
}

fn addresses(allocation: &Allocation) -> String {
    let shared = &allocation.allocated_resources.shared;
    let rows = shared.ports.iter().map(|port| {
        let mut dynamic_ports = shared.networks.iter().flat_map(|network| &network.dynamic_ports);
        let is_dynamic = dynamic_ports.any(|dynamic| dynamic.label == port.label);
        let host = if port.host_ip.contains(':') {
            format!("[{}]", port.host_ip)
        } else {
            port.host_ip.clone()
        };
        let mapped = if port.to > 0 { format!(" -> {}", port.to) } else { String::new() };
        row![
            format!("*{}", port.label),
            if is_dynamic { "yes" } else { "no" },
            format!("{host}:{}{mapped}", port.value)
        ]
    });
    format::table_if_any("Label|Dynamic|Address", rows)
}

fn resources(allocation: &Allocation, task: &str, used: Option<&ResourceUsage>) -> String {
    let given = allocation.allocated_resources.tasks.get(task).cloned().unwrap_or_default();
    let used_cpu =
        used.map(|used| format!("{:.0}/", used.cpu_stats.total_ticks)).unwrap_or_default();
    let used_memory = used.map(|used| bytes(used.memory_stats.usage) + "/").unwrap_or_default();
    let ceiling = match given.memory.memory_max_mb {
        0 => String::new(),
        ..0 => " (no max)".to_owned(),
        limit => format!(" (max {})", mebibytes(limit)),
    };
    let cpu = format!("{used_cpu}{} MHz", given.cpu.cpu_shares);
    let memory = format!("{used_memory}{}{ceiling}", mebibytes(given.memory.memory_mb));
    table(
        "CPU|Memory|Disk",
        [row![cpu, memory, mebibytes(allocation.allocated_resources.shared.disk_mb)]],
    )
}

fn add_usage_details(page: &mut Page, used: &ResourceUsage) {
    let (memory, cpu) = (&used.memory_stats, &used.cpu_stats);
    let sizes = [memory.rss, memory.cache, memory.swap, memory.usage, memory.max_usage];
    page.section(
        "Memory Stats",
        table("RSS|Cache|Swap|Usage|Max Usage", [sizes.map(bytes).to_vec()]),
    );
    let throttled = api::duration::format(std::time::Duration::from_nanos(cpu.throttled_time));
    let row = row![
        percent(cpu.percent),
        percent(cpu.user_mode),
        percent(cpu.system_mode),
        cpu.throttled_periods,
        throttled
    ];
    page.section(
        "CPU Stats",
        table("Percent|User Mode|System Mode|Throttled Periods|Throttled Time", [row]),
    );
}

fn add_events(page: &mut Page, state: &TaskState) {
    let times = Fields::default()
        .and("Started At", format::time(state.started_at))
        .and("Finished At", format::time(state.finished_at))
        .and("Total Restarts", state.restarts)
        .and("Last Restart", format::time(state.last_restart));
    page.section("Task Events:", times.render());
    let events = state.events.iter().rev();
    let rows = events
        .map(|event| row![format::unix_time(event.time), event.r#type, event.display_message]);
    page.section("Recent Events:", table("Time|Type|Description", rows));
}
