//! How tasks end, and that nothing of them is left.

use std::fs;

use keeper::{Damage, Ending, Launch, Token};
use linux::cgroup::Freezer;
use model::{Exit, Limits, Signal};
use testkit::{is_alive, marker, pids_with, wait_until};

use crate::node::*;

fn assert_emptied(launch: &Launch) {
    let observed = launch.cgroup.as_ref().unwrap().observe().unwrap().unwrap();
    assert_eq!((observed.populated, observed.freezer), (false, Freezer::Thawed));
}

#[test]
fn an_exit_is_told_recorded_and_saved() {
    on_each_layout(|node| {
        let (before, launch) = (linux::now(), node.script(1, "exit 42"));
        let (pid, connection) = node.start(&launch);
        let told = outcome(&connection);
        assert_eq!((&told.ending, told.stop_asked), (&exited(42), false));
        assert_eq!(told.boot_id, linux::boot_id().unwrap());
        assert!([before, told.started_at, told.finished_at, linux::now()].is_sorted());
        assert_eq!(event(&connection), None);

        let Token::Gone(Ok(record)) = node.run_dir.observe(&launch.attempt).unwrap() else {
            panic!("a keeper that has told of the end is gone");
        };
        assert_eq!((record.pid, &record.note), (Some(pid), &launch.note));
        assert_eq!((record.kill_signal, record.kill_timeout), (Signal::Term, launch.kill_timeout));
        assert_eq!(record.outcome.as_ref(), Some(&told));
        assert!(node.run_dir.connect(&launch.attempt).unwrap().is_none());

        assert_eq!(node.exits.attempts().unwrap(), [launch.attempt.clone()].into());
        assert_eq!(node.exits.read(&launch.attempt).unwrap(), Some(Ok(told)));
        fs::write(node.home.join("exits").join(launch.attempt.to_string()), "").unwrap();
        assert_eq!(node.exits.read(&launch.attempt).unwrap(), Some(Err(Damage::Truncated)));
        for _ in 0..2 {
            node.exits.remove(&launch.attempt).unwrap();
            assert_eq!(node.exits.read(&launch.attempt).unwrap(), None);
        }
    });
}

#[test]
fn an_exit_is_kept_when_both_disks_are_full_or_the_exits_directory_is_gone() {
    on_a_node(|node| {
        let exits = node.home.join("exits");
        let disks = [node.run_dir.path(), &exits];
        disks.into_iter().for_each(mount_small_disk);
        node.run_dir.create_alloc(ALLOC).unwrap();
        // This note leaves the header just short of a page, so the entries need another.
        let launch = Launch { note: "x".repeat(3880).into(), ..node.script(1, "exec sleep 1000") };
        let (_, connection) = node.start(&launch);
        disks.into_iter().for_each(fill_disk);

        let refused = node.spawner.launch(&node.script(2, "true")).unwrap_err();
        assert!(refused.to_string().contains("No space left on device"), "{refused}");
        connection.stop().unwrap();
        assert_eq!(node.final_record(&launch).outcome.unwrap().ending, signalled(15));
        assert_eq!(node.exits.attempts().unwrap(), [].into());

        fs::remove_file(node.run_dir.path().join("filler")).unwrap();
        rustix::mount::unmount(&exits, rustix::mount::UnmountFlags::empty()).unwrap();
        fs::remove_dir(&exits).unwrap();
        let launch = node.script(3, "exit 3");
        node.run(&launch);
        assert_eq!(node.final_record(&launch).outcome.unwrap().ending, exited(3));
        assert!(!exits.exists());
    });
}

fn daemons_die_with_their_task(node: Node) {
    let marker = marker();
    let daemon = format!("setsid sleep 1000 {marker}");
    let script = format!("({daemon} &); (setsid sh -c '{daemon} & wait' &); exec sleep 1000");
    let (_, connection) = node.start(&node.script(1, &script));
    wait_until("both daemons run", || pids_with(&marker).len() == 2);
    connection.stop().unwrap();
    assert_eq!(outcome(&connection).ending, signalled(15));
    assert_eq!(pids_with(&marker), [0u32; 0]);
}

#[test]
fn double_forked_daemons_die_with_their_task() {
    on_each_layout(daemons_die_with_their_task);
}

#[test]
fn double_forked_daemons_die_with_their_task_without_root() {
    without_root(daemons_die_with_their_task);
}

#[test]
fn a_stop_signals_once_and_is_finished_with_the_agent_gone() {
    on_each_layout(|node| {
        let script = "trap 'echo term' TERM; trap 'echo usr1; exit 5' USR1; echo ready
                      while :; do sleep 1000 & wait; done";
        let (_, connection) = node.start(&node.script(1, script));
        node.await_output("ready");
        connection.stop().unwrap();
        let first = state(&connection).stop_deadline.unwrap();
        node.await_output("term");
        connection.stop().unwrap();
        assert_eq!(state(&connection).stop_deadline, Some(first));
        connection.signal(Signal::Usr1).unwrap();
        assert_eq!(event(&connection), Some(keeper::Event::Signalled));
        assert_eq!(outcome(&connection).ending, exited(5));
        assert_eq!(node.log("stdout.0"), "ready\nterm\nusr1\n");

        let launch = impatient(node.script(2, "trap '' TERM; echo deaf; sleep 1000"));
        let (_, connection) = node.start(&launch);
        node.await_output("deaf");
        connection.stop().unwrap();
        drop(connection);
        let record = node.final_record(&launch);
        let outcome = record.outcome.unwrap();
        assert_eq!((outcome.ending, outcome.stop_asked), (signalled(9), true));
        assert!(record.stop_deadline.unwrap() <= linux::uptime());
        assert_emptied(&launch);
    });
}

#[test]
fn a_frozen_task_still_gets_its_kill_signal() {
    on_each_layout(|node| {
        let launch = node.script(1, "trap 'exit 3' TERM; echo ready; sleep 1000 & wait");
        let (_, connection) = node.start(&launch);
        node.await_output("ready");
        launch.cgroup.as_ref().unwrap().freeze().unwrap();
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, exited(3));
    });
}

#[test]
fn a_process_in_a_nested_cgroup_frozen_by_v1_is_killed() {
    on_each_layout(|node| {
        let launch = node.script(1, "sleep 1000 & echo $!; wait");
        let mut directories = launch.cgroup.as_ref().unwrap().directories().unwrap().into_iter();
        let Some(freezer) = directories.find(|path| path.join("freezer.state").exists()) else {
            return testkit::skip("needs the v1 freezer");
        };
        let (pid, connection) = node.start(&launch);
        node.await_output("\n");
        let (nested, child) = (freezer.join("nested"), node.log("stdout.0"));
        fs::create_dir(&nested).unwrap();
        fs::write(nested.join("cgroup.procs"), &child).unwrap();
        fs::write(nested.join("freezer.state"), "FROZEN").unwrap();
        let state = || fs::read_to_string(nested.join("freezer.state")).unwrap();
        wait_until("it is frozen", || state() == "FROZEN\n");
        send(pid, Signal::Hup);
        assert_eq!(outcome(&connection).ending, signalled(1));
        assert!(!is_alive(child.trim().parse().unwrap()));
        assert_emptied(&launch);
    });
}

#[test]
fn running_out_of_memory_is_told_apart_from_another_kill() {
    on_each_layout(|node| {
        let hog = node.script(1, "exec dd if=/dev/zero of=/dev/null bs=200M count=1");
        let oom = Exit { code: 137, signal: Some(9), oom_killed: true };
        assert_eq!(node.run(&hog).ending, Ending::Exited(oom));
        assert_eq!(node.run(&node.script(2, "kill -9 $$")).ending, signalled(9));

        let script = "dd if=/dev/zero of=/dev/null bs=200M count=1; echo survived; exec sleep 1000";
        let (_, connection) = node.start(&node.script(3, script));
        node.await_output("survived");
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, signalled(15));
    });
}

#[test]
fn a_task_that_forks_up_to_its_pids_limit_is_held_there_and_killed() {
    on_each_layout(|node| {
        let script = "trap '' TERM
                      (for i in $(seq 100); do setsid sleep 1000 & done); echo full; exec sleep 1000";
        let launch = impatient(node.script(1, script));
        let limits = Limits { pids: Some(20), ..LIMITS };
        let cgroup = node.cgroups.as_ref().unwrap().create(&launch.attempt, &limits).unwrap();
        let (_, connection) = node.start(&launch);
        node.await_output("full");
        assert!((15..=20).contains(&cgroup.pids().unwrap().len()));
        connection.stop().unwrap();
        assert_eq!(outcome(&connection).ending, signalled(9));
        assert_emptied(&launch);
    });
}

#[test]
fn a_killed_keeper_is_seen_to_be_gone_and_takes_the_main_process_with_it() {
    on_a_node(|node| {
        let credentials = Some(linux::Credentials { uid: NOBODY, gid: NOBODY, groups: vec![] });
        let launch = Launch { credentials, ..node.script(1, "exec sleep 1000") };
        let (pid, connection) = node.start(&launch);
        assert!(matches!(node.run_dir.observe(&launch.attempt).unwrap(), Token::Alive(Ok(_))));
        send(only_process(&launch.attempt.to_string()), Signal::Kill);
        assert_eq!(event(&connection), None);
        let Token::Gone(Ok(record)) = node.run_dir.observe(&launch.attempt).unwrap() else {
            panic!("the lock goes before the connections do");
        };
        assert!(record.may_have_started && record.outcome.is_none());
        assert!(node.run_dir.connect(&launch.attempt).unwrap().is_none());
        wait_until("the main process dies", || !is_alive(pid));
    });
}
