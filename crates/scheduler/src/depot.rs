//! The volumes, and who holds each, kept up to date one change at a time.

use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::OrdMap;
use model::{
    AllocId, Attachment, Claim, ClaimId, Node, NodeId, PluginId, Slot, Volume, VolumeHandle,
    VolumeKey,
};

use crate::{Sets, Sign, Stock, Use};

/// A volume is put in before its claims and attachments, and outlasts them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Depot {
    stocks: OrdMap<VolumeKey, Stock>,
    claims: OrdMap<ClaimId, Arc<Claim>>,
    /// The volumes that have attachments, and so perhaps claims.
    attached: Sets<NodeId, VolumeKey>,
    attached_by_plugin: Sets<(PluginId, NodeId), VolumeKey>,
    /// Dynamic host volumes, by node and name.
    host_volumes: OrdMap<(NodeId, String), VolumeKey>,
    /// The volumes that strays were granted, whether or not they are known.
    strays: Sets<VolumeKey, (NodeId, AllocId)>,
    /// The same by their plugins' ids, which hold whatever a volume is registered as.
    stray_handles: Sets<VolumeHandle, (NodeId, AllocId)>,
    /// The volume that a sticky instance keeps, by the name that it asks for.
    pins: OrdMap<(Slot, String), VolumeKey>,
    pins_by_volume: Sets<VolumeKey, (Slot, String)>,
    /// The allocations on hold that each volume is kept for.
    pub kept: Sets<VolumeKey, AllocId>,
}

impl Depot {
    pub fn stock(&self, key: &VolumeKey) -> Option<&Stock> {
        self.stocks.get(key)
    }

    pub fn stocks(
        &self,
        keys: impl RangeBounds<VolumeKey>,
    ) -> impl DoubleEndedIterator<Item = &Stock> {
        self.stocks.range(keys).map(|(_, stock)| stock)
    }

    /// A volume's claims and attachments count too.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = VolumeKey> + 'a {
        crate::differing_keys(&self.stocks, &other.stocks)
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&Arc<Claim>> {
        self.claims.get(id)
    }

    pub fn claims_of(&self, alloc: AllocId) -> impl Iterator<Item = &Arc<Claim>> {
        let first = (!self.claims.is_empty()).then(|| ClaimId { alloc, label: "".into() });
        let claims = first.into_iter().flat_map(|first| self.claims.range(first..));
        claims.map(|(_, claim)| claim).take_while(move |claim| claim.id.alloc == alloc)
    }

    pub fn attached_to(&self, node: NodeId) -> impl Iterator<Item = &Stock> {
        self.attached.get(&node).filter_map(|key| self.stock(key))
    }

    pub fn attached_by<'a>(
        &'a self,
        plugin: &PluginId,
        node: NodeId,
    ) -> impl Iterator<Item = &'a Stock> + use<'a> {
        self.attached_by_plugin.get(&(plugin.clone(), node)).filter_map(|key| self.stock(key))
    }

    pub fn attachment_count(&self, plugin: &PluginId, node: NodeId) -> usize {
        self.attached_by_plugin.size(&(plugin.clone(), node))
    }

    /// The nodes that have attachments of the plugin.
    pub fn nodes_attached_by(&self, plugin: &PluginId) -> impl Iterator<Item = NodeId> {
        let all = (plugin.clone(), NodeId::MIN)..=(plugin.clone(), NodeId::MAX);
        self.attached_by_plugin.keys(all).map(|(_, node)| *node)
    }

    pub fn host_volume(&self, node: NodeId, name: &str) -> Option<&Stock> {
        self.stock(self.host_volumes.get(&(node, name.to_owned()))?)
    }

    pub fn host_volumes(&self, node: NodeId) -> impl Iterator<Item = &Stock> {
        let from_node = self.host_volumes.range((node, String::new())..);
        let on_node = from_node.take_while(move |((home, _), _)| *home == node);
        on_node.filter_map(|(_, key)| self.stock(key))
    }

    /// One may come twice.
    pub fn strays<'a>(
        &'a self,
        key: &VolumeKey,
    ) -> impl Iterator<Item = (NodeId, AllocId)> + use<'a> {
        let volume = self.stock(key).map(|stock| &stock.volume);
        let (handle, host) = (volume.and_then(|it| it.handle()), volume.and_then(|it| it.host()));
        let by_handle = handle.into_iter().flat_map(|handle| self.stray_handles.get(&handle));
        // A host volume's handle is a path, which is another directory on another node.
        let by_handle = by_handle.filter(move |(node, _)| host.is_none_or(|host| host == *node));
        self.strays.get(key).chain(by_handle).copied()
    }

    /// Nothing says how a stray uses its volume, so it is taken to do all that the volume allows.
    pub fn conflicting_stray(&self, volume: &Volume, wanted: Use) -> Option<(NodeId, AllocId)> {
        let spec = &volume.spec;
        self.strays(&spec.key).find(|(node, _)| {
            let mut uses = spec.capabilities.iter().map(|it| Use::new(*it, false, *node));
            uses.any(|other| wanted.conflicts_with(other, &spec.kind))
        })
    }

    pub fn pin(&self, slot: &Slot, name: &str) -> Option<&VolumeKey> {
        self.pins.get(&(slot.clone(), name.to_owned()))
    }

    pub fn pins<'a>(
        &'a self,
        key: &VolumeKey,
    ) -> impl Iterator<Item = &'a (Slot, String)> + use<'a> {
        self.pins_by_volume.get(key)
    }

    /// A volume's plugin, name and kind never change, nor does a host volume's node.
    pub fn put_volume(&mut self, volume: Arc<Volume>) {
        self.count_host_volume(&volume, Sign::Plus);
        let stock = self.stocks.entry(volume.spec.key.clone());
        stock.or_insert_with(|| Stock::new(volume.clone())).volume = volume.clone();
    }

    pub fn remove_volume(&mut self, key: &VolumeKey) {
        if let Some(stock) = self.stocks.remove(key) {
            self.count_host_volume(&stock.volume, Sign::Minus);
        }
    }

    pub fn count_claim(&mut self, claim: &Arc<Claim>, sign: Sign) {
        sign.assign(&mut self.claims, claim.id.clone(), claim.clone());
        if let Some(stock) = self.stocks.get_mut(&claim.volume) {
            stock.count_claim(claim, sign);
        }
    }

    pub fn count_attachment(&mut self, attachment: &Arc<Attachment>, sign: Sign) {
        let Attachment { volume, node, .. } = &**attachment;
        let Some(stock) = self.stocks.get_mut(volume) else { return };
        stock.count_attachment(attachment, sign);
        let plugin = stock.volume.spec.plugin.clone();
        self.attached.count(*node, volume.clone(), sign);
        self.attached_by_plugin.count((plugin, *node), volume.clone(), sign);
    }

    pub fn count_strays(&mut self, node: &Node, sign: Sign) {
        for (stray, grant) in &node.strays {
            for (_, volume) in grant.claims() {
                self.strays.count(volume.clone(), (node.info.id, *stray), sign);
            }
        }
        for (stray, handles) in &node.stray_volumes {
            for handle in handles {
                self.stray_handles.count(handle.clone(), (node.info.id, *stray), sign);
            }
        }
    }

    pub fn set_pin(&mut self, slot: Slot, name: String, volume: Option<VolumeKey>) {
        let pin = (slot, name);
        if let Some(old) = self.pins.remove(&pin) {
            self.pins_by_volume.count(old, pin.clone(), Sign::Minus);
        }
        if let Some(volume) = volume {
            self.pins_by_volume.count(volume.clone(), pin.clone(), Sign::Plus);
            self.pins.insert(pin, volume);
        }
    }

    fn count_host_volume(&mut self, volume: &Volume, sign: Sign) {
        if let Some(node) = volume.host() {
            let spec = &volume.spec;
            sign.assign(&mut self.host_volumes, (node, spec.name.clone()), spec.key.clone());
        }
    }
}
