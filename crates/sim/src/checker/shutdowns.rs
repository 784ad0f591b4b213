//! What a host's shutdown leaves behind, and that it costs its tasks nothing.

use model::{Allocation, AttemptId, TaskState, TaskStatus};

use super::{Checker, Life, Loss, Verdict, ensure};
use crate::host::Host;

impl Checker {
    /// Only images stay pinned.
    pub fn check_shut_down(&self, host: &Host) -> Verdict {
        let left = host.cgroups().next();
        ensure!(left.is_none(), KillsFinish, "a shutdown left {left:?}");
        let left = host.fixtures.all().find(|id| id.fixture.is_network());
        ensure!(left.is_none(), Accounted, "a shutdown left {left:?}");
        let left = host.mounts.marks.keys().next();
        ensure!(left.is_none(), Accounted, "a shutdown left {left:?}");
        Ok(())
    }

    /// A task that a shutdown has stopped is left to run again, as long as its keeper's word stands.
    pub(super) fn check_suspension(
        &self,
        attempt: &AttemptId,
        status: &TaskStatus,
        life: &Life,
        alloc: &Allocation,
    ) -> Verdict {
        if !life.is_suspended || status.state != TaskState::Dead {
            return Ok(());
        }
        let is_on_record = life.saved.as_ref().is_some_and(|ending| ending.interrupted)
            && !life.losses.contains(&Loss::Exits)
            && !life.is_forgotten();
        let is_excused = !is_on_record
            || alloc.stop.is_some()
            || life.work.task(&attempt.task).is_some_and(|task| task.role.is_prestop())
            || self.has_cause_to_stop(attempt, life);
        ensure!(is_excused, Undisturbed, "a shutdown has ended {attempt:?} for good");
        Ok(())
    }
}
