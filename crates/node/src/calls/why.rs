//! The planner's own reason for what each task of each allocation is doing.

use std::collections::BTreeMap;

use model::call::{AllocExplanation, Explanation};
use model::{AllocId, EventKind, TaskState, TaskStatus};
use reconcile::{Reconciler, Wait};

use super::Handle;

impl Handle {
    /// It does not wait for the host to be looked at, since a look that hangs is an answer.
    pub(super) fn why(&self) -> Explanation {
        self.planner().read(|core| Explanation {
            node: self.id(),
            troubles: core.troubles(),
            allocs: core.alloc_ids().filter_map(|id| Some((id, explain(core, id)?))).collect(),
        })
    }
}

fn explain(core: &Reconciler, alloc: AllocId) -> Option<AllocExplanation> {
    let standing = core.standing(alloc).ok()?.to_string();
    let mut waits: BTreeMap<_, _> = core.waits(alloc).into_iter().collect();
    let mut tasks = BTreeMap::new();
    for (task, status) in core.record(alloc).iter().flat_map(|record| &record.status.tasks) {
        tasks.insert(task.clone(), explain_task(status, waits.remove(task)));
    }
    tasks.extend(waits.into_iter().map(|(task, wait)| (task, wait.to_string())));
    Some(AllocExplanation { slot: core.slot(alloc).cloned(), standing, tasks })
}

fn explain_task(status: &TaskStatus, wait: Option<Wait>) -> String {
    let how_it_ended = || {
        let since_start = status.events.iter().rev().map(|event| &event.kind).take_while(|kind| {
            !matches!(kind, EventKind::Started | EventKind::Setup | EventKind::Received)
        });
        let telling = since_start.filter(|kind| {
            !matches!(kind, EventKind::Killing { .. } | EventKind::Restarting { .. })
        });
        let mut story: Vec<_> = telling.map(ToString::to_string).collect();
        story.reverse();
        if story.is_empty() { "it never started".to_owned() } else { story.join("; ") }
    };
    match (status.state, wait) {
        (TaskState::Dead, _) if status.failed => format!("failed: {}", how_it_ended()),
        (TaskState::Dead, _) => format!("ended: {}", how_it_ended()),
        (_, Some(wait @ Wait::Backoff)) => {
            let left = status.restart_at.unwrap_or_default().since(linux::now());
            format!("{wait}, {}s more, after: {}", left.as_secs(), how_it_ended())
        }
        (_, wait) => wait.unwrap_or(Wait::Inventory).to_string(),
    }
}
