//! Moves one task's record on from what has been seen: opens an attempt, begins a stop, closes one.

mod close;
mod prestop;
mod restart;
mod suspension;
mod withdrawal;

use std::collections::BTreeMap;
use std::time::Duration;

use model::{
    AllocId, AttemptId, EventKind, Fixture, RestartWindow, Task, TaskState, TaskStatus, Timestamp,
    Uptime,
};

use crate::alloc::lifecycle::{EndCause, Siblings};
use crate::alloc::{Circumstances, Leave, Wanted};
use crate::attempt::{Attempt, Launch, LaunchError};
use crate::journal::Durability;
use crate::templates::Changes;
use crate::{
    KeeperSeen, OpenAttempt, Record, StopCause, StopTerms, Stopping, VolumeWait, Wait, Work,
};

/// What this agent knows of one task, beyond its record.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    pub attempts: BTreeMap<u32, Attempt>,
    /// This agent has seen the task running, so it may restart it without asking the server.
    pub supervised: bool,
    /// Launches in a row that failed before they came to a keeper.
    pub false_starts: u32,
    pub changes: Changes,
    pub wait: Option<Wait>,
    withdrawal: Option<withdrawal::Withdrawal>,
}

impl Watch {
    pub fn holds_nothing(&self) -> bool {
        self.attempts.values().all(Attempt::is_released)
    }
}

pub(crate) struct TaskPlanner<'a> {
    pub alloc: AllocId,
    pub work: &'a Work,
    pub task: &'a Task,
    pub record: &'a mut Record,
    pub watch: &'a mut Watch,
    pub wanted: Wanted,
    /// The revision of the status that the server is known to have.
    pub confirmed: Option<u64>,
    pub around: &'a Circumstances<'a>,
}

pub(crate) enum Decision {
    /// The record changed, so other decisions may follow.
    Moved,
    /// Nothing to decide until an attempt has been driven further.
    Drive,
    Wait(Wait),
    WaitUntil(Uptime, Wait),
}

impl TaskPlanner<'_> {
    /// Every attempt of the task must have been looked at.
    pub fn decide(&mut self) -> Decision {
        if self.catch_up_with_host() || self.forget_shutdowns_pause() {
            return Decision::Moved;
        }
        self.time_prestop();
        match self.record.open.get(&self.task.name).copied() {
            Some(open) => self.follow(open),
            None if self.status().state == TaskState::Dead => self.revive_if_missed(),
            None => self.start_when_due(),
        }
    }

    fn status(&mut self) -> &mut TaskStatus {
        self.record.status.tasks.get_or_insert_with(self.task.name.clone(), TaskStatus::default)
    }

    fn note(&mut self, event: EventKind) {
        let now = self.around.now.wall;
        self.status().record(now, event);
    }

    fn siblings(&self) -> Siblings<'_> {
        Siblings { tasks: self.work.tasks(), record: self.record }
    }

    fn attempt_id(&self, number: u32) -> AttemptId {
        AttemptId { alloc: self.alloc, task: self.task.name.clone(), number }
    }

    fn end_cause(&self) -> Option<EndCause> {
        self.abrupt_end().or_else(|| self.prestop_end_cause(self.siblings().end_cause(self.task)))
    }

    /// One that the record need not show, and at which no prestop or poststop task runs.
    fn abrupt_end(&self) -> Option<EndCause> {
        if self.around.cleaning_up {
            return Some(EndCause::Cleanup);
        }
        // Not even a poststop task may run beside the allocation's replacement, which a stray may have.
        (self.around.leave == Leave::Forfeited || self.around.is_unwanted)
            .then_some(EndCause::Ordered)
    }

    /// The host outranks a record that is behind it: its latest attempt becomes the open one.
    fn catch_up_with_host(&mut self) -> bool {
        let open = self.record.open.get(&self.task.name).map(|open| open.number);
        let known = open.unwrap_or(self.status().attempt);
        let latest = self.watch.attempts.last_key_value().map(|(number, _)| *number);
        let Some(latest) = latest.filter(|latest| *latest > known) else { return false };
        self.count_skipped(open.unwrap_or(known + 1)..latest);
        let status = self.status();
        (status.state, status.attempt) = (TaskState::Pending, latest - 1);
        (status.failed, status.finished_at) = (false, None);
        self.record.open.insert(self.task.name.clone(), OpenAttempt::found(latest));
        true
    }

    fn may_act_alone(&self) -> bool {
        self.watch.supervised || self.around.may_start_offline || self.around.cleaning_up
    }

    fn start_when_due(&mut self) -> Decision {
        if self.siblings().has_had_its_turn(self.task) {
            return self.rest_after_turn();
        }
        if let Some(cause) = self.end_cause() {
            self.note_end_cause(&cause);
            self.end_unfinished();
            return Decision::Moved;
        }
        if self.is_early() {
            return Decision::Wait(Wait::GroupsStop);
        }
        if self.is_suspended() {
            return Decision::Wait(Wait::Shutdown);
        }
        if self.wanted != Wanted::Assigned && !self.may_act_alone() {
            return match self.gives_up_on_server_at() {
                Some(time) => Decision::WaitUntil(time, Wait::Assignment),
                None => Decision::Wait(Wait::Assignment),
            };
        }
        if !self.watch.holds_nothing() {
            return Decision::Drive;
        }
        // Its successor began only after its end, so its poststop tasks have had their turn.
        if self.around.is_replaced
            && self.record.stop.is_some()
            && self.siblings().any_has_started()
        {
            self.end_unfinished();
            return Decision::Moved;
        }
        if let Some(wait) = self.wait_for_leave() {
            return Decision::Wait(wait);
        }
        let predecessor = self.around.predecessor.filter(|_| !self.siblings().any_has_started());
        if let Some(other) = predecessor.or(self.around.usurper) {
            return Decision::Wait(Wait::Predecessor(other));
        }
        if let Some(other) = self.around.port_holder {
            return Decision::Wait(Wait::Ports(other));
        }
        // The order of a lifecycle is for getting under way. It does not hold up a restart.
        if !self.watch.supervised
            && let Some(other) = self.siblings().start_blocker(self.task)
        {
            return Decision::Wait(Wait::StartOrder(other));
        }
        if let Some(remaining) = self.remaining_backoff() {
            return Decision::WaitUntil(self.around.now.uptime + remaining, Wait::Backoff);
        }
        if let Some(decision) = self.wait_for_volumes() {
            return decision;
        }
        if self.status().attempt == 0 {
            self.note(EventKind::Setup);
        }
        let number = self.status().attempt + 1;
        let open = OpenAttempt { number, boot: Some(self.around.settings.boot), stopping: None };
        self.record.open.insert(self.task.name.clone(), open);
        let group = self.work.group();
        let needed = group.into_iter().flat_map(|group| Fixture::needed_by(group, self.task));
        // Once a task has run, the disk is the allocation's own.
        let has_disk = self.siblings().any_has_started();
        let needed = needed.filter(|fixture| !(has_disk && *fixture == Fixture::CarriedDisk));
        self.watch.attempts.insert(number, Attempt::intended(needed.collect()));
        Decision::Moved
    }

    fn wait_for_leave(&mut self) -> Option<Wait> {
        match self.around.leave {
            Leave::Given => self.around.cleanup_ahead.map(Wait::Cleanup),
            Leave::Awaited | Leave::Forfeited => Some(Wait::Lease),
            Leave::Unlisted => {
                self.watch.supervised = false;
                Some(Wait::Assignment)
            }
        }
    }

    fn wait_for_volumes(&mut self) -> Option<Decision> {
        let mut waits = self.around.volume_waits.iter();
        let (label, wait) =
            waits.find(|(label, _)| self.siblings().needs_volume(self.task, label))?.clone();
        if wait == VolumeWait::Revoked && self.record.stop.is_some() {
            self.end_unfinished();
            return Some(Decision::Moved);
        }
        let (is_lasting, wait) = (wait.is_lasting(), Wait::Volume { label, wait });
        if is_lasting {
            self.note_wait(EventKind::WaitingForVolume { reason: wait.to_string() });
        }
        Some(Decision::Wait(wait))
    }

    /// A new reason takes the place of the last, so that a long wait does not push out the history.
    fn note_wait(&mut self, event: EventKind) {
        let events = &mut self.status().events;
        if events.last().is_none_or(|last| last.kind != event) {
            events.pop_if(|last| matches!(last.kind, EventKind::WaitingForVolume { .. }));
            self.note(event);
        }
    }

    fn remaining_backoff(&mut self) -> Option<Duration> {
        let remaining = self.status().restart_at?.since(self.around.now.wall);
        let is_sane = remaining <= restart::longest_wait(&self.task.restart);
        (is_sane && !remaining.is_zero()).then_some(remaining)
    }

    fn follow(&mut self, open: OpenAttempt) -> Decision {
        let has_started = self.status().state == TaskState::Running;
        let is_new_work = !self.siblings().any_has_started();
        let Some(attempt) = self.watch.attempts.get_mut(&open.number) else {
            return Decision::Drive;
        };
        let rebooted = open.boot.is_some_and(|boot| boot != self.around.settings.boot);
        if has_started || rebooted {
            attempt.launch = Launch::Over;
        }
        // New work fails, so that it is placed elsewhere. A group with a past here waits.
        if let Durability::Failing(error) = self.around.durability
            && attempt.launch < Launch::MayBeQueued
            && is_new_work
        {
            attempt.launch_error =
                Some(LaunchError::OfNode(format!("cannot write the node's ledger: {error}")));
        }
        let is_doomed =
            attempt.is_spent() || open.stopping.is_some() || self.around.leave == Leave::Unlisted;
        if is_doomed {
            attempt.cancel_launch();
        }
        if attempt.is_released() {
            // An attempt that has vanished may have ended in a way that only the server remembers. A
            // guess that it failed could end its siblings for good.
            let has_vanished = (has_started || rebooted)
                && matches!(attempt.keeper(), Some(KeeperSeen::NoTrace | KeeperSeen::NeverRan));
            if has_vanished && self.wanted == Wanted::NotHeard && !self.may_act_alone() {
                return Decision::Wait(Wait::Assignment);
            }
            self.close(open);
            return Decision::Moved;
        }
        let running = attempt.running().copied();
        let directory_lost = attempt.seen().is_some_and(|seen| seen.directory_lost);
        let is_spent = attempt.is_spent();
        let awaits_disk = attempt.awaited().any(|fixture| *fixture == Fixture::CarriedDisk);
        match running {
            Some(running) if !has_started => {
                self.mark_started(open, running.started_at);
                Decision::Moved
            }
            Some(running) => self.follow_running(open, running.stopping, directory_lost),
            None if is_spent || open.stopping.is_some() => Decision::Drive,
            None => {
                let Some(cause) = self.end_cause() else { return self.suspend() };
                if awaits_disk {
                    self.note(EventKind::DiskNotArrived);
                }
                self.begin_ending(&cause, Duration::ZERO)
            }
        }
    }

    fn mark_started(&mut self, open: OpenAttempt, at: Timestamp) {
        self.watch.false_starts = 0;
        let status = self.status();
        status.state = TaskState::Running;
        status.attempt = open.number;
        status.started_at = Some(at);
        status.restart_at = None;
        status.window.get_or_insert(RestartWindow { opened_at: at, used: 0 });
        status.record(at, EventKind::Started);
    }

    fn follow_running(&mut self, open: OpenAttempt, asked: bool, directory_lost: bool) -> Decision {
        let now = self.around.now.uptime;
        match open.stopping {
            Some(Stopping { cause, delayed_until: Some(until) }) => {
                if !directory_lost
                    && let Some(wait) = self.await_withdrawal(open.number, cause, until)
                {
                    return wait;
                }
                if now < until && !directory_lost && !self.skips_delay() {
                    return Decision::WaitUntil(until, Wait::ShutdownDelay);
                }
                if !directory_lost && let Some(wait) = self.await_prestop() {
                    return wait;
                }
                self.begin_stop(cause, Duration::ZERO)
            }
            Some(_) => Decision::Drive,
            None if directory_lost => {
                self.note(EventKind::DirectoryLost);
                self.record_stop(StopCause::Broken, None)
            }
            None if asked => self.begin_stop(StopCause::Broken, Duration::ZERO),
            None => {
                if open.boot.is_none() {
                    let adopted = OpenAttempt { boot: Some(self.around.settings.boot), ..open };
                    self.record.open.insert(self.task.name.clone(), adopted);
                    self.note(EventKind::Adopted);
                    return Decision::Moved;
                }
                self.watch.supervised = true;
                let Some(cause) = self.end_cause() else { return self.suspend() };
                match self.siblings().stop_blocker(self.task, self.around.shutting_down) {
                    Some(other) => Decision::Wait(Wait::StopOrder(other)),
                    None => {
                        let delay = self.shutdown_delay();
                        self.begin_ending(&cause, delay)
                    }
                }
            }
        }
    }

    fn skips_delay(&self) -> bool {
        self.around.cleaning_up || self.record.stop.is_some_and(|stop| stop.skip_shutdown_delay)
    }

    /// What is left of the group's delay, and then the task's own.
    fn shutdown_delay(&mut self) -> Duration {
        if self.skips_delay() || self.task.role.is_prestop() {
            return Duration::ZERO;
        }
        let now = self.around.now.wall;
        let waited = now.since(*self.record.ending_since.get_or_insert(now));
        let group = self.work.job.spec.group(&self.work.slot.group);
        let of_group = group.map_or(Duration::ZERO, |group| group.shutdown_delay);
        of_group.saturating_sub(waited).saturating_add(self.task.shutdown_delay)
    }

    fn note_end_cause(&mut self, cause: &EndCause) {
        if let Some(event) = cause.event() {
            self.note(event);
        }
    }

    fn begin_ending(&mut self, cause: &EndCause, delay: Duration) -> Decision {
        self.note_end_cause(cause);
        let pauses = self.must_withdraw() || self.has_prestop_ahead();
        if delay.is_zero() && self.status().state == TaskState::Running && pauses {
            return self.record_stop(StopCause::End, Some(self.around.now.uptime));
        }
        self.begin_stop(StopCause::End, delay)
    }

    fn begin_stop(&mut self, cause: StopCause, delay: Duration) -> Decision {
        let delayed_until = (!delay.is_zero()).then(|| self.around.now.uptime + delay);
        let timeout = StopTerms::of(self.task, self.around.settings.max_kill_timeout).timeout;
        match delayed_until {
            Some(_) => self.note(EventKind::DelayingShutdown { delay }),
            // As in Nomad, the event of the request stands for its kill too.
            None if cause == StopCause::Restart => {}
            None => self.note(EventKind::Killing { timeout }),
        }
        self.record_stop(cause, delayed_until)
    }

    fn record_stop(&mut self, cause: StopCause, delayed_until: Option<Uptime>) -> Decision {
        if let Some(open) = self.record.open.get_mut(&self.task.name) {
            open.stopping = Some(Stopping { cause, delayed_until });
        }
        Decision::Moved
    }

    fn keeper_of(&self, number: u32) -> Option<&KeeperSeen> {
        self.watch.attempts.get(&number)?.keeper()
    }
}
