//! The default profile, as the real `runc` loads it.

use std::fs;
use std::process::Command;

use oci::bundle::seccomp::{default_profile, from_docker};
use rustix::io::Errno;
use serde_json::{Value, json};

use crate::support::*;

/// Makes each call, given as numbers with commas, and prints its error.
const PROBE: &str = r#"
    for (@ARGV) {
        my ($call, @arguments) = map { $_ + 0 } split /,/;
        print syscall($call, @arguments) < 0 ? $! + 0 : 0, "\n";
    }"#;

/// A call's number on x86_64 and on aarch64.
fn number(x86_64: u64, aarch64: u64) -> u64 {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

/// The errors that a container with this profile gets from the calls.
fn errors(profile: &Value, calls: &[Vec<u64>]) -> Option<Vec<i32>> {
    let (runc, perl, bundle) =
        (testkit::program("runc")?, testkit::program("perl")?, new_directory());
    testimage::add_program(&bundle.join("root"), &perl, "perl");
    let call = |call: &Vec<u64>| call.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let args: Vec<_> = ["/perl", "-e", PROBE]
        .map(String::from)
        .into_iter()
        .chain(calls.iter().map(call))
        .collect();
    let config = json!({
        "ociVersion": "1.0.2",
        "root": { "path": "root" },
        "process": { "cwd": "/", "args": args, "noNewPrivileges": true },
        "mounts": [{ "destination": "/proc", "type": "proc", "source": "proc" }],
        "linux": { "namespaces": [{ "type": "mount" }, { "type": "pid" }], "seccomp": profile },
    });
    fs::write(bundle.join("config.json"), config.to_string()).unwrap();
    let output =
        run(Command::new(runc).current_dir(bundle).args(["--root", "state", "run", "probe"]));
    Some(String::from_utf8(output).unwrap().lines().map(|line| line.parse().unwrap()).collect())
}

#[test]
fn the_default_profile_opens_only_with_capabilities() {
    testkit::isolated(|| {
        let [denied, unknown, invalid, fault] =
            [Errno::PERM, Errno::NOSYS, Errno::INVAL, Errno::FAULT].map(Errno::raw_os_error);
        let (clone, socket, personality) = (number(56, 220), number(41, 198), number(135, 92));
        // No call gets as far as doing anything. The kernel refuses a thread with no signal handlers.
        let thread = 0x1_0000;
        let cases = [
            ("clone", vec![clone, thread], invalid, invalid),
            ("clone into a user namespace", vec![clone, thread | 0x1000_0000], denied, invalid),
            ("clone into two namespaces", vec![clone, thread | 0x4002_0000], denied, invalid),
            ("clone3", vec![435, 0, 0], unknown, invalid),
            ("unshare", vec![number(272, 97), 0], denied, 0),
            ("chroot", vec![number(161, 51), 0], fault, denied),
            ("keyctl", vec![number(250, 219), 9999], denied, denied),
            ("io_uring_setup", vec![425, 0, 0], unknown, unknown),
            ("a local socket", vec![socket, 1, 1, 0], 0, 0),
            ("a hypervisor's socket", vec![socket, 40, 9999, 0], denied, denied),
            ("the same, with high bits", vec![socket, 1 << 32 | 40, 9999, 0], unknown, unknown),
            ("the plain personality", vec![personality, 0], 0, 0),
            ("one with no randomization", vec![personality, 0x4_0000], unknown, unknown),
        ];
        let calls: Vec<_> = cases.iter().map(|(_, call, ..)| call.clone()).collect();
        let profile = default_profile(&model::capability::DEFAULT);
        let Some(plain) = errors(&profile, &calls) else { return };
        let admin = errors(&default_profile(&["sys_admin"]), &calls).unwrap();
        for (index, (name, _, for_plain, for_admin)) in cases.into_iter().enumerate() {
            assert_eq!((plain[index], admin[index]), (for_plain, for_admin), "{name}");
        }

        let converted = from_docker(&profile.to_string(), &[]).unwrap();
        assert_eq!(errors(&converted, &calls).unwrap(), plain);
    });
}
