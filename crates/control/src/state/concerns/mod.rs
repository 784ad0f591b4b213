//! What needs an operator's attention.
//!
//! It is all read from the state as it stands, so what has healed is gone. A read walks each object
//! once, but of allocations only the suspects, and words are made for one member of each group.

mod jobs;
mod nodes;
mod storage;

use std::collections::BTreeMap;

use model::{
    AllocId, DeploymentId, JobKey, NodeId, OperationId, PluginId, ProfileName, ProviderKey,
    Timestamp, VolumeKey,
};

use super::State;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Concern {
    pub severity: Severity,
    pub cause: Cause,
    pub about: About,
    /// In words for people. They tell nothing that the right to read `about` does not.
    pub why: String,
    /// How many instances, allocations, volumes, operations or pools it stands for.
    pub count: usize,
    pub example: Option<AllocId>,
    pub since: Option<Timestamp>,
}

impl Concern {
    const fn new(severity: Severity, cause: Cause, about: About, why: String) -> Self {
        Self { severity, cause, about, why, count: 1, example: None, since: None }
    }
}

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Work is down, or something is held that only the end of a fault will free.
    Critical,
    Warning,
    /// It waits for a decision, or does no harm yet.
    Notice,
}

impl Severity {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Notice => "notice",
        }
    }

    const fn critical_if(is_critical: bool) -> Self {
        if is_critical { Self::Critical } else { Self::Warning }
    }
}

/// Those that are apt to bring on the others come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    NodeDown,
    NodeForeign,
    UnknownWork,
    PluginUnhealthy,
    StuckKill,
    ReleasePending,
    OperationStuck,
    PoolTrouble,
    PoolExhausted,
    ProfileGone,
    DrainStuck,
    JobUnplaced,
    AllocUnknown,
    AllocWaiting,
    AllocFailed,
    TaskFailing,
    ServiceUnhealthy,
    DeploymentFailed,
    DeploymentPromotion,
    DeploymentPaused,
}

impl Cause {
    pub const fn name(self) -> &'static str {
        match self {
            Self::NodeDown => "node-down",
            Self::NodeForeign => "node-foreign",
            Self::UnknownWork => "unknown-work",
            Self::PluginUnhealthy => "plugin-unhealthy",
            Self::StuckKill => "stuck-kill",
            Self::ReleasePending => "release-pending",
            Self::OperationStuck => "operation-stuck",
            Self::PoolTrouble => "pool-trouble",
            Self::PoolExhausted => "pool-exhausted",
            Self::ProfileGone => "profile-gone",
            Self::DrainStuck => "drain-stuck",
            Self::JobUnplaced => "job-unplaced",
            Self::AllocUnknown => "alloc-unknown",
            Self::AllocWaiting => "alloc-waiting",
            Self::AllocFailed => "alloc-failed",
            Self::TaskFailing => "task-failing",
            Self::ServiceUnhealthy => "service-unhealthy",
            Self::DeploymentFailed => "deployment-failed",
            Self::DeploymentPromotion => "deployment-promotion",
            Self::DeploymentPaused => "deployment-paused",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum About {
    Node(NodeId),
    Job(JobKey),
    Deployment(JobKey, DeploymentId),
    Volume(VolumeKey),
    Plugin(PluginId),
    Pool(ProviderKey, ProfileName),
    Profile(ProfileName),
    /// One that has no volume.
    Operation(OperationId),
}

impl State {
    /// The worst first.
    pub fn concerns(&self, now: Timestamp) -> Vec<Concern> {
        let mut all = self.node_concerns(now);
        all.extend(self.job_concerns(now));
        all.extend(self.storage_concerns());
        all.sort_by(|a, b| (a.severity, a.cause, &a.about).cmp(&(b.severity, b.cause, &b.about)));
        all
    }
}

/// The first of each group, and the group's size.
fn grouped<K: Ord, T>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = (T, usize)> {
    let mut groups = BTreeMap::new();
    items.for_each(|(key, item)| groups.entry(key).or_insert((item, 0)).1 += 1);
    groups.into_values()
}

/// What follows the words on the first of a group.
fn and_others(count: usize, noun: &str) -> String {
    match count {
        0 | 1 => String::new(),
        _ => format!(" (and {} like it)", model::counted(count - 1, &format!("more {noun}"))),
    }
}
