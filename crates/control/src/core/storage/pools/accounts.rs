//! Keeps a provider's record in step with what its operations do. Each entry is made before the
//! operation ends, so that a crash between the two can only hide space, until the next round.

use std::sync::Arc;

use model::controller::{Answer, Code, Fault};
use model::{
    Charge, Feature, NodeId, Operation, OperationKind, Origin, Provider, ProviderKey, Refusal,
    Volume,
};

use crate::State;
use crate::core::Core;
use crate::limits::{self, MAX_LISTING_BYTES};

/// The operation's charge once `controller` is the one that may be carrying it out.
pub(in crate::core::storage) fn charge_at(
    state: &State,
    operation: &Operation,
    controller: Option<NodeId>,
) -> Option<Charge> {
    if state.is_planned(operation) {
        // One that has come to nothing holds no space while it waits for its next try.
        let is_undone = operation.controller.is_some() && controller.is_none();
        return operation.charge.clone().filter(|_| !(is_undone && state.is_growth(operation)));
    }
    let volume = state.volume(operation.volume.as_ref()?).filter(|it| it.host().is_none())?;
    let bytes = match operation.kind {
        OperationKind::Create => volume.bytes(),
        OperationKind::Expand { size } => size.min.saturating_sub(bytes_held(volume)),
        OperationKind::Delete => 0,
        _ => return None,
    };
    Some(Charge { node: controller?, bytes, profile: None, version: None })
}

/// What its plugin says that it has. One that was registered may have asked for more.
fn bytes_held(volume: &Volume) -> u64 {
    let told = volume.backing.as_ref().map(|backing| backing.bytes).filter(|bytes| *bytes > 0);
    told.unwrap_or(volume.bytes())
}

impl Core {
    /// Takes what a create or an expansion has used from every pool, as profiles may share a disk.
    pub(in crate::core) fn debit(&mut self, operation: &Operation, answer: &Answer) {
        let Some((key, charge)) = operation.provider().zip(operation.charge.as_ref()) else {
            return;
        };
        let volume = operation.volume.as_ref().and_then(|key| self.state().volume(key));
        let taken = charge.bytes.max(match answer {
            Answer::Volume(made) => made.bytes,
            Answer::Expanded { bytes, .. } => {
                bytes.saturating_sub(volume.map_or(0, |it| bytes_held(it)))
            }
            _ => return,
        });
        self.take_from_pools(&key, taken);
        self.docket.watches.edit(&key, |watch| watch.times_forgiven = 0);
    }

    /// An operation is about to lose its charge, though a call may have had its effect. Only a round
    /// can tell whether the space is still there.
    pub(in crate::core) fn debit_in_doubt(&mut self, operation: &Operation) {
        let charge = operation.charge.as_ref().filter(|charge| charge.bytes > 0);
        let Some((key, charge)) = operation.provider().zip(charge) else { return };
        if operation.controller.is_some() {
            self.take_from_pools(&key, charge.bytes);
            self.docket.watches.capacity_changed(&key, self.now.uptime);
        }
    }

    fn take_from_pools(&mut self, key: &ProviderKey, taken: u64) {
        self.edit_provider(key, |provider| {
            for pool in provider.pools.values_mut() {
                pool.free_bytes = pool.free_bytes.saturating_sub(taken);
            }
        });
        self.docket.watches.edit(key, |watch| {
            if let Some(round) = &mut watch.running {
                round.taken = round.taken.saturating_add(taken);
            }
        });
    }

    /// An operation that was counted on has failed.
    pub(in crate::core) fn take_setback(&mut self, operation: &Operation, fault: &Fault) {
        let charge = operation.charge.as_ref().filter(|charge| charge.bytes > 0);
        let Some((key, charge)) = operation.provider().zip(charge) else { return };
        let version = self.new_version();
        self.edit_provider(&key, |provider| {
            provider.version = version;
            // Otherwise the same volume would be planned here again at once.
            if operation.kind == OperationKind::Create
                && let Some(pool) =
                    charge.profile.as_ref().and_then(|it| provider.pools.get_mut(it))
            {
                let refusal = pool.refusal.get_or_insert_default();
                refusal.reason = limits::fit_pool_message(fault.to_string());
                if refusal.sizes.len() < Refusal::MAX_SIZES {
                    refusal.sizes.insert(charge.bytes);
                }
            }
        });
        if fault.code == Code::Exhausted && operation.controller.is_some() {
            self.docket.watches.queue_round(&key);
        }
    }

    /// The volume's record is about to go, because of `cause`.
    pub(in crate::core) fn account_for_removal(&mut self, volume: &Volume, cause: &Operation) {
        let Some(backing) = volume.backing.as_ref().filter(|_| volume.host().is_none()) else {
            return;
        };
        let destroyer = cause.controller.filter(|_| cause.kind == OperationKind::Delete);
        let Some(node) = destroyer.or(volume.home) else { return };
        let (state, id) = (self.state(), &backing.external_id);
        let key = ProviderKey { node, plugin: volume.spec.plugin.clone() };
        let lists = state.provider_facts(&key).is_ok_and(|(it, _)| it.has(Feature::ListVolumes));
        let is_orphan = volume.profile().is_some_and(|name| {
            state.profile(name).is_none_or(|profile| !profile.selector.selects(&key.plugin))
        });
        self.edit_provider(&key, |Provider { listing, .. }| {
            if destroyer.is_some() {
                Arc::make_mut(listing).volumes.remove(id);
            } else if lists
                && volume.origin != Origin::Unvalidated
                && limits::size(&(&listing, id, backing)) <= MAX_LISTING_BYTES
            {
                Arc::make_mut(listing).volumes.insert(id.clone(), backing.clone());
            }
        });
        self.docket.watches.capacity_changed(&key, self.now.uptime);
        self.docket.watches.edit(&key, |watch| {
            // Its space is credited to no pool. A round finds the profiles that now cover it.
            watch.is_queued |= destroyer.is_some() && is_orphan;
            if let Some(round) = &mut watch.running {
                round.is_listing_stale = true;
            }
        });
        // What it had used of a reservation is on offer again.
        self.docket.watches.room_changed(&key);
        self.agenda.room_on(volume.home.unwrap_or(node));
    }
}
