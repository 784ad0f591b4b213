//! What only a node can tell: its files, and what is in use now.

use std::collections::BTreeMap;

use model::TaskName;
use model::call::{CoreUsage, FileInfo, HostUsage, TaskUsage};

use super::{by_name, time};
use crate::{
    AllocFileInfo, AllocResourceUsage, CpuStats, HostCpuStats, HostDiskStats, HostMemoryStats,
    HostStats, MemoryStats, ResourceUsage, TaskResourceUsage,
};

pub fn file_info(file: &FileInfo) -> AllocFileInfo {
    let file_mode = file_mode(file.mode);
    AllocFileInfo {
        name: file.name.clone(),
        is_dir: file_mode.starts_with('d'),
        size: file.size,
        file_mode,
        mod_time: time(file.modified_at),
    }
}

/// As Go prints a mode: letters for the type and the special bits, or a dash, then permissions.
fn file_mode(mode: u32) -> String {
    let (before, after) = match mode & 0o170_000 {
        0o040_000 => ("d", ""),
        0o120_000 => ("L", ""),
        0o060_000 => ("D", ""),
        0o020_000 => ("D", "c"),
        0o010_000 => ("p", ""),
        0o140_000 => ("S", ""),
        _ => ("", ""),
    };
    let flag = |bit: u32, letter| if mode & bit == 0 { "" } else { letter };
    let mut text =
        [before, flag(0o4000, "u"), flag(0o2000, "g"), after, flag(0o1000, "t")].concat();
    if text.is_empty() {
        text.push('-');
    }
    let permissions = "rwxrwxrwx".char_indices();
    text.extend(
        permissions.map(|(at, letter)| if mode & (0o400 >> at) == 0 { '-' } else { letter }),
    );
    text
}

pub fn alloc_usage(tasks: &BTreeMap<TaskName, TaskUsage>) -> AllocResourceUsage {
    AllocResourceUsage {
        resource_usage: total(&tasks.values().collect::<Vec<_>>()),
        tasks: by_name(tasks, |task| TaskResourceUsage {
            resource_usage: total(&[task]),
            timestamp: task.at.0,
        }),
        timestamp: tasks.values().map(|task| task.at.0).max().unwrap_or(0),
    }
}

fn total(tasks: &[&TaskUsage]) -> ResourceUsage {
    let count = |part: fn(&TaskUsage) -> u64| tasks.iter().map(|task| part(task)).sum();
    let rate = |part: fn(&TaskUsage) -> f64| tasks.iter().fold(0.0, |sum, task| sum + part(task));
    let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    ResourceUsage {
        memory_stats: MemoryStats {
            rss: count(|task| task.rss_bytes),
            cache: count(|task| task.cache_bytes),
            swap: count(|task| task.swap_bytes),
            usage: count(|task| task.memory_bytes),
            max_usage: count(|task| task.peak_memory_bytes),
            measured: names(&["RSS", "Cache", "Swap", "Usage", "Max Usage"]),
        },
        cpu_stats: CpuStats {
            system_mode: rate(|task| task.system_percent),
            user_mode: rate(|task| task.user_percent),
            percent: rate(|task| task.system_percent + task.user_percent),
            total_ticks: rate(|task| task.cpu_mhz),
            throttled_periods: count(|task| task.throttled_periods),
            throttled_time: count(|task| task.throttled_time.as_nanos().try_into().unwrap_or(0)),
            measured: names(&[
                "System Mode",
                "User Mode",
                "Throttled Periods",
                "Throttled Time",
                "Percent",
            ]),
        },
    }
}

pub fn host_stats(host: &HostUsage) -> HostStats {
    let core = |core: &CoreUsage| HostCpuStats {
        cpu: core.name.clone(),
        user: core.user_percent,
        system: core.system_percent,
        idle: core.idle_percent,
        total_percent: 100.0 - core.idle_percent,
    };
    // As `df` has it: blocks that are kept for root count on neither side.
    let usable_bytes = host.disk.used_bytes.saturating_add(host.disk.available_bytes).max(1);
    let disk = HostDiskStats {
        device: host.disk.path.clone(),
        mountpoint: host.disk.path.clone(),
        size: host.disk.size_bytes,
        used: host.disk.used_bytes,
        available: host.disk.available_bytes,
        used_percent: 100.0 * host.disk.used_bytes as f64 / usable_bytes as f64,
        inodes_used_percent: host.disk.inodes_used_percent,
    };
    HostStats {
        memory: HostMemoryStats {
            total: host.memory_total_bytes,
            available: host.memory_available_bytes,
            used: host.memory_total_bytes.saturating_sub(host.memory_available_bytes),
            free: host.memory_free_bytes,
        },
        cpu: host.cores.iter().map(core).collect(),
        cpu_ticks_consumed: host.cpu_mhz,
        disk_stats: vec![disk.clone()],
        alloc_dir_stats: disk,
        uptime: host.uptime.as_secs(),
        timestamp: host.at.0,
    }
}

#[cfg(test)]
mod tests {
    use super::file_mode;

    #[test]
    fn modes_are_printed_as_go_prints_them() {
        assert_eq!(file_mode(0o100_644), "-rw-r--r--");
        assert_eq!(file_mode(0o041_777), "dtrwxrwxrwx");
        assert_eq!(file_mode(0o120_777), "Lrwxrwxrwx");
        assert_eq!(file_mode(0o104_750), "urwxr-x---");
        assert_eq!(file_mode(0o020_600), "Dcrw-------");
    }
}
