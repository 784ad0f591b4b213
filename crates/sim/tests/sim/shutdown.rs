//! What a host's shutdown stops, in which order, and what it costs, on the model host.

use model::*;
use reconcile::Reconciler;
use sim::workload;

use crate::one_group::{ALLOC, Node, STOP, main_task, prestop};

/// Any failure that is counted ends its allocation.
fn brittle(mut task: Task) -> Task {
    (task.restart.attempts, task.restart.mode) = (0, RestartMode::Fail);
    task
}

fn group() -> Vec<Task> {
    let tasks = [
        workload::task("proxy", Role::Prestart { sidecar: true }),
        main_task("web", 2),
        Task { leader: true, ..main_task("db", 1) },
        prestop("flush"),
        workload::task("tidy", Role::Poststop),
    ];
    tasks.into_iter().map(brittle).collect()
}

#[track_caller]
fn shut_down(node: &mut Node) {
    node.restart_agent_to(Reconciler::shut_down);
    node.pass(9, false);
    assert!(node.core.is_shut_down());
}

#[test]
fn tasks_stop_in_order_and_come_back_in_order_at_no_cost() {
    let mut node = Node::running(group());
    shut_down(&mut node);
    node.assert_ends(Phase::Pending, &["1s stop db", "3s stop web", "3s stop proxy"]);

    node.story.clear();
    node.restart_agent();
    node.pass(1, false);
    node.assert_ends(Phase::Running, &["9s run proxy", "9s run db", "9s run web"]);
    for status in node.core.record(ALLOC).unwrap().status.tasks.values() {
        assert_eq!((status.restarts, status.window.map_or(0, |it| it.used)), (0, 0));
    }
}

#[test]
fn a_shutdown_that_is_cut_off_at_any_time_fails_nothing() {
    for seconds in 0..5 {
        let mut node = Node::running(group());
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(seconds, false);
        node.restart_agent();
        node.pass(9, false);
        let status = &node.core.record(ALLOC).unwrap().status;
        let running = status.tasks.values().filter(|it| it.state == TaskState::Running);
        assert_eq!(running.count(), 3, "after {seconds}s: {status:?}");
    }
}

#[test]
fn a_failure_counts_only_if_it_came_before_the_shutdown() {
    let tasks = vec![brittle(main_task("crash", 5))];
    let mut node = Node::running(tasks.clone());
    shut_down(&mut node);
    node.assert_ends(Phase::Pending, &[]);

    let mut node = Node::running(tasks);
    node.idle(2);
    shut_down(&mut node);
    node.assert_ends(Phase::Failed, &[]);
}

#[test]
fn a_batch_task_is_left_to_run_again_unless_it_finishes_before_its_signal() {
    let mut node = Node::running_as(JobKind::Batch, vec![brittle(main_task("flush", 0))]);
    shut_down(&mut node);
    node.assert_ends(Phase::Pending, &["0s stop flush"]);

    let mut node = Node::running_as(JobKind::Batch, vec![brittle(main_task("flush", 5))]);
    shut_down(&mut node);
    node.assert_ends(Phase::Complete, &[]);
}

#[test]
fn a_stop_that_was_ordered_is_finished_but_for_its_poststop_task() {
    let tasks = vec![main_task("db", 1), prestop("flush"), workload::task("tidy", Role::Poststop)];
    let mut node = Node::running(tasks);
    node.assign(Some(STOP));
    shut_down(&mut node);
    node.assert_ends(Phase::Pending, &["1s run flush", "3s stop db"]);

    node.restart_agent();
    node.pass(3, false);
    node.assert_ends(Phase::Complete, &["1s run flush", "3s stop db", "9s run tidy"]);
}
