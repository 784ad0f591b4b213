//! What an allocation holds, in the order in which it is acquired. It is released backwards.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::TaskName;

/// How long a kill may outlast its timeout before it counts as stuck.
pub const STUCK_AFTER: Duration = Duration::from_secs(10);

/// A node's half: all but the claims and attachments.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    /// What the allocation is to its node.
    pub standing: String,
    pub links: Vec<Link>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub kind: LinkKind,
    /// `None` for what is the group's.
    pub task: Option<TaskName>,
    /// The number of the attempt that a cgroup or a process is of.
    pub attempt: Option<u32>,
    /// A volume's label, or the kind of some files.
    pub name: String,
    /// A volume's id, a path or a pid.
    pub detail: String,
    pub state: LinkState,
    /// The step that it waits on, in words for people.
    pub wait: Option<String>,
    /// The wait is more than a moment's: a step has failed, or is overdue.
    pub is_stuck: bool,
}

impl Link {
    /// One of the group's, which waits for nothing.
    pub fn new(kind: LinkKind, state: LinkState) -> Self {
        let (name, detail) = (String::new(), String::new());
        Self { kind, task: None, attempt: None, name, detail, state, wait: None, is_stuck: false }
    }

    pub fn wait_for(&mut self, wait: impl ToString, is_stuck: bool) {
        (self.wait, self.is_stuck) = (Some(wait.to_string()), is_stuck);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    Claim,
    Attachment,
    Stage,
    Publish,
    Directory,
    Network,
    /// The files that its predecessor's ephemeral disk held.
    Disk,
    /// Artifacts, a payload, tokens or templates.
    Files,
    Image,
    Cgroup,
    Process,
}

impl LinkKind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Claim => "claim",
            Self::Attachment => "attachment",
            Self::Stage => "stage",
            Self::Publish => "publish",
            Self::Directory => "directory",
            Self::Network => "network",
            Self::Disk => "disk",
            Self::Files => "files",
            Self::Image => "image",
            Self::Cgroup => "cgroup",
            Self::Process => "process",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Absent,
    Acquiring,
    /// Also what has not been looked at: it counts as held until it is seen to be gone.
    Held,
    Releasing,
}

impl LinkState {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Acquiring => "acquiring",
            Self::Held => "held",
            Self::Releasing => "releasing",
        }
    }
}
