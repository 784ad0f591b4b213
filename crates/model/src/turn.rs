//! Turns, by which the instances of a group restart for a changed template a few at a time.
//!
//! A node asks in an allocation's status. The server grants a turn in the assignment, and names it
//! by its commit. The node ends it, in the status again, once the allocation is healthy.

use serde::{Deserialize, Serialize};

use crate::{Allocation, Group, HealthCheck, HealthPolicy, Index};

/// A node's word on an allocation's turns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turns {
    pub is_asking: bool,
    /// The latest that is over.
    pub ended: Index,
}

impl Turns {
    pub fn is_open(self, turn: Option<Index>) -> bool {
        turn.is_some_and(|turn| turn > self.ended)
    }
}

impl Allocation {
    /// It may be restarting for a template, or has yet to become healthy after that.
    pub fn holds_turn(&self) -> bool {
        self.status.turns.is_open(self.turn)
    }

    pub fn awaits_turn(&self) -> bool {
        self.status.turns.is_asking && !self.holds_turn() && self.is_wanted() && !self.silent
    }
}

impl Group {
    /// How many of its instances may be unavailable once a turn is granted.
    pub fn turns_at_once(&self) -> usize {
        self.update.map_or(1, |update| update.max_parallel.max(1) as usize)
    }

    /// What ends a turn. Nobody can judge one by hand, so a `manual` check goes by the tasks' states.
    pub fn turn_health(&self) -> HealthPolicy {
        self.update.map_or_else(HealthPolicy::default, |update| HealthPolicy {
            check: update.check.unwrap_or(HealthCheck::TaskStates),
            min_healthy_time: update.min_healthy_time,
            healthy_deadline: update.healthy_deadline,
        })
    }
}
