//! The server's half of volumes.
//!
//! A command or a report only records what is wanted, and puts the volume on the [`Docket`]. Tending
//! a volume looks at how its claims, attachments and operations stand, and takes each as far as it
//! can go. So a new leader has only to tend every volume that has anything unfinished.

mod answers;
mod calls;
mod claims;
mod controllers;
mod define;
mod detach;
mod docket;
mod fence;
mod hosts;
mod news;
mod operations;
mod pools;
mod reattach;
mod remove;
mod snapshots;

use std::sync::Arc;
use std::time::Duration;

use model::{Allocation, Attachment, NodeId, Volume, VolumeKey};
use scheduler::Stock;

pub(super) use self::claims::record_claims;
pub(super) use self::docket::Docket;
use self::docket::Lane;
use super::Core;
use crate::journal::Step;
use crate::stored::Record;
use crate::{Rejection, State};

impl Core {
    pub(super) fn resume_storage(&mut self) {
        let state = self.state().clone();
        for stock in state.depot().stocks(..).filter(|stock| is_unfinished(&state, stock)) {
            self.docket.look_at(&stock.volume.spec.key);
        }
        for operation in state.operations(..).filter(|operation| !operation.status.has_ended()) {
            self.docket.add(Lane::of(operation));
            let next = operation.volume.as_ref().and_then(|key| state.next_operation(key));
            let has_turn = next.is_none_or(|next| next.id == operation.id);
            let may_go_on = has_turn && state.risk_of(operation).is_none();
            if let Some(node) = operation.controller.filter(|_| may_go_on) {
                self.send_errand(operation, node);
            }
        }
        for node in state.nodes(..).map(|node| node.info.id) {
            if state.is_fenced(node) {
                self.evict(node, None);
                self.account_for(node);
            }
            if state.is_unheard(node) {
                self.forget_measurements(node);
            }
            self.review_providers(node);
        }
    }

    pub(super) fn tend_storage(&mut self, mut budget: usize) {
        self.docket.wake(self.now.uptime);
        while budget > 0
            && let Some(lane) = self.docket.take_next()
        {
            budget = budget.saturating_sub(self.tend(&lane));
        }
    }

    /// Returns how much work it was.
    fn tend(&mut self, lane: &Lane) -> usize {
        let (work, waits_on) = match lane {
            Lane::Volume(key) => {
                if let Some(operation) = self.state().next_operation(key).cloned() {
                    self.recall_errand(&operation);
                }
                self.tend_pool_volume(key);
                let work = self.tend_claims(key);
                self.run_operations(key);
                let state = self.state();
                let stock = state.stock(key).filter(|stock| is_unfinished(state, stock));
                (work, stock.map(|stock| stock.volume.spec.plugin.clone()))
            }
            Lane::Alone(id) => {
                let operation = self.state().operation(*id).filter(|it| !it.status.has_ended());
                let operation = operation.cloned().inspect(|operation| {
                    self.recall_errand(operation);
                    self.run(operation);
                });
                (0, operation.map(|operation| operation.plugin.clone()))
            }
        };
        self.docket.put_back(lane, waits_on);
        1 + work
    }

    /// Something about the volume has changed that may let a seat have it.
    fn volume_changed(&mut self, key: &VolumeKey) {
        self.docket.look_at(key);
        let host = self.state().volume(key).and_then(|volume| volume.host());
        self.agenda.volume_changed(key, host);
    }

    /// Tells its node of the allocation and its claims, unless they are held back. New claims let
    /// no waiting seat in, but they can change why it waits.
    pub(super) fn announce(&mut self, alloc: &Allocation) {
        self.sessions.order_changed(alloc);
        for claim in self.journal.state().allocation_claims(alloc.id) {
            self.sessions.claim_changed(claim);
            self.agenda.room_on(alloc.node);
        }
        self.holder_changed(alloc);
    }

    /// The allocation has been told to stop, has ended, or has been heard of again.
    pub(super) fn holder_changed(&mut self, alloc: &Allocation) {
        alloc.grant.claims().for_each(|(_, volume)| self.volume_changed(volume));
    }

    /// The node has gone down, come back, been fenced or been removed.
    pub(super) fn node_status_changed(&mut self, node: NodeId) {
        self.docket.look_at_all();
        self.review_providers(node);
        let state = self.state().clone();
        state.node_volumes(node).for_each(|volume| self.volume_changed(&volume.spec.key));
    }

    fn find_volume(&self, key: &VolumeKey) -> Result<Arc<Volume>, Rejection> {
        let volume = self.state().volume(key).cloned();
        volume.ok_or_else(|| Rejection::VolumeNotFound { volume: key.clone() })
    }
}

fn is_unfinished(state: &State, stock: &Stock) -> bool {
    stock.waiting_claims().next().is_some()
        || stock.unsettled_attachments().next().is_some()
        || state.pending_operations(&stock.volume.spec.key).next().is_some()
        || state.size_to_grow_to(&stock.volume).is_some()
        || (state.restored_at.is_some() && stock.attachments().any(|it| state.is_unproven(it)))
}

/// It doubles with each of the `earlier` failures.
fn back_off((first, longest): (Duration, Duration), earlier: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(earlier)).min(longest)
}

/// For a message to the sender of `own`, who may have no right to know of another namespace.
fn title_beside(key: &VolumeKey, own: &VolumeKey) -> String {
    if key.namespace == own.namespace { title(key) } else { "a volume of another namespace".into() }
}

fn title(key: &VolumeKey) -> String {
    format!("volume {:?} in namespace {:?}", key.id, key.namespace)
}

fn conflict(key: &VolumeKey, reason: impl Into<String>) -> Rejection {
    Rejection::Conflict { what: title(key), reason: reason.into() }
}

/// Each stamps its record as modified, too.
impl Step<'_> {
    fn put_volume(&mut self, volume: Volume) {
        self.put(Record::Volume(Arc::new(Volume {
            stamps: self.modified(volume.stamps),
            ..volume
        })));
    }

    fn put_attachment(&mut self, attachment: Attachment) {
        let stamps = self.modified(attachment.stamps);
        self.put(Record::Attachment(Arc::new(Attachment { stamps, ..attachment })));
    }
}
