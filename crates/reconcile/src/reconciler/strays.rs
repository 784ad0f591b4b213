//! What the server is told of work that it never heard of.

use std::sync::Arc;

use model::{AllocId, Grant, VolumeGrant};

use super::{Contact, Reconciler};
use crate::alloc::Wanted;

impl Reconciler {
    /// A stray outlasts its processes by as long as its volumes do.
    pub(super) fn note_stray(&mut self, id: AllocId) {
        let alloc = self.allocs.get(&id);
        let is_unlisted =
            alloc.map_or(self.contact == Contact::Made, |alloc| alloc.wanted == Wanted::Unlisted);
        let claims = || self.storage.unlisted_claims(id).filter(|_| is_unlisted);
        let volumes_only = || {
            let volumes = claims()
                .map(|(claim, _, key)| (claim.label.clone(), VolumeGrant::Claimed(key.clone())));
            Arc::new(Grant { volumes: volumes.collect(), ..Grant::default() })
        };
        let grant = match alloc.filter(|alloc| is_unlisted && alloc.is_active()) {
            Some(alloc) => Some(alloc.grant().cloned().unwrap_or_else(volumes_only)),
            None => claims().next().map(|_| volumes_only()),
        };
        self.outbox.set_stray(id, grant);
        self.outbox.set_stray_volumes(id, claims().map(|(_, handle, _)| handle.clone()).collect());
    }

    /// Or an agent that had lost its ledger would at first say that its strays had let go.
    pub(super) fn note_untraced_volumes(&mut self) {
        if self.untraced.is_empty() {
            return;
        }
        self.untraced.retain(|handle| self.storage.is_untraced(handle));
        self.outbox.set_stray_volumes(AllocId::MIN, self.untraced.clone());
    }
}
