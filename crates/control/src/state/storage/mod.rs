//! The indexes of storage, and the reads of volumes, claims, attachments and operations.

mod chain;
mod needed;
mod plans;
mod plugins;
mod pools;
mod releases;
mod waits;

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{
    AllocId, Attachment, Claim, ClaimId, Index, JobKey, Node, NodeId, Operation, OperationId,
    PluginId, Profile, ProfileName, ProviderKey, Volume, VolumeHandle, VolumeKey,
};
use scheduler::{Depot, Pools, Sets, Stock};

use self::plugins::PluginEntry;
pub(crate) use self::plugins::UNPROBED;
pub use self::plugins::{InstanceView, PluginView};
pub use self::pools::{PoolView, ProviderView, ReservationView};
pub use self::releases::Release;
pub(super) use self::waits::trouble_of;
use super::State;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Storage {
    pub depot: Depot,
    /// A host volume's handle is a path, and so means something only with its node.
    pub handles: OrdMap<(VolumeHandle, Option<NodeId>), VolumeKey>,
    /// The names under which plugins were asked to create volumes.
    pub names: OrdMap<(PluginId, String), VolumeKey>,
    pub volumes_by_plugin: Sets<PluginId, VolumeKey>,
    pub plugins: OrdMap<PluginId, PluginEntry>,
    pub operations: OrdMap<OperationId, Arc<Operation>>,
    pub pending: Sets<VolumeKey, Turn>,
    /// Pending attaches and detaches.
    pub moves: OrdMap<(VolumeKey, NodeId), OperationId>,
    pub pending_by_plugin: Sets<PluginId, OperationId>,
    pub fenced: OrdSet<NodeId>,
    pub pools: Pools,
    /// Pending operations, by the providers that they are charged to.
    pub charges: Sets<ProviderKey, OperationId>,
    pub has_applied_profiles: bool,
    pub meanings: OrdMap<ProfileName, Arc<Profile>>,
    /// Pool volumes, by the jobs of their owners.
    pub owned: Sets<JobKey, VolumeKey>,
}

/// A pending operation's place in line. One that has begun stays ahead of those of its own batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub is_unbegun: bool,
    pub made: Index,
    pub id: OperationId,
}

impl State {
    pub fn volume(&self, key: &VolumeKey) -> Option<&Arc<Volume>> {
        self.stock(key).map(|stock| &stock.volume)
    }

    /// Of both kinds, by namespace and then by id.
    pub fn volumes(
        &self,
        keys: impl RangeBounds<VolumeKey>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Volume>> {
        self.depot().stocks(keys).map(|stock| &stock.volume)
    }

    /// The volumes of one namespace whose ids start with `prefix`.
    pub fn volumes_in(&self, namespace: &str, prefix: &str) -> impl Iterator<Item = &Arc<Volume>> {
        let first = VolumeKey { namespace: namespace.into(), id: prefix.into() };
        self.volumes(first.clone()..).take_while(move |volume| {
            let key = &volume.spec.key;
            key.namespace == first.namespace && key.id.starts_with(first.id.as_str())
        })
    }

    /// The volumes, of both kinds, that have an attachment on the node.
    pub fn node_volumes(&self, node: NodeId) -> impl Iterator<Item = &Arc<Volume>> {
        self.depot().attached_to(node).map(|stock| &stock.volume)
    }

    /// The dynamic host volumes that live on the node, by name.
    pub fn node_host_volumes(&self, node: NodeId) -> impl Iterator<Item = &Arc<Volume>> {
        self.depot().host_volumes(node).map(|stock| &stock.volume)
    }

    pub fn plugin_volumes(&self, plugin: &PluginId) -> impl Iterator<Item = &Arc<Volume>> {
        self.storage.volumes_by_plugin.get(plugin).filter_map(|key| self.volume(key))
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&Arc<Claim>> {
        self.depot().claim(id)
    }

    /// The granted ones first, and then oldest first.
    pub fn volume_claims(&self, key: &VolumeKey) -> impl Iterator<Item = &Arc<Claim>> {
        self.stock(key).into_iter().flat_map(Stock::claims)
    }

    /// They may outlast the allocation.
    pub fn allocation_claims(&self, alloc: AllocId) -> impl Iterator<Item = &Arc<Claim>> {
        self.depot().claims_of(alloc)
    }

    pub fn node_claims(&self, node: NodeId) -> impl Iterator<Item = &Arc<Claim>> {
        self.depot().attached_to(node).flat_map(move |stock| stock.claims_on(node))
    }

    pub fn attachment(&self, key: &VolumeKey, node: NodeId) -> Option<&Arc<Attachment>> {
        self.stock(key)?.attachment(node)
    }

    pub fn volume_attachments(&self, key: &VolumeKey) -> impl Iterator<Item = &Arc<Attachment>> {
        self.stock(key).into_iter().flat_map(Stock::attachments)
    }

    pub fn node_attachments(&self, node: NodeId) -> impl Iterator<Item = &Arc<Attachment>> {
        self.depot().attached_to(node).filter_map(move |stock| stock.attachment(node))
    }

    /// One that has ended is kept for at least a minute, even through `system gc`.
    pub fn operation(&self, id: OperationId) -> Option<&Arc<Operation>> {
        self.storage.operations.get(&id)
    }

    pub fn operations(
        &self,
        ids: impl RangeBounds<OperationId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Operation>> {
        self.storage.operations.range(ids).map(|(_, operation)| operation)
    }

    /// In the order in which they were made.
    pub fn pending_operations(&self, key: &VolumeKey) -> impl Iterator<Item = &Arc<Operation>> {
        self.storage.pending.get(key).filter_map(|turn| self.operation(turn.id))
    }

    /// Whether an operator has declared the node powered off, and it has not been back since.
    pub fn is_fenced(&self, node: NodeId) -> bool {
        self.storage.fenced.contains(&node)
    }

    pub(crate) fn depot(&self) -> &Depot {
        &self.storage.depot
    }

    pub(crate) fn stock(&self, key: &VolumeKey) -> Option<&Stock> {
        self.depot().stock(key)
    }

    /// `host` is the node of a host volume.
    pub(crate) fn owner_of(&self, handle: VolumeHandle, host: Option<NodeId>) -> Option<&Stock> {
        self.stock(self.storage.handles.get(&(handle, host))?)
    }

    /// The known volumes that a node's strays hold.
    pub(crate) fn held_by_strays(&self, node: &Node) -> BTreeSet<VolumeKey> {
        let claims = node.strays.values().flat_map(|grant| grant.claims());
        let by_handle = node.stray_volumes.values().flatten().filter_map(|handle| {
            let owner = |host| self.owner_of(handle.clone(), host);
            owner(None).or_else(|| owner(Some(node.info.id)))
        });
        let stocks = claims.filter_map(|(_, key)| self.stock(key)).chain(by_handle);
        stocks.map(|stock| stock.volume.spec.key.clone()).collect()
    }

    pub(crate) fn created_as(&self, plugin: &PluginId, name: &str) -> Option<&Stock> {
        self.stock(self.storage.names.get(&(plugin.clone(), name.to_owned()))?)
    }

    /// The operation whose turn it is. A removal goes last, behind the detaches that it waits for.
    /// An attach or a detach that has begun goes first, even if it began in another's pause.
    pub(crate) fn next_operation(&self, key: &VolumeKey) -> Option<&Arc<Operation>> {
        let mut begun = self.pending_operations(key).take_while(|it| it.controller.is_some());
        if let Some(moving) = begun.find(|operation| operation.kind.node().is_some()) {
            return Some(moving);
        }
        let yields = |it: &Operation| it.kind.removes_volume() && it.controller.is_none();
        let mut others = self.pending_operations(key).filter(|operation| !yields(operation));
        others.next().or_else(|| self.pending_operations(key).next())
    }

    /// The attach or detach that is pending for an attachment.
    pub(crate) fn operation_on(&self, attachment: &Attachment) -> Option<&Arc<Operation>> {
        self.operation(*self.storage.moves.get(&(attachment.volume.clone(), attachment.node))?)
    }

    /// Whether a call of a pending operation may have reached a controller on the node.
    pub(crate) fn has_call_in_doubt(&self, node: NodeId) -> bool {
        let plugins = self.storage.pending_by_plugin.keys(..);
        plugins.flat_map(|plugin| self.pending_at(plugin)).any(|it| it.controller == Some(node))
    }

    pub(crate) fn pending_at(&self, plugin: &PluginId) -> impl Iterator<Item = &Arc<Operation>> {
        self.storage.pending_by_plugin.get(plugin).filter_map(|id| self.operation(*id))
    }
}
