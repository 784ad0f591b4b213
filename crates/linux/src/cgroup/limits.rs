//! Writing a task's limits in the terms of each cgroup version.

use std::io;
use std::path::Path;

use model::{CoreSet, CpuLimit, Limits, MemoryMax};

use super::Controller;
use super::files::{read, write, write_if_present};
use super::hierarchy::{Hierarchy, SHARED, Version};
use crate::{Context, Result};

/// The kernel's bounds on v1's `cpu.shares`.
const MIN_SHARES: u64 = 2;
const MAX_SHARES: u64 = 262_144;

/// The kernel's bound on v2's `cpu.weight`, which starts at 1.
const MAX_WEIGHT: u64 = 10_000;

/// The kernel's `PID_MAX_LIMIT`; `pids.max` refuses more.
const MAX_PIDS: u32 = 1 << 22;

pub(super) fn apply(hierarchy: &Hierarchy, directory: &Path, limits: &Limits) -> Result<()> {
    let version = hierarchy.version;
    for controller in &hierarchy.controllers {
        match (controller, &limits.cpu) {
            (Controller::Cpu, CpuLimit::Share { mhz }) => set_share(version, directory, *mhz)?,
            (Controller::Cpuset, CpuLimit::Cores(cores)) => set_cores(directory, cores)?,
            (Controller::Memory, _) => set_memory(version, directory, limits)?,
            (Controller::Pids, _) => {
                if let Some(pids) = limits.pids {
                    write(directory, "pids.max", pids.min(MAX_PIDS))?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn set_share(version: Version, directory: &Path, mhz: u32) -> Result<()> {
    let shares = u64::from(mhz).clamp(MIN_SHARES, MAX_SHARES);
    match version {
        Version::V1 => write(directory, "cpu.shares", shares),
        Version::V2 => {
            let weight = 1 + (shares - MIN_SHARES) * (MAX_WEIGHT - 1) / (MAX_SHARES - MIN_SHARES);
            write(directory, "cpu.weight", weight)
        }
    }
}

pub(super) fn bytes(mb: u32) -> u64 {
    u64::from(mb) << 20
}

/// The files for swap exist only where the kernel accounts for it.
fn set_memory(version: Version, directory: &Path, limits: &Limits) -> Result<()> {
    let reserved = bytes(limits.memory_mb);
    let (soft, hard) = match limits.memory_max {
        // On v2, a task with no protection would give way to all that have some.
        MemoryMax::AsReserved => ((version == Version::V2).then_some(reserved), Some(reserved)),
        MemoryMax::Mb(mb) => (Some(reserved), Some(bytes(mb))),
        MemoryMax::Unlimited => (Some(reserved), None),
    };
    let (soft_file, hard_file, swap_file) = match version {
        Version::V1 => ("memory.soft_limit_in_bytes", "memory.limit_in_bytes", "memory.swappiness"),
        Version::V2 => ("memory.low", "memory.max", "memory.swap.max"),
    };
    write_if_present(directory, swap_file, 0)?;
    if let Some(soft) = soft {
        write_if_present(directory, soft_file, soft)?;
    }
    if let Some(hard) = hard {
        write(directory, hard_file, hard)?;
        if version == Version::V1 {
            // This counts memory and swap together, and may never be below the other.
            write_if_present(directory, "memory.memsw.limit_in_bytes", hard)?;
        }
    }
    Ok(())
}

/// A v1 cpuset starts with no cores and no memory nodes, and takes no process until it has both.
pub(super) fn inherit_cpuset(directory: &Path) -> Result<()> {
    for file in ["cpuset.cpus", "cpuset.mems"] {
        if read(directory, file)?.is_some_and(|list| list.trim().is_empty()) {
            write(directory, file, read(&directory.join(".."), file)?.unwrap_or_default())?;
        }
    }
    Ok(())
}

pub(super) fn share_cores(hierarchy: &Hierarchy, reserved: &CoreSet) -> Result<()> {
    let all = match hierarchy.version {
        Version::V1 => {
            // Only v1's root is given a core that comes online.
            let all = read_cores(&hierarchy.mount_point, "cpuset.cpus")?;
            set_cores(&hierarchy.tree, &all)?;
            all
        }
        Version::V2 => read_cores(&hierarchy.tree, "cpuset.cpus.effective")?,
    };
    let free = &all - reserved;
    set_cores(&hierarchy.tree.join(SHARED), if free.is_empty() { &all } else { &free })
}

fn read_cores(directory: &Path, file: &str) -> Result<CoreSet> {
    let list = read(directory, file)?.unwrap_or_default();
    let cores = parse_cores(&list).ok_or_else(|| io::Error::other(format!("no cores in {list:?}")));
    cores.context("parse", directory.join(file))
}

fn set_cores(directory: &Path, cores: &CoreSet) -> Result<()> {
    let numbers: Vec<_> = cores.iter().map(u16::to_string).collect();
    write(directory, "cpuset.cpus", numbers.join(","))
}

/// Reads a list such as `0-3,8`.
fn parse_cores(list: &str) -> Option<CoreSet> {
    let mut cores = CoreSet::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    Some(cores)
}
