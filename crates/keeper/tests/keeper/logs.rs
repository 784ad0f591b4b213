//! No line is lost, and no log is a way out.

use std::fs;
use std::os::unix::fs::symlink;

use keeper::{Ending, Launch};
use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::node::*;

#[test]
fn every_line_is_kept_whole_and_in_order_across_files_and_attempts() {
    on_a_node(|node| {
        node.run(&node.script(1, "seq 1 400000; echo first >&2"));
        node.run(&node.script(2, "seq 400001 600000; printf second >&2"));
        let files = [0, 1, 2, 3, 4].map(|index| node.log(&format!("stdout.{index}")));
        assert!(files.iter().all(|file| file.len() <= 1 << 20 && file.ends_with('\n')));
        assert!(files.concat().lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=600_000));
        assert_eq!(node.log("stderr.0"), "first\nsecond");
    });
}

#[test]
fn what_is_still_in_the_pipe_at_the_exit_is_written() {
    on_a_node(|node| {
        let launch =
            node.script(1, "until [ -e go ]; do sleep 0.01; done; exec head -c 60000 /dev/zero");
        let (pid, connection) = node.start(&launch);
        let keeper = only_process(&launch.attempt.to_string());
        send(keeper, model::Signal::Stop);
        fs::write(node.home.join("go"), "").unwrap();
        testkit::wait_until("the task exits", || !testkit::is_alive(pid));
        send(keeper, model::Signal::Cont);
        outcome(&connection);
        assert_eq!(node.log("stdout.0").len(), 60_000);
    });
}

#[test]
fn a_task_of_another_user_can_reopen_its_output() {
    on_a_node(|node| {
        let credentials = Some(linux::lookup_user("nobody").unwrap().credentials);
        node.run(&Launch { credentials, ..node.script(1, "echo reopened > /dev/stdout") });
        assert_eq!(node.log("stdout.0"), "reopened\n");
    });
}

#[test]
fn planted_links_and_fifos_are_passed_over() {
    on_a_node(|node| {
        let (logs, victim) = (node.home.join("logs"), node.home.join("victim"));
        fs::write(&victim, "").unwrap();
        let plant: [&dyn Fn(&std::path::Path); 4] = [
            &|path| symlink(&victim, path).unwrap(),
            &|path| fs::hard_link(&victim, path).unwrap(),
            &|path| mknodat(CWD, path, FileType::Fifo, Mode::RWXU, 0).unwrap(),
            &|path| fs::create_dir(path).unwrap(),
        ];
        for (number, plant) in (0..).zip(plant) {
            plant(&logs.join(format!("web.stdout.{}", 2 * number)));
            node.run(&node.script(number, "echo line"));
            assert_eq!(node.log(&format!("stdout.{}", 2 * number + 1)), "line\n");
        }
        node.run(&node.script(4, "ln -s ../victim logs/web.stdout.8; seq 200000"));
        assert!(node.log("stdout.9").ends_with("\n200000\n"));
        assert_eq!(fs::read(&victim).unwrap(), b"");

        fs::rename(&logs, node.home.join("elsewhere")).unwrap();
        symlink("elsewhere", &logs).unwrap();
        let ending = node.run(&node.script(5, "true")).ending;
        assert!(matches!(ending, Ending::FailedToStart { is_nodes_fault: false, .. }));
    });
}

#[test]
fn a_full_disk_drops_output_and_spares_the_task() {
    on_a_node(|node| {
        let logs = node.home.join("logs");
        mount_small_disk(&logs);
        fill_disk(&logs);
        let script = "seq 500000 && rm logs/filler && echo && echo room again";
        assert_eq!(node.run(&node.script(1, script)).ending, exited(0));
        let log = node.log("stdout.0");
        assert!(log.ends_with("\nroom again\n") && !log.starts_with("1\n2\n"));
    });
}

#[test]
fn with_logs_off_no_file_is_made() {
    on_a_node(|node| {
        assert_eq!(
            node.run(&Launch { logs: None, ..node.script(1, "seq 99999") }).ending,
            exited(0)
        );
        assert_eq!(fs::read_dir(node.home.join("logs")).unwrap().count(), 0);
    });
}
