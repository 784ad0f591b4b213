//! `tentpeg job stop`.

use std::process::ExitCode;

use anyhow::Result;
use api::client::routes;

use crate::cli::confirm::confirm;
use crate::cli::monitor::Monitoring;
use crate::cli::options::Connection;
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tentpeg job stop web\n  tentpeg job stop -purge -detach web cache"
)]
pub struct Args {
    /// Each job's ID, or a prefix of it. A prefix has to be confirmed
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// Forget the job too, without waiting for garbage collection
    #[arg(long)]
    purge: bool,
    /// Confirm every prefix
    #[arg(long)]
    yes: bool,
    /// Skip each group's and task's shutdown_delay
    #[arg(long)]
    no_shutdown_delay: bool,
    /// The evaluation's priority [default: the job's]
    #[arg(long, value_name = "PRIORITY")]
    eval_priority: Option<u32>,
    // As in Nomad, it means nothing for a job in one region.
    #[arg(long = "global", hide = true)]
    _global: bool,
    #[command(flatten)]
    monitoring: Monitoring,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    /// Every job is found before any is stopped, and stopped before anything is printed.
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        let mut chosen = Vec::new();
        for prefix in &self.jobs {
            let (job, client) = lookup::job(&client, prefix)?;
            if job.id != *prefix && !self.yes && !is_confirmed(&job.id)? {
                return output::done("Cancelling job stop");
            }
            chosen.push((job.id, client));
        }
        let mut evaluations = Vec::new();
        for (id, client) in &chosen {
            let route = routes::deregister_job(id)
                .with("purge", self.purge)
                .with("no_shutdown_delay", self.no_shutdown_delay)
                .with_some("eval_priority", self.eval_priority);
            evaluations.push((client, client.delete(&route)?.eval_id));
        }
        evaluations.iter().try_fold(ExitCode::SUCCESS, |earlier, (client, eval_id)| {
            let code = self.monitoring.follow(client, eval_id)?;
            Ok(if earlier == ExitCode::SUCCESS { code } else { earlier })
        })
    }
}

fn is_confirmed(id: &str) -> Result<bool> {
    confirm(
        &format!("Are you sure you want to stop job {id:?}?"),
        "nothing was stopped, as there was no answer; give the job's whole ID, or -yes",
    )
}
