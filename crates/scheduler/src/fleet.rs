//! The nodes, and what is in use on each, kept up to date one change at a time.

use std::net::IpAddr;
use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{AllocId, Allocation, Grant, Node, NodeId, NodeStatus, PoolName, SchedulerConfig};

use crate::lane::Lane;
use crate::{Amounts, Counts, Roster, Sets, Sign};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fleet {
    hosts: OrdMap<NodeId, Host>,
    /// Ready nodes, by pool and datacenter.
    pub(crate) ready: Sets<(PoolName, String), NodeId>,
    with_strays: OrdSet<NodeId>,
    edition: Edition,
    /// Nodes that have not said what they hold since the state was restored from a snapshot.
    pub unheard: OrdSet<NodeId>,
    pub config: SchedulerConfig,
}

/// Stands for which nodes there are, and how each describes itself. Any two are equal, so that
/// fleets compare by their contents.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Edition(Arc<()>);

impl Edition {
    /// It may say no without cause.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Fleet {
    pub fn host(&self, id: NodeId) -> Option<&Host> {
        self.hosts.get(&id)
    }

    pub fn hosts(&self, ids: impl RangeBounds<NodeId>) -> impl DoubleEndedIterator<Item = &Host> {
        self.hosts.range(ids).map(|(_, host)| host)
    }

    pub(crate) fn size(&self) -> usize {
        self.hosts.len()
    }

    pub fn edition(&self) -> &Edition {
        &self.edition
    }

    /// The nodes that may run what the state does not know of. One may come twice.
    pub fn with_unknown_work(&self) -> impl Iterator<Item = NodeId> {
        self.unheard.iter().chain(&self.with_strays).copied()
    }

    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = NodeId> + 'a {
        crate::differing_keys(&self.hosts, &other.hosts)
    }

    pub fn put_node(&mut self, node: Arc<Node>) {
        let old = self.take(node.info.id);
        if old.as_ref().is_none_or(|old| old.node.info != node.info) {
            self.edition = Edition::default();
        }
        let mut host = Host::new(node, old);
        self.count_node(&mut host, Sign::Plus);
        self.hosts.insert(host.id, host);
    }

    pub fn remove_node(&mut self, id: NodeId) {
        self.take(id);
        self.edition = Edition::default();
    }

    /// Adds or removes what an allocation holds. `roster` is that of its job.
    pub fn count(&mut self, alloc: &Allocation, roster: &Roster, sign: Sign) {
        let mut mates = Lane::new(roster, &alloc.slot, alloc.grant.lineage).holders_on(alloc.node);
        mates.retain(|mate| mate.id != alloc.id);
        if let Some(host) = self.hosts.get_mut(&alloc.node) {
            host.count_allocation(alloc, mates, sign);
        }
    }

    fn take(&mut self, id: NodeId) -> Option<Host> {
        let mut host = self.hosts.remove(&id)?;
        self.count_node(&mut host, Sign::Minus);
        Some(host)
    }

    fn count_node(&mut self, host: &mut Host, sign: Sign) {
        let node = host.node.clone();
        if host.is_ready() {
            self.ready.count((node.info.pool.clone(), node.info.datacenter.clone()), host.id, sign);
        }
        if !node.strays.is_empty() {
            sign.apply(&mut self.with_strays, host.id);
        }
        for grant in node.strays.values() {
            host.count_grant(grant, &[], sign);
        }
    }
}

/// A node, with all that allocations and strays hold on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub node: Arc<Node>,
    /// This and `available` are copied from the node, so that a search passes a full one unread.
    id: NodeId,
    pub(crate) available: Amounts,
    pub(crate) used: Amounts,
    /// The most that can be in use at once, given that the allocations of a [`Lane`] take turns.
    pub(crate) peak: Amounts,
    pub(crate) cores: Counts<u16>,
    pub(crate) ports: Counts<(u16, IpAddr)>,
    holders: OrdSet<AllocId>,
}

impl Host {
    /// It takes over what `old` has in use.
    fn new(node: Arc<Node>, old: Option<Self>) -> Self {
        let (id, available) = (node.info.id, Amounts::on_offer(&node.info));
        let usage = old.map(|old| (old.used, old.peak, old.cores, old.ports, old.holders));
        let (used, peak, cores, ports, holders) = usage.unwrap_or_default();
        Self { node, id, available, used, peak, cores, ports, holders }
    }

    pub fn id(&self) -> NodeId {
        self.id
    }

    pub fn is_ready(&self) -> bool {
        self.node.status == NodeStatus::Ready
    }

    pub fn used(&self) -> Amounts {
        self.used
    }

    /// The allocations that hold resources here, in order.
    pub fn holders(&self) -> impl Iterator<Item = AllocId> {
        self.holders.iter().copied()
    }

    pub(crate) fn has_holder(&self, id: AllocId) -> bool {
        self.holders.contains(&id)
    }

    #[inline]
    pub(crate) fn has_room_for(&self, need: Amounts) -> bool {
        (self.used + need).is_within(self.available)
    }

    /// `mates` are the other holders here of its lane.
    pub(crate) fn count_allocation<'a>(
        &mut self,
        alloc: &Allocation,
        mates: impl IntoIterator<Item = &'a Allocation>,
        sign: Sign,
    ) {
        let mates = Vec::from_iter(mates.into_iter().map(|mate| &*mate.grant));
        self.count_grant(&alloc.grant, &mates, sign);
        sign.apply(&mut self.holders, alloc.id);
    }

    fn count_grant(&mut self, grant: &Grant, mates: &[&Grant], sign: Sign) {
        let amounts = Amounts::of(grant);
        self.used = self.used.signed(amounts, sign);
        self.peak = self.peak.signed(amounts - Amounts::peak_of(mates), sign);
        grant.cores().for_each(|core| self.cores.count(core, sign));
        grant.ports.iter().for_each(|port| self.ports.count((port.number, port.address), sign));
    }
}
