//! What a node and its server say to each other. Any message may be lost, late or repeated.
//!
//! A node opens a session with [`NodeMessage::Register`]. The server answers with a whole
//! [`Assignment`], and then with one for each change. Whenever either side doubts what the other
//! knows, the node registers again under a new [`SessionId`], and both start over from there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::controller::{Answer, Call, Fault};
use crate::{
    AllocId, AllocStatus, ClaimId, ClaimStatus, ClusterId, Epoch, ErrandId, Grant, Index, Job,
    NodeId, NodeInfo, NodePlugin, PluginId, Properties, Secrets, SessionId, Sharing, Slot, Stop,
    StrayVolumes, Uptime, Usage, VolumeHandle, VolumeKey,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FromNode {
    pub node: NodeId,
    pub session: SessionId,
    pub message: NodeMessage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeMessage {
    Register {
        info: Arc<NodeInfo>,
        /// The cluster that the node belongs to, unless it is new.
        cluster: Option<ClusterId>,
    },
    /// Follows a refusal for being of another cluster, so that an operator can see the node.
    Petition {
        info: Arc<NodeInfo>,
        cluster: ClusterId,
        work: BTreeSet<AllocId>,
    },
    Heartbeat,
    /// A heartbeat that also asks for the node's leases to be renewed.
    Renew {
        /// By the node's clock.
        sent_at: Uptime,
    },
    Report(Report),
}

/// News from a node, which it repeats until the server confirms it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Rises within a session.
    pub number: u64,
    pub statuses: BTreeMap<AllocId, Arc<AllocStatus>>,
    /// If present, all that runs on the node, or has a volume there, and was in no assignment of
    /// this session.
    pub strays: Option<BTreeMap<AllocId, Arc<Grant>>>,
    /// Counts only if `strays` is present.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stray_volumes: StrayVolumes,
    /// To be taken in after `statuses`.
    #[serde(default)]
    pub storage: StorageNews,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StorageNews {
    /// If present, every plugin of the node.
    pub plugins: Option<BTreeMap<PluginId, NodePlugin>>,
    pub claims: Vec<(ClaimId, ClaimStatus)>,
    pub errands: Vec<(ErrandId, Result<Answer, Fault>)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToNode {
    /// The session that this answers. A node ignores messages for any but its current one.
    pub session: SessionId,
    pub message: ServerMessage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerMessage {
    Assignment(Assignment),
    /// Answers a heartbeat. It starts and stops nothing.
    Alive {
        /// How many assignments the session has been sent, so that a node notices a lost one.
        assignments: u64,
        /// A late copy of a registration can reopen a session on a new leader, which counts from 0.
        epoch: Epoch,
    },
    /// Renews the lease of all that the session's first `assignments` leave with the node. Only a
    /// server that still led after the request arrived may say so.
    Renewed {
        sent_at: Uptime,
        assignments: u64,
        epoch: Epoch,
    },
    /// The report with this number is durable.
    Confirmed {
        report: u64,
    },
    /// The server does not know this session, or has marked the node down: register again.
    SessionEnded,
    /// The registration cannot be accepted as it is.
    Refused {
        reason: String,
        /// The node is of another cluster, and may send a [`NodeMessage::Petition`].
        #[serde(default)]
        is_foreign: bool,
    },
    /// Answers a petition, on an operator's order. The node writes its new cluster down, and then
    /// registers again. It starts and stops nothing.
    Invitation {
        from: ClusterId,
        to: ClusterId,
    },
}

/// Orders for a node. An allocation that is absent has no order: nothing is stopped by omission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub cluster: ClusterId,
    pub epoch: Epoch,
    pub index: Index,
    /// 0 for a session's first assignment, which is whole. Each later one holds only changes.
    pub sequence: u64,
    pub heartbeat_interval: Duration,
    /// The versions that `allocs` refer to, once each.
    pub jobs: Vec<Arc<Job>>,
    pub allocs: Vec<Assigned>,
    /// Allocations that had ended, and that the server has now collected.
    pub forgotten: Vec<AllocId>,
    /// A claim comes no later than its allocation does.
    #[serde(default)]
    pub claims: Vec<ClaimOrder>,
    /// A whole assignment has every errand that is still unanswered, and voids all others.
    #[serde(default)]
    pub errands: Vec<Errand>,
    /// Strays that an operator has ordered to be stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwanted: Vec<AllocId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assigned {
    pub id: AllocId,
    pub slot: Slot,
    /// Orders the allocations of a slot: a later one waits for an earlier one to be gone.
    pub create_index: Index,
    pub job_index: Index,
    pub grant: Arc<Grant>,
    pub stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<crate::Probation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Index>,
    /// What the server last heard, for a node that has lost its own records.
    pub status: Arc<AllocStatus>,
    /// It runs a storage plugin whose stop has to wait for this, in words for people.
    #[serde(default)]
    pub needed_by: Option<String>,
    /// A copy that a restore made the server forget may still run elsewhere, under the same lease.
    #[serde(default)]
    pub may_have_twin: bool,
}

/// A claim of one of the node's allocations. It is sent until the node has released it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClaimOrder {
    pub id: ClaimId,
    pub volume: VolumeKey,
    pub handle: VolumeHandle,
    pub sharing: Sharing,
    pub permit: Permit,
    /// The volume leaves a silent node once all of its claims there have outlived such a lease.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<crate::Lease>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permit {
    /// Not yet. If there is more to it than a moment's wait, this says what, in words for people.
    Withheld(Option<String>),
    /// It was granted, so it may have been mounted, but a restored server cannot repeat that yet.
    Suspended(String),
    Granted(Arc<MountTerms>),
}

/// All that a plugin is told in order to mount a volume. A node writes none of it down.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MountTerms {
    pub usage: Usage,
    pub context: Properties,
    pub publish_context: Properties,
    pub secrets: Secrets,
    /// The size to grow the file system to, or zero.
    pub grow_to: u64,
}

/// One try at one call. The node makes it at most once in each run of its agent, and answers it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    pub id: ErrandId,
    pub plugin: PluginId,
    pub call: Arc<Call>,
}
