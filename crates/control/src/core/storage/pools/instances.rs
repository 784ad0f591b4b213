//! An instance's own volumes: made with its first allocation, and grown as its job asks.
//!
//! That allocation holds its room from the start, but its node hears of it only once the volumes
//! exist. Until then the server can take it back, and nothing has run.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{
    AllocStatus, Allocation, Charge, Feature, Group, JobKey, NodeId, Operation, OperationKind,
    OperationStatus, Origin, Owner, Phase, PluginId, PoolTie, ProviderKey, SizeRange, Slot,
    TopologyRequest, Trigger, Volume, VolumeKey, VolumeKind, VolumeLabel, VolumeSpec,
};

use crate::core::Core;
use crate::core::storage::remove::is_findable;
use crate::stored::Key;
use crate::{State, limits};

impl Core {
    /// Comes just before the allocation. `draws` has the plugin for each volume that is missing.
    pub(in crate::core) fn provide_volumes(
        &mut self,
        slot: &Slot,
        group: &Group,
        node: NodeId,
        draws: &BTreeMap<VolumeLabel, PluginId>,
    ) {
        for request in &group.volumes {
            let Some((profile, bytes)) = request.of_pool() else { continue };
            let owner = Owner { slot: slot.clone(), label: request.label.clone() };
            let key = owner.volume_key();
            let tie = PoolTie { profile: Some(profile.clone()), owner: Some(owner) };
            if let Some(plugin) = draws.get(&request.label) {
                self.draw_volume(key, tie, bytes, &ProviderKey { node, plugin: plugin.clone() });
            } else if let Some(imported) =
                self.state().volume(&key).filter(|it| it.owner().is_none())
            {
                let adopted = Volume { pool: Some(tie), ..Volume::clone(imported) };
                self.step(1).put_volume(adopted);
            }
        }
    }

    /// The job may ask for other sizes now.
    pub(in crate::core) fn review_sizes(&mut self, job: &JobKey) {
        let state = self.journal.state();
        for volume in state.job_volumes(job) {
            let key = &volume.spec.key;
            if state.size_to_grow_to(volume).is_some() || state.next_operation(key).is_some() {
                self.docket.look_at(key);
            }
        }
    }

    pub(in crate::core) fn tend_pool_volume(&mut self, key: &VolumeKey) {
        match self.state().volume(key).filter(|volume| volume.owner().is_some()).cloned() {
            Some(volume) if volume.backing.is_none() => self.tend_create(key),
            Some(volume) => self.tend_size(&volume),
            None => {}
        }
    }

    /// The volume has been made, and perhaps it was the last that its allocation waited for.
    pub(in crate::core) fn send_held_back(&mut self, key: &VolumeKey) {
        self.claimants(key).iter().for_each(|alloc| self.announce(alloc));
    }

    /// Clears a volume that will never be made of its allocations, claims and attachment.
    pub(in crate::core) fn vacate(&mut self, key: &VolumeKey) {
        self.claimants(key).iter().for_each(|alloc| self.take_back(alloc));
        let state = self.state().clone();
        state.volume_claims(key).for_each(|claim| self.drop_claim(claim));
        state.volume_attachments(key).for_each(|it| self.open_step(1).detached(it));
    }

    fn draw_volume(&mut self, key: VolumeKey, tie: PoolTie, bytes: u64, provider: &ProviderKey) {
        let state = self.state();
        let Some(profile) = tie.profile.as_ref().and_then(|it| state.profile(it)).cloned() else {
            return;
        };
        let version = state.pools().provider(provider).map(|provider| provider.version);
        let charge = Charge { node: provider.node, bytes, profile: tie.profile.clone(), version };
        let here: Vec<_> = state.provider_topology(provider).cloned().into_iter().collect();
        let spec = VolumeSpec {
            key: key.clone(),
            name: key.id.to_string(),
            kind: VolumeKind::Csi,
            plugin: provider.plugin.clone(),
            size: SizeRange { min: bytes, max: 0 },
            capabilities: vec![profile.capability],
            mount_options: profile.mount_options.clone(),
            parameters: profile.parameters.clone(),
            secrets: Default::default(),
            topology: TopologyRequest { required: here.clone(), preferred: here },
            content: None,
        };
        self.fix_meaning(&profile);
        let mut step = self.open_step(2);
        let stamps = step.created();
        step.put_volume(Volume {
            spec,
            backing: None,
            home: Some(provider.node),
            origin: Origin::Created,
            is_being_deleted: false,
            grows_on_nodes: false,
            pool: Some(tie),
            stamps,
        });
        let create =
            step.draft_operation(provider.plugin.clone(), Some(key), OperationKind::Create);
        step.begin_operation(Operation { charge: Some(charge), ..create });
    }

    /// A create that may have reached its plugin is seen through, wanted or not.
    fn tend_create(&mut self, key: &VolumeKey) {
        let (wanted, stopped): (Vec<_>, Vec<_>) =
            self.claimants(key).into_iter().partition(|alloc| alloc.is_wanted());
        stopped.iter().for_each(|alloc| self.take_back(alloc));
        let state = self.state();
        let create = state.pending_operations(key).find(|it| it.kind == OperationKind::Create);
        let Some(create) = create.cloned() else { return };
        let why = match create.controller {
            Some(node) if state.is_written_off(node) && can_give_up(state, &create) => {
                Some("its node was fenced or purged".into())
            }
            Some(_) => None,
            None if wanted.is_empty() => Some("no allocation needs the volume now".into()),
            None => create.provider().and_then(|provider| state.provider_facts(&provider).err()),
        };
        if let Some(why) = why {
            self.remove_volume(&create, OperationStatus::Dropped(limits::fit_message(why)));
        }
    }

    fn tend_size(&mut self, volume: &Volume) {
        let (state, key) = (self.state(), &volume.spec.key);
        let wanted = state.size_to_grow_to(volume).map(|min| SizeRange { min, max: 0 });
        let pending = state.pending_operations(key).find(|it| state.is_growth(it)).cloned();
        if let Some(pending) = pending {
            let is_wanted =
                wanted.is_some_and(|size| pending.kind == OperationKind::Expand { size });
            if is_wanted || pending.controller.is_some() {
                return;
            }
            let dropped = OperationStatus::Dropped("no job asks for that size now".into());
            self.open_step(1).end_operation(&pending, dropped);
        }
        match wanted {
            // Its plugin had rounded it up that far.
            Some(size) if size.min <= volume.bytes() => {
                let spec = VolumeSpec { size, ..volume.spec.clone() };
                self.step(1).put_volume(Volume { spec, ..volume.clone() });
            }
            Some(size) => {
                self.open_step(1).add_operation(key, OperationKind::Expand { size });
            }
            None => {}
        }
    }

    /// The allocations that have claims on the volume, and have not ended.
    fn claimants(&self, key: &VolumeKey) -> Vec<Arc<Allocation>> {
        let state = self.state();
        let allocs = state.volume_claims(key).filter_map(|claim| state.allocation(claim.id.alloc));
        allocs.filter(|alloc| alloc.holds_resources()).cloned().collect()
    }

    /// For one that its node has never heard of. If it was told to stop, it ends. If not, it leaves
    /// no trace, so that its instance is placed again as if for the first time.
    fn take_back(&mut self, alloc: &Allocation) {
        let before = self.state().clone();
        let mut step = self.step(3);
        if alloc.stop.is_some() {
            let status =
                AllocStatus { revision: 1, phase: Phase::Complete, ..AllocStatus::default() };
            step.put_allocation(Allocation {
                status: Arc::new(status),
                silent: false,
                ..alloc.clone()
            });
        } else {
            step.delete(&Key::Allocation(alloc.id));
            if let Some(previous) = alloc.previous.and_then(|id| before.allocation(id)) {
                step.put_allocation(Allocation { next: None, ..Allocation::clone(previous) });
            }
            let job = &alloc.slot.job;
            // With nothing pending, the job would look dead for a moment.
            if !self.agenda.is_being_evaluated(job) {
                self.request_evaluation(job, Trigger::QueuedAllocs, None);
            }
            self.agenda.review_allocation(&before, alloc, None);
            self.agenda.left(job, alloc.node);
        }
        self.agenda.room_on(alloc.node);
        self.send_successors(alloc);
        before.allocation_claims(alloc.id).for_each(|claim| self.drop_claim(claim));
    }
}

/// Whether what a create may have made is lost with its node, or else will be listed.
fn can_give_up(state: &State, create: &Operation) -> bool {
    let lists = state.plugin(&create.plugin).and_then(|it| it.controller_can(Feature::ListVolumes));
    lists == Some(true) || !is_findable(state, create)
}
