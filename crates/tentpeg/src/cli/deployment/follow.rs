//! Following a deployment to its end.

use std::process::ExitCode;

use anyhow::Result;
use api::client::{Client, routes};
use api::{Deployment, DeploymentState};

use super::page::page;
use crate::cli::format::{self, Detail};
use crate::cli::monitor::{headline, note, patiently};
use crate::cli::{Outcome, output};

/// Fails unless the deployment succeeds, even if the revert that it then follows does.
pub fn follow(client: &Client, id: &str, detail: Detail) -> Outcome {
    let deployment = to_its_end(client, id, detail)?;
    if deployment.status == "successful" {
        return Ok(ExitCode::SUCCESS);
    }
    if deployment.status_description.contains(" - rolling back") {
        let client = client.in_namespace(&deployment.namespace);
        follow_revert(&client, &deployment, detail)?;
    }
    Ok(ExitCode::FAILURE)
}

/// Follows the deployment of the version that took the place of a failed one, if that has one.
fn follow_revert(client: &Client, failed: &Deployment, detail: Detail) -> Result<()> {
    let mut evaluations = client.watch(routes::job_evaluations(&failed.job_id));
    loop {
        let all = patiently(|| evaluations.wait())?;
        let later = all.iter().filter(|it| it.job_modify_index > failed.job_modify_index);
        match later.min_by_key(|evaluation| evaluation.create_index) {
            Some(first) if first.status == "pending" => {}
            Some(first) if !first.deployment_id.is_empty() => {
                return to_its_end(client, &first.deployment_id, detail).map(drop);
            }
            _ => return Ok(()),
        }
    }
}

fn to_its_end(client: &Client, id: &str, detail: Detail) -> Result<Deployment> {
    headline(format!("Monitoring deployment {:?}", detail.id(id)))?;
    let (mut watch, mut told) = (client.watch(routes::deployment(id)), Vec::new());
    loop {
        let deployment = patiently(|| watch.wait())?;
        let lines = progress(&deployment);
        lines.iter().filter(|line| !told.contains(*line)).cloned().try_for_each(note)?;
        told = lines;
        if !is_active(&deployment) {
            let status = &deployment.status;
            headline(format!("Deployment {:?} finished with status {status:?}", detail.id(id)))?;
            output::say(format!("\n{}", page(&deployment, detail).as_ref()))?;
            return Ok(deployment);
        }
    }
}

pub fn is_active(deployment: &Deployment) -> bool {
    matches!(deployment.status.as_str(), "running" | "paused")
}

/// What an operator has to do for the deployment to go on.
pub fn advice(deployment: &Deployment) -> Option<String> {
    let id = format::short_id(&deployment.id);
    let awaits = |group: &&DeploymentState| group.desired_canaries > 0 && !group.promoted;
    let mut waiting = deployment.task_groups.values().filter(awaits);
    let is_ready = waiting.clone().all(|group| group.healthy_allocs >= group.desired_canaries);
    match deployment.status.as_str() {
        "paused" => Some(format!("To go on, run: tentpeg deployment resume {id}")),
        "running" if is_ready && waiting.any(|group| !group.auto_promote) => Some(format!(
            "The canaries are healthy. To go on, run: tentpeg deployment promote {id}"
        )),
        _ => None,
    }
}

fn progress(deployment: &Deployment) -> Vec<String> {
    let groups = deployment.task_groups.iter().map(|(name, group)| {
        let DeploymentState { placed_allocs: placed, healthy_allocs: healthy, .. } = group;
        let goal = match group.desired_canaries > 0 && !group.promoted {
            true => format!("{} canaries", group.desired_canaries),
            false => group.desired_total.to_string(),
        };
        let trouble = match group.unhealthy_allocs {
            0 => String::new(),
            count => {
                let job = format::shell_word(&deployment.job_id);
                format!(", {count} unhealthy (see: tentpeg why {job})")
            }
        };
        format!("Group {name:?}: {placed} placed, {healthy} of {goal} healthy{trouble}")
    });
    let description = is_active(deployment).then(|| deployment.status_description.clone());
    description.into_iter().chain(groups).chain(advice(deployment)).collect()
}
