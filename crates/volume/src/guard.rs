//! What a node and the built-in plugin both know of the guard of a shared volume's mount.

/// The first argument of a guard's process. The second is its volume's id.
pub const GUARD_ARG: &str = "volume-guard";

/// In the volume context of a stage or a publish: the path of the mount's [`linux::Lease`].
pub const LEASE_KEY: &str = "tentpeg/lease";

/// There too: the cgroup for the guard, as JSON, so that it does not end with its plugin's.
pub const CGROUP_KEY: &str = "tentpeg/guard-cgroup";

/// The volume that a process says it guards.
pub fn volume_guarded_by(pid: u32) -> linux::Result<Option<String>> {
    let command = linux::files::read_of_process(pid, "cmdline")?.unwrap_or_default();
    let command = String::from_utf8_lossy(&command);
    let mut arguments = command.split('\0').skip(1);
    Ok(arguments
        .next()
        .filter(|first| *first == GUARD_ARG)
        .and(arguments.next())
        .map(str::to_owned))
}
