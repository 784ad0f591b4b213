//! Whether a group fits on a node, and which cores and ports it gets there.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::SocketAddr;

use fastrand::Rng;
use model::{CpuRequest, Grant, Group, Index, Port, TaskGrant, VolumeGrant, VolumeLabel};

use crate::fleet::Lane;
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
    pub available: Amounts,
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
        let (need, core_count) = demand(group, host.node.info.capacity.core_mhz);
        let cores: Vec<_> = free_cores(host, lane).take(core_count).collect();
        if cores.len() < core_count {
            return Err(Shortage::Cores);
        }
        // Every slot's allocations take turns, so a successor needs room beside the largest of
        // each. A newcomer waits until those that are stopping have gone.
        let used = match host.grants_in(lane).next() {
            Some(_) => host.peak - host.peak_in(lane) + need,
            None => host.used + need,
        };
        let available = available(host);
        if used.cpu_mhz > available.cpu_mhz {
            Err(Shortage::Cpu)
        } else if used.memory_mb > available.memory_mb {
            Err(Shortage::Memory)
        } else if used.disk_mb > available.disk_mb {
            Err(Shortage::Disk)
        } else {
            let ports = ports::choose(host, &group.ports, lane, rng)?;
            Ok(Self { host, used, available, cores, ports, lineage: lane.1 })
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

pub(crate) fn available(host: &Host) -> Amounts {
    let (all, reserved) = (&host.node.info.capacity, &host.node.info.reserved);
    let cores_worth = reserved.cores.len() as u64 * u64::from(all.core_mhz);
    Amounts {
        cpu_mhz: all.cpu_mhz.saturating_sub(reserved.cpu_mhz.max(cores_worth)),
        memory_mb: all.memory_mb.saturating_sub(reserved.memory_mb),
        disk_mb: all.disk_mb.saturating_sub(reserved.disk_mb),
    }
}

fn free_cores(host: &Host, lane: &Lane) -> impl Iterator<Item = u16> {
    let node = &host.node.info;
    node.capacity.cores.difference(&node.reserved.cores).copied().filter(|core| {
        let own = host.grants_in(lane).flat_map(Grant::cores).filter(|own| own == core);
        host.cores.get(core) as usize == own.count()
    })
}
