//! `tentpeg job run`.

use std::collections::BTreeMap;

use api::JobRegisterRequest;

use super::file::FileArgs;
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, output};

const HELP: &str = "\
Follows the job's deployment, if it has one. Exits 0 when all is placed and deployed, 2 when
something could not be placed, and 1 when the deployment fails or on any other error. What could
not be placed is placed when there is room.

Examples:
  tentpeg job run web.nomad.hcl
  tentpeg job run -detach -var version=1.4 web.nomad.hcl
  tentpeg job inspect web | tentpeg job run -json -";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Submit only if the job's modify index is still the one that "job plan" showed; 0 for a new job
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
    /// Print the job as JSON instead of submitting it
    #[arg(long)]
    output: bool,
    /// Keep the counts that the job's groups have now
    #[arg(long)]
    preserve_counts: bool,
    /// Keep the resources that the job's tasks have now
    #[arg(long)]
    preserve_resources: bool,
    /// The evaluation's priority [default: the job's]
    #[arg(long, value_name = "PRIORITY")]
    eval_priority: Option<u32>,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> Outcome {
        let file = self.file.load()?;
        if self.output {
            return output::json(&BTreeMap::from([("Job", file.job())]));
        }
        let client = file.client(self.connection.settings()?)?;
        let terms = JobRegisterRequest {
            enforce_index: self.check_index.is_some(),
            job_modify_index: self.check_index.unwrap_or(0),
            preserve_counts: self.preserve_counts,
            preserve_resources: self.preserve_resources,
            eval_priority: self.eval_priority.unwrap_or(0),
            ..JobRegisterRequest::default()
        };
        let eval_id = file.register(&client, terms)?;
        if eval_id.is_empty() {
            let launch = super::children::next_launch(file.job());
            let launch = launch.map(|at| format!("\nApproximate next launch time: {at}"));
            output::done(format!("Job registration successful{}", launch.unwrap_or_default()))
        } else if self.monitoring.detach {
            output::done(format!("Job registration successful\nEvaluation ID: {eval_id}"))
        } else {
            self.monitoring.follow(&client, &eval_id)
        }
    }
}
