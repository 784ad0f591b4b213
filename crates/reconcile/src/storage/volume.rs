//! One volume on the node: staged once, published once for each claim, one call at a time.
//!
//! ```text
//!  Down ──▶ Rising ──▶ Up ──▶ Falling ──▶ Down
//!              └─────────────────▲
//! ```
//!
//! The stage and each claim go round this way only. A call that failed or timed out may have
//! happened, so it leaves the level in between, and an undoing that has begun is always finished.

use std::collections::BTreeMap;

use model::{AllocId, ClaimId, ClaimPhase, ClaimStatus, Uptime};

use super::backoff::Backoff;
use super::claim::{Claim, Need};
use super::{Level, VolumeAction, VolumeSeen, VolumeWait};
use crate::{StepKind, StepResult};

#[derive(Debug, Default)]
pub(super) struct Volume {
    pub stage: Level,
    /// The stage has been made or seen since a task came to wait for it, and no publish has failed.
    pub is_checked: bool,
    pub claims: BTreeMap<ClaimId, Claim>,
    /// It has marks that have not been read.
    pub is_unseen: bool,
    /// The ledger had a debt on it when the agent started.
    pub was_on_ledger: bool,
    pub under_way: Option<(StepKind, Uptime)>,
    /// Of its looks, and of its unstaging.
    pub backoff: Backoff,
    /// Apart, so that taking it down between two tries does not cut the pause short.
    pub staging: Backoff,
    pub growth: Backoff,
    pub grown_to: u64,
    /// When it last had a user with no lease. The server hears so later, and counts from then.
    pub unleased_until: Option<Uptime>,
    /// Its claims were taken away, and what was mounted under them is not yet gone.
    pub is_revoked: bool,
    /// What its stage waits for.
    pub wait: Option<VolumeWait>,
}

impl Volume {
    pub fn holds_nothing(&self) -> bool {
        let is_idle = !self.is_unseen && self.under_way.is_none();
        is_idle && self.stage == Level::Down && self.holder().is_none()
    }

    pub fn holder(&self) -> Option<AllocId> {
        self.claims.iter().find(|(_, claim)| claim.level != Level::Down).map(|(id, _)| id.alloc)
    }

    /// Takes a claim to be mounted, though no mark says so. A look may yet say better.
    pub fn suspect(&mut self, id: &ClaimId) {
        if let Some(claim) = self.claims.get_mut(id) {
            claim.find_at(Level::Falling);
        }
        if self.stage == Level::Down {
            self.stage = Level::Falling;
        }
    }

    pub fn hurry(&mut self) {
        self.backoff.hurry();
        self.staging.hurry();
        self.growth.hurry();
        for claim in self.claims.values_mut() {
            claim.publishing.hurry();
            claim.unpublishing.hurry();
        }
    }

    pub fn began(&mut self, action: &VolumeAction, now: Uptime) {
        self.under_way = Some((action.kind(), now));
        match action {
            VolumeAction::Stage(..) => self.stage = Level::Rising,
            VolumeAction::Unstage(..) => self.stage = Level::Falling,
            VolumeAction::Publish { claim, .. } => self.set_level(claim, Level::Rising),
            VolumeAction::Unpublish { claim, .. } => self.set_level(claim, Level::Falling),
            VolumeAction::Look | VolumeAction::Grow { .. } => {}
        }
    }

    fn set_level(&mut self, id: &ClaimId, level: Level) {
        if let Some(claim) = self.claims.get_mut(id) {
            (claim.level, claim.is_checked) = (level, level == Level::Up);
        }
    }

    pub fn finished(&mut self, action: &VolumeAction, result: StepResult, now: Uptime) {
        self.under_way = None;
        let backoff = match action {
            VolumeAction::Publish { claim, .. } => {
                self.is_checked &= result == StepResult::Done;
                self.claims.get_mut(claim).map(|claim| {
                    claim.tally.published(&result);
                    &mut claim.publishing
                })
            }
            VolumeAction::Unpublish { claim, .. } => self.claims.get_mut(claim).map(|claim| {
                claim.tally.unpublished(&result, now);
                &mut claim.unpublishing
            }),
            VolumeAction::Grow { .. } => Some(&mut self.growth),
            VolumeAction::Stage(..) => Some(&mut self.staging),
            _ => Some(&mut self.backoff),
        };
        if !backoff.is_some_and(|backoff| backoff.finished(action.kind(), &result, now)) {
            // No repeat revives a dead mount.
            match (action, result) {
                (VolumeAction::Stage(..), StepResult::Unfit(_)) => self.condemn_stage(),
                (VolumeAction::Publish { claim, .. }, StepResult::Unfit(_)) => {
                    self.set_level(claim, Level::Falling);
                }
                _ => {}
            }
            return;
        }
        match (action, result) {
            (VolumeAction::Look, StepResult::VolumeSeen(seen)) => self.take_in(seen),
            (VolumeAction::Look, _) => {}
            (VolumeAction::Stage(..), _) => (self.stage, self.is_checked) = (Level::Up, true),
            (VolumeAction::Publish { claim, .. }, _) => self.set_level(claim, Level::Up),
            (VolumeAction::Grow { terms, .. }, _) => self.grown_to = terms.grow_to,
            (VolumeAction::Unpublish { claim, .. }, _) => {
                self.set_level(claim, Level::Down);
                // Whatever harmed a mount may have harmed the stage too, so none is used again.
                if self.holder().is_none() {
                    self.stage = Level::Falling;
                }
            }
            (VolumeAction::Unstage(..), _) => {
                (self.stage, self.grown_to, self.growth) = (Level::Down, 0, Backoff::default());
            }
        }
    }

    /// A mark outranks a suspicion. The lack of one clears nothing.
    fn take_in(&mut self, mut seen: VolumeSeen) {
        let is_first = std::mem::take(&mut self.is_unseen);
        let settle = |known: Level, marked: Level| match (known, marked) {
            (Level::Down, Level::Down) => Level::Down,
            (_, Level::Down) => Level::Falling,
            // An undoing may have failed before it could be marked, or since.
            (Level::Falling, _) if !is_first => Level::Falling,
            _ => marked,
        };
        for (id, claim) in &mut self.claims {
            let marked = seen.claims.remove(id).map_or(Level::Down, |(level, _)| level);
            claim.find_at(settle(claim.level, marked));
            claim.is_checked = claim.level == Level::Up;
        }
        for (id, (level, tag)) in seen.claims {
            self.claims.entry(id).or_insert(Claim::new(tag)).find_at(level);
        }
        self.stage = settle(self.stage, seen.stage);
        if self.stage == Level::Down && self.holder().is_some() {
            self.stage = Level::Falling;
        }
        self.is_checked = true;
        if self.stage == Level::Falling {
            self.condemn_stage();
        }
    }

    /// A publish that is merely in doubt must not keep a broken stage from being taken down.
    pub fn condemn_stage(&mut self) {
        self.stage = Level::Falling;
        let rising = self.claims.values_mut().filter(|claim| claim.level == Level::Rising);
        rising.for_each(|claim| claim.level = Level::Falling);
    }

    /// What the server should know of a claim. `None` while that is not known here.
    pub fn status(&self, claim: &Claim) -> Option<ClaimStatus> {
        let phase = match claim.user.need {
            _ if claim.permit.is_none() || (self.is_unseen && self.backoff.is_clear()) => {
                return None;
            }
            Need::Nothing if claim.is_released => ClaimPhase::Released,
            Need::Nothing | Need::Release => ClaimPhase::Releasing,
            _ if claim.level == Level::Up => ClaimPhase::Mounted,
            _ => ClaimPhase::Pending,
        };
        // The server knows why it withholds a permit.
        let is_news =
            |wait: &&VolumeWait| wait.is_lasting() && !matches!(wait, VolumeWait::Permit(_));
        let trouble = claim.wait.as_ref().or(self.wait.as_ref()).filter(is_news);
        let trouble = trouble.map(ToString::to_string);
        Some(ClaimStatus { phase, trouble, grown_to: self.grown_to })
    }
}
