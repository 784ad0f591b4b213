//! What runs out while a node is down: its leases, and the time that `lost_after` allows.
//!
//! A node renews a lease from before it sent a request, and the server counts from after it took the
//! last one. A new leader cannot know when that was, so it counts from when it took the lead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::{Allocation, Node, NodeId, Stop, StopReason, Uptime, VolumeKey};

use super::Core;
use crate::stored::Record;

#[derive(Default)]
pub(super) struct Silences {
    /// For each down node, a time after which no server has renewed anything for it.
    since: BTreeMap<NodeId, Uptime>,
    timers: BTreeSet<(Uptime, NodeId)>,
}

impl Silences {
    pub fn next_timer(&self) -> Option<Uptime> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub fn end(&mut self, node: NodeId) {
        self.since.remove(&node);
    }

    pub fn look_at(&mut self, node: NodeId, at: Uptime) {
        if self.since.contains_key(&node) {
            self.timers.insert((at, node));
        }
    }
}

impl Core {
    /// For a node that is down, and has not been heard for at least `lasted`.
    pub(super) fn begin_silence(&mut self, id: NodeId, lasted: Duration) {
        self.silences.since.insert(id, self.now.uptime - lasted);
        self.silences.look_at(id, self.now.uptime);
        let state = self.state();
        let has_leases = state.holders(id).any(|alloc| state.binding_lease(alloc).is_some())
            || state.node_claims(id).any(|claim| state.claim_lease(claim).is_some());
        let leases_count_from = has_leases.then_some(self.now.wall - lasted);
        let node = state.node(id).filter(|node| node.leases_count_from != leases_count_from);
        if let Some(node) = node.map(|node| Node::clone(node)) {
            let mut step = self.step(1);
            let stamps = step.modified(node.stamps);
            step.put(Record::Node(Arc::new(Node { leases_count_from, stamps, ..node })));
        }
    }

    pub(super) fn tend_silences(&mut self, mut budget: usize) {
        while budget > 0
            && self.silences.next_timer().is_some_and(|due| due <= self.now.uptime)
            && let Some((_, node)) = self.silences.timers.pop_first()
        {
            let Some(&since) = self.silences.since.get(&node) else { continue };
            let state = self.state().clone();
            for alloc in state.holders(node) {
                self.expire_lease(alloc, since);
                self.expire_standby(alloc);
                budget = budget.saturating_sub(1);
            }
            for volume in state.node_volumes(node) {
                self.expire_claims(&volume.spec.key, node, since);
            }
        }
    }

    /// If not yet, the node is looked at again then.
    fn has_come(&mut self, due: Uptime, node: NodeId) -> bool {
        if self.now.uptime < due {
            self.silences.look_at(node, due);
        }
        due <= self.now.uptime
    }

    fn expire_lease(&mut self, alloc: &Allocation, since: Uptime) {
        let state = self.state();
        let lease = state.binding_lease(alloc).filter(|_| !state.awaits_its_node(alloc));
        if lease.is_some_and(|lease| self.has_come(since + lease.until_given_up(), alloc.node)) {
            self.give_up(alloc, StopReason::LeaseExpired, true);
        }
    }

    fn expire_standby(&mut self, alloc: &Allocation) {
        let Some(lost_at) = self.state().lost_at(alloc) else { return };
        if self.has_come(self.now.uptime + lost_at.since(self.now.wall), alloc.node) {
            self.give_up(alloc, StopReason::NodeDown, false);
        }
    }

    fn give_up(&mut self, alloc: &Allocation, reason: StopReason, skip_shutdown_delay: bool) {
        self.order_stop(alloc, Stop { reason, skip_shutdown_delay });
        self.agenda.review_allocation(self.journal.state(), alloc, Some(alloc.node));
    }

    fn expire_claims(&mut self, volume: &VolumeKey, node: NodeId, since: Uptime) {
        let wait = self.state().wait_to_move(volume, node);
        if wait.is_some_and(|wait| self.has_come(since + wait, node)) {
            self.evict(node, Some(volume));
        }
    }

    /// The allocation has ended or been given up, so those that waited for its lease can start.
    pub(super) fn send_successors(&mut self, alloc: &Allocation) {
        self.make_way(alloc);
        let state = self.state();
        if state.lease_of(alloc).is_some() {
            let is_later = |it: &&Arc<Allocation>| it.is_wanted() && it.node != alloc.node;
            let successors = Vec::from_iter(state.seat_mates(alloc).filter(is_later).cloned());
            successors.iter().for_each(|successor| self.announce(successor));
        }
    }
}
