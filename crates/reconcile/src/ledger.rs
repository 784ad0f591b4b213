//! What the node records. The types that derive `Serialize` are its stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::{
    AllocId, AllocStatus, BootId, ClaimId, ClusterId, Epoch, EventKind, Grant, Index, Job, Slot,
    Stop, Task, TaskName, Timestamp, Uptime, VolumeHandle,
};
use serde::{Deserialize, Serialize};

use crate::{RenderedFile, Tag};

/// The ledger may be empty, or older than the host and the server. It is never wrong about the past.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    pub position: Option<Position>,
    pub jobs: BTreeMap<Index, Arc<Job>>,
    pub allocs: BTreeMap<AllocId, Record>,
    pub debts: BTreeMap<ClaimId, Debt>,
}

impl Ledger {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Position(position) => self.position = Some(position),
            Change::PutJob(job) => drop(self.jobs.insert(job.index, job)),
            Change::DeleteJob(index) => drop(self.jobs.remove(&index)),
            Change::PutAlloc(id, record) => drop(self.allocs.insert(id, record)),
            Change::DeleteAlloc(id) => drop(self.allocs.remove(&id)),
            Change::PutDebt(id, debt) => drop(self.debts.insert(id, debt)),
            Change::DeleteDebt(id) => drop(self.debts.remove(&id)),
        }
    }
}

/// Changes to make durable together. The next write comes only after this one is answered.
pub type Write = Vec<Change>;

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every change is the large one")]
pub enum Change {
    Position(Position),
    PutJob(Arc<Job>),
    DeleteJob(Index),
    PutAlloc(AllocId, Record),
    DeleteAlloc(AllocId),
    PutDebt(ClaimId, Debt),
    DeleteDebt(ClaimId),
}

/// The intent to mount a volume, and so the duty to release it. It is durable before the plugin is
/// first called, and it is what is left of a mount after a reboot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Debt {
    pub handle: VolumeHandle,
    pub tag: Tag,
}

/// The newest assignment that the node has obeyed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub cluster: ClusterId,
    pub epoch: Epoch,
    pub index: Index,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub slot: Slot,
    pub create_index: Index,
    pub job_index: Index,
    pub grant: Arc<Grant>,
    pub stop: Option<Stop>,
    pub status: AllocStatus,
    /// Attempts that may hold something on the host.
    pub open: BTreeMap<TaskName, OpenAttempt>,
    /// When the first task was told to end, which the group's shutdown delay counts from.
    pub ending_since: Option<Timestamp>,
    /// The files of each task that has templates, by their indexes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rendered: BTreeMap<TaskName, BTreeMap<usize, RenderedFile>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prestop: Option<Prestop>,
}

impl Record {
    /// Begins to stop the task's open attempt for a reason of the node's own, unless that has begun.
    pub(crate) fn begin_stop(
        &mut self,
        task: &TaskName,
        stopping: Stopping,
        event: EventKind,
        now: Timestamp,
    ) {
        let open = self.open.get_mut(task).filter(|open| open.stopping.is_none());
        if let Some((open, status)) = open.zip(self.status.tasks.get_mut(task)) {
            open.stopping = Some(stopping);
            status.record(now, event);
        }
    }
}

/// The pause between a group's shutdown delays and its kill signals, in which its prestop tasks run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prestop {
    /// Their timeouts count from here.
    pub since: Uptime,
    /// The tasks that wait for nothing else before their signals. At a shutdown, also the prestop
    /// tasks that have had their turn.
    pub paused: BTreeSet<TaskName>,
}

/// The intent to run an attempt. It is durable before anything is made for the attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenAttempt {
    pub number: u32,
    /// `None` if the attempt was learnt of from the host or the server.
    pub boot: Option<BootId>,
    pub stopping: Option<Stopping>,
}

impl OpenAttempt {
    pub(crate) fn found(number: u32) -> Self {
        Self { number, boot: None, stopping: None }
    }
}

/// The intent to stop an attempt. It is never taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stopping {
    pub cause: StopCause,
    /// When its shutdown delay is over. `None` once the kill signal is due.
    pub delayed_until: Option<Uptime>,
}

impl Stopping {
    /// One that begins now, with the task's own shutdown delay.
    pub(crate) fn after_delay(cause: StopCause, task: &Task, now: Uptime) -> Self {
        Self { cause, delayed_until: Some(now + task.shutdown_delay) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopCause {
    End,
    Restart,
    /// A check has failed for too long. That counts against its restart policy.
    Unhealthy,
    /// Its directory is gone, or an agent whose record is lost began to stop it.
    Broken,
    /// A change script has failed it for good.
    Failed,
}
