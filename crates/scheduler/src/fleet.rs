//! The nodes, and what is in use on each, kept up to date one change at a time.

use std::net::IpAddr;
use std::ops::{Add, RangeBounds, Sub};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{
    AllocId, Allocation, Grant, Index, Node, NodeId, NodeStatus, PoolName, SchedulerConfig, Slot,
};

use crate::{Counts, Sign};

/// The allocations that take turns on a node: those of one slot and one [`Grant::lineage`].
pub(crate) type Lane = (Slot, Index);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fleet {
    hosts: OrdMap<NodeId, Host>,
    /// Ready nodes, by pool and datacenter.
    pub(crate) ready: Counts<(PoolName, String)>,
    /// Nodes that have not said what they hold since the state was restored from a snapshot.
    pub unheard: OrdSet<NodeId>,
    pub config: SchedulerConfig,
}

impl Fleet {
    pub fn host(&self, id: NodeId) -> Option<&Host> {
        self.hosts.get(&id)
    }

    pub fn hosts(&self, ids: impl RangeBounds<NodeId>) -> impl DoubleEndedIterator<Item = &Host> {
        self.hosts.range(ids).map(|(_, host)| host)
    }

    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = NodeId> + 'a {
        crate::differing_keys(&self.hosts, &other.hosts)
    }

    pub fn put_node(&mut self, node: Arc<Node>) {
        let mut host = self.take(node.info.id).unwrap_or_else(|| Host::new(node.clone()));
        host.node = node;
        self.count_node(&mut host, Sign::Plus);
        self.hosts.insert(host.id(), host);
    }

    pub fn remove_node(&mut self, id: NodeId) {
        self.take(id);
    }

    /// Adds or removes what an allocation holds, if anything.
    pub fn count(&mut self, alloc: &Allocation, sign: Sign) {
        if alloc.holds_resources()
            && let Some(host) = self.hosts.get_mut(&alloc.node)
        {
            host.count_allocation(alloc, sign);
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
            self.ready.count((node.info.pool.clone(), node.info.datacenter.clone()), sign);
        }
        for grant in node.strays.values() {
            host.count_grant(grant, sign);
            host.peak = host.peak.signed(Amounts::of(grant), sign);
        }
    }
}

/// A node, with all that allocations and strays hold on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub node: Arc<Node>,
    pub(crate) used: Amounts,
    /// The most that can be in use at once, given that the allocations of a slot take turns.
    pub(crate) peak: Amounts,
    pub(crate) cores: Counts<u16>,
    pub(crate) ports: Counts<(u16, IpAddr)>,
    /// Each list is in the order of its ids, and is never empty.
    slots: OrdMap<Lane, Vec<(AllocId, Arc<Grant>)>>,
}

impl Host {
    fn new(node: Arc<Node>) -> Self {
        let (used, peak, cores, ports, slots) = Default::default();
        Self { node, used, peak, cores, ports, slots }
    }

    pub fn id(&self) -> NodeId {
        self.node.info.id
    }

    pub fn is_ready(&self) -> bool {
        self.node.status == NodeStatus::Ready
    }

    pub fn used(&self) -> Amounts {
        self.used
    }

    /// The allocations that hold resources here.
    pub fn holders(&self) -> impl Iterator<Item = AllocId> {
        self.slots.values().flatten().map(|(id, _)| *id)
    }

    pub(crate) fn grants_in(&self, lane: &Lane) -> impl Iterator<Item = &Grant> + Clone {
        self.slots.get(lane).into_iter().flatten().map(|(_, grant)| &**grant)
    }

    pub(crate) fn peak_in(&self, lane: &Lane) -> Amounts {
        self.grants_in(lane).map(Amounts::of).fold(Amounts::default(), Amounts::max)
    }

    pub(crate) fn count_allocation(&mut self, alloc: &Allocation, sign: Sign) {
        self.count_grant(&alloc.grant, sign);
        let lane = (alloc.slot.clone(), alloc.grant.lineage);
        let others = self.peak - self.peak_in(&lane);
        let mut holders = self.slots.remove(&lane).unwrap_or_default();
        holders.retain(|(id, _)| *id != alloc.id);
        if sign == Sign::Plus {
            holders.reserve_exact(1);
            let at = holders.partition_point(|(id, _)| *id < alloc.id);
            holders.insert(at, (alloc.id, alloc.grant.clone()));
        }
        if !holders.is_empty() {
            self.slots.insert(lane.clone(), holders);
        }
        self.peak = others + self.peak_in(&lane);
    }

    fn count_grant(&mut self, grant: &Grant, sign: Sign) {
        self.used = self.used.signed(Amounts::of(grant), sign);
        grant.cores().for_each(|core| self.cores.count(core, sign));
        grant.ports.iter().for_each(|port| self.ports.count((port.number, port.address), sign));
    }
}

/// The resources that come by quantity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Amounts {
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

impl Amounts {
    pub fn of(grant: &Grant) -> Self {
        let disk_mb = grant.disk_mb.into();
        Self { cpu_mhz: grant.cpu_mhz(), memory_mb: grant.memory_mb(), disk_mb }
    }

    fn max(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    fn signed(self, other: Self, sign: Sign) -> Self {
        match sign {
            Sign::Plus => self + other,
            Sign::Minus => self - other,
        }
    }

    fn zip(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_mhz: combine(self.cpu_mhz, other.cpu_mhz),
            memory_mb: combine(self.memory_mb, other.memory_mb),
            disk_mb: combine(self.disk_mb, other.disk_mb),
        }
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// Stops at zero, as a node may reserve more than it has.
impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}
