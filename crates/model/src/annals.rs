//! What is noted about a job beside its versions, which never change.

use serde::{Deserialize, Serialize};

use crate::{JobKey, ScalingEvent, Timestamp};

/// It goes when the job is purged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annals {
    pub job: JobKey,
    pub tags: Vec<VersionTag>,
    /// Newest first.
    pub scaling: Vec<ScalingEvent>,
}

/// A name for one version, which keeps it from being collected. A version has at most one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionTag {
    pub name: String,
    pub description: String,
    pub version: u64,
    pub at: Timestamp,
}
