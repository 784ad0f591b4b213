//! How a group moves to a new version.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{HealthCheck, HealthPolicy};

/// An `update` block that asks for deployments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpdatePolicy {
    /// At least 1.
    pub max_parallel: u32,
    /// `None` leaves the judging of health to an operator.
    pub check: Option<HealthCheck>,
    pub min_healthy_time: Duration,
    pub healthy_deadline: Duration,
    /// With `None`, the first unhealthy allocation fails the deployment.
    pub progress_deadline: Option<Duration>,
    pub auto_revert: bool,
    pub auto_promote: bool,
    /// A number of allocations or, in a system job, a percentage of its nodes.
    pub canary: u32,
    /// Kept to be read back. Its effect is in `min_healthy_time`.
    pub stagger: Duration,
}

impl UpdatePolicy {
    /// What a node judges an allocation by, unless an operator does.
    pub fn health(&self) -> Option<HealthPolicy> {
        let Self { min_healthy_time, healthy_deadline, .. } = *self;
        self.check.map(|check| HealthPolicy { check, min_healthy_time, healthy_deadline })
    }
}

/// Nomad's default.
impl Default for UpdatePolicy {
    fn default() -> Self {
        let HealthPolicy { check, min_healthy_time, healthy_deadline } = HealthPolicy::default();
        Self {
            max_parallel: 1,
            check: Some(check),
            min_healthy_time,
            healthy_deadline,
            progress_deadline: Some(Duration::from_mins(10)),
            auto_revert: false,
            auto_promote: false,
            canary: 0,
            stagger: Duration::from_secs(30),
        }
    }
}
