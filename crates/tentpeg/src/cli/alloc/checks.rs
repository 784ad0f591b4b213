//! `tentpeg alloc checks`, and the checks in `alloc status`.

use api::client::{Client, routes};
use api::{Allocation, CheckResult, CheckResults};

use crate::cli::format::{self, Detail, Fields, Page, row, table_if_any};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg alloc checks 641d5492\n  tentpeg alloc checks -json 641d"
)]
pub struct Args {
    /// The allocation's ID, or a prefix of it
    allocation: String,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (id, client) = lookup::allocation_id(&self.connection.client()?, &self.allocation)?;
        self.style.show(&client, &routes::allocation_checks(&id), |results| {
            let mut parts = vec![format!("Status of {} Nomad Service Checks", results.len())];
            parts.extend(in_order(&results).into_iter().map(|it| fields(it, self.detail)));
            Ok(parts.join("\n\n"))
        })
    }
}

fn fields(result: &CheckResult, detail: Detail) -> String {
    let at = jiff::Timestamp::from_second(result.timestamp).ok().filter(|_| result.timestamp > 0);
    let output = result.output.trim_end();
    Fields::default()
        .and("ID", &result.id)
        .and("Name", &result.check)
        .and("Group", &result.group)
        .and("Task", task(result))
        .and("Service", &result.service)
        .and("Status", &result.status)
        .and_some("StatusCode", result.status_code)
        .and("Mode", &result.mode)
        .and("Timestamp", format::time(at))
        .and("Output", if detail.verbose { output } else { output.lines().next().unwrap_or("") })
        .render()
}

/// The rest of the page matters most just when the node does not answer.
pub(super) fn add(page: &mut Page, client: &Client, allocation: &Allocation) {
    let own = super::target::group(allocation).into_iter();
    let mut services =
        own.flat_map(|it| it.tasks.iter().flat_map(|task| &task.services).chain(&it.services));
    if allocation.client_status != "running" || services.all(|it| it.checks.is_empty()) {
        return;
    }
    let results = client.get(&routes::allocation_checks(&allocation.id)).unwrap_or_else(|error| {
        output::warn(format!("Warning: the results of its checks are unknown: {error}"));
        CheckResults::new()
    });
    let rows = in_order(&results).into_iter();
    let rows = rows.map(|it| row![it.service, task(it), it.check, it.mode, it.status]);
    page.section("Nomad Service Checks:", table_if_any("Service|Task|Name|Mode|Status", rows));
}

fn in_order(results: &CheckResults) -> Vec<&CheckResult> {
    let mut results: Vec<_> = results.values().collect();
    results.sort_by_key(|it| (&it.service, &it.task, &it.check));
    results
}

fn task(result: &CheckResult) -> &str {
    if result.task.is_empty() { "(group)" } else { &result.task }
}
