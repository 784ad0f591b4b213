//! Judges whether an allocation has become healthy in time, once for each probation.
//!
//! Only the verdict is stored. An agent that starts in the middle of a probation begins both of its
//! clocks again, so the time that it was away counts neither for the allocation nor against it.

use std::fmt::{self, Display};

use model::{
    HealthCheck, HealthPolicy, Now, Probation, Role, Task, TaskName, TaskState, Uptime, Verdict,
};

use super::lifecycle::Siblings;
use super::{Alloc, Known, Plan};
use crate::Wait;
use crate::attempt::Attempt;

/// A probation that has no verdict yet, or may not have.
#[derive(Debug)]
pub(crate) struct Trial {
    probation: Probation,
    began: Option<Uptime>,
    well_since: Option<Uptime>,
}

/// Why an allocation is not well just now.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Ailment {
    Failed(TaskName),
    Ended,
    NotRunning(TaskName, Option<Wait>),
    Stopping(TaskName),
    Service(String),
}

impl Ailment {
    const fn is_final(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Ended)
    }
}

impl Display for Ailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(task) => write!(f, "task {task:?} failed"),
            Self::Ended => f.write_str("its tasks have ended"),
            Self::NotRunning(task, None) => write!(f, "task {task:?} is not running"),
            Self::NotRunning(task, Some(wait)) => write!(f, "task {task:?} is not running: {wait}"),
            Self::Stopping(task) => write!(f, "task {task:?} is being stopped"),
            Self::Service(trouble) => f.write_str(trouble),
        }
    }
}

impl Trial {
    /// Whether it has passed, and why, or else when to look again.
    fn judge(
        &mut self,
        ailment: Option<Ailment>,
        is_in_doubt: bool,
        now: Uptime,
    ) -> Result<(bool, String), Uptime> {
        let HealthPolicy { min_healthy_time, healthy_deadline, .. } = self.probation.health;
        let deadline = *self.began.get_or_insert(now) + healthy_deadline;
        self.well_since = ailment.is_none().then(|| self.well_since.unwrap_or(now));
        let passes_at = self.well_since.map(|since| since + min_healthy_time);
        let late = |why: &dyn Display| format!("not healthy within {healthy_deadline:?}: {why}");
        match ailment {
            Some(ailment) if ailment.is_final() => Ok((false, ailment.to_string())),
            // The look that ends the doubt brings another plan.
            None if is_in_doubt && now < deadline => Err(deadline),
            None if is_in_doubt => Ok((false, late(&"its tasks could not be looked at"))),
            None if passes_at.is_some_and(|at| at <= now) => {
                Ok((true, format!("healthy for {min_healthy_time:?}")))
            }
            _ if now < deadline => Err(passes_at.map_or(deadline, |at| at.min(deadline))),
            Some(ailment) => Ok((false, late(&ailment))),
            None => Ok((false, late(&format_args!("well for less than {min_healthy_time:?}")))),
        }
    }
}

impl Alloc {
    pub(crate) fn put_on_probation(&mut self, probation: Option<Probation>) {
        if self.trial.as_ref().map(|trial| trial.probation) != probation {
            self.trial =
                probation.map(|probation| Trial { probation, began: None, well_since: None });
        }
    }

    /// The probation that awaits a verdict. An allocation that is told to stop gets none.
    fn open_probation(&self) -> Option<Probation> {
        let (probation, record) = (self.trial.as_ref()?.probation, self.record()?);
        let answered = record.status.verdict.as_ref().map(|verdict| verdict.probation);
        (answered != Some(probation.id) && record.stop.is_none()).then_some(probation)
    }

    pub(crate) fn judge_probation(&mut self, now: Now, plan: &mut Plan) {
        let Some(probation) = self.open_probation() else { return };
        let ailment = self.ailment(probation.health.check);
        let mut attempts = self.tasks.values().flat_map(|task| task.attempts.values());
        let is_in_doubt = attempts.any(Attempt::may_have_ended);
        let (Some(trial), Some(known)) = (&mut self.trial, &mut self.known) else { return };
        match trial.judge(ailment, is_in_doubt, now.uptime) {
            Ok((is_healthy, reason)) => {
                let verdict = Verdict { probation: probation.id, is_healthy, at: now.wall, reason };
                known.record.status.verdict = Some(verdict);
            }
            Err(time) => plan.wake_by(time),
        }
    }

    /// How an open probation stands, in words for people.
    pub(crate) fn probation_note(&self) -> Option<String> {
        let HealthPolicy { check, min_healthy_time, .. } = self.open_probation()?.health;
        Some(match self.ailment(check) {
            Some(ailment) => format!("not yet healthy: {ailment}"),
            None => format!("well, and healthy once it has stayed so for {min_healthy_time:?}"),
        })
    }

    /// `None` if it is well. Every attempt must have been looked at.
    pub(crate) fn ailment(&self, check: HealthCheck) -> Option<Ailment> {
        let Known { record, work } = self.known.as_ref()?;
        if let Some((task, _)) = record.status.tasks.iter().find(|(_, status)| status.failed) {
            return Some(Ailment::Failed(task.clone()));
        }
        if (Siblings { tasks: work.tasks(), record }).is_ending() {
            return (!work.job.spec.kind.runs_to_completion()).then_some(Ailment::Ended);
        }
        let of_services = || match check {
            HealthCheck::Checks => self.service_trouble().map(Ailment::Service),
            HealthCheck::TaskStates => None,
        };
        work.tasks().iter().find_map(|task| self.ailment_of(task)).or_else(of_services)
    }

    fn ailment_of(&self, task: &Task) -> Option<Ailment> {
        let (record, name) = (self.record()?, task.name.clone());
        let counts = task.is_lasting() || matches!(task.role, Role::Poststart { .. });
        let is_done = record.status.tasks.get(&name)?.state == TaskState::Dead;
        if !counts || is_done {
            None
        } else if self.running_attempt(&name).is_none() {
            let wait = self.tasks.get(&name).and_then(|watch| watch.wait.clone());
            Some(Ailment::NotRunning(name, wait))
        } else {
            self.is_stopping(&name).then_some(Ailment::Stopping(name))
        }
    }

    /// The number of the task's open attempt, if that is on record as started and is seen running.
    pub(crate) fn running_attempt(&self, task: &TaskName) -> Option<u32> {
        let record = self.record()?;
        let number = record.open.get(task)?.number;
        self.tasks.get(task)?.attempts.get(&number)?.running()?;
        (record.status.tasks.get(task)?.state == TaskState::Running).then_some(number)
    }

    pub(crate) fn is_stopping(&self, task: &TaskName) -> bool {
        let open = self.record().and_then(|record| record.open.get(task));
        open.is_some_and(|open| open.stopping.is_some())
    }
}
