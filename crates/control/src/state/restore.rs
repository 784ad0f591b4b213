//! A state from a snapshot, and what it may not take for granted until its nodes have reported.

use std::sync::Arc;

use model::{
    AllocId, Allocation, Attachment, AttachmentStage, Claim, ClaimPhase, ClaimStatus, Epoch, Index,
    Node, NodeId, NodeStatus, Operation, OperationKind, Stamps, Timestamp, Volume,
};
use scheduler::Use;

use super::{Changed, State};
use crate::stored::{Key, Record, Unheard};

pub(crate) const AWAITS_REATTACHMENT: &str =
    "waiting for the volume to be attached again after the restore";

impl State {
    /// Makes a snapshot's state the successor of `replaced`.
    ///
    /// The store that knew how far the cluster had come may be gone, so the clock vouches for it:
    /// no cluster elects a leader every millisecond, or commits every microsecond. The index must
    /// leap too, since nodes know a job's versions by it.
    #[must_use]
    pub fn restored(mut self, replaced: &Self, now: Timestamp) -> Self {
        let micros = u64::try_from(now.0).unwrap_or(0) / 1000;
        self.epoch = self.epoch.max(replaced.epoch).max(Epoch(micros / 1000));
        self.index = self.index.max(replaced.index).max(Index(micros)).next();
        self.restored_at = Some(self.index);
        let snapshot = self.clone();
        for node in snapshot.nodes(..).map(|node| node.info.id) {
            // A node that was fenced then may have come back since.
            self.delete(&Key::Fence(node));
            self.put(Record::Unheard(Unheard { node }));
            // Its owner may since have given it to another cluster on purpose.
            if snapshot.foreign(node).is_some_and(|foreign| foreign.is_invited) {
                self.delete(&Key::Rejoin(node));
            }
            for claim in snapshot.node_claims(node) {
                let unproven = Claim { status: ClaimStatus::default(), ..Claim::clone(claim) };
                self.put(Record::Claim(Arc::new(unproven)));
            }
        }
        self.await_latecomers(replaced, now);
        self.forget_those_in_line(&snapshot);
        self.skip_launches_until(now);
        self.changed = Changed::default();
        self.assume_all_changed();
        self
    }

    /// A node that joined after the snapshot may hold any volume too. The replaced state knows it
    /// as one of its own or, if that is an empty store's, as one that it refused.
    fn await_latecomers(&mut self, replaced: &Self, now: Timestamp) {
        let (create_index, modify_index) = (self.index, self.index);
        let stamps = Stamps { create_index, modify_index, created_at: now, modified_at: now };
        for node in replaced.nodes(..) {
            let id = node.info.id;
            let home = replaced.foreign(id).map(|foreign| foreign.cluster).or(replaced.cluster);
            if home != self.cluster || replaced.is_fenced(id) || self.node(id).is_some() {
                continue;
            }
            let awaited = Node::new(node.info.clone(), node.secret_hash, NodeStatus::Down, stamps);
            self.put(Record::Node(Arc::new(awaited)));
            self.put(Record::Unheard(Unheard { node: id }));
        }
    }

    /// An allocation that was waiting for a volume or a lease may have it by now, and nothing would
    /// show that. So it counts as placed after the snapshot, and its node reports what it holds.
    fn forget_those_in_line(&mut self, snapshot: &Self) {
        for alloc in snapshot.allocations(..).filter(|alloc| alloc.holds_resources()) {
            let claims = || snapshot.allocation_claims(alloc.id);
            if !snapshot.is_held_back(alloc) && claims().all(|claim| claim.is_granted) {
                continue;
            }
            claims().for_each(|claim| self.delete(&Key::Claim(claim.id.clone())));
            self.unlink(alloc.id);
            self.delete(&Key::Allocation(alloc.id));
        }
    }

    /// Its predecessor stays replaced if it had a successor of its own.
    fn unlink(&mut self, id: AllocId) {
        let Some(&Allocation { previous, next, .. }) = self.allocation(id).map(Arc::as_ref) else {
            return;
        };
        if let Some(before) = previous.and_then(|id| self.allocation(id)) {
            self.put(Record::Allocation(Arc::new(Allocation {
                next,
                ..Allocation::clone(before)
            })));
        }
        if let Some(after) = next.and_then(|id| self.allocation(id)) {
            let after = Allocation { previous, ..Allocation::clone(after) };
            self.put(Record::Allocation(Arc::new(after)));
        }
    }

    /// Whether only the snapshot says that a controller has attached the volume.
    pub(crate) fn is_unproven(&self, attachment: &Attachment) -> bool {
        Some(attachment.stamps.modify_index) < self.restored_at
            && attachment.needs_detach
            && matches!(attachment.stage, AttachmentStage::Attached { .. })
    }

    /// Whether the node has neither reported nor been fenced since a restore.
    pub fn is_unheard(&self, node: NodeId) -> bool {
        self.fleet.unheard.contains(&node)
    }

    /// A node that may have taken the volume after the snapshot was made.
    pub(crate) fn possible_holder(&self, volume: &Volume) -> Option<NodeId> {
        match volume.host() {
            Some(host) => Some(host).filter(|host| self.is_unheard(*host)),
            None => self.fleet.unheard.get_min().copied(),
        }
    }

    pub(crate) fn name_unheard(&self, node: NodeId) -> String {
        let (name, fence) = (self.name_node(node), format!("tentpeg node fence {}", node.short()));
        let cause = if self.restored_at.is_some() { "the restore" } else { "its move" };
        format!("{name} to report after {cause}, or be fenced (`{fence}`)")
    }

    fn is_from_snapshot(&self, stamps: Stamps) -> bool {
        Some(stamps.create_index) < self.restored_at
    }

    /// Whether no call for it can have had its effect. A delete that a snapshot has as waiting may have
    /// been done since, and failing it would bring back a volume that is gone.
    pub(crate) fn is_unbegun(&self, operation: &Operation) -> bool {
        operation.controller.is_none()
            && !(operation.kind == OperationKind::Delete && self.is_from_snapshot(operation.stamps))
    }

    /// Why a grant from the snapshot is not repeated. It is to a node that still has the mount.
    pub(crate) fn doubt_of(&self, claim: &Claim) -> Option<String> {
        if !self.is_from_snapshot(claim.stamps) || claim.status.phase == ClaimPhase::Mounted {
            return None;
        }
        let volume = self.volume(&claim.volume)?;
        if let Some(node) = self.possible_holder(volume) {
            return Some(format!("waiting for {}", self.name_unheard(node)));
        }
        let wanted = Use::of(&claim.usage, claim.node);
        if let Some((node, stray)) = self.depot().conflicting_stray(volume, wanted) {
            return Some(format!("waiting for {}", self.stray_release(node, stray)));
        }
        self.is_unproven(self.attachment(&claim.volume, claim.node)?)
            .then(|| AWAITS_REATTACHMENT.into())
    }

    /// Why an operation could take a volume from a user that the snapshot does not know of.
    pub(crate) fn risk_of(&self, operation: &Operation) -> Option<String> {
        let is_harmful = operation.kind.node().is_some() || operation.kind.removes_volume();
        let key = operation.volume.as_ref().filter(|_| is_harmful)?;
        if let Some(node) = self.possible_holder(self.volume(key)?) {
            return Some(format!("waiting for {}", self.name_unheard(node)));
        }
        let OperationKind::Detach { node } = operation.kind else { return None };
        // One that no controller has been asked for may have been ordered before the node reported.
        let is_blind = operation.controller.is_none() || self.is_from_snapshot(operation.stamps);
        let mut strays = self.depot().strays(key).filter(|_| is_blind);
        let (_, stray) = strays.find(|(home, _)| *home == node)?;
        Some(format!("waiting for {}", self.stray_release(node, stray)))
    }
}
