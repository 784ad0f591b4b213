//! What a container finds in `/proc`, `/sys` and `/dev`, as it would under Docker.

use std::path::Path;

use super::Mount;

const DEFAULT_SHM_BYTES: u64 = 64 << 20;

/// They tell of the host's memory, keys, timers or firmware.
pub(super) const MASKED_PATHS: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];

/// A write to these would change the host, and needs no capability.
pub(super) const READ_ONLY_PATHS: [&str; 5] =
    ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

/// The directories of a root that [`system_mounts`] cover. A runtime trusts them to be no symlinks.
pub const SYSTEM_MOUNT_POINTS: [&str; 3] = ["dev", "proc", "sys"];

/// Its cgroups are read-only whatever its privilege, since they are how it is limited and killed.
pub fn system_mounts(shm_bytes: Option<u64>, is_privileged: bool) -> Vec<Mount> {
    const INERT: &str = "nosuid,noexec,nodev";
    let shm_bytes = shm_bytes.filter(|bytes| *bytes > 0).unwrap_or(DEFAULT_SHM_BYTES);
    vec![
        Mount::new("proc", "/proc", INERT),
        Mount::new("sysfs", "/sys", INERT).read_only_if(!is_privileged),
        Mount::new("cgroup", "/sys/fs/cgroup", INERT).read_only_if(true),
        Mount::new("tmpfs", "/dev", "nosuid,strictatime,mode=755,size=65536k"),
        Mount::new("devpts", "/dev/pts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
        Mount::new("mqueue", "/dev/mqueue", INERT),
        Mount::tmpfs(Path::new("/dev/shm"), Some(shm_bytes), Some(0o1777)),
    ]
}
