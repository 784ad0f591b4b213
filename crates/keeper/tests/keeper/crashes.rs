//! Whenever a keeper is killed, what it leaves behind tells the truth.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use keeper::crash::{Point, VARIABLE, marker};
use keeper::{LaunchError, Settlement, Token};
use linux::cgroup::Removal;
use model::Signal;
use testkit::{Isolation, isolated, scratch, wait_until};

use crate::node::*;

/// A node whose first keeper to reach `point` dies there.
pub fn doomed_node(point: Point) -> Node {
    let home = scratch().join(point.name());
    fs::create_dir(&home).unwrap();
    let exe = home.join("spawner");
    let script = format!("#!/bin/sh\n{VARIABLE}=keeper:{} exec '{SPAWNER}' \"$@\"", point.name());
    fs::write(&exe, script).unwrap();
    fs::set_permissions(&exe, fs::Permissions::from_mode(0o755)).unwrap();
    Node::new(&home, &exe)
}

fn crash_at_every_point() {
    for &point in Point::ALL {
        let node = doomed_node(point);
        if point != Point::Frozen || !node.cgroups.as_ref().unwrap().keepers().has_kill().unwrap() {
            crash_at(point, &node);
        }
    }
}

fn crash_at(point: Point, node: &Node) {
    let has_passed = |other: Point| point as u8 >= other as u8;
    let launch = impatient(node.script(1, "trap '' TERM; echo >> ran; sleep 1000 & wait"));
    let ran = || fs::read(node.home.join("ran")).unwrap_or_default().len();
    match node.spawner.launch(&launch) {
        Ok(launched) if point != Point::RunningTold => {
            wait_until("the task ignores its signal", || ran() == 1);
            launched.connection.stop().unwrap();
            while event(&launched.connection).is_some() {}
        }
        Ok(launched) => while event(&launched.connection).is_some() {},
        Err(error) => assert!(matches!(error, LaunchError::KeeperDied), "{point:?}: {error}"),
    }
    assert!(marker(&node.run_dir, point).exists(), "{point:?} was not reached");

    let settled = node.run_dir.settle(&launch.attempt).unwrap() == Settlement::Settled;
    assert_eq!(settled, !has_passed(Point::Claimed), "{point:?}");
    if !settled {
        let Token::Gone(Ok(record)) = node.run_dir.observe(&launch.attempt).unwrap() else {
            panic!("{point:?}");
        };
        assert_eq!(record.may_have_started, has_passed(Point::StartRecorded), "{point:?}");
        assert_eq!(record.stop_deadline.is_some(), has_passed(Point::StopRecorded), "{point:?}");
        assert_eq!(record.outcome.is_some(), has_passed(Point::OutcomeRecorded), "{point:?}");
    }
    let saved = node.exits.read(&launch.attempt).unwrap().map(|saved| saved.unwrap().ending);
    // A slow sweep has it saved early.
    let is_early = saved.is_some() && matches!(point, Point::Emptied | Point::LogsDrained);
    let expected = (is_early || has_passed(Point::ExitSaved)).then_some(signalled(9));
    assert_eq!(saved, expected, "{point:?}");
    assert!(matches!(node.spawner.launch(&launch), Err(LaunchError::Taken)), "{point:?}");

    let cgroup = launch.cgroup.unwrap();
    wait_until("the agent's kill finishes", || {
        cgroup.signal_all(Signal::Kill).unwrap();
        cgroup.thaw().unwrap();
        cgroup.remove().unwrap() == Removal::Removed
    });
    assert!(ran() <= usize::from(has_passed(Point::Spawned)), "{point:?}");
    assert_eq!(node.run(&node.script(2, "exit 2")).ending, exited(2), "only the first one dies");

    for attempt in node.exits.attempts().unwrap() {
        node.exits.remove(&attempt).unwrap();
    }
    assert_eq!(node.run_dir.remove_alloc(ALLOC).unwrap(), Removal::Removed);
    for directory in [node.home.join("exits"), node.run_dir.path().join("attempts")] {
        assert_eq!(fs::read_dir(directory).unwrap().count(), 0, "{point:?}");
    }
}

#[test]
fn a_keeper_killed_at_any_point_leaves_a_true_record() {
    isolated(crash_at_every_point);
}

#[test]
fn a_keeper_killed_at_any_point_leaves_a_true_record_on_v1_alone() {
    Isolation::default().cgroup_v1_only().run(crash_at_every_point);
}
