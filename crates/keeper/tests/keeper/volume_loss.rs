//! A volume that is pulled from under its task, and one that its task has finished with.

use std::fs;

use testkit::{marker, pids_with};

use crate::node::*;
use crate::requests::{ended, exec};
use crate::volumes::{claimed, disk, is_freed_by_unmount};

#[test]
fn removing_the_directory_kills_the_whole_task_as_interrupted_with_no_agent() {
    on_each_layout(|node| {
        let (volume, marker) = (node.volume("v"), marker());
        let script = format!(
            "trap '' TERM; touch data/rows; setsid sleep 1000 {marker} & echo up; sleep 1000 {marker}"
        );
        let launch = node.mounting(1, &[claimed(&volume, "data")], &script);
        drop(node.start(&launch));
        node.await_output("up");
        linux::remove_tree(&node.task_dir()).unwrap();

        let outcome = node.final_record(&launch).outcome.unwrap();
        assert_eq!((outcome.ending, outcome.stop_asked), (signalled(9), true));
        assert!(pids_with(&marker).is_empty());
        assert!(volume.join("rows").exists());
        assert!(is_freed_by_unmount(&volume));
    });
}

#[test]
fn losing_one_volume_cuts_short_a_stop_that_has_begun() {
    on_a_node(|node| {
        let binds = [claimed(&node.volume("a"), "a"), claimed(&node.volume("b"), "b")];
        let script = "trap '' TERM; echo up; exec sleep 1000";
        let (_, connection) = node.start(&node.mounting(1, &binds, script));
        node.await_output("up");
        connection.stop().unwrap();
        assert!(state(&connection).stop_deadline.is_some());
        fs::remove_dir(node.task_dir().join("b")).unwrap();
        assert_eq!(outcome(&connection).ending, signalled(9));
    });
}

#[test]
fn other_mounts_of_the_host_or_the_task_disturb_nothing() {
    on_a_node(|node| {
        let binds = [claimed(&node.volume("v"), "data")];
        let (_, connection) = node.start(&node.mounting(1, &binds, "exec sleep 1000"));
        assert!(is_freed_by_unmount(&disk(node.home.join("strangers"))));
        let own = "mkdir own && mount -t tmpfs x own && umount own && mount -t tmpfs x data";
        for script in [own, "true"] {
            let _pipes = exec(&connection, script);
            assert_eq!(event(&connection), ended(0, None));
        }
    });
}

#[test]
fn a_task_that_moves_to_another_namespace_is_still_watched() {
    on_a_node(|node| {
        let script = "exec unshare -m sh -c 'echo up; exec sleep 1000'";
        let launch = node.mounting(1, &[claimed(&node.volume("v"), "data")], script);
        let (_, connection) = node.start(&launch);
        node.await_output("up");
        fs::remove_dir(node.task_dir().join("data")).unwrap();
        assert!(outcome(&connection).stop_asked);
    });
}

#[test]
fn nothing_holds_a_volume_once_the_end_is_reported() {
    on_each_layout(|node| {
        for number in 1..=20 {
            let volume = node.volume("v");
            let script = "cd data; sleep 1000 >rows & exit 0";
            let outcome = node.run(&node.mounting(number, &[claimed(&volume, "data")], script));
            assert!(is_freed_by_unmount(&volume));
            assert_eq!((outcome.ending, outcome.stop_asked), (exited(0), false));
        }
    });
}
