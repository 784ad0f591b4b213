//! `tentpeg job deployments` and `tentpeg job promote`.

use anyhow::Context;
use api::client::routes;

use super::{Promotion, page};
use crate::cli::format::Detail;
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, tables};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job deployments -latest web")]
pub struct ListArgs {
    /// The job's ID, or a prefix of it
    job: String,
    /// Show only the newest, in full
    #[arg(long)]
    latest: bool,
    // Scripts written for Nomad pass this. A purged job leaves no deployments.
    #[arg(long = "all", hide = true)]
    _all: bool,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    connection: Connection,
}

impl ListArgs {
    pub fn run(self) -> Outcome {
        let (job, client) = lookup::job(&self.connection.client()?, &self.job)?;
        if !self.latest {
            let route = routes::job_deployments(&job.id);
            return self
                .style
                .show(&client, &route, |found| Ok(tables::deployments(&found, self.detail)));
        }
        self.style.show(&client, &routes::latest_deployment(&job.id), |latest| {
            let page = latest.map(|it| page::page(&it, self.detail).as_ref().to_owned());
            Ok(page.unwrap_or_else(|| "No deployment found".to_owned()))
        })
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job promote -group api web")]
pub struct PromoteArgs {
    /// The job's ID, or a prefix of it
    job: String,
    #[command(flatten)]
    promotion: Promotion,
    #[command(flatten)]
    connection: Connection,
}

impl PromoteArgs {
    pub fn run(self) -> Outcome {
        let (job, client) = lookup::job(&self.connection.client()?, &self.job)?;
        let latest = client.get(&routes::latest_deployment(&job.id))?;
        let latest = latest.with_context(|| format!("job {:?} has no deployment", job.id))?;
        self.promotion.promote(&client, latest)
    }
}
