//! Running counts of how a job's allocations stand in their deployments.

use model::{Allocation, DeploymentId, GroupName};

use crate::{Counts, Position, Seat, Sign};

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

    pub(crate) fn count(&mut self, alloc: &Allocation, seat: &Seat, sign: Sign) {
        let is_seated = alloc.stop.is_none() && alloc.next.is_none();
        let is_present = is_seated && !alloc.silent;
        let is_instance = is_present && !matches!(seat.position, Position::Canary(_));
        let id = alloc.deployment.map(|member| member.id);
        if is_instance && alloc.holds_resources() && !alloc.is_up() {
            self.not_up.count((seat.group.clone(), id), sign);
        }
        let Some(id) = id else { return };
        let is_well = alloc.holds_resources() && alloc.is_healthy() == Some(true);
        for (tally, applies) in [
            (Tally::Placed, true),
            (Tally::Healthy, is_seated && is_well),
            (Tally::Unhealthy, alloc.is_healthy() == Some(false)),
            (Tally::Unsettled, is_present && !is_well),
            (Tally::Down, is_instance && !alloc.is_up()),
            (Tally::Canary, is_present && alloc.is_canary()),
            (Tally::HealthyCanary, is_present && alloc.is_canary() && is_well),
        ] {
            if applies {
                self.members.count((id, seat.group.clone(), tally), sign);
            }
        }
    }
}
