//! `tentpeg eval`.

use anyhow::Result;
use api::Evaluation;
use api::client::{Client, routes};

use super::format::{self, Detail, Fields, Page};
use super::options::{Connection, Paging, Style};
use super::{Outcome, lookup, monitor, placement, tables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what an evaluation placed, and why it could not place the rest
    #[command(
        after_help = "Examples:\n  tentpeg eval status 7e9f6100\n  tentpeg eval status -monitor 7e9f"
    )]
    Status {
        /// The evaluation's ID, or a prefix of it
        evaluation: String,
        /// Follow the evaluation to its end. Exits 2 if it cannot place everything
        #[arg(long, conflicts_with = "json")]
        monitor: bool,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
    /// List evaluations, the newest first
    #[command(after_help = "Example:\n  tentpeg eval list -job web -status blocked")]
    List {
        /// List only this job's evaluations
        #[arg(long, value_name = "ID")]
        job: Option<String>,
        /// List only those that are pending, blocked, complete, failed or canceled
        #[arg(long)]
        status: Option<String>,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        detail: Detail,
        #[command(flatten)]
        style: Style,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Status { evaluation, monitor: true, detail, connection, .. } => {
                let (id, client) = lookup::evaluation_id(&connection.client()?, &evaluation)?;
                monitor::monitor(&client, &id, detail)
            }
            Self::Status { evaluation, detail, style, connection, .. } => {
                show(&connection.client()?, &evaluation, &style, detail)
            }
            Self::List { job, status, paging, detail, style, connection } => {
                let route = routes::evaluations()
                    .with("reverse", true)
                    .with_some("job", job)
                    .with_some("status", status);
                style.show(&connection.client()?, &paging.apply(route), |found| {
                    Ok(if found.is_empty() {
                        "No evals found".to_owned()
                    } else {
                        tables::evaluations(&found, detail)
                    })
                })
            }
        }
    }
}

pub fn show(client: &Client, prefix: &str, style: &Style, detail: Detail) -> Outcome {
    let (id, client) = lookup::evaluation_id(client, prefix)?;
    let route = routes::evaluation(&id).with("related", true);
    style.show(&client, &route, |evaluation| page(&client, &evaluation, detail))
}

fn page(client: &Client, evaluation: &Evaluation, detail: Detail) -> Result<Page> {
    let description = Some(&evaluation.status_description).filter(|text| !text.is_empty());
    let head = Fields::default()
        .and("ID", detail.id(&evaluation.id))
        .and("Create Time", detail.when(evaluation.create_time))
        .and("Modify Time", detail.when(evaluation.modify_time))
        .and("Status", &evaluation.status)
        .and("Status Description", description.unwrap_or(&evaluation.status))
        .and("Type", &evaluation.r#type)
        .and("TriggeredBy", &evaluation.triggered_by)
        .and("Job ID", &evaluation.job_id)
        .and("Namespace", &evaluation.namespace)
        .and_if_any("Node ID", detail.id(&evaluation.node_id))
        .and_if_any("Deployment ID", detail.id(&evaluation.deployment_id))
        .and("Priority", evaluation.priority)
        .and("Placement Failures", tables::placement_failures(evaluation))
        .and_some(
            "Wait Until",
            evaluation.wait_until.filter(|at| at.as_second() > 0).map(format::time),
        )
        .and("Previous Eval", detail.id(&evaluation.previous_eval))
        .and("Blocked Eval", detail.id(&evaluation.blocked_eval));
    let mut page = Page::new(head.render());
    if !evaluation.related_evals.is_empty() {
        let related = tables::evaluation_table(&evaluation.related_evals, detail);
        page.section("Related Evaluations", related.show_if(false, "Job ID|Namespace").render());
    }
    let placed = client.get(&routes::evaluation_allocations(&evaluation.id))?;
    if !placed.is_empty() {
        page.section("Placed Allocations", tables::allocations(&placed, detail));
    }
    let waiting =
        monitor::waiting_for_capacity(evaluation, detail).map(|line| format!("\n\n{line}"));
    let failures = placement::failures(&evaluation.failed_tg_allocs) + &waiting.unwrap_or_default();
    page.section("Failed Placements", failures);
    Ok(page)
}
