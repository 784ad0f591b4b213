//! `tentpeg job status` and `tentpeg job allocs`.

use anyhow::Result;
use api::client::{Client, routes};
use api::{Evaluation, JobListStub, JobSummary};
use serde_json::{Value, json};

use crate::cli::format::{self, Detail, Fields, Page, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, deployment, lookup, output, placement, tables};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg job status\n  tentpeg job status -namespace='*'\n  tentpeg job status -evals web"
)]
pub struct Args {
    /// The job's ID, or a prefix of it. Without it, jobs are listed
    job: Option<String>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        match &self.job {
            Some(prefix) => self.view.show(&client, prefix),
            None => self.view.list(&client),
        }
    }
}

#[derive(clap::Args)]
pub struct View {
    /// Show only the first section
    #[arg(long)]
    pub short: bool,
    /// List a job's evaluations too
    #[arg(long)]
    evals: bool,
    /// Include the allocations of an earlier job that had the same ID
    #[arg(long)]
    all_allocs: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub style: Style,
}

impl View {
    pub fn list(&self, client: &Client) -> Outcome {
        let jobs = client.get(&routes::jobs())?;
        if self.style.is_for_programs() {
            let in_full = |job: &JobListStub| self.json(&client.in_namespace(&job.namespace), job);
            self.style.print(&jobs.iter().map(in_full).collect::<Result<Vec<_>>>()?)
        } else if jobs.is_empty() {
            output::done("No running jobs")
        } else {
            output::done(tables::jobs(&jobs, client.namespace() == Some("*")))
        }
    }

    pub fn show(&self, client: &Client, prefix: &str) -> Outcome {
        let (job, client) = lookup::job(client, prefix)?;
        if self.style.is_for_programs() {
            return self.style.print(&[self.json(&client, &job)?]);
        }
        if job.periodic || job.parameterized_job {
            return output::done(super::children::page(&client, &job, head(&job), self.short)?);
        }
        let mut page = Page::new(head(&job).render());
        if self.short {
            return output::done(page);
        }
        page.section("Summary", summary(&job.job_summary));
        let evaluations = client.get(&routes::job_evaluations(&job.id))?;
        if self.evals || self.detail.verbose {
            let table = tables::evaluation_table(&evaluations, self.detail);
            page.section("Evaluations", table.show_if(false, "Job ID|Namespace|Node ID").render());
        }
        if let Some(evaluation) = standing_failure(&job, &evaluations) {
            page.section("Placement Failure", placement::failures(&evaluation.failed_tg_allocs));
        }
        if let Some(latest) = client.get(&routes::latest_deployment(&job.id))? {
            deployment::page::add_latest(&mut page, &latest, self.detail);
        }
        let allocations =
            client.get(&routes::job_allocations(&job.id).with("all", self.all_allocs))?;
        page.section("On Hold", crate::cli::alloc::hold::table(&allocations, self.detail));
        page.section("Allocations", tables::allocations(&allocations, self.detail));
        output::done(page)
    }

    fn json(&self, client: &Client, job: &JobListStub) -> Result<Value> {
        Ok(json!({
            "Summary": job.job_summary,
            "Allocations": client.get(&routes::job_allocations(&job.id).with("all", self.all_allocs).untyped())?,
            "Evaluations": client.get(&routes::job_evaluations(&job.id).untyped())?,
            "LatestDeployment": client.get(&routes::latest_deployment(&job.id).untyped())?,
        }))
    }
}

fn head(job: &JobListStub) -> Fields {
    Fields::default()
        .and("ID", &job.id)
        .and("Name", &job.name)
        .and("Submit Date", format::unix_time(job.submit_time))
        .and("Type", &job.r#type)
        .and("Priority", job.priority)
        .and("Datacenters", job.datacenters.join(","))
        .and("Namespace", &job.namespace)
        .and("Node Pool", &job.node_pool)
        .and("Status", tables::job_status(&job.status, job.stop))
        .and("Periodic", job.periodic)
        .and("Parameterized", job.parameterized_job)
        .and_if_any("Parent ID", &job.parent_id)
}

fn summary(summary: &JobSummary) -> String {
    let rows = summary.summary.iter().map(|(name, group)| {
        row![
            name,
            group.queued,
            group.starting,
            group.running,
            group.failed,
            group.complete,
            group.lost,
            group.unknown
        ]
    });
    table("Task Group|Queued|Starting|Running|Failed|Complete|Lost|Unknown", rows)
}

/// The latest failure to place, if something still waits for room.
fn standing_failure<'a>(
    job: &JobListStub,
    evaluations: &'a [Evaluation],
) -> Option<&'a Evaluation> {
    let waits = evaluations.iter().any(|evaluation| evaluation.status == "blocked")
        || job.job_summary.summary.values().any(|group| group.queued > 0);
    let failures =
        evaluations.iter().filter(|evaluation| waits && !evaluation.failed_tg_allocs.is_empty());
    failures.max_by_key(|evaluation| evaluation.modify_index)
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job allocs -json web")]
pub struct AllocsArgs {
    /// The job's ID, or a prefix of it
    job: String,
    /// Include the allocations of an earlier job that had the same ID
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl AllocsArgs {
    pub fn run(self) -> Outcome {
        let (job, client) = lookup::job(&self.connection.client()?, &self.job)?;
        let route = routes::job_allocations(&job.id).with("all", self.all);
        self.style.show(&client, &route, |found| Ok(tables::allocations(&found, self.detail)))
    }
}
