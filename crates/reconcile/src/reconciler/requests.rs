//! What operators ask of a node directly, and what they can ask it about.

use std::fmt::{self, Display};
use std::sync::Arc;

use model::call::RestartScope;
use model::{AllocId, AttemptId, EventKind, Now, Signal, Slot, TaskName, TaskState};

use super::{Chore, Reconciler};
use crate::alloc::lifecycle::Siblings;
use crate::alloc::{Alloc, Known, Removal, Wanted};
use crate::journal::Durability;
use crate::{Record, StepKind, StopCause, Stopping, Wait, Work};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the node is still looking over its host")]
    NotYet,
    #[error("alloc not found")]
    NoSuchAlloc,
    #[error("the allocation has no task named {task:?}")]
    NoSuchTask { task: TaskName },
    #[error("task {task:?} is not running")]
    TaskNotRunning { task: TaskName },
    #[error("no task of the allocation is running")]
    NothingRunning,
    #[error("the allocation is stopping or has ended")]
    Ending,
    #[error("the allocation has not ended")]
    NotEnded,
    #[error("the node has not heard from the server about this allocation since it started")]
    NotAssigned,
    #[error("the task runs on until the node can write its ledger: {error}")]
    NotSaved { error: String },
}

/// What an allocation is to its node.
#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Wanted,
    /// Left alone until the server answers.
    AwaitingServer,
    /// The server never heard of it, so it is left alone and counted.
    UnknownToServer,
    BeingReleased,
    /// Its tasks are over, and its end waits for a network to be removed.
    LeavingNetwork(Wait),
    /// Only its directory is left, for its logs.
    Ended,
    /// Its directory could not be removed, for this reason.
    Stuck(String),
}

impl Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wanted => f.write_str("wanted"),
            Self::AwaitingServer => f.write_str("left alone until the server answers"),
            Self::UnknownToServer => f.write_str("unknown to the server, so left alone"),
            Self::BeingReleased => f.write_str("being released"),
            Self::LeavingNetwork(wait) => write!(f, "being released: {wait}"),
            Self::Ended => f.write_str("ended; its directory is kept for its logs"),
            Self::Stuck(error) => write!(f, "ended, but its directory is stuck: {error}"),
        }
    }
}

impl Reconciler {
    fn observed(&self, id: AllocId) -> Result<&Alloc, Refusal> {
        match self.allocs.get(&id) {
            _ if self.inventory != Chore::Done => Err(Refusal::NotYet),
            None => Err(Refusal::NoSuchAlloc),
            Some(alloc) if !alloc.is_observed() => Err(Refusal::NotYet),
            Some(alloc) => Ok(alloc),
        }
    }

    /// The running attempt of `task`, or of every task that has one.
    pub fn running(&self, id: AllocId, task: Option<&TaskName>) -> Result<Vec<AttemptId>, Refusal> {
        let alloc = self.observed(id)?;
        if let Some(task) = task.filter(|task| !alloc.tasks.contains_key(*task)) {
            return Err(Refusal::NoSuchTask { task: task.clone() });
        }
        let chosen = alloc.tasks.iter().filter(|(name, _)| task.is_none_or(|task| task == *name));
        let running = chosen.filter_map(|(task, watch)| {
            let (&number, _) = watch.attempts.iter().rfind(|(_, it)| it.running().is_some())?;
            Some(AttemptId { alloc: id, task: task.clone(), number })
        });
        match (running.collect::<Vec<_>>(), task) {
            (running, _) if !running.is_empty() => Ok(running),
            (_, Some(task)) => Err(Refusal::TaskNotRunning { task: task.clone() }),
            (_, None) => Err(Refusal::NothingRunning),
        }
    }

    pub fn note_signal(&mut self, attempt: &AttemptId, signal: Signal, now: Now) {
        self.amend(attempt.alloc, |record, _| {
            if let Some(status) = record.status.tasks.get_mut(&attempt.task) {
                status.record(now.wall, EventKind::Signalled { signal });
            }
        });
    }

    /// Restarts tasks at no cost in attempts. It holds once [`Self::saved`] says so.
    pub fn restart(&mut self, id: AllocId, scope: &RestartScope, now: Now) -> Result<(), Refusal> {
        let alloc = self.observed(id)?;
        let Known { record, work } = alloc.known.as_ref().ok_or(Refusal::NotAssigned)?;
        let siblings = Siblings { tasks: work.tasks(), record };

        if alloc.has_ended() || self.is_winding_down() || siblings.is_ending() {
            return Err(Refusal::Ending);
        }
        let names = |running: Vec<AttemptId>| running.into_iter().map(|it| it.task).collect();
        let chosen: Vec<TaskName> = match scope {
            RestartScope::Task(task) => names(self.running(id, Some(task))?),
            RestartScope::RunningTasks => names(self.running(id, None)?),
            RestartScope::AllTasks if alloc.wanted != Wanted::Assigned => {
                return Err(Refusal::NotAssigned);
            }
            RestartScope::AllTasks => {
                let tasks = work.tasks().iter().filter(|task| !task.role.runs_at_end());
                tasks.map(|task| task.name.clone()).collect()
            }
        };
        self.amend(id, |record, work| {
            chosen.iter().for_each(|task| ask_restart(record, work, task, now));
        });
        // Getting under way again goes by the order of the lifecycle.
        if let (RestartScope::AllTasks, Some(alloc)) = (scope, self.allocs.get_mut(&id)) {
            alloc.tasks.values_mut().for_each(|watch| watch.supervised = false);
        }
        Ok(())
    }

    pub(super) fn amend(&mut self, id: AllocId, amend: impl FnOnce(&mut Record, &Work)) {
        let known = self.allocs.get_mut(&id).and_then(|alloc| alloc.known.as_mut());
        if let Some(Known { record, work }) = known {
            amend(record, work);
            record.status.revision += 1;
            self.journal.changed(id);
            self.dirty.insert(id);
        }
    }

    /// What came of writing the allocation's record, or `None` while that is under way.
    pub fn saved(&self, id: AllocId) -> Option<Result<(), Refusal>> {
        match self.journal.durability(id) {
            Durability::Saved => Some(Ok(())),
            Durability::Pending => None,
            Durability::Failing(error) => Some(Err(Refusal::NotSaved { error })),
        }
    }

    /// Asks for the directory of one ended allocation to be removed, or of all. Returns which.
    pub fn collect(&mut self, only: Option<AllocId>) -> Result<Vec<AllocId>, Refusal> {
        let ids = match only {
            Some(id) if self.observed(id)?.is_collectable() => vec![id],
            Some(_) => return Err(Refusal::NotEnded),
            None if self.inventory != Chore::Done => return Err(Refusal::NotYet),
            None => self
                .allocs
                .iter()
                .filter(|(_, it)| it.is_collectable() && !it.keeps_disk())
                .map(|(id, _)| *id)
                .collect(),
        };
        for id in &ids {
            self.allocs.entry(*id).and_modify(Alloc::ask_removal);
            self.dirty.insert(*id);
        }
        Ok(ids)
    }

    pub fn alloc_ids(&self) -> impl Iterator<Item = AllocId> {
        self.allocs.keys().copied()
    }

    pub fn record(&self, id: AllocId) -> Option<&Record> {
        self.allocs.get(&id)?.record()
    }

    pub fn slot(&self, id: AllocId) -> Option<&Slot> {
        self.allocs.get(&id)?.slot()
    }

    pub fn work(&self, id: AllocId) -> Option<&Arc<Work>> {
        self.allocs.get(&id)?.known.as_ref().map(|known| &known.work)
    }

    /// Whether the planner counts the attempt as something that may hold processes or a cgroup.
    pub fn holds(&self, attempt: &AttemptId) -> bool {
        let watch = self.allocs.get(&attempt.alloc).and_then(|it| it.tasks.get(&attempt.task));
        let tracked = watch.and_then(|watch| watch.attempts.get(&attempt.number));
        tracked.is_some_and(|attempt| !attempt.is_released())
    }

    pub fn has_inventory(&self) -> bool {
        self.inventory == Chore::Done
    }

    pub fn standing(&self, id: AllocId) -> Result<Standing, Refusal> {
        let alloc = match self.allocs.get(&id) {
            Some(alloc) => alloc,
            None if self.inventory == Chore::Done => return Err(Refusal::NoSuchAlloc),
            None => return Err(Refusal::NotYet),
        };
        let is_stopped =
            alloc.record().and_then(|record| record.stop).or(alloc.put_off_stop).is_some();
        if let Some(standing) = held_up_by_fixture(alloc) {
            return Ok(standing);
        }
        Ok(match (&alloc.removal, alloc.wanted) {
            (Removal::Failed { error, .. }, _) => Standing::Stuck(error.clone()),
            _ if self.inventory == Chore::Done && alloc.has_ended() => Standing::Ended,
            _ if is_stopped || self.is_winding_down() || self.is_unwanted(id) => {
                Standing::BeingReleased
            }
            (_, Wanted::Ended) => Standing::BeingReleased,
            (_, Wanted::Assigned) => Standing::Wanted,
            (_, Wanted::NotHeard) => Standing::AwaitingServer,
            (_, Wanted::Unlisted) => Standing::UnknownToServer,
        })
    }

    /// What holds up the node as a whole, in words for people.
    pub fn troubles(&self) -> Vec<String> {
        let inventory = (!self.has_inventory()).then(|| self.inventory_wait().to_string());
        inventory.into_iter().chain(self.objection.as_ref().map(ToString::to_string)).collect()
    }

    /// What each task of the allocation waits for. One that has ended and is gone is left out.
    pub fn waits(&self, id: AllocId) -> Vec<(TaskName, Wait)> {
        let Some(alloc) = self.allocs.get(&id) else { return Vec::new() };
        if self.inventory == Chore::Done {
            let wait = |wait: Wait| match self.lingering.get(&id) {
                Some(user) if wait == Wait::Running => Wait::PluginUsers(user.clone()),
                _ => wait,
            };
            let tasks = alloc.tasks.iter();
            return tasks
                .filter_map(|(name, it)| Some((name.clone(), wait(it.wait.clone()?))))
                .collect();
        }
        let tasks = self.work(id).into_iter().flat_map(|work| work.tasks());
        tasks.map(|task| (task.name.clone(), self.inventory_wait())).collect()
    }

    /// The attempts still held after a cleanup, and why. `None` stands for the whole node.
    pub fn leftovers(&self) -> Vec<(Option<AttemptId>, Wait)> {
        if self.inventory != Chore::Done {
            return vec![(None, self.inventory_wait())];
        }
        let mut left = Vec::new();
        for (&alloc, tasks) in self.allocs.iter().map(|(id, alloc)| (id, &alloc.tasks)) {
            for (task, watch) in tasks {
                let held = watch.attempts.iter().filter(|(_, attempt)| !attempt.is_released());
                left.extend(held.map(|(&number, _)| {
                    let wait = watch.wait.clone().unwrap_or(Wait::Running);
                    (Some(AttemptId { alloc, task: task.clone(), number }), wait)
                }));
            }
        }
        if left.is_empty() && !self.journal.is_idle() {
            left.push((None, Wait::Ledger));
        }
        left
    }

    fn inventory_wait(&self) -> Wait {
        match &self.inventory {
            Chore::Failed { error, .. } => {
                Wait::Retry { step: StepKind::Inventory, error: error.clone() }
            }
            _ => Wait::Inventory,
        }
    }
}

/// A failure is shown before a step that is merely under way.
fn held_up_by_fixture(alloc: &Alloc) -> Option<Standing> {
    let has_failed = |wait: &Wait| matches!(wait, Wait::Retry { .. });
    let waits = alloc.fixtures.waits().filter_map(|(it, wait)| Some((it.is_network(), wait?)));
    match waits.max_by_key(|(is_network, wait)| (*is_network, has_failed(wait)))? {
        (true, wait) if alloc.is_over() => Some(Standing::LeavingNetwork(wait)),
        (false, wait) if has_failed(&wait) && alloc.is_collectable() => {
            Some(Standing::Stuck(wait.to_string()))
        }
        _ => None,
    }
}

fn ask_restart(record: &mut Record, work: &Work, task: &TaskName, now: Now) {
    let (Some(status), Some(spec)) = (record.status.tasks.get_mut(task), work.task(task)) else {
        return;
    };
    status.record(now.wall, EventKind::RestartRequested);
    match (status.state, record.open.get_mut(task)) {
        (TaskState::Running, Some(open)) => {
            let stopping = Stopping::after_delay(StopCause::Restart, spec, now.uptime);
            open.stopping.get_or_insert(stopping);
        }
        (TaskState::Dead, _) => {
            (status.state, status.finished_at) = (TaskState::Pending, None);
            status.restarts += 1;
        }
        _ => status.restart_at = None,
    }
}
