//! What the planner asks of storage plugins, and what the host shows of volumes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use model::protocol::MountTerms;
use model::{AllocId, ClaimId, PluginFacts, PluginId, PluginRole, Sharing, TaskName, VolumeKey};
use serde::{Deserialize, Serialize};

use crate::StepKind;

/// One instance of a plugin, which the executor knows how to reach.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint {
    pub plugin: PluginId,
    pub role: PluginRole,
    /// `None` for one that is built in, configured, or in Docker's directories.
    pub task: Option<(AllocId, TaskName)>,
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} plugin {:?}", self.role.name(), self.plugin)
    }
}

/// An endpoint that has answered a probe, with what it said.
#[derive(Debug, Clone, PartialEq)]
pub struct Plugin {
    pub endpoint: Endpoint,
    pub facts: Arc<PluginFacts>,
    /// Where it sees the mount root, if it runs in a container.
    pub mounts_at: Option<String>,
}

/// Each call is bracketed by marks on the host: the [`Level`] that it is on the way to before it,
/// and the one that it has reached after it. A call that the plugin does not offer is skipped.
///
/// A stage or a publish that leaves a dead mount ends as `StepResult::Unfit`, and is then
/// [`Level::Falling`]. An undoing has its terms, if they are known, only to keep them out of errors.
#[derive(Debug, Clone, PartialEq)]
pub enum VolumeAction {
    /// Read the marks, and check each that says [`Level::Up`] against the mount. Needs no plugin.
    Look,
    Stage(Plugin, Arc<MountTerms>),
    /// It is done only once the target is seen to be mounted. `is_repeat` says that an earlier one
    /// may have had its effect, which one that was refused outright has not.
    Publish {
        plugin: Plugin,
        claim: ClaimId,
        tag: Tag,
        terms: Arc<MountTerms>,
        is_repeat: bool,
    },
    Grow {
        plugin: Plugin,
        claim: ClaimId,
        terms: Arc<MountTerms>,
    },
    /// It is done only once the target is seen to be gone. `is_shared` says that another claim may
    /// still have the volume mounted here, and `is_repeat` that the plugin may have nothing to undo.
    Unpublish {
        plugin: Plugin,
        claim: ClaimId,
        tag: Tag,
        terms: Option<Arc<MountTerms>>,
        is_repeat: bool,
        is_shared: bool,
    },
    /// It is done only once nothing of the volume is left on the host, its marks included.
    Unstage(Plugin, Option<Arc<MountTerms>>),
}

impl VolumeAction {
    pub fn plugin(&self) -> Option<&Plugin> {
        match self {
            Self::Look => None,
            Self::Stage(plugin, _)
            | Self::Publish { plugin, .. }
            | Self::Grow { plugin, .. }
            | Self::Unpublish { plugin, .. }
            | Self::Unstage(plugin, _) => Some(plugin),
        }
    }

    pub fn kind(&self) -> StepKind {
        match self {
            Self::Look => StepKind::LookAtVolume,
            Self::Stage(..) => StepKind::Stage,
            Self::Publish { .. } => StepKind::Publish,
            Self::Grow { .. } => StepKind::Grow,
            Self::Unpublish { .. } => StepKind::Unpublish,
            Self::Unstage(..) => StepKind::Unstage,
        }
    }
}

/// What a claim's mark and its ledger entry say of it, beyond which volume it is on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    pub volume: VolumeKey,
    pub sharing: Sharing,
}

/// How far a stage or a publish has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// There is no mark.
    #[default]
    Down,
    /// It may have happened. The call can be repeated, or undone.
    Rising,
    Up,
    /// It must be undone in full before it is done again. A mark reads so if its undoing has begun,
    /// if it is from another boot, or if it says `Up` and its mount is gone or dead.
    Falling,
}

/// The marks of one volume.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct VolumeSeen {
    pub stage: Level,
    pub claims: BTreeMap<ClaimId, (Level, Tag)>,
}
