//! Chooses a volume's next step, and says what each of its claims waits for.

use std::time::Duration;

use model::protocol::Permit;
use model::{AllocId, ClaimId, Sharing, Uptime};

use super::backoff::Backoff;
use super::claim::{Claim, Need, Presence};
use super::tally::Tally;
use super::volume::Volume;
use super::{Level, Plugin, VolumeAction, VolumeWait};
use crate::StepKind;
use crate::journal::{Durability, Journal};

/// A call that takes longer is worth telling people of.
const SLOW_AFTER: Duration = Duration::from_secs(2);

/// What planning one volume needs to know of the rest of the node.
pub(super) struct Around<'a> {
    pub plugin: Result<Plugin, VolumeWait>,
    pub journal: &'a Journal,
    /// A controller on this node is being called about it.
    pub has_errand: bool,
    pub now: Uptime,
}

#[derive(Default)]
pub(super) struct Plan {
    pub action: Option<VolumeAction>,
    pub wake_at: Option<Uptime>,
}

/// What a claim has to know of the others. It is gathered once, so that a plan is linear in them.
struct Census<'a> {
    holders: usize,
    /// Of those that are not down, two for each way of sharing, since one may be the asker.
    some_holders: Vec<(&'a ClaimId, &'a Claim)>,
    falling: Option<AllocId>,
    /// A claim that keeps the server from detaching the volume, and that is still to be released.
    is_covered: bool,
    is_awaited: bool,
}

impl Volume {
    fn census(&self) -> Census<'_> {
        let holders = || self.claims.iter().filter(|(_, claim)| claim.level != Level::Down);
        let granted = || self.claims.values().filter(|claim| claim.terms().is_some());
        Census {
            holders: holders().count(),
            some_holders: (Sharing::ALL.into_iter())
                .flat_map(|way| holders().filter(move |(_, it)| it.tag.sharing == way).take(2))
                .collect(),
            falling: holders().find(|(_, claim)| claim.must_fall()).map(|(id, _)| id.alloc),
            is_covered: granted().any(|claim| claim.level != Level::Down || !claim.is_over()),
            is_awaited: granted().any(|claim| claim.user.need == Need::Mount),
        }
    }

    /// Works out what each claim waits for, and hands out the first step that can be taken.
    pub fn plan(&mut self, around: &Around) -> Plan {
        for claim in self.claims.values_mut() {
            claim.is_checked &= claim.user.need == Need::Mount;
            // It would keep the stage up, and its permit may wait for a stray's part in that to end.
            if claim.level == Level::Rising && matches!(claim.permit, Some(Permit::Suspended(_))) {
                claim.level = Level::Falling;
            }
        }
        self.is_checked &= self.claims.values().any(|claim| claim.user.need == Need::Mount);
        let mut plan = Plan::default();
        let census = self.census();
        let wait = self.drive_stage(&census, around, &mut plan);
        let outcomes = self.claims.iter().map(|(id, claim)| {
            let is_released = self.is_released(claim, &census);
            let wait = match self.drive_claim(id, claim, &census, around, &mut plan) {
                _ if is_released => Some(VolumeWait::Confirmation),
                None if claim.is_over()
                    || (claim.user.need == Need::Mount && !claim.is_ready()) =>
                {
                    let holder = census.some_holders.first().map(|(id, _)| id.alloc);
                    let own = wait.clone().or(holder.map(VolumeWait::Holder));
                    own.or(Some(VolumeWait::Step(StepKind::Unstage)))
                }
                wait => wait,
            };
            (is_released, wait)
        });
        let outcomes: Vec<_> = outcomes.collect();
        for (claim, outcome) in self.claims.values_mut().zip(outcomes) {
            (claim.is_released, claim.wait) = outcome;
        }
        self.wait = wait;
        if let Some(action) = &plan.action {
            self.began(action, around.now);
        }
        let slow_at = self.under_way.map(|(_, since)| since + SLOW_AFTER);
        plan.wake_by(slow_at.filter(|at| around.now < *at));
        plan
    }

    fn is_released(&self, claim: &Claim, census: &Census) -> bool {
        let was_never_granted = matches!(claim.permit, Some(Permit::Withheld(_))) && !claim.is_owed;
        claim.is_over()
            && claim.level == Level::Down
            && !self.is_unseen
            && (self.stage == Level::Down || census.is_covered || was_never_granted)
    }

    /// The steps that no one claim asks for: a first look, and an unstage.
    fn drive_stage(&self, census: &Census, around: &Around, plan: &mut Plan) -> Option<VolumeWait> {
        if self.is_unseen {
            return Some(self.look(around, plan));
        }
        let is_unused = census.holders == 0 && (self.stage == Level::Falling || !census.is_awaited);
        (self.stage != Level::Down && is_unused).then(|| {
            let terms = self.claims.values().find_map(Claim::terms).cloned();
            let unstage = |plugin| VolumeAction::Unstage(plugin, terms);
            self.call(StepKind::Unstage, &self.backoff, around, plan, unstage)
        })
    }

    /// `None` if there is nothing to do for it, or only what [`Self::drive_stage`] does.
    fn drive_claim(
        &self,
        id: &ClaimId,
        claim: &Claim,
        census: &Census,
        around: &Around,
        plan: &mut Plan,
    ) -> Option<VolumeWait> {
        if self.is_unseen {
            return None;
        }
        if claim.must_fall() {
            if claim.user.presence != Presence::Gone {
                return Some(VolumeWait::Processes);
            }
            let unpublish = |plugin| VolumeAction::Unpublish {
                plugin,
                claim: id.clone(),
                tag: claim.tag.clone(),
                terms: claim.terms().cloned(),
                is_repeat: !claim.tally.is_surely_counted(),
                is_shared: census.holders > 1,
            };
            return Some(self.call(
                StepKind::Unpublish,
                &claim.unpublishing,
                around,
                plan,
                unpublish,
            ));
        }
        match (claim.user.need, claim.level) {
            (Need::Mount, Level::Up) if !claim.is_checked => Some(self.look(around, plan)),
            (Need::Mount | Need::Keep, Level::Up) => self.grow(id, claim, around, plan),
            (Need::Mount, _) => self.raise(id, claim, census, around, plan),
            _ => None,
        }
    }

    fn raise(
        &self,
        id: &ClaimId,
        claim: &Claim,
        census: &Census,
        around: &Around,
        plan: &mut Plan,
    ) -> Option<VolumeWait> {
        let terms = match (claim.terms(), &claim.permit) {
            (Some(terms), _) => terms.clone(),
            (_, Some(Permit::Withheld(reason))) => return Some(VolumeWait::Permit(reason.clone())),
            (_, Some(Permit::Suspended(reason))) => {
                return Some(VolumeWait::Permit(Some(reason.clone())));
            }
            _ => return Some(VolumeWait::Server),
        };
        // The server keeps its own claims apart. It knows of no orphan's, and of no named volume's.
        let rival = census.some_holders.iter().find(|(other_id, other)| {
            *other_id != id && claim.tag.sharing.excludes(other.tag.sharing)
        });
        if let Some(holder) = rival.map(|(other, _)| other.alloc).or(census.falling) {
            return Some(VolumeWait::Holder(holder));
        }
        match around.journal.debt_durability(id) {
            Durability::Saved => {}
            Durability::Pending => return Some(VolumeWait::Ledger),
            Durability::Failing(error) => return Some(VolumeWait::LedgerFailing(error)),
        }
        match self.stage {
            _ if self.is_revoked => None,
            Level::Falling if census.holders == 0 => None,
            // From a stage that is gone, a plugin could publish the empty directory beneath it.
            Level::Up if !self.is_checked => {
                let look = self.look(around, plan);
                claim.publishing.wait(StepKind::Publish).or(Some(look))
            }
            Level::Up => {
                let publish = |plugin| VolumeAction::Publish {
                    plugin,
                    claim: id.clone(),
                    tag: claim.tag.clone(),
                    terms,
                    is_repeat: claim.tally != Tally::Uncounted,
                };
                Some(self.call(StepKind::Publish, &claim.publishing, around, plan, publish))
            }
            _ => {
                let stage = |plugin| VolumeAction::Stage(plugin, terms);
                Some(self.call(StepKind::Stage, &self.staging, around, plan, stage))
            }
        }
    }

    fn grow(
        &self,
        id: &ClaimId,
        claim: &Claim,
        around: &Around,
        plan: &mut Plan,
    ) -> Option<VolumeWait> {
        let terms = claim.terms().filter(|terms| terms.grow_to > self.grown_to)?.clone();
        let grow = |plugin| VolumeAction::Grow { plugin, claim: id.clone(), terms };
        Some(self.call(StepKind::Grow, &self.growth, around, plan, grow))
    }

    fn look(&self, around: &Around, plan: &mut Plan) -> VolumeWait {
        self.offer(VolumeAction::Look, &self.backoff, around.now, plan)
    }

    fn call(
        &self,
        step: StepKind,
        backoff: &Backoff,
        around: &Around,
        plan: &mut Plan,
        action: impl FnOnce(Plugin) -> VolumeAction,
    ) -> VolumeWait {
        match &around.plugin {
            Err(wait) => wait.clone(),
            Ok(_) if around.has_errand => {
                backoff.wait(step).unwrap_or(VolumeWait::Slow(StepKind::Errand))
            }
            Ok(plugin) => self.offer(action(plugin.clone()), backoff, around.now, plan),
        }
    }

    /// Takes the step if it has rested, and no other is under way.
    fn offer(
        &self,
        action: VolumeAction,
        backoff: &Backoff,
        now: Uptime,
        plan: &mut Plan,
    ) -> VolumeWait {
        let step = action.kind();
        match (self.under_way, backoff.check(step, now)) {
            (Some(_), _) => {}
            (None, Ok(())) => drop(plan.action.get_or_insert(action)),
            (None, Err(until)) => plan.wake_by(until),
        }
        backoff.wait(step).unwrap_or(match self.under_way {
            Some((step, since)) if since + SLOW_AFTER <= now => VolumeWait::Slow(step),
            _ => VolumeWait::Step(step),
        })
    }
}

impl Plan {
    fn wake_by(&mut self, time: Option<Uptime>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}
