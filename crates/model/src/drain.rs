//! How work leaves a node, and how an operator keeps an instance down.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{AccessorId, Allocation, HealthPolicy, Meta, Phase, StopReason, Timestamp};

/// A group's `migrate` block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MigratePolicy {
    /// How many of its instances may be down at once. With 0, none moves before the deadline.
    pub max_parallel: u32,
    pub health: HealthPolicy,
}

/// Nomad's default.
impl Default for MigratePolicy {
    fn default() -> Self {
        Self { max_parallel: 1, health: HealthPolicy::default() }
    }
}

/// What an operator asks of a drain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainSpec {
    /// After this, whatever is left is stopped. Zero forces the drain.
    pub deadline: Option<Duration>,
    pub ignore_system_jobs: bool,
}

/// A drain that is under way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    pub spec: DrainSpec,
    pub started_at: Timestamp,
    /// The deadline, counted from when `spec` was given.
    pub force_at: Option<Timestamp>,
    /// How many allocations an event has reported as unable to move.
    pub stranded: u32,
}

impl Drain {
    /// A forced drain stays so even if the clock goes back.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.spec.deadline == Some(Duration::ZERO) || self.force_at.is_some_and(|at| at <= now)
    }
}

/// The record of a node's latest drain, which outlasts it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastDrain {
    pub status: DrainStatus,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// Of the token that last changed it.
    pub accessor: Option<AccessorId>,
    pub meta: Meta,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DrainStatus {
    Draining,
    Complete,
    Canceled,
}

impl DrainStatus {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Draining => "draining",
            Self::Complete => "complete",
            Self::Canceled => "canceled",
        }
    }
}

/// An operator's order to leave an allocation's instance down, and keep its volumes for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub since: Timestamp,
    pub message: String,
}

/// Whether an allocation's instance has to go back to its node, if it has written data there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tie {
    #[default]
    WhileIneligible,
    /// It was displaced, or came to need a successor while its node was ineligible.
    Firm,
    /// An operator has stopped it, and so lets it start elsewhere.
    Cut,
}

impl StopReason {
    /// Whether it only made way, for maintenance or for other work, and is to carry on later.
    pub const fn is_displacement(self) -> bool {
        matches!(self, Self::Drained | Self::Stranded | Self::Preempted | Self::Held)
    }
}

impl Allocation {
    pub fn was_displaced(&self) -> bool {
        self.stop.is_some_and(|stop| stop.reason.is_displacement())
    }

    /// Whether its node has ever reported a task of it as started.
    pub fn has_started(&self) -> bool {
        self.status.phase != Phase::Pending
            || self.status.tasks.values().any(|task| task.started_at.is_some())
    }

    /// Whether it has been stopped, and yet is to get no successor.
    pub fn keeps_its_seat(&self) -> bool {
        let was_cut_short = self.stop.is_some_and(|stop| stop.reason == StopReason::CutShort);
        self.next.is_none() && (self.hold.is_some() || was_cut_short)
    }

    /// Whether a migration need not wait for its instance. As in Nomad, a verdict of either kind
    /// ends that wait.
    pub fn has_settled(&self) -> bool {
        let is_running = self.status.phase == Phase::Running;
        let has_arrived = match self.verdict() {
            Some(verdict) => is_running || !verdict.is_healthy,
            None => is_running && self.probation.is_none(),
        };
        has_arrived
            && !self.holds_turn()
            && self.is_wanted()
            && self.next.is_none()
            && !self.silent
            && !self.is_canary()
    }
}
