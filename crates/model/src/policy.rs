//! What a job asks for when things end, and for what its tasks print.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a node restarts a task in place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartPolicy {
    /// Restarts allowed in each `interval`.
    pub attempts: u32,
    pub interval: Duration,
    pub delay: Duration,
    pub mode: RestartMode,
    /// Whether a restart also renders anew the templates that are rendered `once`.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub render_templates: bool,
}

/// What happens once an interval's attempts are spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RestartMode {
    Fail,
    /// Wait for the next interval.
    Delay,
}

/// How the server replaces an allocation that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReschedulePolicy {
    pub limit: RescheduleLimit,
    pub delay: Duration,
    pub backoff: Backoff,
    pub max_delay: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RescheduleLimit {
    Unlimited,
    Within { attempts: u32, interval: Duration },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backoff {
    Constant,
    Exponential,
    Fibonacci,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPolicy {
    pub max_files: u32,
    pub max_file_mb: u32,
    pub disabled: bool,
}
