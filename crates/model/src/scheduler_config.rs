//! The cluster's settings for placement, which an operator can change while it runs.

use serde::{Deserialize, Serialize};

use crate::{JobKind, Stamps};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulerConfig {
    pub algorithm: Algorithm,
    pub preemption: Preemption,
}

/// The settings as they are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulerRecord {
    pub config: SchedulerConfig,
    pub stamps: Stamps,
}

/// Whether a fuller node scores higher or lower.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    #[default]
    Binpack,
    Spread,
}

impl Algorithm {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Binpack, Self::Spread].into_iter().find(|algorithm| algorithm.name() == name)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Binpack => "binpack",
            Self::Spread => "spread",
        }
    }
}

/// The kinds of job that may preempt others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preemption {
    pub service: bool,
    pub batch: bool,
    pub system: bool,
    pub sysbatch: bool,
}

/// Nomad's default.
impl Default for Preemption {
    fn default() -> Self {
        Self { service: false, batch: false, system: true, sysbatch: false }
    }
}

impl Preemption {
    pub const fn is_open_to(self, kind: JobKind) -> bool {
        match kind {
            JobKind::Service => self.service,
            JobKind::Batch => self.batch,
            JobKind::System => self.system,
            JobKind::Sysbatch => self.sysbatch,
        }
    }
}
