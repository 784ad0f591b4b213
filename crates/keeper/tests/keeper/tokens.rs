//! An attempt starts at most once.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use keeper::{LaunchError, Settlement, Token};
use linux::cgroup::Removal;
use model::{AttemptId, Signal};

use crate::node::*;

#[test]
fn a_settled_attempt_never_starts_and_a_started_one_is_never_settled() {
    on_a_node(|node| {
        let (settled, started) = (node.script(1, "echo settled"), node.script(2, "echo started"));
        assert_eq!(node.run_dir.observe(&settled.attempt).unwrap(), Token::Absent);
        assert_eq!(node.run_dir.settle(&settled.attempt).unwrap(), Settlement::Settled);
        node.run(&started);
        for launch in [&settled, &started] {
            assert!(matches!(node.spawner.launch(launch), Err(LaunchError::Taken)));
        }
        assert_eq!(node.run_dir.settle(&settled.attempt).unwrap(), Settlement::Settled);
        assert_eq!(node.run_dir.settle(&started.attempt).unwrap(), Settlement::Taken);
        assert_eq!(node.run_dir.observe(&settled.attempt).unwrap(), Token::Settled);
        assert!(node.run_dir.connect(&settled.attempt).unwrap().is_none());
        assert_eq!(node.run_dir.attempts().unwrap(), [settled.attempt, started.attempt].into());
        assert_eq!(node.log("stdout.0"), "started\n");

        let directory = node.run_dir.path().join(format!("attempts/{ALLOC}"));
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 2, "no draft or socket is left");
        assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    });
}

#[test]
fn of_racing_launches_and_a_settlement_exactly_one_wins() {
    on_a_node(|node| {
        for number in 1..=40 {
            let launch = node.script(number, &format!("echo >> ran.{number}"));
            let (settlement, launched) = std::thread::scope(|scope| {
                let racers = [(); 3].map(|()| scope.spawn(|| node.spawner.launch(&launch)));
                // A different head start each time; every order must give one winner.
                std::thread::sleep(std::time::Duration::from_micros(u64::from(number) * 50));
                (node.run_dir.settle(&launch.attempt).unwrap(), racers.map(|r| r.join().unwrap()))
            });
            let mut winners = 0;
            for result in launched.into_iter().filter(|r| !matches!(r, Err(LaunchError::Taken))) {
                outcome(&result.unwrap().connection);
                winners += 1;
            }
            let runs = fs::read(node.home.join(format!("ran.{number}"))).unwrap_or_default().len();
            assert_eq!([winners, runs], [usize::from(settlement == Settlement::Taken); 2]);
        }
    });
}

#[test]
fn from_the_instant_that_its_token_appears_a_keeper_is_alive_and_listening() {
    on_a_node(|node| {
        for number in 1..=20 {
            let launch = node.script(number, "exec sleep 1000");
            std::thread::scope(|scope| {
                let launcher = scope.spawn(|| node.start(&launch));
                let observe = || node.run_dir.observe(&launch.attempt).unwrap();
                while observe() == Token::Absent && !launcher.is_finished() {
                    std::thread::yield_now();
                }
                assert!(matches!(observe(), Token::Alive(Ok(_))));
                assert!(node.run_dir.connect(&launch.attempt).unwrap().is_some());
            });
        }
    });
}

#[test]
fn a_queued_launch_fails_once_its_directory_is_removed() {
    on_a_node(|node| {
        let (_, connection) = node.start(&node.script(1, "exec sleep 1000"));
        assert_eq!(node.run_dir.remove_alloc(ALLOC).unwrap(), Removal::Busy);
        connection.stop().unwrap();
        outcome(&connection);

        let (spawner, late) = (only_process("tentpeg-spawner"), node.script(2, "touch ran"));
        send(spawner, Signal::Stop);
        std::thread::scope(|scope| {
            let queued = scope.spawn(|| node.spawner.launch(&late));
            assert_eq!(node.run_dir.settle(&late.attempt).unwrap(), Settlement::Settled);
            for _ in 0..2 {
                assert_eq!(node.run_dir.remove_alloc(ALLOC).unwrap(), Removal::Removed);
            }
            send(spawner, Signal::Cont);
            assert!(matches!(queued.join().unwrap(), Err(LaunchError::NoDirectory)));
        });
        assert_eq!(node.run_dir.allocs().unwrap(), [].into());
        assert!(node.run_dir.settle(&late.attempt).is_err());
        assert!(!node.home.join("ran").exists());
    });
}

#[test]
fn a_keeper_with_a_damaged_record_and_the_longest_name_can_still_be_stopped() {
    on_a_node(|node| {
        let mut launch = node.script(1, "exec sleep 1000");
        let task = "x".repeat(model::TaskName::MAX_BYTES).into();
        launch.attempt = AttemptId { task, number: u32::MAX, ..launch.attempt };
        node.start(&launch);
        let token = node.run_dir.path().join(format!("attempts/{ALLOC}/{}", launch.attempt));
        fs::write(token, "garbled\n").unwrap();
        assert!(matches!(node.run_dir.observe(&launch.attempt).unwrap(), Token::Alive(Err(_))));
        let connection = node.run_dir.connect(&launch.attempt).unwrap().unwrap();
        connection.stop().unwrap();
        let outcome = outcome(&connection);
        assert!(matches!(node.run_dir.observe(&launch.attempt).unwrap(), Token::Gone(Err(_))));
        assert_eq!(node.exits.read(&launch.attempt).unwrap(), Some(Ok(outcome)));
    });
}
