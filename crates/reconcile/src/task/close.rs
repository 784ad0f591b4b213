//! Accounts for an attempt that is proven gone, and decides what becomes of its task.

use std::ops::Range;
use std::time::Duration;

use model::{EventKind, Loss, Role, TaskState};

use super::restart::{self, Verdict};
use super::{Decision, TaskPlanner};
use crate::alloc::Wanted;
use crate::alloc::fixture::failure_of;
use crate::alloc::lifecycle::{EndCause, was_cleaned_up};
use crate::attempt::LaunchError;
use crate::{KeeperSeen, OpenAttempt, Outcome, StopCause};

/// A launch that fails short of its keeper is tried again at no cost to the task, since the fault
/// is the node's. After this many in a row it is no passing fault.
const MAX_FALSE_STARTS: u32 = 3;
/// Longer than the ledger rests after a failed write, so that each try is a new one.
const FALSE_START_PAUSE: Duration = Duration::from_millis(600);
const LASTING_FAULT_PAUSE: Duration = Duration::from_secs(5);

/// Its number is the same on every architecture.
const SIGKILL: i32 = 9;

/// What an attempt's end says about its task.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Account {
    Succeeded,
    Failed,
    /// Trying again would fail the same way.
    Hopeless,
    /// It was stopped on purpose.
    Interrupted,
    /// It never ran, because an agent or a keeper died first.
    NeverRan,
    FalseStart,
}

impl TaskPlanner<'_> {
    pub(super) fn close(&mut self, open: OpenAttempt) {
        let account = self.account_for(open);
        self.record.open.remove(&self.task.name);
        let status = self.status();
        (status.state, status.attempt, status.restart_at) = (TaskState::Pending, open.number, None);

        let stop_cause = open.stopping.map(|stopping| stopping.cause);
        let must_end = stop_cause == Some(StopCause::End) || self.end_cause().is_some();
        let had_its_try = !matches!(account, Account::NeverRan | Account::FalseStart);
        match account {
            // It is not tried again, and its failure is no reason to replace an allocation that is ending.
            _ if self.task.role.is_prestop() && had_its_try => self.end(false),
            _ if !must_end && self.is_shutdowns_doing(account, stop_cause) => {
                self.note_suspension();
            }
            // It finished its work before any signal came, and nobody wants that done again.
            Account::Succeeded
                if self.runs_to_completion()
                    && (self.is_suspended() || !self.was_restart_asked()) =>
            {
                self.end(stop_cause == Some(StopCause::Failed));
            }
            // A shutdown that was cut off leaves this cause on an attempt that never ran, too.
            _ if stop_cause == Some(StopCause::Restart) && !must_end && had_its_try => {
                self.restart_after(Duration::ZERO, "Restart requested");
            }
            _ if stop_cause == Some(StopCause::Failed) => self.end(true),
            Account::Succeeded if self.runs_to_completion() => self.end(false),
            Account::Hopeless => {
                self.note(EventKind::NotRestarting { reason: "Error was unrecoverable".into() });
                self.end(true);
            }
            Account::Succeeded | Account::Failed => self.apply_policy(open.number, must_end),
            _ if must_end => {
                if account == Account::Interrupted {
                    self.note(EventKind::Killed);
                }
                self.end_unfinished();
            }
            Account::Interrupted if stop_cause == Some(StopCause::Unhealthy) => {
                self.apply_policy(open.number, false);
            }
            Account::Interrupted => self.restart_after(Duration::ZERO, "Starting afresh"),
            Account::FalseStart => {
                let may_pass = self.watch.false_starts < MAX_FALSE_STARTS;
                let pause = if may_pass { FALSE_START_PAUSE } else { LASTING_FAULT_PAUSE };
                self.status().restart_at = Some(self.around.now.wall + pause);
            }
            Account::NeverRan => {}
        }
    }

    /// A task that fails during a shutdown may only have lost what it depends on. One that was found
    /// dead had failed before.
    fn is_shutdowns_doing(&self, account: Account, stop_cause: Option<StopCause>) -> bool {
        self.is_suspended()
            && match (account, stop_cause) {
                (Account::Succeeded, _) if self.runs_to_completion() => false,
                (_, Some(cause)) => matches!(cause, StopCause::Restart | StopCause::Broken),
                (Account::Interrupted, None) => true,
                (Account::Succeeded | Account::Failed, None) => self.watch.supervised,
                (_, None) => false,
            }
    }

    /// A shutdown's stop is on record as a restart's too, but has no such event.
    fn was_restart_asked(&self) -> bool {
        use EventKind::{RestartRequested, Started, TemplateRestart, TokenRestart};
        let status = self.record.status.tasks.get(&self.task.name);
        let events = status.into_iter().flat_map(|status| status.events.iter().rev());
        let mut since_start = events.take_while(|event| event.kind != Started);
        since_start.any(|it| matches!(it.kind, RestartRequested | TemplateRestart | TokenRestart))
    }

    /// Notes the attempt's events.
    fn account_for(&mut self, open: OpenAttempt) -> Account {
        let has_started = self.status().state == TaskState::Running;
        let rebooted = open.boot.is_some_and(|boot| boot != self.around.settings.boot);
        let cause = match self.keeper_of(open.number).cloned() {
            Some(KeeperSeen::Ended(ending)) => {
                let exit = match ending.outcome {
                    Outcome::Exited(exit) => exit,
                    Outcome::StartFailed(reason) => {
                        self.note(EventKind::StartFailed { reason });
                        return Account::Hopeless;
                    }
                    Outcome::LaunchFailed(reason) => return self.account_for_false_start(reason),
                };
                if !has_started {
                    self.mark_started(open, ending.started_at);
                }
                if ending.lease_ran_out {
                    self.status().record(ending.finished_at, EventKind::LeaseExpired);
                }
                self.status().record(ending.finished_at, EventKind::Exited(exit));
                // The agent kills a task whose keeper is stalled, and so never heard of the stop.
                let was_killed =
                    open.stopping.is_some() && exit.signal == Some(SIGKILL) && !exit.oom_killed;
                return match (
                    ending.interrupted || ending.lease_ran_out || was_killed,
                    exit.is_success(),
                ) {
                    (true, _) => Account::Interrupted,
                    (false, true) => Account::Succeeded,
                    (false, false) => Account::Failed,
                };
            }
            Some(KeeperSeen::Died) => Loss::KeeperDied,
            _ if rebooted => Loss::Reboot,
            _ if has_started => Loss::RecordsLost,
            _ => return self.account_for_no_start(open.number),
        };
        self.note(EventKind::OutcomeUnknown { cause });
        if open.stopping.is_some() { Account::Interrupted } else { Account::Failed }
    }

    fn account_for_no_start(&mut self, number: u32) -> Account {
        let attempt = self.watch.attempts.get_mut(&number);
        match attempt.and_then(|attempt| attempt.launch_error.take()) {
            None => Account::NeverRan,
            Some(LaunchError::OfNode(reason)) => self.account_for_false_start(reason),
            Some(LaunchError::OfJob(reason)) => {
                self.note(EventKind::SetupFailed { reason });
                Account::Hopeless
            }
            Some(LaunchError::NoFixture(fixture, reason)) => {
                self.note(failure_of(&fixture, reason));
                Account::Failed
            }
            Some(LaunchError::UnfitFixture(fixture, reason)) => {
                self.note(failure_of(&fixture, reason));
                Account::Hopeless
            }
        }
    }

    /// A lasting fault of the node's fails a task, so that it is placed elsewhere, but never at the
    /// cost of a sibling that runs or has done its work.
    fn account_for_false_start(&mut self, reason: String) -> Account {
        self.watch.false_starts = self.watch.false_starts.saturating_add(1);
        if self.watch.false_starts < MAX_FALSE_STARTS {
            return Account::FalseStart;
        }
        let event = EventKind::SetupFailed { reason };
        if self.status().events.last().is_none_or(|last| last.kind != event) {
            self.note(event);
        }
        match (self.siblings().others_have_begun(self.task), self.status().started_at) {
            (true, _) => Account::FalseStart,
            (false, Some(_)) => Account::Failed,
            (false, None) => Account::Hopeless,
        }
    }

    /// Notes the attempts that an agent whose record is lost ran, and restarted the task after.
    pub(super) fn count_skipped(&mut self, numbers: Range<u32>) {
        let skipped = self.watch.attempts.range(numbers);
        let endings = skipped.filter_map(|(_, attempt)| match attempt.keeper() {
            Some(KeeperSeen::Ended(ending)) => Some(ending.clone()),
            _ => None,
        });
        for ending in endings.collect::<Vec<_>>() {
            let Outcome::Exited(exit) = ending.outcome else { continue };
            let status = self.status();
            status.record(ending.finished_at, EventKind::Exited(exit));
            status.restarts += 1;
            if let Some(window) = status.window.as_mut().filter(|_| !ending.interrupted) {
                window.used += 1;
            }
        }
    }

    fn runs_to_completion(&self) -> bool {
        match self.task.role {
            Role::Main => self.work.job.spec.kind.runs_to_completion(),
            role => !role.is_sidecar(),
        }
    }

    fn apply_policy(&mut self, number: u32, must_end: bool) {
        let (id, policy, now) = (self.attempt_id(number), self.task.restart, self.around.now.wall);
        match restart::judge(&policy, &mut self.status().window, &id, now) {
            Verdict::RestartAfter { .. } if must_end => self.end_unfinished(),
            Verdict::RestartAfter { delay, reason } => self.restart_after(delay, reason),
            Verdict::GiveUp { reason } => {
                self.note(EventKind::NotRestarting { reason });
                self.end(true);
            }
        }
    }

    fn restart_after(&mut self, delay: Duration, reason: &str) {
        let now = self.around.now.wall;
        let status = self.status();
        status.restarts += 1;
        status.last_restart_at = Some(now);
        status.restart_at = Some(now + delay);
        status.record(now, EventKind::Restarting { delay, reason: reason.to_owned() });
    }

    /// A cleanup is the node's own doing, so work that it cuts short must not pass for complete.
    pub(super) fn end_unfinished(&mut self) {
        let is_cleanup = self.end_cause() == Some(EndCause::Cleanup);
        if is_cleanup && !was_cleaned_up(self.status()) {
            self.note(EventKind::CleanedUp);
        }
        let cut_short = is_cleanup && self.record.stop.is_none();
        self.end(cut_short && self.task.role == Role::Main && self.runs_to_completion());
    }

    /// A restore and a lost ledger can between them forget a stop that had ended only some of a
    /// group's tasks. The rest must not run on without them.
    pub(super) fn revive_if_missed(&mut self) -> Decision {
        if self.runs_to_completion()
            || self.wanted != Wanted::Assigned
            || self.abrupt_end().is_some()
            || self.siblings().is_ending()
        {
            return Decision::Drive;
        }
        let status = self.status();
        (status.state, status.finished_at) = (TaskState::Pending, None);
        Decision::Moved
    }

    pub(super) fn end(&mut self, failed: bool) {
        if self.spare_prestop() {
            return;
        }
        let now = self.around.now.wall;
        let status = self.status();
        (status.state, status.failed) = (TaskState::Dead, failed);
        (status.finished_at, status.restart_at) = (Some(now), None);
    }
}
