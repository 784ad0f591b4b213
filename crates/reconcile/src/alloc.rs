//! One allocation on the node: decides for each of its tasks, then drives their attempts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::{
    AllocId, AttemptId, FixtureId, Grant, Now, Slot, Stop, TaskName, TaskState, Uptime, VolumeLabel,
};

use crate::attempt::{Attempt, Next};
use crate::fixture::Fixtures;
use crate::goals::Goals;
use crate::journal::Durability;
use crate::lifecycle::Siblings;
use crate::probation::Trial;
use crate::reconciler::Leave;
use crate::services::{Inspection, Services};
use crate::task::{Decision, TaskPlanner, Watch};
use crate::{Action, Note, Record, Settings, Step, StepKind, StepResult, VolumeWait, Wait, Work};

/// A directory that cannot be removed usually has a mount in it, which takes a person to undo.
const REMOVAL_RETRY: Duration = Duration::from_secs(30);

/// Bounds what a task that keeps failing piles up while the server is away. Its status has room for
/// the events of fewer attempts than this.
const UNCONFIRMED_KEPT: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Alloc {
    /// `None` for what was found on the host and has no record, until the server names it.
    pub known: Option<Known>,
    pub wanted: Wanted,
    pub tasks: BTreeMap<TaskName, Watch>,
    pub fixtures: Fixtures,
    pub turn: crate::templates::Turn,
    /// The revision of its status that the server is known to have.
    pub confirmed: Option<u64>,
    pub removal: Removal,
    /// The server has listed it in this session.
    pub is_listed: bool,
    /// The order to stop a storage plugin, while that still has users.
    pub put_off_stop: Option<Stop>,
    /// What the server still needs its plugin for.
    pub needed_by: Option<String>,
    /// A copy that the server does not know may run on another node, until its lease runs out.
    pub may_have_twin: bool,
    pub trial: Option<Trial>,
    pub services: Services,
}

#[derive(Debug)]
pub(crate) struct Known {
    pub record: Record,
    pub work: Arc<Work>,
}

/// What the server has said of an allocation since this agent started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Wanted {
    #[default]
    NotHeard,
    /// To be run or stopped, as its record says.
    Assigned,
    /// The server knows it to have ended.
    Ended,
    /// The server has answered, and never heard of it. That is no order to stop.
    Unlisted,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Removal {
    #[default]
    NotAsked,
    Due,
    UnderWay,
    Failed {
        retry_at: Uptime,
        error: String,
    },
    Done,
}

/// What planning one allocation needs to know of the rest of the node.
pub(crate) struct Circumstances<'a> {
    pub settings: &'a Settings,
    pub now: Now,
    pub durability: &'a Durability,
    /// Another allocation of the same slot that is not gone yet.
    pub predecessor: Option<AllocId>,
    /// One that may be running in its place. A restore can bring back one that had been replaced.
    pub usurper: Option<AllocId>,
    /// The usurper is known to be of the same slot, and nothing is left of this one.
    pub is_replaced: bool,
    pub leave: Leave,
    /// An allocation that the node has forfeited, and must clear away before it starts anything.
    pub cleanup_ahead: Option<AllocId>,
    pub may_start_offline: bool,
    pub cleaning_up: bool,
    /// The host is going down: tasks stop, and none ends.
    pub shutting_down: bool,
    /// It is a stray, and an operator has ordered it to be stopped.
    pub is_unwanted: bool,
    /// No order will come, so what no process uses is let go.
    pub is_giving_up: bool,
    /// The allocation's claims that are not ready for a task to start on, the most telling first.
    pub volume_waits: &'a [(VolumeLabel, VolumeWait)],
    pub has_claims: bool,
}

impl Circumstances<'_> {
    /// Whether the node is stopping it with no order from the server.
    pub const fn is_winding_down(&self) -> bool {
        self.cleaning_up || self.shutting_down
    }

    /// Intent before effect. Letting go is the exception on a ledger that cannot be written: its
    /// reasons are all derived again after a crash, and it may be what frees a full disk.
    pub fn ledger_wait(&self, acquires: bool) -> Option<Wait> {
        match self.durability {
            Durability::Saved => None,
            Durability::Pending => Some(Wait::Ledger),
            Durability::Failing(error) => acquires.then(|| Wait::LedgerFailing(error.clone())),
        }
    }
}

#[derive(Default)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub abandoned: Vec<FixtureId>,
    pub inspections: Vec<Inspection>,
    pub templates: Vec<crate::TemplateOrder>,
    pub wake_at: Option<Uptime>,
}

impl Plan {
    pub fn wake_by(&mut self, time: Uptime) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

impl Alloc {
    pub fn record(&self) -> Option<&Record> {
        self.known.as_ref().map(|known| &known.record)
    }

    /// Makes sure that an attempt which the host or a record mentions gets looked at.
    pub fn track(&mut self, task: &TaskName, number: u32) {
        let attempts = &mut self.tasks.entry(task.clone()).or_default().attempts;
        attempts.entry(number).or_insert_with(Attempt::found);
    }

    pub fn track_open_attempts(&mut self) {
        let open = self.record().map(|record| record.open.clone()).unwrap_or_default();
        for (task, open) in &open {
            self.track(task, open.number);
        }
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.tasks.values().flat_map(|watch| watch.attempts.values())
    }

    pub fn is_observed(&self) -> bool {
        self.attempts().all(|attempt| attempt.seen().is_some())
    }

    /// Whether its processes and cgroups are proven gone. Its fixtures may be left.
    pub fn holds_nothing(&self) -> bool {
        self.tasks.values().all(Watch::holds_nothing)
    }

    /// Whether nothing of it runs or will run, so that what its tasks shared can go.
    pub fn is_over(&self) -> bool {
        let is_finished = |record: &Record| {
            record.status.phase.has_ended()
                || record.status.tasks.values().all(|task| task.state == TaskState::Dead)
        };
        self.holds_nothing()
            && (self.record().map_or(self.wanted != Wanted::NotHeard, is_finished)
                || (self.wanted == Wanted::Unlisted && !self.is_supervised()))
    }

    fn is_supervised(&self) -> bool {
        self.tasks.values().any(|watch| watch.supervised)
    }

    pub fn has_ended(&self) -> bool {
        self.holds_nothing()
            && !self.fixtures.holds_up_end()
            && match self.record() {
                Some(record) => record.status.phase.has_ended(),
                None => self.wanted != Wanted::NotHeard,
            }
    }

    /// Whether something of it runs or holds a port, or may run again without a word from the server.
    pub fn is_active(&self) -> bool {
        !self.holds_nothing() || self.is_under_way()
    }

    /// Whether it is active by more than attempts that were found dead. Those give it no right to
    /// its slot: a restored server names attempts that ended before its successor began.
    pub fn is_under_way(&self) -> bool {
        self.attempts().any(Attempt::is_in_hand)
            || self.fixtures.holds_up_end()
            || (!self.has_ended() && self.is_supervised())
    }

    /// Whether its slot is free. An end that the server has not heard of could be lost with the
    /// node's records, and the allocation would then go on where it left off.
    pub fn has_left_slot(&self) -> bool {
        self.has_ended() && self.is_reported()
    }

    /// Whether only its directory and its pins are left, and nothing will start in it.
    pub fn is_collectable(&self) -> bool {
        self.has_ended() || (self.wanted == Wanted::Unlisted && !self.is_active())
    }

    /// Whether a successor may want its ephemeral disk. The server forgets it only once none can.
    pub fn keeps_disk(&self) -> bool {
        let Some(Known { record, work }) = &self.known else { return false };
        let is_carried = work.group().is_some_and(|it| it.disk_carry != model::DiskCarry::Nowhere);
        // A service that a cleanup has ended is complete too, and is replaced.
        let has_finished = work.job.spec.kind.runs_to_completion()
            && record.stop.is_none()
            && record.status.phase == model::Phase::Complete;
        is_carried && !has_finished && (self.is_listed || self.wanted == Wanted::NotHeard)
    }

    /// Whether the server needs nothing more from this node about it, as things stand.
    pub fn is_reported(&self) -> bool {
        match (self.wanted, self.record()) {
            (Wanted::NotHeard, _) => false,
            (Wanted::Assigned, Some(record)) => self.confirmed == Some(record.status.revision),
            _ => true,
        }
    }

    fn note(&self) -> Option<&Note> {
        self.attempts().find_map(Attempt::note)
    }

    pub fn slot(&self) -> Option<&Slot> {
        self.record().map(|record| &record.slot).or_else(|| Some(&self.note()?.slot))
    }

    pub fn grant(&self) -> Option<&Arc<Grant>> {
        self.record().map(|record| &record.grant).or_else(|| Some(&self.note()?.grant))
    }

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
        let mut moved = true;
        while std::mem::take(&mut moved) {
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
        if record.status != before.status {
            record.status.revision += 1;
        }
        let revision = record.status.revision;
        self.tasks.values_mut().for_each(|watch| watch.note_revision(revision, confirmed, plan));
        *record != before
    }

    /// Hands out the next step of each attempt and each fixture, and then of the directory.
    pub fn drive(&mut self, id: AllocId, around: &Circumstances, plan: &mut Plan) {
        let now = around.now.uptime;
        let may_forget = self.is_reported()
            && match around.durability {
                Durability::Saved => true,
                Durability::Pending => false,
                // The server's word makes up for the ledger's, unless the next agent may not wait for it.
                Durability::Failing(_) => around.settings.restart_offline_after.is_none(),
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
            && !around.has_claims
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
