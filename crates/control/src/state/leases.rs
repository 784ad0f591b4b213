//! What each allocation's `disconnect` block makes it, its successors and its volumes wait for.

use std::sync::Arc;
use std::time::Duration;

use model::{
    Allocation, AttachmentMode, Claim, ClaimId, Group, Lease, NodeId, Stop, Timestamp, VolumeKey,
};

use super::State;

impl State {
    /// In the version that the allocation runs, which is the one that its node goes by.
    pub(crate) fn group_of(&self, alloc: &Allocation) -> Option<&Group> {
        self.version(alloc.job_index)?.spec.group(&alloc.slot.group)
    }

    pub(crate) fn lease_of(&self, alloc: &Allocation) -> Option<Lease> {
        self.group_of(alloc)?.lease()
    }

    /// Its lease, for as long as it may be running under it.
    pub(crate) fn binding_lease(&self, alloc: &Allocation) -> Option<Lease> {
        let may_run = alloc.holds_resources() && !alloc.stop.is_some_and(Stop::is_forfeit);
        self.lease_of(alloc).filter(|_| may_run)
    }

    /// Whether only its node's return, or an operator, ends the wait for it.
    pub(crate) fn awaits_its_node(&self, alloc: &Allocation) -> bool {
        alloc.is_wanted() && self.group_of(alloc).is_some_and(|group| !group.disconnect.replace)
    }

    /// When `lost_after` ends for an allocation whose node is down.
    pub(crate) fn lost_at(&self, alloc: &Allocation) -> Option<Timestamp> {
        let patience = self.group_of(alloc)?.disconnect.lost_after?;
        let is_awaited = alloc.is_wanted() && !self.awaits_its_node(alloc);
        Some(self.node(alloc.node).filter(|_| is_awaited)?.status_changed_at + patience)
    }

    /// Whether the node is down, with an allocation that `lost_after` still waits for.
    pub fn is_disconnected(&self, node: NodeId) -> bool {
        !self.is_ready(node) && self.holders(node).any(|alloc| self.lost_at(alloc).is_some())
    }

    /// Only a file system can be shut down under its users, and a host volume cannot move.
    pub(crate) fn claim_lease(&self, claim: &Claim) -> Option<Lease> {
        let can_move = claim.usage.capability.attachment == AttachmentMode::FileSystem
            && self.volume(&claim.volume)?.host().is_none();
        self.lease_of(self.allocation(claim.id.alloc)?).filter(|_| can_move)
    }

    /// The silence after which the volume leaves the node. `None` if one of its users keeps it there.
    pub(crate) fn wait_to_move(&self, volume: &VolumeKey, node: NodeId) -> Option<Duration> {
        if self.depot().strays(volume).any(|(home, _)| home == node) {
            return None;
        }
        let wait = |claim: &Arc<Claim>| {
            let stays = self.awaits_its_node(self.allocation(claim.id.alloc)?);
            self.claim_lease(claim).filter(|_| !stays).map(Lease::until_given_up)
        };
        let waits: Option<Vec<_>> = self.stock(volume)?.claims_on(node).map(wait).collect();
        waits?.into_iter().max()
    }

    /// All the allocations of its seat, itself too, oldest first.
    pub(crate) fn seat_mates(&self, alloc: &Allocation) -> impl Iterator<Item = &Arc<Allocation>> {
        let both = self.roster(&alloc.slot.job).zip(self.seat(alloc));
        both.into_iter().flat_map(|(roster, seat)| roster.of_seat(&seat))
    }

    /// An earlier copy that may still run under its lease. A node keeps its own copies apart.
    fn leased_predecessor(&self, alloc: &Allocation) -> Option<&Arc<Allocation>> {
        let mut earlier =
            self.seat_mates(alloc).take_while(|it| alloc.is_wanted() && it.id != alloc.id);
        earlier.find(|it| it.node != alloc.node && self.binding_lease(it).is_some())
    }

    /// Whether another node may run a leased copy of it that is from after the restored snapshot.
    pub(crate) fn may_have_twin(&self, alloc: &Allocation) -> bool {
        self.restored_at.is_some()
            && self.binding_lease(alloc).is_some()
            && self.fleet.with_unknown_work().any(|node| node != alloc.node)
    }

    /// Whether its node may not hear of the allocation yet.
    pub(crate) fn is_held_back(&self, alloc: &Allocation) -> bool {
        self.held_back_by(alloc.id).is_some()
            || self.leased_predecessor(alloc).or_else(|| self.in_the_way_of(alloc)).is_some()
    }

    /// The same of a claim, which may have outlasted its allocation.
    pub(crate) fn is_claim_held_back(&self, claim: &ClaimId) -> bool {
        match self.allocation(claim.alloc) {
            Some(alloc) => self.is_held_back(alloc),
            None => self.held_back_by(claim.alloc).is_some(),
        }
    }

    /// What leases and the `disconnect` block have to do with how it stands, in words for people.
    pub fn disconnect_waits(&self, alloc: &Allocation, now: Timestamp) -> Vec<String> {
        let ahead = self.leased_predecessor(alloc).map(|ahead| {
            let (id, node) = (ahead.id.short(), self.name_node(ahead.node));
            format!("waiting for allocation {id} on {node} to end, or for its lease to run out")
        });
        let mut waits = Vec::from_iter(ahead);
        if !self.is_ready(alloc.node) {
            waits.extend(self.silence_wait(alloc, now));
            let claims = self.allocation_claims(alloc.id);
            waits.extend(claims.filter_map(|claim| self.volume_silence_wait(claim, now)));
        }
        waits
    }

    fn silence_wait(&self, alloc: &Allocation, now: Timestamp) -> Option<String> {
        if self.awaits_its_node(alloc) {
            let stop = format!("tentpeg alloc stop {}", alloc.id.short());
            return Some(format!("it has replace = false, so it waits for its node or `{stop}`"));
        }
        if let Some(lost_at) = self.lost_at(alloc) {
            return Some(format!("it is lost in {}, by its lost_after", left(lost_at, now)));
        }
        let from = self.node(alloc.node)?.leases_count_from?;
        let left = left(from + self.binding_lease(alloc)?.until_given_up(), now);
        Some(format!("it is given up in {left}, when its lease has certainly run out"))
    }

    fn volume_silence_wait(&self, claim: &Claim, now: Timestamp) -> Option<String> {
        let id = &claim.volume.id;
        self.volume(&claim.volume).filter(|volume| volume.host().is_none())?;
        let from = self.node(claim.node)?.leases_count_from;
        if let Some((from, wait)) = from.zip(self.wait_to_move(&claim.volume, claim.node)) {
            return Some(format!("volume {id:?} can move in {}", left(from + wait, now)));
        }
        let cause = match self.lease_of(self.allocation(claim.id.alloc)?) {
            None => "its group has no lease (stop_on_client_after)",
            Some(_) if self.claim_lease(claim).is_none() => "no lease covers a block device",
            Some(_) => "one of its users there has no lease, or has replace = false",
        };
        let fence = format!("tentpeg node fence {}", claim.node.short());
        Some(format!(
            "volume {id:?} stays with the node, as {cause}; if that is off, run `{fence}`"
        ))
    }
}

/// In whole seconds, rounded up.
fn left(due: Timestamp, now: Timestamp) -> String {
    format!("{}s", due.since(now).as_millis().div_ceil(1000))
}
