//! What the command line says of a job that launches others.

use anyhow::Result;
use api::client::{Client, routes};
use api::{Job, JobListStub};
use jiff::Timestamp;
use model::Timetable;

use crate::cli::format::{self, Fields, Page, row, table};
use crate::cli::tables;

/// When a periodic job will next launch, by this machine's clock.
pub fn next_launch(job: &Job) -> Option<String> {
    let periodic = job.periodic.as_ref().filter(|_| job.parameterized_job.is_none())?;
    if job.stop == Some(true) {
        return Some("none (job stopped)".into());
    } else if periodic.enabled == Some(false) {
        return Some("none (not enabled)".into());
    }
    let time_zone = periodic.time_zone.clone().filter(|name| !name.is_empty());
    let timetable = Timetable {
        crons: periodic.spec.iter().chain(&periodic.specs).cloned().collect(),
        time_zone: time_zone.unwrap_or_else(|| "UTC".into()),
    };
    let next = timetable.next_after(std::time::SystemTime::now().into());
    let next = next.and_then(|next| Timestamp::from_second(next.second()).ok());
    Some(next.map_or_else(|| "none (no time to come matches)".into(), from_now))
}

pub fn from_now(at: Timestamp) -> String {
    let seconds = u64::try_from(at.as_second() - Timestamp::now().as_second()).unwrap_or(0);
    format!("{} ({} from now)", format::time(at), format::span(seconds))
}

/// The page of a launcher, which has children in place of allocations.
pub fn page(client: &Client, stub: &JobListStub, head: Fields, is_short: bool) -> Result<Page> {
    let job = client.get(&routes::job(&stub.id))?;
    let mut page = Page::new(head.and_some("Next Periodic Launch", next_launch(&job)).render());
    if is_short {
        return Ok(page);
    }
    if let Some(parameters) = &job.parameterized_job {
        let fields = Fields::default()
            .and("Payload", &parameters.payload)
            .and("Required Metadata", parameters.meta_required.join(", "))
            .and("Optional Metadata", parameters.meta_optional.join(", "));
        page.section("Parameterized Job", fields.render());
    }
    let counts = &stub.job_summary.children;
    let counts = row![counts.pending, counts.running, counts.dead];
    page.section("Children Job Summary", table("Pending|Running|Dead", [counts]));

    let children = client.get(&routes::jobs().with("prefix", format!("{}/", stub.id)))?;
    let children = children.iter().filter(|child| child.parent_id == stub.id);
    let rows: Vec<_> = children
        .map(|child| row![child.id, tables::job_status(&child.status, child.stop)])
        .collect();
    let title = if stub.parameterized_job { "Dispatched Jobs" } else { "Previously Launched Jobs" };
    page.section(title, if rows.is_empty() { "None".into() } else { table("ID|Status", rows) });
    Ok(page)
}
