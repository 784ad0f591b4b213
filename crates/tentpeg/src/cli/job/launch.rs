//! `tentpeg job dispatch` and `tentpeg job periodic force`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use api::client::{Client, routes};
use api::{JobDispatchRequest, JobDispatchResponse};
use model::Dispatch;
use model::call::Data;

use crate::cli::flags::assignment;
use crate::cli::format::Fields;
use crate::cli::lookup::JobSort;
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, input, lookup, output};

const DISPATCH_HELP: &str = "\
Exits 0 when all is placed, 2 when something could not be, and 1 on any other error.

Examples:
  tentpeg job dispatch -meta quality=high encode clip.json
  echo hello | tentpeg job dispatch -idempotency-token order-17 greet -";

#[derive(clap::Args)]
#[command(after_help = DISPATCH_HELP)]
pub struct DispatchArgs {
    /// The parameterized job's ID, or a prefix of it
    job: String,
    /// The file that holds the payload, of at most 16 KiB, or "-" for standard input
    payload: Option<PathBuf>,
    /// Set a meta key that the job allows. Repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    meta: Vec<(String, String)>,
    /// Dispatch nothing if a job that was dispatched with this token still exists
    #[arg(long, value_name = "TOKEN")]
    idempotency_token: Option<String>,
    /// Text for the new job's ID, after "dispatch-"
    #[arg(long, value_name = "PREFIX")]
    id_prefix_template: Option<String>,
    /// The new job's priority [default: its parent's]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100))]
    priority: Option<u32>,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl DispatchArgs {
    pub fn run(self) -> Outcome {
        let payload = self.payload.as_deref().map(read_payload).transpose()?.unwrap_or_default();
        let sort = JobSort { name: "parameterized job", holds: |job| job.parameterized_job };
        let (id, client) = lookup::job_id(&self.connection.client()?, &self.job, sort)?;
        let request = JobDispatchRequest {
            job_id: id.clone(),
            payload,
            meta: self.meta.into_iter().collect(),
            id_prefix_template: self.id_prefix_template.unwrap_or_default(),
            priority: self.priority.unwrap_or(0),
        };
        let route =
            routes::dispatch_job(&id).with_some("idempotency_token", self.idempotency_token);
        follow(&client, "Dispatched Job ID", &client.put(&route, &request)?, &self.monitoring)
    }
}

fn read_payload(path: &Path) -> Result<Data> {
    let (bytes, limit) = (input::read(path)?.bytes, Dispatch::MAX_PAYLOAD_BYTES);
    ensure!(bytes.len() <= limit, "the payload is over the limit of {limit} bytes");
    Ok(Data(bytes))
}

#[derive(clap::Subcommand)]
pub enum PeriodicCommand {
    /// Launch a periodic job now, even if that overlaps an earlier launch
    Force(ForceArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tentpeg job periodic force backup")]
pub struct ForceArgs {
    /// The periodic job's ID, or a prefix of it
    job: String,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl ForceArgs {
    pub fn run(self) -> Outcome {
        let sort = JobSort { name: "periodic job", holds: |job| job.periodic };
        let (id, client) = lookup::job_id(&self.connection.client()?, &self.job, sort)?;
        let answer = client.put(&routes::force_launch(&id), &())?;
        follow(&client, "Launched Job ID", &answer, &self.monitoring)
    }
}

fn follow(
    client: &Client,
    label: &str,
    answer: &JobDispatchResponse,
    monitoring: &Monitoring,
) -> Outcome {
    let eval_id = Some(&answer.eval_id).filter(|id| !id.is_empty());
    let fields = Fields::default()
        .and(label, &answer.dispatched_job_id)
        .and_some("Evaluation ID", eval_id.map(|id| monitoring.detail.id(id)));
    output::say(fields.render())?;
    match eval_id.filter(|_| !monitoring.detach) {
        Some(id) => output::say("").and_then(|()| monitoring.follow(client, id)),
        None => Ok(ExitCode::SUCCESS),
    }
}
