//! The server's durable intent to have a controller do one thing, and then what came of it.

use serde::{Deserialize, Serialize};

use crate::controller::Fault;
use crate::{
    Charge, NamespaceName, NodeId, OperationId, PluginId, Properties, ProviderKey, Secrets,
    SizeRange, Snapshot, Stamps, VolumeKey,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub id: OperationId,
    pub plugin: PluginId,
    /// A volume's operations run one at a time, in the order in which they were made.
    pub volume: Option<VolumeKey>,
    pub kind: OperationKind,
    /// The node whose controller is asked. It is on record before the call is made, and a pending
    /// operation has one only while that call may have happened.
    pub controller: Option<NodeId>,
    pub status: OperationStatus,
    /// Set on one that changes a provider's free space, once it is known which provider's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    /// It was dropped, and the server has planned this one in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<OperationId>,
    /// Those that came with a delete. They are laid over the volume's until it ends.
    #[serde(default, skip_serializing_if = "Secrets::is_empty")]
    pub secrets: Secrets,
    pub stamps: Stamps,
}

impl Operation {
    /// That of its volume, or of its reservation.
    pub fn namespace(&self) -> Option<&NamespaceName> {
        match &self.kind {
            OperationKind::Reserve { namespace, .. }
            | OperationKind::Unreserve { namespace, .. } => Some(namespace),
            _ => self.volume.as_ref().map(|key| &key.namespace),
        }
    }

    /// The one that it is charged to.
    pub fn provider(&self) -> Option<ProviderKey> {
        Some(ProviderKey { node: self.charge.as_ref()?.node, plugin: self.plugin.clone() })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Create,
    Validate,
    Delete,
    /// Forgets the volume once it is released. `force` gives up on calls that are held up.
    Deregister {
        force: bool,
    },
    Expand {
        size: SizeRange,
    },
    Attach {
        node: NodeId,
    },
    Detach {
        node: NodeId,
    },
    CreateSnapshot {
        name: String,
        parameters: Properties,
        secrets: Secrets,
    },
    DeleteSnapshot {
        snapshot: String,
        secrets: Secrets,
    },
    /// Adds to the namespace's reservation of the pool that the charge names.
    Reserve {
        namespace: NamespaceName,
        bytes: u64,
    },
    Unreserve {
        namespace: NamespaceName,
        bytes: u64,
    },
}

impl OperationKind {
    pub const fn removes_volume(&self) -> bool {
        matches!(self, Self::Delete | Self::Deregister { .. })
    }

    /// The node that is attached or detached.
    pub const fn node(&self) -> Option<NodeId> {
        match self {
            Self::Attach { node } | Self::Detach { node } => Some(*node),
            _ => None,
        }
    }

    pub const fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Validate => "validate",
            Self::Delete => "delete",
            Self::Deregister { .. } => "deregister",
            Self::Expand { .. } => "expand",
            Self::Attach { .. } => "attach",
            Self::Detach { .. } => "detach",
            Self::CreateSnapshot { .. } => "create-snapshot",
            Self::DeleteSnapshot { .. } => "delete-snapshot",
            Self::Reserve { .. } => "reserve",
            Self::Unreserve { .. } => "unreserve",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationStatus {
    /// With what holds it up, in words for people.
    Pending {
        trouble: Option<String>,
    },
    Finished {
        snapshot: Option<Snapshot>,
    },
    Failed(Fault),
    /// It was given up, for this reason.
    Dropped(String),
}

impl OperationStatus {
    pub const fn has_ended(&self) -> bool {
        !matches!(self, Self::Pending { .. })
    }

    pub const fn name(&self) -> &'static str {
        match self {
            Self::Pending { .. } => "pending",
            Self::Finished { .. } => "finished",
            Self::Failed(_) => "failed",
            Self::Dropped(_) => "dropped",
        }
    }
}
