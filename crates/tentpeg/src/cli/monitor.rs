//! Following an evaluation to its end, and then the deployment that it worked within; and what all
//! commands that follow something share.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use api::Evaluation;
use api::client::{self, Client, routes};
use jiff::Timestamp;

use super::format::{self, Detail};
use super::{Outcome, deployment, output, placement};

/// The exit code when some allocation could not be placed.
const NOT_ALL_PLACED: u8 = 2;
/// Long enough for a restart of the agent, or a change of leader.
const PATIENCE: Duration = Duration::from_mins(1);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// What the scheduler says of a node that has only just started, until its disk has been measured.
const FIRST_MOMENTS: [&str; 2] = ["no pool of profile", "has not answered a probe yet"];
const FIRST_MOMENTS_LAST: Duration = Duration::from_secs(2);
const FIRST_MOMENTS_POLL: Duration = Duration::from_millis(20);

/// The flags of a command that causes an evaluation.
#[derive(clap::Args)]
pub struct Monitoring {
    /// Print the evaluation's ID and return, instead of following it
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub detail: Detail,
}

impl Monitoring {
    pub fn follow(&self, client: &Client, eval_id: &str) -> Outcome {
        if eval_id.is_empty() {
            Ok(ExitCode::SUCCESS)
        } else if self.detach {
            output::done(eval_id)
        } else {
            monitor(client, eval_id, self.detail)
        }
    }
}

pub fn monitor(client: &Client, eval_id: &str, detail: Detail) -> Outcome {
    let id = detail.id(eval_id);
    headline(format!("Monitoring evaluation {id:?}"))?;
    let mut watch = client.watch(routes::evaluation(eval_id));
    let mut evaluation = patiently(|| watch.wait())?;
    note(format!("Evaluation triggered by job {:?}", evaluation.job_id))?;
    while matches!(evaluation.status.as_str(), "pending" | "blocked") {
        evaluation = patiently(|| watch.wait())?;
    }
    note_allocations(client, &evaluation, detail)?;
    let status = &evaluation.status;
    note(format!("Evaluation status changed: \"pending\" -> {status:?}"))?;

    let finished = format!("Evaluation {id:?} finished with status {status:?}");
    if status == "failed" {
        headline(format!("{finished}: {}", evaluation.status_description))?;
        return Ok(ExitCode::FAILURE);
    } else if evaluation.failed_tg_allocs.is_empty() {
        headline(finished)?;
        return match evaluation.deployment_id.as_str() {
            "" => Ok(ExitCode::SUCCESS),
            id => deployment::follow::follow(client, id, detail),
        };
    } else if let Some(retry) = retry_in_first_moments(client, &evaluation)? {
        headline(format!("{finished}, and the rest was placed once a node's storage was ready"))?;
        return monitor(client, &retry, detail);
    }
    headline(format!("{finished} but failed to place all allocations:"))?;
    note(placement::failures(&evaluation.failed_tg_allocs))?;
    waiting_for_capacity(&evaluation, detail).map(note).transpose()?;
    Ok(NOT_ALL_PLACED.into())
}

/// The later evaluation that has placed all that this one could not, if this one only came too soon.
fn retry_in_first_moments(client: &Client, evaluation: &Evaluation) -> Result<Option<String>> {
    let causes = placement::failures(&evaluation.failed_tg_allocs);
    if !FIRST_MOMENTS.iter().any(|cause| causes.contains(cause)) {
        return Ok(None);
    }
    let (mut id, began) = (evaluation.blocked_eval.clone(), Instant::now());
    while !id.is_empty() && began.elapsed() < FIRST_MOMENTS_LAST {
        let retry = client.get(&routes::evaluation(&id))?;
        match retry.status.as_str() {
            "pending" | "blocked" => thread::sleep(FIRST_MOMENTS_POLL),
            "complete" if retry.failed_tg_allocs.is_empty() => return Ok(Some(id)),
            _ => id = retry.blocked_eval,
        }
    }
    Ok(None)
}

/// Which evaluation will place what this one could not.
pub fn waiting_for_capacity(evaluation: &Evaluation, detail: Detail) -> Option<String> {
    let blocked = Some(detail.id(&evaluation.blocked_eval)).filter(|id| !id.is_empty())?;
    Some(format!("Evaluation {blocked:?} waiting for additional capacity to place remainder"))
}

fn note_allocations(client: &Client, evaluation: &Evaluation, detail: Detail) -> Result<()> {
    for allocation in client.get(&routes::evaluation_allocations(&evaluation.id))? {
        let verb =
            if allocation.create_index < evaluation.create_index { "modified" } else { "created" };
        let (id, node) = (detail.id(&allocation.id), detail.id(&allocation.node_id));
        note(format!(
            "Allocation {id:?} {verb}: node {node:?}, group {:?}",
            allocation.task_group
        ))?;
    }
    Ok(())
}

/// Asks again while the agent or its server is away. What is followed outlasts that, and so does
/// its follower.
pub fn patiently<T>(mut ask: impl FnMut() -> Result<T, client::Error>) -> Result<T> {
    let mut away_since = None;
    loop {
        let mut has_time = || away_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        match ask() {
            Err(error) if error.is_away() && has_time() => thread::sleep(RETRY_PAUSE),
            answer => return Ok(answer?),
        }
    }
}

pub fn headline(text: String) -> Result<()> {
    output::say(format!("==> {}: {text}", format::time(Timestamp::now())))
}

pub fn note(text: String) -> Result<()> {
    output::say(format::indent(4, &format!("{}: {text}", format::time(Timestamp::now()))))
}
