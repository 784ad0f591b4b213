//! The bounds within which a group may be scaled, and the record of its scaling.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{EvalId, GroupName, Index, JobKey, Timestamp};

/// A group's `scaling` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scaling {
    pub min: u32,
    pub max: u32,
    /// Like `policy`, this is only kept for an autoscaler to read.
    pub enabled: bool,
    /// A JSON object.
    pub policy: String,
}

impl Scaling {
    /// The id of a group's policy. It is derived, so it is the same in every version.
    pub fn id(job: &JobKey, group: &str) -> String {
        let digest = Sha256::digest([job.namespace.as_str(), job.id.as_str(), group].join("\0"));
        Uuid::from_bytes(std::array::from_fn(|at| digest[at])).to_string()
    }
}

/// A change of a group's count, or an autoscaler's word on why it made none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScalingEvent {
    pub group: GroupName,
    pub count: Option<u32>,
    pub previous_count: u32,
    pub note: ScalingNote,
    pub eval: Option<EvalId>,
    pub index: Index,
    pub at: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScalingNote {
    pub message: String,
    pub is_error: bool,
    /// A JSON object.
    pub meta: Option<String>,
}
