//! Stops a task because its host is shutting down, so that it runs again afterwards.
//!
//! The stop is on record as a restart's, and leaves the task pending. Only this agent knows why: if
//! it dies halfway, the next one finishes a restart, which spends no attempt either.
//!
//! Prestop tasks run in the same pause as at a group's end. They are then left pending, and the pause
//! is forgotten, so that they run at the next shutdown or stop too.

use std::time::Duration;

use model::{EventKind, TaskState, Uptime};

use super::{Decision, TaskPlanner};
use crate::alloc::Wanted;
use crate::{StopCause, Wait};

/// How long a prestop task that needs the server's word to start holds up a shutdown.
const SERVER_PATIENCE: Duration = Duration::from_secs(20);

const REASON: &str = "The host is shutting down. The task starts again once its node is back";

impl TaskPlanner<'_> {
    /// A prestop task goes on: it is part of the stop, and has a timeout of its own.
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

    /// For a prestop task that has yet to start, and may not without an assignment.
    pub(super) fn gives_up_on_server_at(&self) -> Option<Uptime> {
        let awaits_server = self.around.shutting_down
            && self.task.role.is_prestop()
            && !self.record.open.contains_key(&self.task.name)
            && self.wanted != Wanted::Assigned
            && !self.may_act_alone();
        let pause = self.record.prestop.as_ref().filter(|_| awaits_server)?;
        Some(pause.since + SERVER_PATIENCE)
    }

    /// For a task that would end. Returns whether it is a shutdown's prestop task, and stays pending.
    pub(super) fn spare_prestop(&mut self) -> bool {
        let is_spared = self.task.role.is_prestop() && self.siblings().is_paused_for_shutdown();
        if let Some(pause) = self.record.prestop.as_mut().filter(|_| is_spared) {
            pause.paused.insert(self.task.name.clone());
        }
        is_spared
    }

    /// If the group comes to its end within the same pause, that turn serves for the end too.
    pub(super) fn rest_after_turn(&mut self) -> Decision {
        if !self.siblings().is_ending() {
            return Decision::Wait(Wait::GroupsStop);
        }
        self.end(false);
        Decision::Moved
    }

    /// A shutdown keeps it until its last task has stopped, or each in turn would pause anew. The next
    /// agent keeps it only for a prestop task that it has found under way.
    pub(super) fn forget_shutdowns_pause(&mut self) -> bool {
        let siblings = self.siblings();
        // One in which nothing has paused was made for a prestop task that was found with no record.
        let is_over = self.record.prestop.is_some()
            && !siblings.is_ending()
            && match self.around.shutting_down {
                true => self.record.open.is_empty(),
                false => !siblings.has_open_prestop(),
            };
        self.record.prestop.take_if(|_| is_over).is_some()
    }
}
