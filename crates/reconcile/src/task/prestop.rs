//! Prestop tasks. A stop goes: out of the catalog, shutdown delay, prestop tasks, kill signal.
//!
//! The tasks that pause keep the time, so a prestop task that cannot start, or cannot die, delays
//! their signals by no more than its timeout.

use model::{Role, TaskState, Uptime};

use super::{Decision, TaskPlanner};
use crate::alloc::lifecycle::EndCause;
use crate::{Prestop, Wait};

impl TaskPlanner<'_> {
    /// Whether the task's kill signal may have to wait for a prestop task.
    pub(super) fn has_prestop_ahead(&self) -> bool {
        !self.task.role.runs_at_end() && self.siblings().live_prestops().next().is_some()
    }

    /// For a task whose shutdown delay is over. `None` once it may be signalled.
    pub(super) fn await_prestop(&mut self) -> Option<Decision> {
        // A pause with no end on record would pass for a shutdown's, and be forgotten at once.
        if self.abrupt_end().is_some() {
            return None;
        }
        let is_shutdown = self.is_suspended() || self.siblings().is_paused_for_shutdown();
        if !self.has_prestop_ahead() || !(is_shutdown || self.end_cause().is_some()) {
            return None;
        }
        let name = self.task.name.clone();
        let pause = self.pause();
        let since = pause.since;
        if pause.paused.insert(name) {
            return Some(Decision::Moved);
        }
        let siblings = self.siblings();
        let (task, timeout) = siblings.live_prestops().max_by_key(|(_, timeout)| *timeout)?;
        let wait = Decision::WaitUntil(since + timeout, Wait::Prestop(task.clone()));
        (self.around.now.uptime < since + timeout).then_some(wait)
    }

    /// It begins once the longest shutdown delay is over.
    fn pause(&mut self) -> &mut Prestop {
        let now = self.around.now.uptime;
        let delays = self.delayed().map(|(_, until)| until).filter(|_| !self.skips_delay());
        let since = delays.fold(now, Uptime::max);
        self.record.prestop.get_or_insert_with(|| Prestop { since, paused: Default::default() })
    }

    /// The running tasks that are being stopped and have yet to be signalled, with the end of each
    /// one's delay.
    fn delayed(&self) -> impl Iterator<Item = (&model::TaskName, Uptime)> {
        let open = self.record.open.iter();
        open.filter_map(|(task, open)| Some((task, open.stopping?.delayed_until?)))
    }

    /// Whether it is a prestop task whose turn has not come.
    pub(super) fn is_early(&self) -> bool {
        let is_due = |pause: &Prestop| self.delayed().all(|(task, _)| pause.paused.contains(task));
        // An agent that only finishes another's shutdown starts none.
        let is_stale = !self.around.shutting_down && self.siblings().is_paused_for_shutdown();
        self.task.role.is_prestop()
            && (is_stale || !self.record.prestop.as_ref().is_some_and(is_due))
    }

    /// One that is found running with no record of the pause must still have a deadline.
    pub(super) fn time_prestop(&mut self) {
        if self.task.role.is_prestop() && self.record.open.contains_key(&self.task.name) {
            self.pause();
        }
    }

    /// What ends the rest of its group is what a prestop task is for. It runs on if the main tasks end
    /// meanwhile, as a handover may make them.
    pub(super) fn prestop_end_cause(&self, of_group: Option<EndCause>) -> Option<EndCause> {
        let Role::Prestop { timeout } = self.task.role else { return of_group };
        let is_forfeit = self.record.stop.is_some_and(|stop| stop.is_forfeit());
        let is_late = |pause: &Prestop| self.around.now.uptime >= pause.since + timeout;
        let status = self.record.status.tasks.get(&self.task.name);
        let runs = status.is_some_and(|status| status.state == TaskState::Running);
        let siblings = self.siblings();
        let is_called_for = siblings.is_ending() || siblings.is_paused_for_shutdown();
        if is_forfeit || of_group == Some(EndCause::Cleanup) {
            of_group
        } else if !runs && is_called_for && !siblings.has_running_main() {
            Some(EndCause::NoMainTaskRuns)
        } else if self.gives_up_on_server_at().is_some_and(|at| self.around.now.uptime >= at) {
            Some(EndCause::NoServer)
        } else {
            self.record
                .prestop
                .as_ref()
                .is_some_and(is_late)
                .then_some(EndCause::OutOfTime(timeout))
        }
    }
}
