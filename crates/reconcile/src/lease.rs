//! The deadlines that the host enforces, whatever becomes of the agent.

use std::collections::BTreeMap;

use model::{AllocId, Lease, Uptime, VolumeHandle};

/// What is absent keeps the deadline that it was last given, perhaps by an earlier agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Leases {
    pub allocs: BTreeMap<AllocId, Term>,
    pub volumes: BTreeMap<VolumeHandle, Tenure>,
}

/// When an allocation's tasks end. It only ever moves later, and saves no task whose end has begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    /// They are sent their kill signals.
    pub stop_at: Uptime,
    /// No process of theirs is left.
    pub kill_at: Uptime,
}

impl Term {
    /// That of a lease whose renewal was asked for at `sent_at`.
    pub fn of(lease: Lease, sent_at: Uptime) -> Self {
        Self { stop_at: sent_at + lease.period, kill_at: sent_at + lease.until_killed() }
    }
}

/// How long the node may write to a volume. It can move either way, as its users come and go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    /// One of its users has no lease, so the volume stays until the node lets go or is fenced.
    Unlimited,
    Until(Uptime),
    /// It may have moved already. What is mounted must never write again.
    Revoked,
}
