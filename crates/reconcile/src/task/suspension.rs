//! Stops a task because its host is shutting down, so that it runs again afterwards.
//!
//! The stop is on record as a restart's, and leaves the task pending. Only this agent knows why: if
//! it dies halfway, the next one finishes a restart, which spends no attempt either.

use model::{EventKind, TaskState};

use super::{Decision, TaskPlanner};
use crate::{StopCause, Wait};

const REASON: &str = "The host is shutting down. The task starts again once its node is back";

impl TaskPlanner<'_> {
    /// A prestop task goes on: it is part of a stop that was ordered, and has a timeout of its own.
    pub(super) fn is_suspended(&self) -> bool {
        self.around.shutting_down && !self.task.role.is_prestop()
    }

    /// For a task with an open attempt, that has no other reason to stop.
    pub(super) fn suspend(&mut self) -> Decision {
        if !self.is_suspended() {
            return Decision::Drive;
        }
        if self.status().state != TaskState::Running {
            return self.record_stop(StopCause::Restart, None);
        }
        if let Some(other) = self.siblings().suspension_blocker(self.task) {
            return Decision::Wait(Wait::StopOrder(other));
        }
        let until = self.around.now.uptime + self.task.shutdown_delay;
        self.record_stop(StopCause::Restart, Some(until))
    }

    pub(super) fn note_suspension(&mut self) {
        self.note(EventKind::NotRestarting { reason: REASON.to_owned() });
    }
}
