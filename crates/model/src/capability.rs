//! Linux's capabilities, by the names that jobs and configuration files use.

/// In the order of the kernel's numbers.
#[rustfmt::skip]
pub const ALL: [&str; 41] = [
    "chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid",
    "setpcap", "linux_immutable", "net_bind_service", "net_broadcast", "net_admin", "net_raw",
    "ipc_lock", "ipc_owner", "sys_module", "sys_rawio", "sys_chroot", "sys_ptrace", "sys_pacct",
    "sys_admin", "sys_boot", "sys_nice", "sys_resource", "sys_time", "sys_tty_config", "mknod",
    "lease", "audit_write", "audit_control", "setfcap", "mac_override", "mac_admin", "syslog",
    "wake_alarm", "block_suspend", "audit_read", "perfmon", "bpf", "checkpoint_restore",
];

/// What a task gets, and a node allows, unless told otherwise.
#[rustfmt::skip]
pub const DEFAULT: [&str; 13] = [
    "audit_write", "chown", "dac_override", "fowner", "fsetid", "kill", "mknod",
    "net_bind_service", "setfcap", "setgid", "setpcap", "setuid", "sys_chroot",
];

/// What a name stands for: one capability, or every one for `all`. It takes any case, with or
/// without the `CAP_`.
pub fn named(name: &str) -> Option<&'static [&'static str]> {
    let lower = name.trim().to_ascii_lowercase();
    match lower.strip_prefix("cap_").unwrap_or(&lower) {
        "all" => Some(&ALL),
        bare => ALL.iter().find(|known| **known == bare).map(std::slice::from_ref),
    }
}
