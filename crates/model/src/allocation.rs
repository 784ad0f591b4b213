//! The server's record of one group placed on one node.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AllocId, AllocStatus, EvalId, Grant, Index, NodeId, Phase, PlacementMetrics, Slot, Stamps,
    Timestamp,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocId,
    pub slot: Slot,
    /// The [`Job::index`](crate::Job::index) of the version that it runs.
    pub job_index: Index,
    pub node: NodeId,
    pub node_name: Arc<str>,
    pub eval: EvalId,
    pub grant: Arc<Grant>,
    /// Once set, it is never taken back.
    pub stop: Option<Stop>,
    /// What its node is to judge its health by. [`Self::verdict`] is the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<crate::Probation>,
    /// The instances that an operator took out of the catalog, until its node registers them anew.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delisted: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<crate::Membership>,
    /// The commit in which it ceased to be a canary, and took its instance's seat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promoted_at: Option<Index>,
    /// The latest turn that it was given to restart in. See [`Self::holds_turn`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Index>,
    /// The node's last word.
    pub status: Arc<AllocStatus>,
    /// The node went down, and has not reported on this allocation since.
    pub silent: bool,
    pub previous: Option<AllocId>,
    pub next: Option<AllocId>,
    /// The failures that led to this allocation, oldest first.
    pub reschedules: Vec<Reschedule>,
    /// The evaluation that will replace it after a failure.
    pub follow_up: Option<EvalId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<crate::Hold>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub tie: crate::Tie,
    /// Those whose room it was given. Its node hears of it only once they are gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preempted: Vec<AllocId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<AllocId>,
    pub metrics: Arc<PlacementMetrics>,
    /// The commit that last changed what its node must do.
    pub order_index: Index,
    pub stamps: Stamps,
}

impl Allocation {
    /// An allocation counts as used until its node has seen it gone, whatever the server wishes.
    pub fn holds_resources(&self) -> bool {
        !self.status.phase.has_ended()
    }

    /// Not told to stop, and not known to have ended.
    pub fn is_wanted(&self) -> bool {
        self.stop.is_none() && self.holds_resources()
    }

    /// Replaced while its node was down, and not told to stop, since it may yet come back.
    pub fn is_standing_by(&self) -> bool {
        self.is_wanted() && self.next.is_some()
    }

    pub fn client_status(&self) -> ClientStatus {
        match self.status.phase {
            Phase::Complete => ClientStatus::Complete,
            Phase::Failed => ClientStatus::Failed,
            _ if self.silent && self.stop.is_some() => ClientStatus::Lost,
            _ if self.silent => ClientStatus::Unknown,
            Phase::Pending => ClientStatus::Pending,
            Phase::Running => ClientStatus::Running,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientStatus {
    Pending,
    Running,
    Complete,
    Failed,
    /// Its node is silent. This is not an end.
    Unknown,
    /// Its node is silent, and it has been replaced or stopped.
    Lost,
}

impl ClientStatus {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
            Self::Lost => "lost",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    pub reason: StopReason,
    pub skip_shutdown_delay: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    JobStopped,
    JobUpdated,
    NotNeeded,
    CanaryDropped,
    NodeUnsuitable,
    NodeDown,
    Rescheduled,
    Operator,
    Fenced,
    LeaseExpired,
    OriginalKept,
    ReplacementKept,
    Drained,
    /// By a drain's deadline, although its data cannot leave the node.
    Stranded,
    /// By a drain's deadline, for work that runs to completion. It is not run again.
    CutShort,
    Preempted,
    Held,
}

impl Stop {
    /// Whether the server takes the allocation to be over, although its node has not said so.
    pub const fn is_forfeit(self) -> bool {
        matches!(self.reason, StopReason::Fenced | StopReason::LeaseExpired)
    }
}

impl Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JobStopped => "its job was stopped",
            Self::JobUpdated => "a newer version of its job replaces it",
            Self::NotNeeded => "its job no longer needs it",
            Self::CanaryDropped => "it was a canary, and does not take its instance's place",
            Self::NodeUnsuitable => "its node no longer suits its job",
            Self::NodeDown => "it was replaced while its node was down",
            Self::Rescheduled => "it failed and was rescheduled",
            Self::Operator => "an operator stopped it",
            Self::Fenced => "an operator fenced its node, or took a volume from it",
            Self::LeaseExpired => "its lease ran out while its node was down",
            Self::OriginalKept => "the allocation that it replaced came back, and was kept",
            Self::ReplacementKept => "it came back, and its replacement was kept",
            Self::Drained => "its node was drained",
            Self::Stranded => "its node was drained, although its data cannot move",
            Self::CutShort => "it had not finished by the deadline of its node's drain",
            Self::Preempted => "a job of higher priority needed its room",
            Self::Held => "an operator put it on hold",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reschedule {
    pub at: Timestamp,
    pub failed: AllocId,
    pub node: NodeId,
    pub delay: Duration,
}
