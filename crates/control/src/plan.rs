//! A dry run of a registration, for `job plan`.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{GroupName, Index, Job, Now, PlacementFailure};

use crate::{Config, Registration, Rejection, State};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The version that would be current.
    pub job: Arc<Job>,
    /// The index of the version that is current now, or zero: what `enforce_index` should be.
    pub job_index: Index,
    pub groups: BTreeMap<GroupName, GroupPlan>,
    pub failures: BTreeMap<GroupName, PlacementFailure>,
}

/// What is asked of a group's instances, whether or not there is room.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupPlan {
    pub place: u32,
    pub stop: u32,
    pub in_place: u32,
    pub destructive: u32,
    pub ignore: u32,
}

/// What a registration would do. It is refused just as the real one would be.
pub fn plan(
    _state: &State,
    _config: &Config,
    _registration: Registration,
    _now: Now,
) -> Result<Plan, Rejection> {
    Err(Rejection::Invalid { place: "plan".into(), reason: "not built yet".into() })
}
