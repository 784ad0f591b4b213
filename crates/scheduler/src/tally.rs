//! Running counts of how a job's allocations stand in their deployments.

use std::sync::Arc;

use model::{Allocation, DeploymentId, GroupName};

use crate::{Counts, Position, Seat, Swap, is_seated};

/// A way in which an allocation can count. One whose node is down counts only as placed, and by its
/// health: it is not the deployment that keeps it from serving.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tally {
    Placed,
    Healthy,
    Unhealthy,
    /// It has its seat, and is either not running or not yet found healthy.
    Unsettled,
    /// It leaves its instance out of service.
    Down,
    Canary,
    HealthyCanary,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tallies {
    members: Counts<(DeploymentId, GroupName, Tally)>,
    /// Instances that have not ended and are not up, by the deployment, if any, that each is of.
    not_up: Counts<(GroupName, Option<DeploymentId>)>,
}

impl Tallies {
    pub fn get(&self, deployment: DeploymentId, group: &GroupName, tally: Tally) -> u32 {
        self.members.get(&(deployment, group.clone(), tally))
    }

    /// The instances that are down, and that the deployment has not yet come to.
    pub(crate) fn down_outside(&self, deployment: DeploymentId, group: &GroupName) -> u32 {
        let counts = self.not_up.starting_at((group.clone(), None));
        let of_group = counts.take_while(|((name, _), _)| name == group);
        of_group.filter(|((_, id), _)| *id != Some(deployment)).map(|(_, count)| count).sum()
    }

    pub(crate) fn count(&mut self, swap: Swap<(&Seat, &Arc<Allocation>)>) {
        let Some((seat, _)) = swap.new.or(swap.old) else { return };
        let marks = swap.filter_map(|(seat, alloc)| Some(Marks::of(alloc, seat)));
        for (id, sign) in marks.moves(|it| it.is_not_up.then_some(it.deployment)) {
            self.not_up.count((seat.group.clone(), id), sign);
        }
        for at in 0..Marks::TALLIES {
            for ((id, tally), sign) in marks.moves(|it| it.deployment.zip(it.tallies[at])) {
                self.members.count((id, seat.group.clone(), tally), sign);
            }
        }
    }
}

/// How one allocation counts.
#[derive(Clone, Copy)]
struct Marks {
    deployment: Option<DeploymentId>,
    is_not_up: bool,
    tallies: [Option<Tally>; Self::TALLIES],
}

impl Marks {
    const TALLIES: usize = 7;

    fn of(alloc: &Allocation, seat: &Seat) -> Self {
        let is_present = is_seated(alloc) && !alloc.silent;
        let is_down = is_present && !matches!(seat.position, Position::Canary(_)) && !alloc.is_up();
        let is_well = alloc.holds_resources() && alloc.is_healthy() == Some(true);
        let tallies = [
            (Tally::Placed, true),
            (Tally::Healthy, is_seated(alloc) && is_well),
            (Tally::Unhealthy, alloc.is_healthy() == Some(false)),
            (Tally::Unsettled, is_present && !is_well),
            (Tally::Down, is_down),
            (Tally::Canary, is_present && alloc.is_canary()),
            (Tally::HealthyCanary, is_present && alloc.is_canary() && is_well),
        ];
        Self {
            deployment: alloc.deployment.map(|member| member.id),
            is_not_up: is_down && alloc.holds_resources(),
            tallies: tallies.map(|(tally, applies)| applies.then_some(tally)),
        }
    }
}
