//! How much of what a seat needs its job's deployment allows, as things stand.

use std::sync::Arc;

use model::{Deployment, DeploymentStatus, GroupName, Job, Membership, Part, Rollout, StopReason};

use crate::{Decision, Position, Scheduler, Seat, Snapshot, Tally, is_seated};

/// What keeps a seat from the current version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// As many instances are down as `max_parallel` allows.
    Turn,
    Promotion,
    Paused,
    Failed,
}

impl Scheduler {
    /// As [`Self::decide`], within what the deployment allows.
    pub fn permit(&mut self, snapshot: &Snapshot, seat: &Seat) -> Decision {
        if let Some(fate) = snapshot.fate_of_canary(seat) {
            return fate;
        }
        let need = self.decide(snapshot, seat);
        if snapshot.takes_over_failure(seat, need) {
            return Decision::Place;
        }
        let places =
            matches!(need, Decision::Place | Decision::Replace(_) | Decision::Reschedule(_));
        let Some((_, rollout)) = snapshot.rollout(&seat.group).filter(|_| places) else {
            return need;
        };
        let Some(gate) = snapshot.halt(seat) else {
            let must_wait = snapshot.takes_a_turn(seat, need) && snapshot.free_turns(seat) == 0;
            return if must_wait { Decision::Wait(Gate::Turn) } else { need };
        };
        if let Some(version) = snapshot.held_version(seat) {
            return match self.decide(&snapshot.with_version(version), seat) {
                Decision::Keep => Decision::Wait(gate),
                upkeep => upkeep,
            };
        }
        // What was begun is kept up. So is the count, unless the version has yet to prove itself.
        let is_upkeep = snapshot.predecessor(seat).is_some()
            || (gate == Gate::Failed && !rollout.awaits_promotion());
        if is_upkeep { need } else { Decision::Wait(gate) }
    }
}

impl<'a> Snapshot<'a> {
    pub fn rollout(&self, group: &GroupName) -> Option<(&'a Deployment, &'a Rollout)> {
        let deployment = self.deployment?;
        Some((deployment, deployment.groups.get(group)?))
    }

    /// The older version that the seat stays on while the deployment does not advance.
    pub fn held_version(&self, seat: &Seat) -> Option<&'a Arc<Job>> {
        self.halt(seat)?;
        let (index, current) = (self.predecessor(seat)?.job_index, self.job?.index);
        self.versions.version(index).filter(|_| index != current)
    }

    #[must_use]
    pub fn with_version(&self, job: &'a Job) -> Self {
        Self { job: Some(job), ..*self }
    }

    /// Whether the decision takes down an instance that runs, which `max_parallel` limits.
    pub fn takes_a_turn(&self, seat: &Seat, decision: Decision) -> bool {
        matches!(decision, Decision::Replace(reason) if reason != StopReason::NodeDown)
            && self.rollout(&seat.group).is_some()
    }

    /// How many more instances like the seat's may be replaced now. Replacing one that is not up
    /// takes nothing more down, so only the deployment's own pace limits that.
    pub fn free_turns(&self, seat: &Seat) -> u32 {
        let Some((deployment, rollout)) = self.rollout(&seat.group) else { return u32::MAX };
        let tallies = &self.roster.tallies;
        let mut down = tallies.get(deployment.id, &seat.group, Tally::Down);
        if self.roster.latest(seat).is_none_or(|alloc| alloc.is_up()) {
            down += tallies.down_outside(deployment.id, &seat.group);
        }
        rollout.policy.max_parallel.saturating_sub(down)
    }

    /// The part that the seat's next allocation has in the deployment, if it has one.
    pub fn enrolment(&self, seat: &Seat) -> Option<Membership> {
        let (deployment, rollout) = self.rollout(&seat.group)?;
        let predecessor = self.predecessor(seat);
        // Those that a deployment had to pass over still go at its pace.
        let is_straggler = deployment.status == DeploymentStatus::Successful
            && rollout.policy.check.is_some()
            && predecessor.is_some_and(|alloc| alloc.job_index != deployment.job_index);
        let succeeds_canary = rollout.awaits_promotion()
            && predecessor.is_some_and(|it| it.is_canary() && it.job_index == deployment.job_index);
        let is_canary = matches!(seat.position, Position::Canary(_))
            || succeeds_canary
            || self.is_next_canary(seat);
        let part = if is_canary { Part::Canary } else { Part::Instance };
        let member = Membership { id: deployment.id, part, was_up: false, ruling: None };
        (deployment.status.is_active() || is_straggler).then_some(member)
    }

    /// How many canaries the group is to run beside its instances.
    pub(crate) fn canary_seats(&self, group: &GroupName) -> u32 {
        match self.rollout(group) {
            Some((it, rollout)) if it.status.is_active() && !rollout.is_promoted => {
                rollout.canaries
            }
            _ => 0,
        }
    }

    /// Whether the seat's instance failed on an earlier version, and is to have the deployment's at
    /// once. It counts as down only from then, so each new version would otherwise take one more
    /// down. One that has used up its reschedules stays down, if it ever was healthy.
    fn takes_over_failure(&self, seat: &Seat, need: Decision) -> bool {
        let Some(((deployment, _), last)) = self.rollout(&seat.group).zip(self.predecessor(seat))
        else {
            return false;
        };
        let never_worked = || {
            (is_seated(last) && !last.holds_resources() && last.is_healthy() == Some(false))
                && matches!(seat.position, Position::Instance(_))
                && !self.stays_vacant(seat)
        };
        (matches!(need, Decision::Reschedule(_)) || (need == Decision::Keep && never_worked()))
            && last.job_index != deployment.job_index
            && deployment.status.is_active()
            && self.halt(seat).is_none()
    }

    fn halt(&self, seat: &Seat) -> Option<Gate> {
        let (deployment, rollout) = self.rollout(&seat.group)?;
        let is_canary =
            || matches!(seat.position, Position::Canary(_)) || self.is_next_canary(seat);
        match deployment.status {
            DeploymentStatus::Paused => Some(Gate::Paused),
            DeploymentStatus::Failed { .. } => Some(Gate::Failed),
            _ if rollout.awaits_promotion() && !is_canary() => Some(Gate::Promotion),
            _ => None,
        }
    }

    /// A job that runs on every node has no room for two on one, so its canaries replace.
    fn is_next_canary(&self, seat: &Seat) -> bool {
        let Some((deployment, _)) = self.rollout(&seat.group) else { return false };
        let placed = self.roster.tallies.get(deployment.id, &seat.group, Tally::Canary);
        matches!(seat.position, Position::Node(_))
            && placed < self.canary_seats(&seat.group)
            && self.predecessor(seat).is_some_and(|alloc| alloc.is_wanted())
    }

    fn fate_of_canary(&self, seat: &Seat) -> Option<Decision> {
        let canary = self.roster.latest(seat).filter(|it| it.is_canary() && is_seated(it))?;
        let own = self.rollout(&seat.group).filter(|(it, _)| it.job_index == canary.job_index);
        if own.is_some_and(|(_, rollout)| rollout.is_promoted) && canary.holds_resources() {
            return Some(Decision::Promote);
        }
        let is_spare = matches!(seat.position, Position::Canary(_))
            && self.is_of_this_run(canary)
            && !(own.is_some() && self.asks_for(seat));
        is_spare.then_some(Decision::Stop(StopReason::CanaryDropped))
    }
}
