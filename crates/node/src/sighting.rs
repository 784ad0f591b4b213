//! What an audit finds on the host.

use model::call::HoldingKind;
use model::{AllocId, AttemptId, ClaimId, FixtureId, VolumeHandle};

/// One thing on the host, and whose it says it is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sighting {
    pub owner: Owner,
    pub kind: HoldingKind,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Owner {
    Agent,
    Alloc(AllocId),
    Attempt(AttemptId),
    Fixture(FixtureId),
    Volume(VolumeHandle),
    Claim(ClaimId),
    Nobody,
}
