//! Whether a group fits on a node, and which cores and ports it gets there.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::SocketAddr;

use fastrand::Rng;
use model::{CpuRequest, Grant, Group, Index, Port, TaskGrant, VolumeGrant, VolumeLabel};

use crate::lane::Lane;
use crate::{Amounts, Host, ports};

/// What a node has too little of. The texts are Nomad's, but for a pool's.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shortage<'a> {
    Cores,
    Cpu,
    Memory,
    Disk,
    Port { label: &'a str, number: u16 },
    DynamicPorts,
    Other(String),
}

impl Display for Shortage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cores => f.write_str("cores"),
            Self::Cpu => f.write_str("cpu"),
            Self::Memory => f.write_str("memory"),
            Self::Disk => f.write_str("disk"),
            Self::Port { label, number } => {
                write!(f, "network: reserved port collision {label}={number}")
            }
            Self::DynamicPorts => f.write_str("network: dynamic port selection failed"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

/// The room for a group on one node.
pub(crate) struct Fit<'a> {
    pub host: &'a Host,
    /// All that would be in use on the node.
    pub used: Amounts,
    cores: Vec<u16>,
    ports: Vec<SocketAddr>,
    lineage: Index,
}

impl<'a> Fit<'a> {
    /// A node starts an allocation only once the earlier ones of its slot are gone. So what they
    /// hold is free for this one, and for no other.
    pub fn find<'g>(
        host: &'a Host,
        group: &'g Group,
        lane: &Lane,
        rng: &mut Rng,
    ) -> Result<Self, Shortage<'g>> {
        let own = Vec::from_iter(lane.holders_on(host.id()).into_iter().map(|it| &*it.grant));
        let (need, core_count) = demand(group, host.node.info.capacity.core_mhz);
        let cores = free_cores(host, &own, core_count);
        if cores.len() < core_count {
            return Err(Shortage::Cores);
        }
        // Every slot's allocations take turns, so a successor needs room beside the largest of
        // each. A newcomer waits until those that are stopping have gone.
        let others = if own.is_empty() { host.used } else { host.peak - Amounts::peak_of(&own) };
        let (used, available) = (others + need, host.available);
        if used.cpu_mhz > available.cpu_mhz {
            Err(Shortage::Cpu)
        } else if used.memory_mb > available.memory_mb {
            Err(Shortage::Memory)
        } else if used.disk_mb > available.disk_mb {
            Err(Shortage::Disk)
        } else {
            let ports = ports::choose(host, &group.ports, &own, rng)?;
            Ok(Self { host, used, cores, ports, lineage: lane.lineage })
        }
    }

    pub fn grant(&self, group: &Group, volumes: BTreeMap<VolumeLabel, VolumeGrant>) -> Grant {
        let capacity = &self.host.node.info.capacity;
        let mut free = self.cores.iter().copied();
        let tasks = group.tasks.iter().map(|task| {
            let request = task.resources;
            let (cpu_mhz, cores) = cpu(request.cpu, capacity.core_mhz);
            let cores = free.by_ref().take(cores).collect();
            let (memory_mb, memory_max) =
                (request.reserved_memory_mb(), request.granted_memory_max());
            (task.name.clone(), TaskGrant { cpu_mhz, cores, memory_mb, memory_max })
        });
        let ports = group.ports.iter().zip(&self.ports).map(|(request, chosen)| Port {
            label: request.label.clone(),
            address: chosen.ip(),
            number: chosen.port(),
            to: request.to,
        });
        Grant {
            tasks: tasks.collect(),
            disk_mb: group.disk_mb,
            ports: ports.collect(),
            volumes,
            lineage: self.lineage,
        }
    }
}

/// What a request is worth in MHz, and how many whole cores it takes.
fn cpu(request: CpuRequest, core_mhz: u32) -> (u32, usize) {
    match request {
        CpuRequest::Mhz(mhz) => (mhz, 0),
        CpuRequest::Cores(count) => (core_mhz.saturating_mul(count.into()), count.into()),
    }
}

pub(crate) fn demand(group: &Group, core_mhz: u32) -> (Amounts, usize) {
    let (mut need, mut cores) =
        (Amounts { disk_mb: group.disk_mb.into(), ..Default::default() }, 0);
    for task in &group.tasks {
        let (mhz, count) = cpu(task.resources.cpu, core_mhz);
        need.cpu_mhz += u64::from(mhz);
        need.memory_mb += u64::from(task.resources.reserved_memory_mb());
        cores += count;
    }
    (need, cores)
}

/// The least that a group needs on any node: a core's worth is the node's to say.
pub(crate) fn least_demand(group: &Group) -> Amounts {
    demand(group, 0).0
}

/// At most `count` of them. Those that only `own` have count as free.
fn free_cores(host: &Host, own: &[&Grant], count: usize) -> Vec<u16> {
    if count == 0 {
        return Vec::new();
    }
    let node = &host.node.info;
    let free = node.capacity.cores.difference(&node.reserved.cores).copied().filter(|core| {
        let own = own.iter().flat_map(|grant| grant.cores()).filter(|own| own == core);
        host.cores.get(core) as usize == own.count()
    });
    free.take(count).collect()
}
