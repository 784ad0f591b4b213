//! The settings of a [`Core`](crate::Core).

use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub heartbeat_interval: Duration,
    /// How overdue a heartbeat may be. A node is down after the interval plus this of silence.
    pub heartbeat_grace: Duration,
    /// The most instances that one job may ask for, over all of its groups.
    pub job_max_count: u32,
    /// How many syncs back the event stream reaches. Zero turns it off.
    pub event_buffer_size: usize,
    pub gc: GcConfig,
    pub pools: PoolConfig,
    pub acl: AclConfig,
    /// What a cluster starts with. From then on the stored settings count.
    pub scheduler: model::SchedulerConfig,
}

/// Whether tokens are asked for, and the bounds on the life of one that expires.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AclConfig {
    pub enabled: bool,
    pub min_token_ttl: Duration,
    pub max_token_ttl: Duration,
    /// How long an expired token is kept.
    pub token_gc_threshold: Duration,
}

/// The rounds in which storage pools are measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PoolConfig {
    /// From the end of a provider's round to its next, give or take a tenth. Zero for no such rounds.
    pub round_interval: Duration,
    /// How long a round waits for an operation in flight, and then for the plugin's answers.
    pub overdue_after: Duration,
}

/// How long what has ended is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GcConfig {
    pub interval: Duration,
    pub job_threshold: Duration,
    /// For evaluations, allocations and operations.
    pub eval_threshold: Duration,
    /// For the evaluations and allocations of batch and sysbatch jobs.
    pub batch_eval_threshold: Duration,
    pub node_threshold: Duration,
    pub deployment_threshold: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(5),
            heartbeat_grace: Duration::from_secs(15),
            // Nomad's default.
            job_max_count: 50_000,
            event_buffer_size: 100,
            gc: GcConfig::default(),
            pools: PoolConfig::default(),
            acl: AclConfig::default(),
            scheduler: Default::default(),
        }
    }
}

/// Nomad's defaults.
impl Default for AclConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            min_token_ttl: Duration::from_mins(1),
            max_token_ttl: Duration::from_hours(24),
            token_gc_threshold: Duration::from_hours(1),
        }
    }
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self { round_interval: Duration::from_secs(60), overdue_after: Duration::from_secs(30) }
    }
}

/// Nomad's defaults.
impl Default for GcConfig {
    fn default() -> Self {
        Self {
            interval: Duration::from_mins(5),
            job_threshold: Duration::from_hours(4),
            eval_threshold: Duration::from_hours(1),
            batch_eval_threshold: Duration::from_hours(24),
            node_threshold: Duration::from_hours(24),
            deployment_threshold: Duration::from_hours(1),
        }
    }
}
