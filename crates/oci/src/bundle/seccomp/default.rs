//! The profile of a task that asks for no other.

use rustix::io::Errno;
use rustix::thread::UnshareFlags;
use serde_json::{Value, json};

use super::{Architecture, calls};

/// The time namespace is not among them, because `clone` has no bit for it.
const NAMESPACES: UnshareFlags = UnshareFlags::NEWNS
    .union(UnshareFlags::NEWCGROUP)
    .union(UnshareFlags::NEWUTS)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWUSER)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWNET);

/// Linux and 32-bit Linux, each also with `UNAME26`, and the query. None weakens memory protection.
const PERSONALITIES: [u32; 5] = [0, 0x8, 0x2_0000, 0x2_0008, u32::MAX];

const AF_ALG: u32 = 38;
const AF_VSOCK: u32 = 40;
const AF_LAST: u32 = 45;

/// A call that is refused gives `EPERM`. One that is not listed gives `ENOSYS`, so that a program
/// falls back as it would on an older kernel. That suits `io_uring`, whose operations no filter
/// sees, and `clone3`, whose flags no filter can read.
pub fn default_profile(capabilities: &[&str]) -> Value {
    let mut allowed: Vec<_> = calls::ALLOWED.iter().flat_map(|it| it.split_whitespace()).collect();
    let mut refused = Vec::new();
    for (gates, names) in calls::GATED {
        let is_open = gates.iter().any(|gate| capabilities.contains(gate));
        if is_open { &mut allowed } else { &mut refused }.extend(names.split_whitespace());
    }
    let mut rules = vec![allow(&allowed, &[]), refuse(&refused, &[])];
    if capabilities.contains(&"sys_admin") {
        rules.push(allow(&["clone", "clone3"], &[]));
    } else {
        rules.extend(clone_without_namespaces());
    }
    rules
        .extend(PERSONALITIES.map(|value| allow(&["personality"], &[first("SCMP_CMP_EQ", value)])));
    rules.extend(sockets());
    json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": Errno::NOSYS.raw_os_error(),
        "architectures": Architecture::native().abis,
        "syscalls": rules,
    })
}

fn clone_without_namespaces() -> impl Iterator<Item = Value> {
    let masked = |mask: UnshareFlags, bits: u32| {
        [json!({ "index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask.bits(), "valueTwo": bits })]
    };
    let refusals =
        NAMESPACES.iter().map(move |flag| refuse(&["clone"], &masked(flag, flag.bits())));
    refusals.chain([allow(&["clone"], &masked(NAMESPACES, 0))])
}

/// Every family but the kernel's cryptography and the hypervisor's, which no namespace holds. The
/// rest are listed, because the kernel ignores high bits that would get past "not equal". The
/// `socketcall` that 32-bit x86 programs need gets past all of this: its arguments are in memory.
fn sockets() -> impl Iterator<Item = Value> {
    let later = (AF_ALG..=AF_LAST).map(|family| {
        let rule = if matches!(family, AF_ALG | AF_VSOCK) { refuse } else { allow };
        rule(&["socket"], &[first("SCMP_CMP_EQ", family)])
    });
    later.chain([allow(&["socket"], &[first("SCMP_CMP_LT", AF_ALG)])])
}

/// A condition on a call's first argument.
fn first(operator: &str, value: u32) -> Value {
    json!({ "index": 0, "op": operator, "value": value })
}

fn allow(names: &[&str], conditions: &[Value]) -> Value {
    json!({ "names": names, "action": "SCMP_ACT_ALLOW", "args": conditions })
}

fn refuse(names: &[&str], conditions: &[Value]) -> Value {
    let errno = Errno::PERM.raw_os_error();
    json!({ "names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": errno, "args": conditions })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_call_is_listed_once_and_each_gate_is_a_capability() {
        let lists = calls::ALLOWED.iter().chain(calls::GATED.iter().map(|(_, names)| names));
        let mut seen = HashSet::from(["clone", "clone3", "personality", "socket"]);
        for name in lists.flat_map(|names| names.split_whitespace()) {
            assert!(seen.insert(name), "{name}");
        }
        for gate in calls::GATED.iter().flat_map(|(gates, _)| *gates) {
            assert!(model::capability::ALL.contains(gate), "{gate}");
        }
    }
}
