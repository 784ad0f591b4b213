//! An allocation's right to a volume, and the debt that it leaves until the node has let go.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{
    AccessMode, AllocId, Capability, MountOptions, NodeId, Properties, Slot, Stamps, VolumeKey,
    VolumeLabel,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClaimId {
    pub alloc: AllocId,
    pub label: VolumeLabel,
}

impl Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.alloc, self.label)
    }
}

/// Committed with its allocation, and removed only when its node confirms the release or is fenced.
/// It needs neither the allocation nor the job to still exist.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub id: ClaimId,
    pub volume: VolumeKey,
    pub node: NodeId,
    pub slot: Slot,
    /// With the job's mount options only. The volume's own are filled in when a plugin is called.
    pub usage: Usage,
    /// The node may mount it. Once set, it is never taken back.
    pub is_granted: bool,
    /// The node's last word.
    pub status: ClaimStatus,
    pub stamps: Stamps,
}

/// How a volume is mounted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub capability: Capability,
    pub read_only: bool,
    pub mount_options: MountOptions,
}

/// Which other claims on its volume a claim can be mounted beside.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    Reader,
    Writer,
    /// Beside readers only.
    SoleWriter,
    Exclusive,
}

impl Sharing {
    pub const ALL: [Self; 4] = [Self::Reader, Self::Writer, Self::SoleWriter, Self::Exclusive];

    /// A host volume is a directory, which can be bound any number of times in any mode.
    pub fn of(usage: &Usage, is_host_volume: bool) -> Self {
        use AccessMode::{MultiNodeSingleWriter, SingleNodeSingleWriter};
        match usage.capability.access {
            access if access.is_exclusive() && !is_host_volume => Self::Exclusive,
            access if access.is_read_only() || usage.read_only => Self::Reader,
            SingleNodeSingleWriter | MultiNodeSingleWriter => Self::SoleWriter,
            _ => Self::Writer,
        }
    }

    pub fn excludes(self, other: Self) -> bool {
        match (self, other) {
            (Self::Exclusive, _) | (_, Self::Exclusive) => true,
            (Self::Reader, _) | (_, Self::Reader) | (Self::Writer, Self::Writer) => false,
            (Self::SoleWriter, _) | (_, Self::SoleWriter) => true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimStatus {
    pub phase: ClaimPhase,
    /// What has held up the node's next step, in words for people.
    pub trouble: Option<String>,
    /// The size that the node has grown the file system to, or zero.
    pub grown_to: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClaimPhase {
    #[default]
    Pending,
    Mounted,
    Releasing,
    /// Unpublished, and unstaged too unless the node still has another claim on the volume. A node
    /// says this only once the server knows that the allocation has ended, and it is final.
    Released,
}

/// A volume's presence on one node. It is made with the first claim there, and outlasts the last
/// until the controller has detached the volume.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub volume: VolumeKey,
    pub node: NodeId,
    /// The plugin's id for the node, kept so that a detach needs nothing more from it.
    pub external_node_id: String,
    pub usage: Usage,
    pub stage: AttachmentStage,
    /// A controller may have attached it, whatever its plugin says of itself by now.
    pub needs_detach: bool,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentStage {
    /// No controller has been asked yet, as its claims wait their turn.
    Queued,
    /// It may have happened.
    Attaching,
    Attached {
        publish_context: Properties,
    },
    /// This must finish before the volume is attached here again.
    Detaching,
}
