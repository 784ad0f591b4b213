//! The record of one version of a job being rolled out, and an allocation's part in it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::{
    Allocation, DeploymentId, GroupName, Index, JobKey, Phase, Stamps, TaskState, TaskStatus,
    Timestamp, UpdatePolicy,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub id: DeploymentId,
    pub job: JobKey,
    /// The [`Job::index`](crate::Job::index) of its version. A version has one deployment at most.
    pub job_index: Index,
    pub job_version: u64,
    pub job_create_index: Index,
    pub priority: u32,
    pub status: DeploymentStatus,
    /// The groups that have an update policy and a count.
    pub groups: BTreeMap<GroupName, Rollout>,
    pub stamps: Stamps,
}

/// How far one group has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub policy: UpdatePolicy,
    pub desired: u32,
    /// Zero if the update replaces nothing that runs.
    pub canaries: u32,
    pub is_promoted: bool,
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
    /// All is done that can be done without an operator, so no deadline runs.
    pub is_settled: bool,
    /// `None` until an allocation is placed.
    pub progress_by: Option<Timestamp>,
}

impl Rollout {
    pub const fn awaits_promotion(&self) -> bool {
        self.canaries > 0 && !self.is_promoted
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeploymentStatus {
    Running,
    Paused,
    Successful,
    Failed { cause: Setback, revert: Option<Revert> },
    Superseded,
    JobStopped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Unhealthy,
    ProgressDeadline,
    Operator,
}

/// What `auto_revert` makes of a failure. The numbers are of versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revert {
    To(u64),
    NothingStable,
    /// Going back would only deploy the same job again.
    SameAs(u64),
    Refused {
        version: u64,
        reason: String,
    },
}

impl DeploymentStatus {
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Successful => "successful",
            Self::Failed { .. } => "failed",
            Self::Superseded | Self::JobStopped => "cancelled",
        }
    }

    pub const fn is_active(&self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

impl Deployment {
    pub fn awaits_promotion(&self) -> bool {
        self.groups.values().any(Rollout::awaits_promotion)
    }

    /// Every group with canaries has to ask for that.
    pub fn promotes_itself(&self) -> bool {
        self.groups.values().all(|group| group.canaries == 0 || group.policy.auto_promote)
    }

    /// In Nomad's words, which scripts look for.
    pub fn description(&self) -> String {
        let text = match &self.status {
            DeploymentStatus::Running if !self.awaits_promotion() => "Deployment is running",
            DeploymentStatus::Running if self.promotes_itself() => {
                "Deployment is running pending automatic promotion"
            }
            DeploymentStatus::Running => "Deployment is running but requires manual promotion",
            DeploymentStatus::Paused => "Deployment is paused",
            DeploymentStatus::Successful => "Deployment completed successfully",
            DeploymentStatus::Failed { cause, revert: None } => return cause.to_string(),
            DeploymentStatus::Failed { cause, revert: Some(revert) } => {
                return format!("{cause} - {revert}");
            }
            DeploymentStatus::Superseded => "Cancelled due to newer version of job",
            DeploymentStatus::JobStopped => "Cancelled because job is stopped",
        };
        text.to_owned()
    }

    /// The version that its failure takes the job back to.
    pub const fn reverts_to(&self) -> Option<u64> {
        match self.status {
            DeploymentStatus::Failed { revert: Some(Revert::To(version)), .. } => Some(version),
            _ => None,
        }
    }
}

impl Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unhealthy => "Failed due to unhealthy allocations",
            Self::ProgressDeadline => "Failed due to progress deadline",
            Self::Operator => "Deployment marked as failed",
        })
    }
}

impl Display for Revert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::To(version) => write!(f, "rolling back to job version {version}"),
            Self::NothingStable => f.write_str("no stable job version to auto revert to"),
            Self::SameAs(version) => write!(
                f,
                "not rolling back to stable job version {version} as current job has same \
                 specification"
            ),
            Self::Refused { version, reason } => {
                write!(f, "cannot go back to job version {version}: {reason}")
            }
        }
    }
}

/// An allocation's part in the deployment that placed it, or last updated it in place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub id: DeploymentId,
    pub part: Part,
    /// It was up when it was updated in place, and so counts as up until it is found unhealthy.
    pub was_up: bool,
    /// By its node, by an operator, or by its own failure.
    pub ruling: Option<Ruling>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Instance,
    Canary,
    PromotedCanary,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub is_healthy: bool,
    pub at: Timestamp,
}

impl Allocation {
    /// Until it is promoted.
    pub fn is_canary(&self) -> bool {
        self.deployment.is_some_and(|member| member.part == Part::Canary)
    }

    /// The commit that put it in its seat, which orders it among the others there.
    pub fn seated_at(&self) -> Index {
        self.promoted_at.unwrap_or(self.stamps.create_index)
    }

    /// What its deployment holds of its health.
    pub fn is_healthy(&self) -> Option<bool> {
        Some(self.deployment?.ruling?.is_healthy)
    }

    /// Whether a deployment may count on it to serve. What it once proved says nothing while a task
    /// of it waits to be restarted.
    pub fn is_up(&self) -> bool {
        let is_restarting =
            |task: &TaskStatus| task.state == TaskState::Pending && task.started_at.is_some();
        // An operator's word can come before its node's.
        (self.status.phase == Phase::Running || self.is_healthy() == Some(true))
            && self.holds_resources()
            && !self.is_unproven()
            && !self.status.tasks.values().any(is_restarting)
    }

    /// Whether a deployment, a migration or a turn to restart has yet to see it healthy.
    pub fn is_unproven(&self) -> bool {
        match self.deployment {
            _ if self.holds_turn() => true,
            Some(member) => !self.is_healthy().unwrap_or(member.was_up),
            None => self.probation.is_some() && !self.verdict().is_some_and(|it| it.is_healthy),
        }
    }
}
