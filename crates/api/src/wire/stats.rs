//! What an allocation and a host are using now.

use std::collections::BTreeMap;

wire_types! {
    /// `/v1/client/allocation/:id/stats`.
    AllocResourceUsage {
        /// The sum over `tasks`.
        "ResourceUsage" resource_usage: ResourceUsage,
        "Tasks" tasks: BTreeMap<String, TaskResourceUsage>,
        "Timestamp" timestamp: i64,
    }

    /// One task's part of it.
    TaskResourceUsage {
        "ResourceUsage" resource_usage: ResourceUsage,
        "Timestamp" timestamp: i64,
    }

    /// Memory and CPU in use.
    ResourceUsage {
        "MemoryStats" memory_stats: MemoryStats,
        "CpuStats" cpu_stats: CpuStats,
    }

    /// In bytes.
    MemoryStats {
        "RSS" rss: u64,
        "Cache" cache: u64,
        "Swap" swap: u64,
        "Usage" usage: u64,
        "MaxUsage" max_usage: u64,
        /// The names of the figures that are real.
        "Measured" measured: Vec<String>,
    }

    /// Modes and `percent` are percentages of one core.
    CpuStats {
        "SystemMode" system_mode: f64,
        "UserMode" user_mode: f64,
        "Percent" percent: f64,
        /// In MHz.
        "TotalTicks" total_ticks: f64,
        "ThrottledPeriods" throttled_periods: u64,
        /// In nanoseconds.
        "ThrottledTime" throttled_time: u64,
        "Measured" measured: Vec<String>,
    }

    /// `/v1/client/stats`.
    HostStats {
        "Memory" memory: HostMemoryStats,
        "CPU" cpu: Vec<HostCpuStats>,
        /// In MHz.
        "CPUTicksConsumed" cpu_ticks_consumed: f64,
        "DiskStats" disk_stats: Vec<HostDiskStats>,
        "AllocDirStats" alloc_dir_stats: HostDiskStats,
        /// In seconds.
        "Uptime" uptime: u64,
        "Timestamp" timestamp: i64,
    }

    /// In bytes.
    HostMemoryStats {
        "Total" total: u64,
        "Available" available: u64,
        "Used" used: u64,
        "Free" free: u64,
    }

    /// One core, in percentages.
    HostCpuStats {
        "CPU" cpu: String,
        "User" user: f64,
        "System" system: f64,
        "Idle" idle: f64,
        "TotalPercent" total_percent: f64,
    }

    /// One file system, in bytes.
    HostDiskStats {
        "Device" device: String,
        "Mountpoint" mountpoint: String,
        "Size" size: u64,
        "Used" used: u64,
        "Available" available: u64,
        "UsedPercent" used_percent: f64,
        "InodesUsedPercent" inodes_used_percent: f64,
    }
}
