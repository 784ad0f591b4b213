//! The trial of a new or updated allocation, which the server orders and the node judges.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Allocation, Index, Timestamp};

/// What it takes for an allocation to count as healthy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HealthPolicy {
    pub check: HealthCheck,
    /// For how long it must be well, without a break.
    pub min_healthy_time: Duration,
    /// Counted from when its node first hears of the probation.
    pub healthy_deadline: Duration,
}

/// Nomad's default, for both `update` and `migrate`.
impl Default for HealthPolicy {
    fn default() -> Self {
        Self {
            check: HealthCheck::Checks,
            min_healthy_time: Duration::from_secs(10),
            healthy_deadline: Duration::from_secs(300),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthCheck {
    /// Its tasks run, and its services' checks pass.
    Checks,
    TaskStates,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probation {
    /// The commit that ordered it. An update in place orders a new one.
    pub id: Index,
    pub health: HealthPolicy,
}

/// A node's one answer to a probation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The [`Probation::id`] that it answers.
    pub probation: Index,
    pub is_healthy: bool,
    pub at: Timestamp,
    /// In words for people.
    pub reason: String,
}

impl Allocation {
    /// The answer to its current probation. One to an earlier probation does not count.
    pub fn verdict(&self) -> Option<&Verdict> {
        let id = self.probation?.id;
        self.status.verdict.as_ref().filter(|verdict| verdict.probation == id)
    }
}
