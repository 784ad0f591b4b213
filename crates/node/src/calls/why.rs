//! The planner's own reason for what each task of each allocation is doing.

use std::collections::BTreeMap;

use model::call::{AllocExplanation, Explanation};
use model::{AllocId, EventKind, TaskState, TaskStatus};
use reconcile::{Level, Reconciler, VolumeView, Wait};

use super::Handle;
use super::volumes::{claim_standing, stage_standing};

impl Handle {
    /// It does not wait for the host to be looked at, since a look that hangs is an answer.
    pub(super) fn why(&self) -> Explanation {
        self.planner().read(|core| {
            let mut explanation = Explanation {
                node: self.id(),
                troubles: core.troubles(),
                allocs: core.alloc_ids().filter_map(|id| Some((id, explain(core, id)?))).collect(),
            };
            core.volumes().for_each(|volume| self.explain_volume(&volume, &mut explanation));
            explanation
        })
    }

    /// What concerns no allocation that the node still has is the node's own trouble.
    fn explain_volume(&self, volume: &VolumeView, explanation: &mut Explanation) {
        for claim in &volume.claims {
            let mut text = claim_standing(claim);
            if claim.level == Level::Up && claim.wait.is_none() && !claim.is_over {
                text += &format!(" at {}", self.host().layout.claim_target(&claim.id).display());
            }
            match explanation.allocs.get_mut(&claim.id.alloc) {
                Some(alloc) => drop(alloc.volumes.insert(claim.id.label.clone(), text)),
                None => explanation.troubles.push(format!("{}: {text}", claim.id)),
            }
        }
        if volume.claims.is_empty() {
            explanation.troubles.push(stage_standing(volume));
        }
    }
}

fn explain(core: &Reconciler, alloc: AllocId) -> Option<AllocExplanation> {
    let standing = [vec![core.standing(alloc).ok()?.to_string()], core.health_notes(alloc)];
    let standing = standing.concat().join("; ");
    let mut waits: BTreeMap<_, _> = core.waits(alloc).into_iter().collect();
    let mut tasks = BTreeMap::new();
    for (task, status) in core.record(alloc).iter().flat_map(|record| &record.status.tasks) {
        tasks.insert(task.clone(), explain_task(status, waits.remove(task)));
    }
    tasks.extend(waits.into_iter().map(|(task, wait)| (task, wait.to_string())));
    let (slot, volumes) = (core.slot(alloc).cloned(), BTreeMap::new());
    Some(AllocExplanation { slot, standing, tasks, volumes })
}

fn explain_task(status: &TaskStatus, wait: Option<Wait>) -> String {
    let how_it_ended = || {
        let since_start = status.events.iter().rev().map(|event| &event.kind).take_while(|kind| {
            !matches!(kind, EventKind::Started | EventKind::Setup | EventKind::Received)
        });
        let telling = since_start.filter(|kind| {
            !matches!(
                kind,
                EventKind::Killing { .. }
                    | EventKind::Restarting { .. }
                    | EventKind::Preparing { .. }
                    | EventKind::Template { .. }
                    | EventKind::Fetching { .. }
                    | EventKind::Furnishing { .. }
            )
        });
        let mut story: Vec<_> = telling.map(ToString::to_string).collect();
        story.reverse();
        if story.is_empty() { "it never started".to_owned() } else { story.join("; ") }
    };
    match (status.state, wait) {
        (TaskState::Dead, _) if status.failed => format!("failed: {}", how_it_ended()),
        (TaskState::Dead, _) => format!("ended: {}", how_it_ended()),
        (_, Some(wait @ Wait::Preparation(_))) => match status.events.last().map(|it| &it.kind) {
            Some(EventKind::Fetching { message } | EventKind::Furnishing { message }) => {
                format!("{wait}: {message}")
            }
            _ => wait.to_string(),
        },
        (_, Some(wait @ Wait::Backoff)) => {
            let left = status.restart_at.unwrap_or_default().since(linux::now());
            format!("{wait}, {}s more, after: {}", left.as_secs(), how_it_ended())
        }
        (_, wait) => wait.unwrap_or(Wait::Inventory).to_string(),
    }
}
