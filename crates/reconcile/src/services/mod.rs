//! An allocation's services: what its status lists of them, and the checks that decide their health.
//!
//! The status is all that is stored. An agent that starts carries on from the healths in it, so its
//! restart changes nothing in the catalog. Only a change of health changes the status.

mod account;
mod check;
mod listing;
mod offer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::{AllocId, AttemptId, CheckKind, EventKind, Health, Index, Now, TaskState, Uptime};

use self::check::CheckWatch;
pub use self::check::Reading;
use self::listing::Gate;
pub use self::offer::{Aim, Offer, OfferError, Offers, Resolver, offers};
use crate::alloc::lifecycle::Siblings;
use crate::alloc::{Alloc, Circumstances, Known, Leave, Plan};
use crate::{StopCause, Stopping, Work};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// A look on behalf of a service. It changes nothing on the host, so no step waits for it.
#[derive(Debug, Clone, PartialEq)]
pub enum Inspection {
    /// Answer with [`offers`], in [`Event::Described`](crate::Event).
    Describe(AllocId, Arc<Work>),
    /// Run it once, within its timeout, and answer with [`Event::Checked`](crate::Event).
    Check {
        run: CheckRun,
        aim: Arc<Aim>,
        /// Where a script runs.
        attempt: Option<AttemptId>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CheckRun {
    pub alloc: AllocId,
    number: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Services {
    description: Option<Description>,
    asked: Option<(Basis, Arc<Work>)>,
    /// When to ask again after a description that was in doubt, and what was wrong with it.
    doubt: Option<(Uptime, String)>,
    /// By id. Only a service that is [`Gate::Open`] has any.
    checks: BTreeMap<String, CheckWatch>,
    runs: u64,
}

/// What a description can change with: the job's version, and each task's running attempt.
type Basis = (Index, Vec<Option<u32>>);

#[derive(Debug)]
struct Description {
    basis: Basis,
    work: Arc<Work>,
    offers: Offers,
}

impl Alloc {
    /// It comes after the tasks' decisions, so that a stop and its withdrawal share a revision.
    pub(crate) fn tend_services(&mut self, id: AllocId, around: &Circumstances, plan: &mut Plan) {
        let Some(Known { record, work }) = &mut self.known else { return };
        let offers_any = work.group().is_some_and(|group| group.all_services().next().is_some());
        let is_leaving = around.is_winding_down()
            || around.is_unwanted
            || around.leave == Leave::Forfeited
            || Siblings { tasks: work.tasks(), record }.is_ending();
        if is_leaving || !offers_any {
            record.status.services.clear();
            self.services.checks.clear();
            (self.services.description, self.services.doubt) = (None, None);
            return;
        }
        self.describe_when_due(id, around.now.uptime, plan);
        self.watch_checks(around.now.uptime);
        self.run_checks(id, around.now, plan);
        self.note_refusals(around.now);
        let listed = self.listing();
        if let Some(known) = &mut self.known {
            known.record.status.services = listed;
        }
    }

    fn basis(&self) -> Option<Basis> {
        let work = &self.known.as_ref()?.work;
        let attempts = work.tasks().iter().map(|task| self.running_attempt(&task.name));
        Some((work.job.index, attempts.collect()))
    }

    fn current_description(&self) -> Option<&Description> {
        self.services.description.as_ref().filter(|it| Some(&it.basis) == self.basis().as_ref())
    }

    fn describe_when_due(&mut self, id: AllocId, now: Uptime, plan: &mut Plan) {
        if self.services.asked.is_some() || self.current_description().is_some() {
            return;
        }
        match (&self.services.doubt, self.basis().zip(self.known.as_ref())) {
            (Some((retry_at, _)), _) if now < *retry_at => plan.wake_by(*retry_at),
            (_, Some((basis, Known { work, .. }))) => {
                self.services.asked = Some((basis, work.clone()));
                plan.inspections.push(Inspection::Describe(id, work.clone()));
            }
            (_, None) => {}
        }
    }

    pub(crate) fn described(&mut self, offers: Offers, now: Uptime) {
        let Some((basis, work)) = self.services.asked.take() else { return };
        let is_current = Some(&basis) == self.basis().as_ref();
        let description = Description { basis, work, offers };
        // Unknown is not gone: a running service that the host cannot describe stays as it was.
        let doubt = self.entries(&description).find_map(|entry| match entry.offer {
            Err(error) if error.may_pass() && is_current && entry.gate == Gate::Open => {
                Some((now + RETRY_PAUSE, entry.refusal(error)))
            }
            _ => None,
        });
        if doubt.is_none() {
            self.services.description = Some(description);
        }
        self.services.doubt = doubt;
    }

    /// Keeps a watch for each check of each service that is open, and for no other.
    fn watch_checks(&mut self, now: Uptime) {
        let mut earlier = std::mem::take(&mut self.services.checks);
        let (Some(description), Some(record)) = (&self.services.description, self.record()) else {
            return;
        };
        let recorded = || record.status.services.iter().flat_map(|it| &it.checks);
        let mut checks = BTreeMap::new();
        for entry in self.entries(description).filter(|entry| entry.gate == Gate::Open) {
            let attempts = entry.behind.iter().map(|task| self.running_attempt(&task.name));
            let attempts: Vec<_> = attempts.collect();
            for aim in entry.offer.iter().flat_map(|offer| &offer.aims) {
                let watch = match earlier.remove(&aim.id) {
                    Some(watch) if watch.aim == *aim && watch.attempts == attempts => watch,
                    outdated => {
                        let stored = || recorded().find(|it| it.id == aim.id).map(|it| it.health);
                        let health = outdated.map(|it| it.health).or_else(stored);
                        let health = health.filter(|it| *it != Health::Pending);
                        let health = health.unwrap_or(aim.check.initial);
                        CheckWatch::new(aim.clone(), health, attempts.clone(), now)
                    }
                };
                checks.insert(aim.id.clone(), watch);
            }
        }
        self.services.checks = checks;
    }

    fn run_checks(&mut self, alloc: AllocId, now: Now, plan: &mut Plan) {
        let mut checks = std::mem::take(&mut self.services.checks);
        for watch in checks.values_mut().filter(|watch| watch.under_way.is_none()) {
            if watch.due <= now.uptime {
                watch.due = now.uptime + watch.aim.check.interval;
                match self.host_of_script(alloc, &watch.aim) {
                    Err(reading) => watch.take(reading, now),
                    Ok(attempt) => {
                        self.services.runs += 1;
                        watch.under_way = Some(self.services.runs);
                        let run = CheckRun { alloc, number: self.services.runs };
                        plan.inspections.push(Inspection::Check {
                            run,
                            aim: watch.aim.clone(),
                            attempt,
                        });
                        continue;
                    }
                }
            }
            plan.wake_by(watch.due);
        }
        self.services.checks = checks;
    }

    /// The attempt that a script is to run in, or else the failure that stands for its run.
    fn host_of_script(&self, alloc: AllocId, aim: &Aim) -> Result<Option<AttemptId>, Reading> {
        let (CheckKind::Script { .. }, Some(task)) = (&aim.check.kind, &aim.check.task) else {
            return Ok(None);
        };
        let number = self.running_attempt(task).ok_or_else(|| Reading {
            health: Some(Health::Critical),
            output: format!("task {task:?} is not running"),
            status_code: None,
        })?;
        Ok(Some(AttemptId { alloc, task: task.clone(), number }))
    }

    /// The answer of a run that began before its check or its task changed is dropped.
    pub(crate) fn checked(&mut self, run: CheckRun, reading: Reading, now: Now) {
        let mut watches = self.services.checks.values_mut();
        if let Some(watch) = watches.find(|watch| watch.under_way == Some(run.number)) {
            watch.take(reading, now);
        }
    }

    /// Begins to stop the tasks whose checks have reached the limit of their `check_restart`.
    pub(crate) fn restart_unhealthy(&mut self, now: Now) {
        let Some(Known { record, work }) = &mut self.known else { return };
        for watch in self.services.checks.values_mut() {
            if !watch.take_restart() {
                continue;
            }
            let check = &watch.aim.check;
            let chosen = work.tasks().iter().filter(|task| {
                check.task.as_ref().map_or(task.is_lasting(), |named| *named == task.name)
            });
            for task in chosen {
                let status = record.status.tasks.get(&task.name);
                if status.is_some_and(|status| status.state == TaskState::Running) {
                    let stopping = Stopping::after_delay(StopCause::Unhealthy, task, now.uptime);
                    let event = EventKind::CheckFailed { check: check.name.clone() };
                    record.begin_stop(&task.name, stopping, event, now.wall);
                }
            }
        }
    }

    /// Tells of each service that should be listed and cannot be, once.
    fn note_refusals(&mut self, now: Now) {
        let entries = self.current_description().into_iter().flat_map(|it| self.entries(it));
        let refusals = entries.filter(|entry| entry.gate == Gate::Open).filter_map(|entry| {
            let reason = entry.refusal(entry.offer.as_ref().err()?);
            Some((entry.behind.first()?.name.clone(), EventKind::ServiceRefused { reason }))
        });
        // More would push each other out of a task's events, and be told again without end.
        let refusals: Vec<_> = refusals.take(model::TaskStatus::MAX_EVENTS / 2).collect();
        for (task, event) in refusals {
            let status = self.known.as_mut().and_then(|it| it.record.status.tasks.get_mut(&task));
            if let Some(status) = status.filter(|it| it.events.iter().all(|it| it.kind != event)) {
                status.record(now.wall, event);
            }
        }
    }
}
