//! A pass's part in a deployment: seats take their turns, and canaries take their seats.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use model::{
    Allocation, GroupName, HealthPolicy, Job, Membership, Part, Stop, StopReason, Trigger,
};
use scheduler::{Decision, Position, Seat};

use crate::core::pass::Pass;

impl Pass<'_> {
    /// Such a seat is left until all others have been looked at, as only then is it known how many
    /// are down.
    pub fn goes_in_turn(&self, seat: &Seat, decision: Decision) -> bool {
        let snapshot = self.core.state().snapshot(&self.key);
        matches!(decision, Decision::Wait(_))
            || snapshot.is_some_and(|snapshot| snapshot.takes_a_turn(seat, decision))
    }

    /// A vacant seat waits only for a command or a promotion, after which all seats are reviewed.
    pub fn join_line(&mut self, seat: &Seat) {
        if let Some(alloc) = self.latest(seat).filter(|alloc| alloc.is_wanted()) {
            let line = self.backlog.in_line.entry(seat.group.clone()).or_default();
            line.insert((alloc.is_up(), seat.clone()));
        }
    }

    pub fn leave_line(&mut self, seat: &Seat) {
        let Some(line) = self.backlog.in_line.get_mut(&seat.group) else { return };
        for is_up in [false, true] {
            line.remove(&(is_up, seat.clone()));
        }
        if line.is_empty() {
            self.backlog.in_line.remove(&seat.group);
        }
    }

    /// Lets one seat at the head of a line go. Returns whether there was one that may.
    pub fn take_turn(&mut self) -> bool {
        let heads = self.backlog.in_line.values().filter_map(BTreeSet::first);
        let heads: Vec<_> = heads.map(|(_, seat)| seat.clone()).collect();
        for seat in heads {
            let decision = self.decide(&seat);
            if !self.goes_in_turn(&seat, decision) {
                self.leave_line(&seat);
                self.backlog.sorted.insert((Reverse(false), seat));
                return true;
            }
            if matches!(decision, Decision::Replace(_)) && self.has_turn(&seat) {
                self.leave_line(&seat);
                self.find_room(&seat, false);
                return true;
            }
        }
        false
    }

    /// A seat that finds no room uses up a turn, as it is down or may go down at any time.
    fn has_turn(&self, seat: &Seat) -> bool {
        let snapshot = self.core.state().snapshot(&self.key);
        let free = snapshot.map_or(0, |snapshot| snapshot.free_turns(seat)) as usize;
        self.without_room(&seat.group).take(free).count() < free
    }

    /// Not those that wait for a node that is down, nor full nodes that never ran the job.
    fn without_room(&self, group: &GroupName) -> impl Iterator<Item = &Seat> {
        let unplaced = self.backlog.unplaced.get(group).into_iter();
        unplaced.flat_map(|it| it.seats.iter().chain(&it.particular)).filter(|seat| {
            match (self.latest(seat), seat.position) {
                (latest, Position::Node(_)) => latest.is_some_and(|alloc| alloc.is_wanted()),
                (latest, _) => latest.is_none_or(|alloc| !alloc.silent),
            }
        })
    }

    /// The groups with a seat that waits for its turn or for room.
    pub fn unfinished_groups(&self) -> BTreeSet<GroupName> {
        let deployment = self.core.state().active_deployment(&self.key);
        let groups = deployment.into_iter().flat_map(|deployment| deployment.groups.keys());
        let is_unfinished = |group: &&GroupName| {
            self.backlog.in_line.contains_key(*group) || self.without_room(group).next().is_some()
        };
        groups.filter(is_unfinished).cloned().collect()
    }

    pub fn held_version(&self, seat: &Seat) -> Option<Arc<Job>> {
        self.core.state().snapshot(&self.key)?.held_version(seat).cloned()
    }

    /// For the seat's next allocation: its part in the deployment, and what its node judges it by.
    pub fn enrolment(&self, seat: &Seat) -> (Option<Membership>, Option<HealthPolicy>) {
        let Some(snapshot) = self.core.state().snapshot(&self.key) else { return (None, None) };
        let member = snapshot.enrolment(seat);
        let rollout = member.and(snapshot.rollout(&seat.group));
        (member, rollout.and_then(|(_, rollout)| rollout.policy.health()))
    }

    /// What a change is put down to when no command has asked for it.
    pub fn trigger(&self) -> Trigger {
        let is_deploying = self.core.state().active_deployment(&self.key).is_some();
        match self.backlog.node {
            None if is_deploying => Trigger::DeploymentWatcher,
            _ => Trigger::NodeUpdate,
        }
    }

    /// A seat's allocations are ordered by their commits, so no two may come to it in one.
    pub fn keep_order(&mut self, seat: &Seat) {
        if self.latest(seat).is_some_and(|alloc| alloc.seated_at() == self.core.state().index()) {
            self.core.journal.seal();
        }
    }

    /// One that ran beside its instance takes that seat, whose holder is stopped in the same step.
    pub fn promote(&mut self, seat: &Seat, canary: &Allocation) {
        let deployment =
            canary.deployment.map(|it| Membership { part: Part::PromotedCanary, ..it });
        let promoted = Allocation { deployment, ..canary.clone() };
        let Position::Canary(index) = seat.position else {
            self.core.step(1).put_allocation(promoted);
            self.backlog.sorted.insert((Reverse(false), seat.clone()));
            return;
        };
        let instance = Seat { group: seat.group.clone(), position: Position::Instance(index) };
        if self.core.state().snapshot(&self.key).is_some_and(|it| it.is_held(&instance)) {
            return self.stop(canary, StopReason::CanaryDropped);
        }
        self.ensure_evaluation();
        self.keep_order(&instance);
        let holder = self.latest(&instance).filter(|holder| holder.next.is_none());
        let mut step = self.core.step(2);
        let now = step.index();
        step.put_allocation(Allocation { promoted_at: Some(now), ..promoted });
        if let Some(holder) = holder {
            let stop = Stop { reason: StopReason::JobUpdated, skip_shutdown_delay: false };
            let (stop, next) = (holder.stop.or(Some(stop)), Some(canary.id));
            let relieved =
                Allocation { stop, next, order_index: now, ..Allocation::clone(&holder) };
            step.put_allocation(relieved);
            self.relieved(&holder);
        }
        self.backlog.sorted.insert((Reverse(false), instance));
    }
}
