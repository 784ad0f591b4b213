//! What a task is given, and what happens when it cannot be started.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use keeper::{Ending, Launch, LaunchError, Phase};
use linux::Credentials;
use model::Signal;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::{is_alive, isolated, scratch, wait_until};

use crate::node::*;

fn proc(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap()
}

fn status(pid: u32, key: &str) -> String {
    let text = proc(pid, "status");
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap();
    value.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn descriptors(pid: u32) -> BTreeSet<String> {
    linux::files::names_in(Path::new(&format!("/proc/{pid}/fd"))).unwrap().into_iter().collect()
}

#[test]
fn a_task_gets_what_its_launch_says_and_nothing_of_the_agents() {
    isolated(|| {
        setrlimit(Resource::Nofile, Rlimit { current: Some(500), ..getrlimit(Resource::Nofile) })
            .unwrap();
        assert!(linux::raise_open_files_limit().unwrap() > 500);
        let _leaked = rustix::io::dup(std::io::stdout()).unwrap();
        let node = Node::new(&scratch(), Path::new(SPAWNER));
        let credentials = Some(Credentials { uid: NOBODY, gid: 7, groups: vec![8, 9] });
        let (program, args) = ("sleep".to_owned(), vec!["1000".to_owned()]);
        let launch =
            Launch { program, args, credentials, oom_score_adj: 300, ..node.script(1, "") };
        let (pid, _connection) = node.start(&launch);
        wait_until("the program has loaded", || status(pid, "State") == "S (sleeping)");

        assert_eq!(proc(pid, "environ"), "PATH=/usr/bin:/bin\0");
        assert_eq!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap(), node.home);
        assert_eq!(fs::read_link(format!("/proc/{pid}/fd/0")).unwrap(), Path::new("/dev/null"));
        assert_eq!(descriptors(pid), ["0", "1", "2"].map(String::from).into());
        assert_eq!(status(pid, "Uid"), "65534 65534 65534 65534");
        assert_eq!([status(pid, "Gid"), status(pid, "Groups")], ["7 7 7 7", "8 9"]);
        for key in ["SigBlk", "SigIgn", "CapEff"] {
            assert_eq!(status(pid, key), "0".repeat(16), "{key}");
        }
        assert_eq!(status(pid, "NSsid"), pid.to_string());
        assert_eq!(proc(pid, "oom_score_adj"), "300\n");
        let limits = proc(pid, "limits");
        let open_files = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
        assert_eq!(open_files.split_whitespace().nth(3), Some("500"));
        assert_eq!(launch.cgroup.unwrap().pids().unwrap(), [pid].into());

        let (spawner, keeper) =
            (only_process("tentpeg-spawner"), only_process(&launch.attempt.to_string()));
        assert_eq!(node.cgroups.unwrap().keepers().pids().unwrap(), [spawner, keeper].into());
        assert_eq!((descriptors(spawner).len(), proc(spawner, "environ")), (4, String::new()));
        assert_eq!([status(keeper, "Name"), status(keeper, "Threads")], ["tentpeg-keeper", "1"]);
        assert_eq!(
            [status(pid, "PPid"), status(keeper, "NSsid")],
            [(); 2].map(|()| keeper.to_string())
        );
    });
}

#[test]
fn a_large_environment_arrives_and_is_written_to_no_file() {
    on_a_node(|node| {
        let mut launch = node.script(1, "echo ${#SECRET_7}");
        launch.env.extend((0..8).map(|n| (format!("SECRET_{n}"), "hunter2!".repeat(10_000))));
        assert_eq!(node.run(&launch).ending, exited(0));
        assert_eq!(node.log("stdout.0"), "80000\n");
        let grep =
            std::process::Command::new("grep").args(["-rq", "hunter2"]).arg(&node.home).status();
        assert_eq!(grep.unwrap().code(), Some(1));
    });
}

#[test]
fn a_program_is_found_in_the_tasks_own_path() {
    on_a_node(|node| {
        for (directory, mode) in [("first", 0o644), ("second", 0o755)] {
            let path = node.home.join(directory).join("tool");
            fs::create_dir(path.parent().unwrap()).unwrap();
            fs::write(&path, format!("#!/bin/sh\necho {directory}")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let env = [("PATH".to_owned(), "/absent:first:second".to_owned())].into();
        node.run(&Launch { program: "tool".to_owned(), env, ..node.script(1, "") });
        assert_eq!(node.log("stdout.0"), "second\n");
    });
}

#[test]
fn a_failure_to_start_is_an_outcome_with_its_reason() {
    on_a_node(|node| {
        type Spoil = fn(&mut Launch);
        let cases: [(Spoil, &str); 9] = [
            (|l| l.program = "absent".into(), "cannot find \"absent\" in the PATH"),
            (|l| l.program = "/etc/passwd".into(), "cannot run \"/etc/passwd\": Permission denied"),
            (|l| l.program = "/é".repeat(9000), "File name too long"),
            (|l| l.cwd = "/absent".into(), "cannot change to the directory /absent: No such file"),
            (|l| l.args.push("a\0b".into()), "the command holds a NUL byte"),
            (|l| l.env = [("KEY".into(), "hunter2\0".into())].into(), "\"KEY\" holds a NUL byte"),
            (
                |l| l.logs.as_mut().unwrap().directory.push("absent"),
                "cannot open the log directory",
            ),
            (|l| drop(l.cgroup.as_ref().unwrap().remove()), "cannot enter the cgroup"),
            (
                |l| l.credentials = Some(Credentials { uid: u32::MAX, gid: 1, groups: vec![] }),
                "cannot change user",
            ),
        ];
        for (number, (spoil, expected)) in (1..).zip(cases) {
            let mut launch = node.script(number, "touch ran");
            spoil(&mut launch);
            let phase = node.spawner.launch(&launch).unwrap().phase;
            let Phase::Ended(outcome) = phase else { panic!("{expected}: {phase:?}") };
            let Ending::FailedToStart { reason, .. } = &outcome.ending else {
                panic!("{outcome:?}")
            };
            assert!(reason.contains(expected) && !reason.contains("hunter2"), "{reason}");
            assert_eq!(node.exits.read(&launch.attempt).unwrap(), Some(Ok(outcome)));
        }
        assert!(!node.home.join("ran").exists());
    });
}

#[test]
fn a_failure_to_start_says_whether_the_node_is_to_blame() {
    on_a_node(|node| {
        let being_written = node.home.join("being-written");
        fs::copy("/bin/true", &being_written).unwrap();
        let _writer = fs::File::options().write(true).open(being_written).unwrap();
        type Spoil = fn(&mut Launch);
        let cases: [(Spoil, bool); 9] = [
            (|l| l.program = "absent".into(), false),
            (|l| l.program = "./absent".into(), false),
            (|l| l.program = "/etc/passwd".into(), false),
            (|l| l.cwd = "/absent".into(), false),
            (
                |l| l.credentials = Some(Credentials { uid: u32::MAX, gid: 1, groups: vec![] }),
                false,
            ),
            (|l| l.program = "./being-written".into(), true),
            (|l| (l.cwd, l.home) = ("/absent".into(), "/absent".into()), true),
            (|l| l.logs.as_mut().unwrap().directory.push("absent"), true),
            (|l| drop(l.cgroup.as_ref().unwrap().remove()), true),
        ];
        for (number, (spoil, expected)) in (1..).zip(cases) {
            let mut launch = node.script(number, "true");
            spoil(&mut launch);
            let Ending::FailedToStart { reason, is_nodes_fault } = node.run(&launch).ending else {
                panic!("case {number} started");
            };
            assert_eq!(is_nodes_fault, expected, "{reason}");
        }
    });
}

#[test]
fn launches_overlap_and_leave_no_zombie() {
    on_a_node(|node| {
        let held_up = impatient(node.script(0, "touch ran"));
        held_up.cgroup.as_ref().unwrap().freeze().unwrap();
        std::thread::scope(|scope| {
            let node = &node;
            let slow = scope.spawn(|| node.run(&held_up));
            let launch = |n| scope.spawn(move || node.run(&node.script(n, &format!("exit {n}"))));
            let quick: Vec<_> = (1..20).map(launch).collect();
            for (code, thread) in (1..).zip(quick) {
                assert_eq!(thread.join().unwrap().ending, exited(code));
            }
            let connect = || node.run_dir.connect(&held_up.attempt).unwrap();
            let connection = testkit::wait_for("its keeper listens", connect);
            assert_eq!(state(&connection).phase, Phase::Starting);
            connection.stop().unwrap();
            assert!(slow.join().unwrap().stop_asked);
        });
        assert!(!node.home.join("ran").exists());
        let spawner = only_process("tentpeg-spawner");
        let children = || proc(spawner, &format!("task/{spawner}/children"));
        wait_until("every keeper is reaped", || children().is_empty());
    });
}

#[test]
fn a_dead_spawner_is_named_and_disturbs_no_task() {
    on_a_node(|node| {
        let (pid, connection) = node.start(&node.script(1, "exec sleep 1000"));
        send(only_process("tentpeg-spawner"), Signal::Kill);
        let refused = node.spawner.launch(&node.script(2, "true"));
        assert!(matches!(refused, Err(LaunchError::SpawnerDead)), "{refused:?}");
        assert!(!node.spawner.is_alive() && is_alive(pid));
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, signalled(15));
    });
}

#[test]
fn the_spawner_exits_when_the_agents_end_closes() {
    on_a_node(|node| {
        let (pid, _connection) = node.start(&node.script(1, "exec sleep 1000"));
        let spawner = only_process("tentpeg-spawner");
        // The agent's death, as the spawner sees it. Ours is this process's oldest socket.
        let me = linux::PidFd::open(std::process::id()).unwrap().unwrap();
        let flags = rustix::process::PidfdGetfdFlags::empty();
        let mut open = (3..64).filter_map(|fd| rustix::process::pidfd_getfd(&me, fd, flags).ok());
        let socket = open.find(|fd| rustix::net::sockopt::socket_type(fd).is_ok()).unwrap();
        rustix::net::shutdown(socket, rustix::net::Shutdown::Both).unwrap();
        wait_until("the spawner exits", || !is_alive(spawner));
        assert!(is_alive(pid));
    });
}

#[test]
fn an_idle_keeper_never_wakes_and_is_deaf_to_signals() {
    on_a_node(|node| {
        let launch = node.script(1, "exec sleep 1000 >&- 2>&-");
        let (_, connection) = node.start(&launch);
        let keeper = only_process(&launch.attempt.to_string());
        for signal in [Signal::Int, Signal::Hup, Signal::Term, Signal::Pipe, Signal::Tstp] {
            send(keeper, signal);
        }
        let activity = || (status(keeper, "State"), status(keeper, "voluntary_ctxt_switches"));
        wait_until("the keeper sleeps through another task's whole life", {
            let mut numbers = 2..;
            move || {
                let before = activity();
                node.run(&node.script(numbers.next().unwrap(), "sleep 0.2"));
                before.0 == "S (sleeping)" && activity() == before
            }
        });
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, signalled(15));
    });
}
