//! What the commands that change one job share.

use anyhow::Result;
use api::JobRegisterResponse;
use api::client::Client;

use crate::cli::lookup::{self, JobSort};
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};

/// The job that a command is about, and where to find it.
#[derive(clap::Args)]
pub struct Target {
    /// The job's ID, or a prefix of it
    job: String,
    #[command(flatten)]
    connection: Connection,
}

impl Target {
    pub fn find(&self) -> Result<(String, Client)> {
        lookup::job_id(&self.connection.client()?, &self.job, JobSort::ANY)
    }
}

/// Follows the evaluation of a new version. A launcher has none, and so says `done`.
pub fn follow(
    client: &Client,
    answer: &JobRegisterResponse,
    monitoring: &Monitoring,
    done: &str,
) -> Outcome {
    output::warnings("Job", &answer.warnings);
    match answer.eval_id.as_str() {
        "" => output::done(done),
        id if monitoring.detach => output::done(format!("Evaluation ID: {id}")),
        id => monitoring.follow(client, id),
    }
}
