//! A durable reminder that a job needs the scheduler, and then the scheduler's answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::small_map::snug;
use crate::{EvalId, GroupName, Index, JobKey, JobKind, NodeId, SmallMap, Stamps, Timestamp};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    pub id: EvalId,
    pub job: JobKey,
    pub job_index: Index,
    pub kind: JobKind,
    pub priority: u32,
    pub trigger: Trigger,
    /// The node whose change triggered it.
    pub node: Option<NodeId>,
    /// The deployment that it worked within.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<crate::DeploymentId>,
    pub status: EvalStatus,
    pub wait_until: Option<Timestamp>,
    pub previous: Option<EvalId>,
    /// The evaluation that waits for room for what this one could not place.
    pub blocked: Option<EvalId>,
    pub failures: BTreeMap<GroupName, PlacementFailure>,
    pub stamps: Stamps,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    JobRegister,
    JobDeregister,
    JobScaling,
    PeriodicJob,
    NodeUpdate,
    NodeDrain,
    Preemption,
    AllocStop,
    AllocFailure,
    QueuedAllocs,
    DeploymentWatcher,
}

impl Trigger {
    pub const fn name(self) -> &'static str {
        match self {
            Self::JobRegister => "job-register",
            Self::JobDeregister => "job-deregister",
            Self::JobScaling => "job-scaling",
            Self::PeriodicJob => "periodic-job",
            Self::NodeUpdate => "node-update",
            Self::NodeDrain => "node-drain",
            Self::Preemption => "preemption",
            Self::AllocStop => "alloc-stop",
            Self::AllocFailure => "alloc-failure",
            Self::QueuedAllocs => "queued-allocs",
            Self::DeploymentWatcher => "deployment-watcher",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvalStatus {
    Pending,
    Blocked,
    Complete,
    Canceled,
}

impl EvalStatus {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Blocked => "blocked",
            Self::Complete => "complete",
            Self::Canceled => "canceled",
        }
    }

    pub const fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Canceled)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlacementFailure {
    /// How many instances of the group found no node.
    pub unplaced: u32,
    pub metrics: PlacementMetrics,
}

/// What became of each node that the scheduler looked at for one placement.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlacementMetrics {
    pub nodes_in_pool: u32,
    pub nodes_evaluated: u32,
    /// Ready nodes, by datacenter.
    pub nodes_available: SmallMap<String, u32>,
    /// Nodes ruled out, by the constraint that did it.
    pub filtered: SmallMap<String, u32>,
    /// Nodes without room, by what ran out.
    pub exhausted: SmallMap<String, u32>,
    /// The best few nodes, the chosen one first.
    #[serde(deserialize_with = "snug")]
    pub scores: Vec<NodeScore>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeScore {
    pub node: NodeId,
    pub total: f64,
    pub parts: SmallMap<String, f64>,
}
