//! Calls to a plugin's controller, which the server plans and a node makes, and what comes of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Backing, Capability, Content, MountOptions, Properties, Secrets, SizeRange, Snapshot, Topology,
    TopologyRequest, Usage,
};

/// How long a plugin gets to answer any one call. After that, the call may have happened.
pub const CALL_DEADLINE: Duration = Duration::from_secs(120);

/// Volumes, snapshots and nodes go by the plugin's ids for them. Any call may be repeated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// Answered by [`Answer::Volume`].
    Create {
        name: String,
        size: SizeRange,
        shape: Shape,
        topology: TopologyRequest,
        content: Option<Content>,
        secrets: Secrets,
    },
    /// Asks whether an existing volume can be used so.
    Validate {
        volume: String,
        context: Properties,
        shape: Shape,
        secrets: Secrets,
    },
    Delete {
        volume: String,
        secrets: Secrets,
    },
    /// Answered by [`Answer::Expanded`].
    Expand {
        volume: String,
        size: SizeRange,
        usage: Option<Usage>,
        secrets: Secrets,
    },
    /// Answered by [`Answer::Attached`].
    Attach {
        volume: String,
        node: String,
        usage: Usage,
        context: Properties,
        secrets: Secrets,
    },
    Detach {
        volume: String,
        node: String,
        secrets: Secrets,
    },
    /// Answered by [`Answer::Snapshot`].
    CreateSnapshot {
        volume: String,
        name: String,
        parameters: Properties,
        secrets: Secrets,
    },
    DeleteSnapshot {
        snapshot: String,
        secrets: Secrets,
    },
    /// Answered by [`Answer::Volumes`].
    ListVolumes {
        page: Page,
    },
    /// Answered by [`Answer::Snapshots`].
    ListSnapshots {
        page: Page,
        secrets: Secrets,
    },
    /// Answered by [`Answer::Capacity`].
    Capacity {
        shape: Shape,
        topology: Option<Topology>,
    },
}

impl Call {
    /// The existing volume that it acts on.
    pub fn volume(&self) -> Option<&str> {
        match self {
            Self::Validate { volume, .. }
            | Self::Delete { volume, .. }
            | Self::Expand { volume, .. }
            | Self::Attach { volume, .. }
            | Self::Detach { volume, .. }
            | Self::CreateSnapshot { volume, .. } => Some(volume),
            _ => None,
        }
    }
}

/// What kind of volume is meant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub capabilities: Vec<Capability>,
    pub mount_options: MountOptions,
    pub parameters: Properties,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// Zero for no limit.
    pub size: u32,
    /// Empty for the first.
    pub token: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Done,
    /// To a create, or to a validation if the plugin can say where the volume is.
    Volume(Backing),
    Expanded {
        bytes: u64,
        grows_on_nodes: bool,
    },
    Attached {
        publish_context: Properties,
    },
    Snapshot(Snapshot),
    Volumes {
        entries: Vec<Listed>,
        next_token: String,
    },
    Snapshots {
        entries: Vec<Snapshot>,
        next_token: String,
    },
    Capacity {
        bytes: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    pub backing: Backing,
    pub attached_nodes: Vec<String>,
}

/// Why a call to any plugin failed. Its message holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

/// gRPC's status codes, less the differences that CSI makes nothing of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The node has no healthy instance of the plugin, so the call was never made.
    NotSent,
    Unavailable,
    TimedOut,
    /// Another call on the volume is under way.
    Aborted,
    Internal,
    NotFound,
    FailedPrecondition,
    Exhausted,
    Invalid,
    AlreadyExists,
    OutOfRange,
    Denied,
    Unimplemented,
}

/// What CSI asks of a caller after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    WithBackoff,
    /// Something else has to change first, though nobody will say when it has.
    OnceCleared,
    /// Not unless the request or the plugin changes.
    Never,
}

impl Code {
    pub const fn retry(self) -> Retry {
        use Code::*;
        match self {
            NotSent | Unavailable | TimedOut | Aborted | Internal => Retry::WithBackoff,
            NotFound | FailedPrecondition | Exhausted => Retry::OnceCleared,
            Invalid | AlreadyExists | OutOfRange | Denied | Unimplemented => Retry::Never,
        }
    }

    /// Whether the call may have had its effect, or may yet have it.
    pub const fn leaves_doubt(self) -> bool {
        matches!(self, Self::Unavailable | Self::TimedOut | Self::Aborted | Self::Internal)
    }
}
