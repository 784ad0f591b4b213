//! CPU, memory, disk and ports: as asked for, as granted, and as enforced.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::small_map::snug;
use crate::{SmallMap, TaskName, VolumeGrant, VolumeKey, VolumeLabel};

/// Logical CPUs, by the kernel's numbers.
pub type CoreSet = BTreeSet<u16>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceRequest {
    pub cpu: CpuRequest,
    pub memory_mb: u32,
    pub memory_max: MemoryMax,
    /// The size of `secrets/`, if the job gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets_mb: Option<u32>,
}

impl ResourceRequest {
    /// As in Nomad, it is counted against no node's memory.
    pub const DEFAULT_SECRETS_MB: u32 = 1;

    /// What a node sets aside for the task and its `secrets/` together.
    pub fn reserved_memory_mb(&self) -> u32 {
        self.memory_mb.saturating_add(self.secrets_mb.unwrap_or(0))
    }

    /// It is never below what is set aside.
    pub fn granted_memory_max(&self) -> MemoryMax {
        match self.memory_max {
            MemoryMax::Mb(most) => MemoryMax::Mb(most.max(self.reserved_memory_mb())),
            other => other,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpuRequest {
    Mhz(u32),
    /// Whole cores that no other task runs on.
    Cores(u16),
}

/// How far a task may go beyond the memory that is set aside for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryMax {
    AsReserved,
    Mb(u32),
    Unlimited,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortRequest {
    pub label: String,
    /// `None` lets the scheduler choose.
    pub fixed: Option<u16>,
    /// The port that the task is told to listen on, if not the host's.
    pub to: Option<u16>,
    /// Which of the node's addresses it is on. It may hold references to the node's properties.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_network: Option<String>,
}

/// All that a node sets aside for one allocation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub tasks: SmallMap<TaskName, TaskGrant>,
    pub disk_mb: u32,
    #[serde(deserialize_with = "snug")]
    pub ports: Vec<Port>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volumes: BTreeMap<VolumeLabel, VolumeGrant>,
    /// Only the allocations of a slot that share this take turns. A canary starts a lineage, named
    /// by the index of its version, and a successor carries its predecessor's on.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub lineage: crate::Index,
}

impl Grant {
    pub fn cpu_mhz(&self) -> u64 {
        self.tasks.values().map(|task| u64::from(task.cpu_mhz)).sum()
    }

    pub fn memory_mb(&self) -> u64 {
        self.tasks.values().map(|task| u64::from(task.memory_mb)).sum()
    }

    /// The volumes on which the allocation has a claim.
    pub fn claims(&self) -> impl Iterator<Item = (&VolumeLabel, &VolumeKey)> {
        self.volumes.iter().filter_map(|(label, grant)| match grant {
            VolumeGrant::Claimed(volume) => Some((label, volume)),
            VolumeGrant::Configured(_) => None,
        })
    }

    pub fn cores(&self) -> impl Iterator<Item = u16> {
        self.tasks.values().flat_map(|task| task.cores.iter().copied())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskGrant {
    /// With `cores`, what those cores are worth.
    pub cpu_mhz: u32,
    #[serde(default, skip_serializing_if = "CoreSet::is_empty")]
    pub cores: CoreSet,
    pub memory_mb: u32,
    pub memory_max: MemoryMax,
}

impl TaskGrant {
    pub fn limits(&self, pids: Option<u32>) -> Limits {
        let cpu = if self.cores.is_empty() {
            CpuLimit::Share { mhz: self.cpu_mhz }
        } else {
            CpuLimit::Cores(self.cores.clone())
        };
        Limits { cpu, memory_mb: self.memory_mb, memory_max: self.memory_max, pids }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub label: String,
    pub address: IpAddr,
    pub number: u16,
    pub to: Option<u16>,
}

/// What the kernel holds one task to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub cpu: CpuLimit,
    pub memory_mb: u32,
    pub memory_max: MemoryMax,
    /// The most processes and threads at once.
    pub pids: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CpuLimit {
    /// A weight, which matters only when tasks compete.
    Share {
        mhz: u32,
    },
    Cores(CoreSet),
}
