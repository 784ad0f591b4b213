//! What becomes of an allocation that was replaced under `lost_after`, and may yet come back.

use std::sync::Arc;

use model::{Allocation, Phase, Reconcile, StopReason, TaskState, Timestamp};

use crate::{Seat, Snapshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reunion {
    Stop(StopReason),
    /// It takes its seat back from all that came after it.
    Reinstate,
}

impl<'a> Snapshot<'a> {
    /// The newest of the seat's allocations that stand by, and need do so no longer.
    pub fn next_reunion(&self, seat: &Seat) -> Option<(&'a Arc<Allocation>, Reunion)> {
        let mut standing_by = self.roster.of_seat(seat).rev().filter(|it| it.is_standing_by());
        standing_by.find_map(|original| Some((original, self.reunion(seat, original)?)))
    }

    fn reunion(&self, seat: &Seat, original: &Allocation) -> Option<Reunion> {
        if !self.is_of_this_run(original) {
            return Some(Reunion::Stop(StopReason::JobStopped));
        }
        let Some((job, group)) = self.group_asking_for(seat) else {
            return Some(Reunion::Stop(StopReason::NotNeeded));
        };
        let replacement = self.roster.latest(seat)?;
        if replacement.id == original.id {
            return Some(Reunion::Reinstate);
        } else if original.silent {
            return None;
        }
        let is_kept = original.job_index == job.index
            && prefers_original(group.disconnect.reconcile, original, replacement);
        Some(if is_kept { Reunion::Reinstate } else { Reunion::Stop(StopReason::ReplacementKept) })
    }
}

/// A tie goes to the original.
fn prefers_original(rule: Reconcile, original: &Allocation, replacement: &Allocation) -> bool {
    let score = |alloc: &Allocation| alloc.metrics.scores.first().map_or(0.0, |it| it.total);
    let is_done = replacement.status.phase == Phase::Complete && replacement.stop.is_none();
    match rule {
        _ if is_done => false,
        _ if !replacement.is_wanted() || replacement.silent => true,
        Reconcile::KeepOriginal => true,
        Reconcile::KeepReplacement => false,
        Reconcile::BestScore => score(original) >= score(replacement),
        Reconcile::LongestRunning => running_since(original) <= running_since(replacement),
    }
}

/// The last start of a task that runs. One of which nothing runs comes after all others.
fn running_since(alloc: &Allocation) -> Timestamp {
    let running = alloc.status.tasks.values().filter(|task| task.state == TaskState::Running);
    running.filter_map(|task| task.started_at).max().unwrap_or(Timestamp(i64::MAX))
}
