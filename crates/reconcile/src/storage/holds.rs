//! How long the node may keep each volume, from the claims that the server has granted on it.

use std::collections::BTreeMap;

use model::protocol::Permit;
use model::{AllocId, ClaimPhase, Lease, Uptime, VolumeHandle};

use super::claim::Claim;
use super::volume::Volume;
use super::{Level, Storage, VolumeWait};
use crate::Tenure;

#[derive(Debug, Default)]
pub(crate) struct Holds {
    by_volume: BTreeMap<VolumeHandle, Hold>,
    pub has_changed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Hold {
    Unlimited,
    Leased { longest: Lease, since: Option<Uptime> },
    Revoked,
}

impl Holds {
    pub(super) fn set(&mut self, handle: &VolumeHandle, hold: Option<Hold>) {
        let old = match hold {
            Some(hold) => self.by_volume.insert(handle.clone(), hold),
            None => self.by_volume.remove(handle),
        };
        self.has_changed |= old != hold;
    }

    pub fn leases(&self) -> impl Iterator<Item = Lease> {
        self.by_volume.values().filter_map(|hold| match hold {
            Hold::Leased { longest, .. } => Some(*longest),
            Hold::Unlimited | Hold::Revoked => None,
        })
    }

    pub fn tenures(&self, renewed_at: Option<Uptime>) -> BTreeMap<VolumeHandle, Tenure> {
        let tenure = |hold: &Hold| match *hold {
            Hold::Unlimited => Some(Tenure::Unlimited),
            Hold::Leased { longest, since } => {
                Some(Tenure::Until(renewed_at.max(since)? + longest.until_shut_down()))
            }
            Hold::Revoked => Some(Tenure::Revoked),
        };
        self.by_volume.iter().filter_map(|(id, hold)| Some((id.clone(), tenure(hold)?))).collect()
    }
}

impl Claim {
    /// Whether the server keeps the volume here for it.
    fn counts(&self) -> bool {
        matches!(self.permit, Some(Permit::Granted(_)))
            && self.told.as_ref().is_none_or(|told| told.phase != ClaimPhase::Released)
    }
}

impl Volume {
    pub(super) fn hold(&self) -> Option<Hold> {
        if self.is_revoked {
            return Some(Hold::Revoked);
        }
        let mut leases = self.claims.values().filter(|it| it.counts()).map(|claim| claim.lease);
        let longer = |left: Option<Lease>, right: Option<Lease>| {
            Some(std::cmp::max_by_key(left?, right?, |lease| lease.until_killed()))
        };
        let first = leases.next()?;
        Some(match leases.fold(first, longer) {
            Some(longest) => Hold::Leased { longest, since: self.unleased_until },
            None => Hold::Unlimited,
        })
    }

    /// What was mounted under a claim that has been taken away is never used again.
    pub(super) fn follow_revocation(&mut self) {
        if self.holds_nothing() {
            self.is_revoked = false;
        } else if self.is_revoked && self.stage != Level::Down && self.under_way.is_none() {
            self.condemn_stage();
        }
    }
}

impl Storage {
    /// For an allocation that the server lists as stopped or ended. The claims of one that has
    /// ended may just have been released, so a volume that others use is then left alone.
    pub fn revoke_unlisted(&mut self, alloc: AllocId, has_ended: bool) {
        let unlisted =
            self.unlisted_claims(alloc).map(|(id, handle, _)| (id.clone(), handle.clone()));
        for (id, handle) in unlisted.collect::<Vec<_>>() {
            let Some(volume) = self.volumes.get_mut(&handle) else { continue };
            let Some(claim) = volume.claims.get(&id).filter(|it| !it.tag.is_named()) else {
                continue;
            };
            let is_stale = match volume.claims.values().any(Claim::counts) {
                true => !has_ended && claim.level != Level::Down,
                false => !volume.holds_nothing(),
            };
            if is_stale && !volume.is_revoked {
                volume.is_revoked = true;
                self.dirty.insert(handle);
            }
        }
    }

    /// Whether the allocation has a claim that is yet to be released, and in no trouble.
    pub fn has_release_ahead(&self, alloc: AllocId) -> bool {
        use VolumeWait::{Holder, Plugin, Refused, Retry, Slow};
        self.claims_of(alloc).any(|(_, claim)| {
            let is_held_up = matches!(
                claim.wait,
                Some(Plugin { .. } | Retry { .. } | Refused { .. } | Slow(_) | Holder(_))
            );
            !claim.is_released && !is_held_up
        })
    }
}
