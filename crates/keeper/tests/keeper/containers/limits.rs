//! What a container may use.

use keeper::{DeviceKind, Ending};
use linux::cgroup::{Cgroups, Controller, Removal};
use testkit::wait_until;

use super::*;
use crate::requests::{ended, exec};

const SHOW_LIMITS: &str = "cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes memory.max \
    pids/pids.max pids.max 2> /dev/null";

#[test]
fn limits_too_tight_for_the_runtime_are_the_programs_from_its_start_and_outlast_an_exec() {
    with_runc(|node| {
        if node.cgroups.as_ref().unwrap().unenforced().contains(&Controller::Memory) {
            return testkit::skip("needs the memory controller");
        }
        let limits = Limits { memory_mb: 4, pids: Some(8), ..LIMITS };
        let script = format!(
            "show() {{ {SHOW_LIMITS}; }}; trap show HUP; show; mkdir memory/x x 2> /dev/null
            echo up; while :; do sleep 1000 & wait; done"
        );
        let launch = node.limited(1, &limits, &script);
        let directories = testkit::cgroups();
        let (_, connection) = node.start(&launch);
        node.await_output("up");
        assert_eq!(testkit::cgroups(), directories);
        let _pipes = exec(&connection, "exit 5");
        assert_eq!(event(&connection), ended(5, None));
        connection.signal(model::Signal::Hup).unwrap();
        wait_until("it has looked again", || node.log("stdout.0").lines().count() == 5);
        assert_eq!(node.log("stdout.0"), "4194304\n8\nup\n4194304\n8\n");

        node.succeeds(&node.limited(2, &Limits { pids: Some(5), ..limits.clone() }, "true"));
        let hog =
            node.limited(3, &limits, "").running(&["dd", "if=/dev/zero", "bs=16M", "count=1"]);
        assert!(matches!(node.run(&hog).ending, Ending::Exited(exit) if exit.oom_killed));
    });
}

#[test]
fn a_device_can_be_made_but_opened_only_as_the_rules_allow() {
    with_runc_on_each_layout(|node| {
        // A second ptmx and `null` are standard. 1:11 is the kernel's log, and is only opened.
        let script = "mknod null c 1 3; mknod log c 1 11; mknod disk b 1 3
            for try in '< null' '> null' '<> /dev/ptmx' '< log' '> log' '< disk'; do
                sh -c \"true $try\" 2>&1 | grep -q 'not permitted' && echo -n - || echo -n +
            done; echo";
        let tried = |number, change: fn(&mut Option<Vec<DeviceRule>>)| {
            let launch = node.container(number, &format!("cd /dev; {script}"));
            node.succeeds(&launch.edit(|it| change(&mut it.devices)));
            node.log("stdout.0").lines().next_back().unwrap().to_owned()
        };
        assert_eq!(tried(1, |_| ()), "+++---");
        const LOG: DeviceRule = DeviceRule {
            kind: DeviceKind::Char,
            major: Some(1),
            minor: Some(11),
            read: false,
            write: true,
            mknod: false,
        };
        assert_eq!(tried(2, |rules| rules.as_mut().unwrap().push(LOG)), "+++-+-");
        assert!(tried(3, |rules| *rules = None).ends_with("++"));
    });
}

#[test]
fn a_cgroup_that_was_made_without_the_devices_controller_is_found_and_removed() {
    Isolation::default().cgroup_v1_only().run(|| {
        let is_devices = |it: &testkit::Mount| it.options.iter().any(|option| option == "devices");
        let devices = testkit::cgroup_mounts().into_iter().find(is_devices).unwrap().path;
        unmount(&devices, UnmountFlags::DETACH).unwrap();
        let node = new_node();
        let launch = node.script(1, "exec sleep 1000");
        let (pid, connection) = node.start(&launch);

        mount("cgroup", &devices, "cgroup", MountFlags::empty(), c"devices").unwrap();
        let upgraded = Cgroups::open("t").unwrap();
        let cgroup = upgraded.attempt(&launch.attempt);
        assert!(upgraded.attempts().unwrap().contains(&launch.attempt));
        assert_eq!(cgroup.pids().unwrap(), [pid].into());
        cgroup.signal_all(model::Signal::Kill).unwrap();
        assert_eq!(outcome(&connection).ending, signalled(9));
        assert_eq!(cgroup.remove().unwrap(), Removal::Removed);
        assert!(!upgraded.attempts().unwrap().contains(&launch.attempt));
    });
}
