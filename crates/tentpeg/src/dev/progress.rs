//! What happens to every allocation in the cluster, as it happens.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use api::client::{Client, routes};
use api::{AllocationListStub, Deployment, TaskEvent, TaskState};

use super::console::Console;
use super::task_output;
use crate::cli::deployment::follow::{advice, is_active};
use crate::cli::format::short_id;
use crate::cli::placement;

/// A task's last output and the news of its end travel apart. This head start, too short to be
/// noticed, usually shows them in their true order.
const OUTPUT_HEAD_START: Duration = Duration::from_millis(200);

/// Events that every task has, and that tell a reader nothing.
const ROUTINE_EVENTS: [&str; 2] = ["Received", "Task Setup"];

/// Says why a job's allocations cannot be placed, and again whenever the reasons change.
pub fn show_placement_failures(client: &Client, console: &Console) -> Result<()> {
    let mut watch = client.watch(routes::evaluations());
    let mut seen_index = 0;
    let mut last_reasons = BTreeMap::new();
    loop {
        let mut evaluations = watch.wait()?;
        evaluations.retain(|evaluation| evaluation.modify_index > seen_index);
        evaluations.sort_by_key(|evaluation| evaluation.modify_index);
        for evaluation in evaluations {
            seen_index = evaluation.modify_index;
            let reasons = placement::failures(&evaluation.failed_tg_allocs);
            let job =
                (evaluation.namespace, evaluation.job_id.clone(), evaluation.job_modify_index);
            if !reasons.is_empty()
                && last_reasons.insert(job, reasons.clone()).as_ref() != Some(&reasons)
            {
                console.notice(&format!(
                    "Job {:?} cannot be placed in full:\n{reasons}",
                    evaluation.job_id
                ))?;
            }
        }
    }
}

/// Says when a deployment fails, or waits for an operator. The tasks' own news tells the rest.
pub fn show_deployments(client: &Client, console: &Console) -> Result<()> {
    let mut watch = client.watch(routes::deployments());
    let news = |deployment: &Deployment| {
        let failure =
            (deployment.status == "failed").then(|| deployment.status_description.clone());
        let Deployment { job_id, job_version, .. } = deployment;
        Some(format!("Job {job_id:?}, version {job_version}: {}", failure.or(advice(deployment))?))
    };
    // Failures from before this start are history.
    let is_over = |deployment: &&Deployment| !is_active(deployment);
    let mut told: Vec<_> =
        client.get(&routes::deployments())?.iter().filter(is_over).filter_map(news).collect();
    loop {
        let now: Vec<_> = watch.wait()?.iter().filter_map(news).collect();
        now.iter().filter(|line| !told.contains(line)).try_for_each(|line| console.notice(line))?;
        told = now;
    }
}

/// Shows placements, task events and ends, and starts following each task's output.
pub fn show_allocations(client: &Client, console: &Console) -> Result<()> {
    let mut watch = client.watch(routes::allocations().with("resources", true));
    let mut known: BTreeMap<String, AllocationListStub> = BTreeMap::new();
    loop {
        let mut allocations = watch.wait()?;
        allocations.sort_by(|left, right| {
            (left.create_index, &left.name).cmp(&(right.create_index, &right.name))
        });
        let mut news = Vec::new();
        for allocation in &allocations {
            news.extend(changes(known.get(&allocation.id), allocation));
        }
        if !news.is_empty() && !allocations.iter().any(is_live) {
            news.push(News::Ending(
                "Nothing is running now. The cluster stays up until Ctrl-C.".to_owned(),
            ));
        }
        tell(news, client, console)?;
        known =
            allocations.into_iter().map(|allocation| (allocation.id.clone(), allocation)).collect();
    }
}

#[derive(Debug, PartialEq)]
enum News<'a> {
    Plain(String),
    /// It should follow the output that came before it.
    Ending(String),
    /// A task has run for the first time.
    Output {
        allocation: &'a AllocationListStub,
        task: &'a str,
    },
}

fn tell(news: Vec<News>, client: &Client, console: &Console) -> Result<()> {
    let mut output_has_had_time = false;
    for item in news {
        match item {
            News::Plain(text) => console.notice(&text)?,
            News::Ending(text) => {
                if !std::mem::replace(&mut output_has_had_time, true) {
                    thread::sleep(OUTPUT_HEAD_START);
                }
                console.notice(&text)?;
            }
            News::Output { allocation, task } => {
                let client = client.in_namespace(&allocation.namespace);
                task_output::follow(
                    &client,
                    console,
                    &allocation.id,
                    task,
                    &label(allocation, task),
                );
            }
        }
    }
    Ok(())
}

/// What has happened to an allocation since it was last seen, in order.
fn changes<'a>(before: Option<&AllocationListStub>, now: &'a AllocationListStub) -> Vec<News<'a>> {
    let mut timed = Vec::new();
    for (task, state) in &now.task_states {
        let earlier = before.and_then(|before| before.task_states.get(task));
        let is_new =
            |event: &&TaskEvent| earlier.is_none_or(|earlier| !earlier.events.contains(event));
        for event in state
            .events
            .iter()
            .filter(is_new)
            .filter(|event| !ROUTINE_EVENTS.contains(&event.r#type.as_str()))
        {
            let text = format!("{}: {}", label(now, task), describe(event));
            timed.push((
                event.time,
                if event.r#type == "Terminated" { News::Ending(text) } else { News::Plain(text) },
            ));
        }
        if has_run(state) && !earlier.is_some_and(has_run) {
            let started = state.events.iter().find(|event| event.r#type == "Started");
            timed.push((
                started.map_or(0, |event| event.time),
                News::Output { allocation: now, task },
            ));
        }
    }
    timed.sort_by_key(|(time, _)| *time);
    let placed = before.is_none().then(|| News::Plain(placed(now)));
    let ended = (!is_live(now) && before.is_none_or(is_live)).then(|| {
        News::Ending(format!(
            "{}: allocation {} ended as {}",
            now.name,
            short_id(&now.id),
            now.client_status
        ))
    });
    placed.into_iter().chain(timed.into_iter().map(|(_, news)| news)).chain(ended).collect()
}

fn placed(allocation: &AllocationListStub) -> String {
    let ports = allocation.allocated_resources.iter().flat_map(|resources| &resources.shared.ports);
    let ports: String =
        ports.map(|port| format!(", port {} is {}", port.label, port.value)).collect();
    format!("{}: placed as allocation {}{ports}", allocation.name, short_id(&allocation.id))
}

fn describe(event: &TaskEvent) -> String {
    match event.r#type.as_str() {
        kind @ ("Started" | "Killed") => kind.to_owned(),
        kind => format!("{kind} ({})", event.display_message),
    }
}

fn label(allocation: &AllocationListStub, task: &str) -> String {
    format!("{}/{task}", allocation.name)
}

fn has_run(state: &TaskState) -> bool {
    state.started_at.is_some()
}

fn is_live(allocation: &AllocationListStub) -> bool {
    !matches!(allocation.client_status.as_str(), "complete" | "failed" | "lost")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allocation(status: &str, events: &[(&str, i64)]) -> AllocationListStub {
        let events: Vec<_> = events
            .iter()
            .map(|(kind, time)| json!({ "Type": kind, "Time": time, "DisplayMessage": "why" }))
            .collect();
        let task = json!({ "StartedAt": "2030-01-01T00:00:00Z", "Events": events });
        serde_json::from_value(json!({ "ID": "abc", "Name": "j.g[0]", "ClientStatus": status, "TaskStates": { "t": task } })).unwrap()
    }

    #[test]
    fn a_task_that_is_over_when_first_seen_still_has_its_output_shown() {
        let now = allocation("complete", &[("Received", 1), ("Started", 2), ("Terminated", 3)]);
        let expected = [
            News::Plain("j.g[0]: placed as allocation abc".into()),
            News::Plain("j.g[0]/t: Started".into()),
            News::Output { allocation: &now, task: "t" },
            News::Ending("j.g[0]/t: Terminated (why)".into()),
            News::Ending("j.g[0]: allocation abc ended as complete".into()),
        ];
        assert_eq!(changes(None, &now), expected);
        assert_eq!(changes(Some(&now), &now), []);
    }

    #[test]
    fn only_new_events_are_told_when_old_ones_have_been_dropped() {
        let before = allocation("running", &[("Started", 1), ("Restarting", 2)]);
        let now = allocation("running", &[("Restarting", 2), ("Started", 2)]);
        assert_eq!(changes(Some(&before), &now), [News::Plain("j.g[0]/t: Started".into())]);
    }
}
