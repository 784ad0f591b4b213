//! What the host shows. A look that fails gives none of these: unknown is not gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::{
    AllocId, AttemptId, Driver, Exit, FixtureId, Grant, PluginId, PluginRole, Slot, Task,
    Timestamp, VolumeHandle,
};
use serde::{Deserialize, Serialize};

use crate::Work;

/// The names on the host that belong to this agent's instance.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Found {
    pub directories: BTreeSet<AllocId>,
    /// Each has a cgroup, a token or an exit record.
    pub attempts: BTreeSet<AttemptId>,
    /// Each has a mark.
    pub volumes: BTreeSet<VolumeHandle>,
    /// Each has a pin or a mark, and may be only partly there.
    pub fixtures: BTreeSet<FixtureId>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Seen {
    pub keeper: KeeperSeen,
    /// Looked at after the keeper, so that it cannot have filled since a keeper was seen to end.
    pub cgroup: CgroupSeen,
    /// The task's directory is certainly not there.
    pub directory_lost: bool,
    /// From the keeper's record, unless that is lost. It outlasts the keeper, as processes may.
    pub note: Option<Arc<Note>>,
}

impl Seen {
    /// An attempt of which the host has no trace.
    pub const NOTHING: Self = Self {
        keeper: KeeperSeen::NoTrace,
        cgroup: CgroupSeen::Absent,
        directory_lost: false,
        note: None,
    };
}

#[derive(Debug, Clone, PartialEq)]
pub enum KeeperSeen {
    /// No token, no exit record and no process.
    NoTrace,
    /// The token is spent, and the task never ran.
    NeverRan,
    /// Alive, with nothing to show yet whether the task has started, or how it has ended.
    Starting,
    Running(Running),
    Ended(Ending),
    /// Gone without an outcome, after it may have started the task.
    Died,
}

impl KeeperSeen {
    /// Whether the keeper will do nothing more.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::NeverRan | Self::Ended(_) | Self::Died)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Running {
    pub started_at: Timestamp,
    /// Some agent has asked it to stop.
    pub stopping: bool,
}

/// Left in a keeper's record, so that a task can be counted with neither ledger nor server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub slot: Slot,
    pub grant: Arc<Grant>,
    /// The storage plugin that the task is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<(PluginId, PluginRole)>,
    /// Where that plugin sees the mount root, if it runs in a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounts_at: Option<String>,
}

impl Note {
    pub fn of(work: &Work, task: &Task) -> Self {
        Self {
            slot: work.slot.clone(),
            grant: work.grant.clone(),
            plugin: task.plugin.as_ref().map(|plugin| (plugin.id.clone(), plugin.role)),
            mounts_at: mounts_at(task),
        }
    }
}

pub(crate) fn mounts_at(task: &Task) -> Option<String> {
    let plugin = task.plugin.as_ref().filter(|_| !matches!(task.driver, Driver::RawExec(_)))?;
    Some(plugin.stage_publish_base_dir.clone())
}

#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    /// It was asked to stop, so its exit says nothing about its work.
    pub interrupted: bool,
    pub lease_ran_out: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Exited(Exit),
    /// The program cannot be run as the job describes it.
    StartFailed(String),
    /// The node could not get as far as the program, for want of memory or disk, say.
    LaunchFailed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CgroupSeen {
    Absent,
    Empty,
    Populated,
    /// Populated, and some of it is frozen or on the way there.
    PartlyFrozen,
    /// Populated, and none of it can run.
    Frozen,
}
