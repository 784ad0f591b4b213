//! When a prestop task runs, and what waits for it, on the model host.

use std::time::Duration;

use model::*;
use sim::workload;

use crate::one_group::{Node, STOP, main_task, prestop};

/// Stops a group, both with one agent and with a new one at each tick.
#[track_caller]
fn assert_stop(tasks: &[Task], stop: Stop, story: &[&str]) {
    for is_restarted in [false, true] {
        let mut node = Node::running(tasks.to_vec());
        node.assign(Some(stop));
        node.pass(12, is_restarted);
        node.assert_ends(Phase::Complete, story);
    }
}

#[test]
fn it_runs_once_after_the_longest_delay_and_before_any_signal() {
    let tasks = [
        main_task("db", 0),
        main_task("web", 3),
        prestop("flush"),
        workload::task("proxy", Role::Prestart { sidecar: true }),
        workload::task("tidy", Role::Poststop),
    ];
    let story = ["3s run flush", "5s stop db", "5s stop web", "5s stop proxy", "5s run tidy"];
    assert_stop(&tasks, STOP, &story);
}

#[test]
fn a_leader_waits_for_it_too_and_skipping_the_delay_does_not_skip_it() {
    let tasks =
        [main_task("web", 0), Task { leader: true, ..main_task("db", 9) }, prestop("flush")];
    let hurried = Stop { skip_shutdown_delay: true, ..STOP };
    assert_stop(&tasks, hurried, &["0s run flush", "2s stop db", "2s stop web"]);
}

#[test]
fn its_failure_is_not_retried_and_fails_nothing() {
    assert_stop(&[main_task("db", 0), prestop("fail")], STOP, &["0s run fail", "1s stop db"]);
}

#[test]
fn one_that_hangs_holds_the_others_only_for_its_timeout() {
    let story = ["0s run hang", "5s stop db", "5s stop hang"];
    assert_stop(&[main_task("db", 0), prestop("hang")], STOP, &story);
}

#[test]
fn it_does_not_run_for_work_that_was_taken_from_the_node() {
    let fenced = Stop { reason: StopReason::Fenced, skip_shutdown_delay: true };
    assert_stop(&[main_task("db", 0), prestop("flush")], fenced, &["0s stop db"]);
}

#[test]
fn it_runs_for_a_siblings_failure_but_not_for_a_restart_or_with_no_main_task_left() {
    let mut crash = main_task("crash", 0);
    (crash.restart.attempts, crash.restart.delay) = (1, Duration::ZERO);
    let mut node = Node::running(vec![main_task("db", 0), crash.clone(), prestop("flush")]);
    node.pass(9, false);
    node.assert_ends(Phase::Failed, &["1s run crash", "2s run flush", "4s stop db"]);

    let mut node = Node::running(vec![crash, prestop("flush")]);
    node.pass(9, false);
    node.assert_ends(Phase::Failed, &["1s run crash"]);
}

#[test]
fn a_cleanup_cuts_it_short() {
    let mut node = Node::running(vec![main_task("db", 0), prestop("flush")]);
    node.assign(Some(STOP));
    node.core.clean_up();
    node.pass(1, false);
    node.assert_ends(Phase::Complete, &["0s run flush", "0s stop db", "0s stop flush"]);
}
