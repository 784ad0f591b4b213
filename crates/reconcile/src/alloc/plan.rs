//! Plans one allocation: decides for each of its tasks, then drives their attempts.

use std::time::Duration;

use model::{AllocId, AttemptId, Uptime};

use super::goals::Goals;
use super::lifecycle::Siblings;
use super::{Alloc, Circumstances, Known, Leave, Plan, Removal, Wanted};
use crate::attempt::Next;
use crate::journal::Durability;
use crate::task::{Decision, TaskPlanner, Watch};
use crate::{Action, Step, StepKind, StepResult, Wait};

/// A directory that cannot be removed usually has a mount in it, which takes a person to undo.
const REMOVAL_RETRY: Duration = Duration::from_secs(30);

/// Bounds what a task that keeps failing piles up while the server is away. Its status has room for
/// the events of fewer attempts than this.
const UNCONFIRMED_KEPT: usize = 32;

/// Far more than any decisions need. An agent that ends on such a bug is started again, and tells of
/// it. One that spins does neither.
const MAX_PASSES: u32 = 10_000;

impl Alloc {
    /// Moves the record on as far as what is seen allows. Returns whether it changed.
    pub fn decide(&mut self, id: AllocId, around: &Circumstances, plan: &mut Plan) -> bool {
        self.tasks.values_mut().for_each(|watch| watch.wait = None);
        let is_going = matches!(self.removal, Removal::UnderWay | Removal::Done);
        // A stop goes ahead for the tasks that can be seen, whatever is unreadable beside them.
        let is_stopped =
            around.is_winding_down() || self.record().is_some_and(|it| it.stop.is_some());
        let is_observed = self.is_observed();
        if !(is_observed || is_stopped) || self.wanted == Wanted::Ended || is_going {
            return false;
        }
        let (wanted, confirmed) = (self.wanted, self.confirmed);
        let Some(before) = self.record().cloned() else { return false };
        self.restart_unhealthy(around.now);
        let Some(Known { record, work }) = &mut self.known else { return false };
        let (mut moved, mut passes) = (true, 0);
        while std::mem::take(&mut moved) {
            passes += 1;
            assert!(passes < MAX_PASSES, "the decisions on allocation {id} go round in a circle");
            for task in work.tasks() {
                let watch = self.tasks.entry(task.name.clone()).or_default();
                let latest = watch.attempts.values().next_back();
                if !is_observed && latest.is_none_or(|attempt| attempt.running().is_none()) {
                    continue;
                }
                let mut planner =
                    TaskPlanner { alloc: id, work, task, record, watch, wanted, confirmed, around };
                let decision = planner.decide();
                moved |= matches!(decision, Decision::Moved);
                watch.wait = match decision {
                    Decision::Moved | Decision::Drive => None,
                    Decision::Wait(wait) => Some(wait),
                    Decision::WaitUntil(time, wait) => {
                        plan.wake_by(time);
                        Some(wait)
                    }
                };
            }
        }
        Siblings { tasks: work.tasks(), record }
            .prestop_deadlines()
            .filter(|deadline| *deadline > around.now.uptime)
            .for_each(|deadline| plan.wake_by(deadline));
        let holds_nothing =
            self.tasks.values().all(Watch::holds_nothing) && !self.fixtures.holds_up_end();
        record.status.phase = Siblings { tasks: work.tasks(), record }.phase(holds_nothing);
        let restart = self.follow_templates(id, around, plan);
        self.tend_services(id, around, plan);
        if let Some(restart) = restart {
            self.follow_turn(restart, around.now, plan);
        }
        if !around.shutting_down {
            self.judge_probation(around.now, plan);
        }
        let Some(Known { record, .. }) = &mut self.known else { return false };
        let has_news = record.status != before.status;
        record.status.revision += u64::from(has_news);
        let revision = record.status.revision;
        self.tasks.values_mut().for_each(|watch| watch.note_revision(revision, confirmed, plan));
        has_news || *record != before
    }

    /// Hands out the next step of each attempt and each fixture, and then of the directory.
    pub fn drive(&mut self, id: AllocId, around: &Circumstances, plan: &mut Plan) {
        let now = around.now.uptime;
        let may_forget = self.is_reported()
            && match around.durability {
                Durability::Saved => true,
                Durability::Pending => false,
                // The server's word makes up for the ledger's, unless the next agent may not wait for it.
                // A restore can take that word back, so it is relied on only to free a directory.
                Durability::Failing(_) => {
                    around.settings.restart_offline_after.is_none() && self.is_collectable()
                }
            };
        let standing = Goals { known: self.known.as_ref(), wanted: self.wanted, around };
        for (task, watch) in &mut self.tasks {
            for (age, (&number, attempt)) in watch.attempts.iter_mut().rev().enumerate() {
                let is_surplus = age >= UNCONFIRMED_KEPT && *around.durability == Durability::Saved;
                let may_forget = may_forget || (is_surplus && self.known.is_some());
                let goal = standing.goal(task, number, attempt, may_forget);
                let wait = match attempt.next(&goal, around.settings, now) {
                    Next::Wait(wait) => wait,
                    Next::WaitUntil(time, wait) => {
                        plan.wake_by(time);
                        wait
                    }
                    Next::Do(action) => held_back(&action, around).unwrap_or_else(|| {
                        let (kind, task) = (action.kind(), task.clone());
                        attempt.began(kind);
                        plan.steps
                            .push(Step::Attempt(AttemptId { alloc: id, task, number }, action));
                        Wait::Step(kind)
                    }),
                };
                watch.wait.get_or_insert(wait);
            }
        }
        self.drive_fixtures(id, around, plan);
        if self.is_collectable()
            && self.fixtures.is_empty()
            && may_forget
            && self.attempts().next().is_none()
            && !around.may_have_claims
        {
            self.drive_removal(id, now, plan);
        }
    }

    fn drive_removal(&mut self, id: AllocId, now: Uptime, plan: &mut Plan) {
        match self.removal {
            Removal::Failed { retry_at, .. } if now < retry_at => plan.wake_by(retry_at),
            Removal::Due | Removal::Failed { .. } => {
                self.removal = Removal::UnderWay;
                plan.steps.push(Step::RemoveDirectory(id));
            }
            Removal::NotAsked | Removal::UnderWay | Removal::Done => {}
        }
    }

    pub fn ask_removal(&mut self) {
        if self.removal == Removal::NotAsked {
            self.removal = Removal::Due;
        }
    }

    pub fn removal_finished(&mut self, result: StepResult, now: Uptime) {
        self.removal = match result {
            StepResult::Failed(error) => Removal::Failed { retry_at: now + REMOVAL_RETRY, error },
            // A restored server has brought it back meanwhile, and it has yet to end again.
            _ if self.wanted == Wanted::Assigned && !self.has_ended() => Removal::NotAsked,
            // A new session began meanwhile, perhaps with a restored server, which needs the record.
            _ if self.wanted == Wanted::Assigned && !self.is_reported() => Removal::Due,
            _ => Removal::Done,
        };
    }

    pub fn step_finished(
        &mut self,
        id: &AttemptId,
        step: StepKind,
        result: StepResult,
        now: Uptime,
    ) {
        let Some(watch) = self.tasks.get_mut(&id.task) else { return };
        if step == StepKind::Forget && result == StepResult::Done {
            watch.attempts.remove(&id.number);
        } else if let Some(attempt) = watch.attempts.get_mut(&id.number) {
            attempt.finished(step, result, now);
        }
    }
}

fn held_back(action: &Action, around: &Circumstances) -> Option<Wait> {
    if matches!(action, Action::Launch(_)) && around.leave != Leave::Given {
        return Some(Wait::Lease);
    }
    let acquires =
        matches!(action, Action::MakeDirectory(_) | Action::MakeCgroup(_) | Action::Launch(_));
    around.ledger_wait(acquires).filter(|_| *action != Action::Observe)
}
