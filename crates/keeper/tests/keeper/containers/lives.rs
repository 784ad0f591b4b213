//! How a container starts, fails to, and ends.

use std::os::unix::fs::PermissionsExt;

use keeper::crash::{Point, marker};
use keeper::{Ending, LaunchError, Token};
use linux::cgroup::Removal;
use model::Signal;
use testkit::{pids_with, processes, wait_for, wait_until};

use super::*;
use crate::crashes::doomed_node;
use crate::networks::pinned_network;
use crate::volumes::is_freed_by_unmount;

#[test]
fn a_container_is_its_keepers_child_and_leaves_nothing_else_on_the_host() {
    with_runc_on_each_layout(|node| {
        let (pin, network) = pinned_network(&node, "net");
        let script = "trap 'exit 42' TERM; echo $$ $(id -u) $(cat /etc/motd) > /dev/stdout
            echo oops > /dev/stderr; readlink /proc/self/ns/net; while :; do sleep 1000 & wait; done";
        let launch = node.container(1, script).with_user(1000).edit(|it| {
            it.files.insert("motd".into(), "hello".into());
            add_bind(it, &it.stage.file("motd"), "/etc/motd", "rprivate");
            it.sources.push(Source::at(pin));
            let joined = json!({ "type": "network", "path": it.stage.source(0) });
            it.specification["linux"]["namespaces"].as_array_mut().unwrap().push(joined);
        });
        let (mounts, cgroups) = (testkit::mounts(), testkit::cgroups());
        let (pid, connection) = node.start(&launch);
        node.await_output(&format!("1 1000 hello\n{network}"));
        assert_eq!((testkit::mounts(), testkit::cgroups()), (mounts, cgroups));
        let keeper = linux::parent_of(pid).unwrap().unwrap();
        assert_eq!(keeper::attempt_kept_by(keeper).unwrap(), Some(launch.attempt.clone()));
        let inside = launch.cgroup.as_ref().unwrap().pids().unwrap();
        assert!(inside.contains(&pid));
        assert!(processes().iter().all(|it| it.argv.iter().all(|word| !word.ends_with("runc"))));

        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, exited(42));
        assert_eq!(node.log("stderr.0"), "oops\n");
        assert_eq!(launch.cgroup.unwrap().remove().unwrap(), Removal::Removed);
    });
}

#[test]
fn no_two_containers_have_one_id() {
    with_runc(|node| {
        let tell_id = "for last; do :; done; echo $last >&2; exit 1";
        let endings = [1, 2].map(|it| node.run(&node.container(it, "").run_by(tell_id)).ending);
        let names_one = |it: &_| matches!(it, Ending::FailedToStart { reason, .. } if reason.contains(": tentpeg-"));
        assert!(endings.iter().all(names_one) && endings[0] != endings[1], "{endings:?}");
    });
}

#[test]
fn input_is_empty_unless_it_is_held_open() {
    with_runc(|node| {
        node.succeeds(&node.container(1, "cat"));
        let script = "test -p /dev/stdin && timeout 0.1 cat /dev/stdin; exit $?";
        let launch =
            node.container(2, script).with_user(1000).edit(|it| it.holds_input_open = true);
        assert_eq!(node.run(&launch).ending, exited(143));
    });
}

#[test]
fn what_keeps_the_program_from_running_is_a_failure_to_start_and_is_in_no_log() {
    with_runc(|node| {
        let absent = node.container(1, "").running(&["absent"]);
        let reason = "\"absent\": executable file not found in $PATH".to_owned();
        assert_eq!(
            node.run(&absent).ending,
            Ending::FailedToStart { reason, is_nodes_fault: false }
        );

        let script = node.busybox_layer().join("bin/orphan");
        fs::write(&script, "#!/no/interpreter\n").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        node.refuses(&node.container(2, "").running(&["orphan"]), "/bin/orphan: no such", false);

        let data = directory(scratch().join("data"));
        let onto_file = node.container(3, "").binding(Source::at(&data), "/etc/passwd");
        node.refuses(&onto_file, &format!("{}:/etc/passwd", data.display()), false);

        let no_runtime = node.container(4, "").edit(|it| it.runtime = "/no/runc".into());
        node.refuses(&no_runtime, "/no/runc", true);
        node.refuses(&node.container(5, "").run_by("echo no >&2; exit 3"), "code 3: no", true);
        node.refuses(&Launch { cgroup: None, ..node.container(6, "") }, "needs cgroups", true);
        assert_eq!(node.log("stdout.0") + &node.log("stderr.0"), "");

        assert_eq!(node.run(&node.container(7, "exit 1")).ending, exited(1));
    });
}

#[test]
fn a_stop_ends_a_runtime_that_hangs_without_waiting_for_the_timeout() {
    with_runc(|node| {
        let (volume, marker) = (node.volume("v"), testkit::marker());
        let launch = node.container(1, "").binding(claim(&volume), "/data");
        let launch = launch.run_by(&format!("trap '' TERM; /bin/sleep 1000 {marker} & wait"));
        std::thread::scope(|scope| {
            scope.spawn(|| node.spawner.launch(&launch).unwrap());
            wait_until("the runtime hangs", || !pids_with(&marker).is_empty());
            let connection = node.run_dir.connect(&launch.attempt).unwrap().unwrap();
            connection.stop().unwrap();
            let outcome = outcome(&connection);
            assert_eq!((outcome.ending, outcome.stop_asked), (signalled(9), true));
        });
        assert!(pids_with(&marker).is_empty() && is_freed_by_unmount(&volume));
    });
}

#[test]
fn a_keeper_that_dies_in_a_start_leaves_only_what_is_in_the_cgroup() {
    if !can_run() {
        return;
    }
    isolated(|| {
        let last = [Point::RunningRecorded];
        for &point in [Point::Spawned].iter().chain(Point::OF_CONTAINERS).chain(&last) {
            let node = doomed_node(point);
            let volume = node.volume("v");
            let launch = node.container(1, "touch /data/ran; exec sleep 1000");
            let launch = launch.binding(claim(&volume), "/data");
            let before = (testkit::mounts(), processes().len());
            assert!(matches!(node.spawner.launch(&launch), Err(LaunchError::KeeperDied)));
            assert!(marker(&node.run_dir, point).exists(), "{point:?} was not reached");
            let record = wait_for("the keeper is gone", || {
                let Token::Gone(record) = node.run_dir.observe(&launch.attempt).unwrap() else {
                    return None;
                };
                record.ok()
            });
            assert!(record.may_have_started && record.outcome.is_none());

            let cgroup = launch.cgroup.unwrap();
            wait_until("the agent's kill finishes", || {
                cgroup.signal_all(Signal::Kill).unwrap();
                cgroup.remove().unwrap() == Removal::Removed
            });
            wait_until("nothing is left", || (testkit::mounts(), processes().len()) == before);
            let is_early = matches!(point, Point::Spawned | Point::ContainerCreated);
            assert!(!(is_early && volume.join("ran").exists()), "{point:?}");
        }
    });
}

#[test]
fn a_frozen_cgroup_inside_a_container_does_not_hold_off_its_kill() {
    with_runc_on_each_layout(|node| {
        let script = "trap '' TERM; sleep 1000 & cd /sys/fs/cgroup; cd freezer 2> /dev/null
            mkdir inner; echo $! > inner/cgroup.procs
            freeze() { echo FROZEN > inner/freezer.state || echo 1 > inner/cgroup.freeze; }
            freeze 2> /dev/null && echo frozen; while :; do freeze 2> /dev/null; done";
        let launch = impatient(node.container(1, script).privileged());
        let (_, connection) = node.start(&launch);
        node.await_output("frozen");
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, signalled(9));
        assert_eq!(launch.cgroup.unwrap().remove().unwrap(), Removal::Removed);
    });
}
