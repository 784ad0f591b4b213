//! `tentpeg job eval`.

use api::client::routes;
use api::{EvalOptions, JobEvaluateRequest};

use super::target::{Target, follow};
use crate::cli::Outcome;
use crate::cli::monitor::Monitoring;

#[derive(clap::Args)]
#[command(after_help = "A system job leaves the nodes that no longer suit it.\n\n\
    Examples:\n  tentpeg job eval logs\n  tentpeg job eval -force-reschedule web")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Replace failed allocations now, even those that have used up their reschedules
    #[arg(long)]
    force_reschedule: bool,
    #[command(flatten)]
    monitoring: Monitoring,
}

impl Args {
    pub fn run(self) -> Outcome {
        let (id, client) = self.target.find()?;
        let eval_options = EvalOptions { force_reschedule: self.force_reschedule };
        let request = JobEvaluateRequest { job_id: id.clone(), eval_options };
        let answer = client.put(&routes::evaluate_job(&id), &request)?;
        follow(&client, &answer, &self.monitoring, "Job evaluated")
    }
}
