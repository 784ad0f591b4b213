//! Keeps the indexes of volumes, plugins and operations in step with their records.

use std::sync::Arc;

use model::{
    Attachment, Claim, Node, NodeId, Operation, Origin, Provider, ProviderKey, Volume, VolumeKey,
};
use scheduler::{Sign, Swap};

use crate::state::storage::Turn;
use crate::state::{Kind, State};

impl State {
    pub(super) fn set_node(&mut self, id: NodeId, node: Option<Arc<Node>>) {
        let old = self.node(id).cloned();
        if old.as_deref().and_then(plugin_health) != node.as_deref().and_then(plugin_health) {
            self.touch(Kind::Plugins).touch(Kind::Volumes).touch(Kind::StoragePools);
        }
        // What a claim waits for depends on its node's status, and on strays.
        if self.depot().attached_to(id).next().is_some() {
            self.touch(Kind::Volumes);
        }
        old.inspect(|old| self.count_node(old, Sign::Minus));
        match node {
            Some(node) => {
                self.count_node(&node, Sign::Plus);
                self.touch(Kind::Nodes).fleet.put_node(node);
            }
            None => self.touch(Kind::Nodes).fleet.remove_node(id),
        }
    }

    pub(super) fn set_volume(&mut self, key: &VolumeKey, volume: Option<Arc<Volume>>) {
        self.volume(key).cloned().inspect(|old| self.count_volume(old, Sign::Minus));
        match volume {
            Some(volume) => {
                self.count_volume(&volume, Sign::Plus);
                self.storage.depot.put_volume(volume);
            }
            None => self.storage.depot.remove_volume(key),
        }
    }

    pub(super) fn set_provider(&mut self, key: &ProviderKey, provider: Option<Arc<Provider>>) {
        self.touch(Kind::StoragePools).storage.pools.set_provider(key, provider);
    }

    pub(super) fn swap_claim(&mut self, old: Option<Arc<Claim>>, new: Option<Arc<Claim>>) {
        for (claim, sign) in (Swap { old, new }).sides() {
            self.touch(Kind::Volumes).storage.depot.count_claim(&claim, sign);
        }
    }

    pub(super) fn swap_attachment(
        &mut self,
        old: Option<Arc<Attachment>>,
        new: Option<Arc<Attachment>>,
    ) {
        for (attachment, sign) in (Swap { old, new }).sides() {
            self.touch(Kind::Volumes).storage.depot.count_attachment(&attachment, sign);
        }
    }

    pub(super) fn swap_operation(
        &mut self,
        old: Option<Arc<Operation>>,
        new: Option<Arc<Operation>>,
    ) {
        for (operation, sign) in (Swap { old, new }).sides() {
            if let Some(provider) = operation.provider().filter(|_| !operation.status.has_ended()) {
                self.touch(Kind::StoragePools).storage.pools.count_operation(&operation, sign);
                self.storage.charges.count(provider, operation.id, sign);
            }
            let storage = &mut self.touch(Kind::Operations).touch(Kind::Volumes).storage;
            let (id, made) = (operation.id, operation.stamps.create_index);
            if !operation.status.has_ended() {
                storage.pending_by_plugin.count(operation.plugin.clone(), id, sign);
                if let Some(volume) = &operation.volume {
                    let is_unbegun = operation.controller.is_none();
                    storage.pending.count(volume.clone(), Turn { is_unbegun, made, id }, sign);
                    if let Some(node) = operation.kind.node() {
                        sign.assign(&mut storage.moves, (volume.clone(), node), id);
                    }
                }
            }
            sign.assign(&mut storage.operations, id, operation);
        }
    }

    fn count_node(&mut self, node: &Node, sign: Sign) {
        self.storage.depot.count_strays(node, sign);
        for (id, plugin) in &node.plugins {
            let entry = self.storage.plugins.entry(id.clone()).or_default();
            entry.count(node.info.id, plugin, sign);
            if entry.is_empty() {
                self.storage.plugins.remove(id);
            }
        }
    }

    fn count_volume(&mut self, volume: &Volume, sign: Sign) {
        if volume.host().is_some() {
            self.changed.host_volumes = self.index;
        }
        let spec = &volume.spec;
        let storage = &mut self.touch(Kind::Volumes).touch(Kind::StoragePools).storage;
        storage.pools.count_volume(volume, sign);
        if let Some(owner) = volume.owner() {
            storage.owned.count(owner.slot.job.clone(), spec.key.clone(), sign);
        }
        storage.volumes_by_plugin.count(spec.plugin.clone(), spec.key.clone(), sign);
        if let Some(handle) = volume.handle() {
            sign.assign(&mut storage.handles, (handle, volume.host()), spec.key.clone());
        }
        if volume.origin == Origin::Created && volume.host().is_none() && volume.pool.is_none() {
            let name = (spec.plugin.clone(), spec.name.clone());
            sign.assign(&mut storage.names, name, spec.key.clone());
        }
    }
}

/// All of a node that shows in its plugins.
fn plugin_health(node: &Node) -> Option<impl PartialEq> {
    (!node.plugins.is_empty()).then_some((node.status, &node.plugins))
}
