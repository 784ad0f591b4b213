//! The commands that take nodes and instances out of service, and that set the scheduler up.

use model::{AccessorId, AllocId, DrainSpec, Index, Meta, NodeId, SchedulerConfig};

use crate::Command;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Maintenance {
    /// Begins a drain, or changes the terms of one. The node becomes ineligible.
    Drain {
        node: NodeId,
        spec: DrainSpec,
        note: DrainNote,
    },
    /// Works on a node that is not draining, too.
    CancelDrain {
        node: NodeId,
        mark_eligible: bool,
        note: DrainNote,
    },
    SetEligibility {
        node: NodeId,
        is_eligible: bool,
    },
    /// Stops the allocation, and leaves its instance down. A second hold changes only the message.
    Hold {
        alloc: AllocId,
        message: String,
    },
    Release {
        alloc: AllocId,
    },
    /// Refused unless `expected`, if given, is the index of the settings' last change.
    ConfigureScheduler {
        config: SchedulerConfig,
        expected: Option<Index>,
    },
}

/// What goes into the record of a node's last drain.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DrainNote {
    pub accessor: Option<AccessorId>,
    /// If empty, the drain keeps what it has.
    pub meta: Meta,
}

impl From<Maintenance> for Command {
    fn from(command: Maintenance) -> Self {
        Self::Maintenance(Box::new(command))
    }
}
