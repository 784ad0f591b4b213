//! The settings of a [`Core`](crate::Core).

use std::num::NonZeroU32;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub heartbeat_interval: Duration,
    /// How overdue a heartbeat may be. A node is down after the interval plus this of silence.
    pub heartbeat_grace: Duration,
    /// How many allocations a new leader is trusted to send to their nodes again in a second.
    pub resend_rate: NonZeroU32,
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

impl Config {
    /// How long a new leader waits for its nodes. They all register at once, and each is sent its
    /// whole assignment, so in a large cluster the last waits longer than a heartbeat may be late.
    pub(crate) fn takeover_grace(&self, allocations: usize) -> Duration {
        let queue = Duration::from_secs(allocations as u64 / u64::from(self.resend_rate.get()));
        self.heartbeat_interval + self.heartbeat_grace + queue
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(5),
            heartbeat_grace: Duration::from_secs(15),
            resend_rate: const { NonZeroU32::new(10_000).unwrap() },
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
