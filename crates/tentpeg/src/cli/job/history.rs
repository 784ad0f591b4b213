//! `tentpeg job history`.

use anyhow::ensure;
use api::client::routes;
use api::{Job, JobDiff};

use super::diff;
use crate::cli::format::{self, Fields};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg job history -p web\n  tentpeg job history -json -version 2 web"
)]
pub struct Args {
    /// The job's ID, or a prefix of it
    job: String,
    /// Show how each version differs from the one before
    #[arg(long = "p", conflicts_with_all = ["json", "full"])]
    differences: bool,
    /// With -p, compare each version with this one instead
    #[arg(long, value_name = "VERSION", requires = "differences", conflicts_with = "diff_tag")]
    diff_version: Option<u64>,
    /// With -p, compare each version with the one that has this tag instead
    #[arg(long, value_name = "TAG", requires = "differences")]
    diff_tag: Option<String>,
    /// Print each version whole, which is the same as -json
    #[arg(long)]
    full: bool,
    /// Show only this version
    #[arg(long)]
    version: Option<u64>,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (job, client) = lookup::job(&self.connection.client()?, &self.job)?;
        let route = routes::job_versions(&job.id)
            .with("diffs", self.differences)
            .with_some("diff_version", self.diff_version)
            .with_some("diff_tag", self.diff_tag);
        let history = client.get(&route)?;
        let diffs = history.diffs.unwrap_or_default();
        let mut versions: Vec<_> = history
            .versions
            .iter()
            .zip(diffs.iter().map(Some).chain(std::iter::repeat(None)))
            .collect();
        if let Some(wanted) = self.version {
            versions.retain(|(job, _)| job.version == Some(wanted));
            ensure!(!versions.is_empty(), "job {:?} has no version {wanted}", job.id);
        }
        if self.style.is_for_programs() || self.full {
            let jobs: Vec<_> = versions.iter().map(|(job, _)| job).collect();
            return if self.version.is_some() {
                self.style.print(&jobs[0])
            } else {
                self.style.print(&jobs)
            };
        }
        output::done(
            versions
                .into_iter()
                .map(|(job, diff)| entry(job, diff))
                .collect::<Vec<_>>()
                .join("\n\n"),
        )
    }
}

fn entry(job: &Job, diff: Option<&JobDiff>) -> String {
    let tag = job.version_tag.as_ref();
    let head = Fields::default()
        .and("Version", job.version.unwrap_or(0))
        .and("Stable", job.stable.unwrap_or(false))
        .and("Submit Date", format::unix_time(job.submit_time.unwrap_or(0)))
        .and_some("Tag Name", tag.map(|tag| &tag.name))
        .and_some("Tag Description", tag.map(|tag| &tag.description).filter(|it| !it.is_empty()))
        .render();
    match diff {
        Some(diff) => format!("{head}\nDiff        =\n{}", diff::render(diff, false)),
        None => head,
    }
}
