//! What a host's shutdown stops, in which order, and what it costs, on the model host.

use std::time::Duration;

use model::*;
use reconcile::{OpenAttempt, Reconciler, StopCause, Stopping};
use sim::workload;

use crate::one_group::{ALLOC, Node, STOP, main_task, prestop};

const ORDER: [&str; 4] = ["1s run flush", "3s stop db", "5s stop web", "5s stop proxy"];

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
    node.assert_ends(Phase::Pending, &ORDER);
    assert_eq!(node.core.record(ALLOC).unwrap().prestop, None);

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
    for seconds in 0..7 {
        let mut node = Node::running(group());
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(seconds, false);
        node.restart_agent();
        node.pass(9, false);
        let status = &node.core.record(ALLOC).unwrap().status;
        let running = status.tasks.values().filter(|it| it.state == TaskState::Running);
        assert_eq!(running.count(), 3, "after {seconds}s: {status:?}");
        assert!(runs_of("flush", &node) <= 1, "after {seconds}s: {:?}", node.story);
        assert_still_has_its_prestop(&mut node, "flush");
    }
}

#[test]
fn a_launch_that_a_shutdown_was_calling_off_is_no_restart_to_the_next_agent() {
    let mut node = Node::running(vec![main_task("db", 0)]);
    shut_down(&mut node);
    let stopping = Some(Stopping { cause: StopCause::Restart, delayed_until: None });
    node.saved_record().open.insert("db".into(), OpenAttempt { number: 2, boot: None, stopping });
    node.restart_agent();
    node.pass(1, false);
    let status = &node.core.record(ALLOC).unwrap().status.tasks["db"];
    assert_eq!((status.state, status.attempt, status.restarts), (TaskState::Running, 3, 0));
}

#[test]
fn a_cleanup_finishes_a_shutdown_that_is_cut_off_at_any_time() {
    for tasks in [group(), vec![main_task("db", 2), prestop("flush")]] {
        for seconds in 0..7 {
            let mut node = Node::running(tasks.clone());
            node.restart_agent_to(Reconciler::shut_down);
            node.pass(seconds, false);
            node.story.clear();
            node.restart_agent_alone(Reconciler::clean_up);
            node.pass(9, false);
            assert!(node.core.is_clean(), "after {seconds}s: {:?}", node.story);
            assert_eq!(runs_of("flush", &node), 0);
        }
    }
}

#[test]
fn a_power_cut_during_a_shutdown_neither_sets_off_a_prestop_task_nor_uses_it_up() {
    let mut tasks = group();
    for task in &mut tasks {
        (task.restart.attempts, task.restart.delay) = (1, Duration::ZERO);
    }
    for seconds in 0..7 {
        let mut node = Node::running(tasks.clone());
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(seconds, false);
        node.story.clear();
        node.reboot();
        node.pass(9, false);
        let runs = ["db", "web", "proxy", "flush"].map(|task| runs_of(task, &node));
        assert_eq!(runs, [1, 1, 1, 0], "after {seconds}s: {:?}", node.story);
        assert_still_has_its_prestop(&mut node, "flush");
    }
}

#[test]
fn the_trace_of_a_prestop_task_that_never_ran_does_not_set_it_off_once_the_ledger_is_lost() {
    let mut node = Node::running(vec![main_task("db", 0), prestop("flush")]);
    node.settle("flush");
    node.lose_ledger();
    node.restart_agent();
    node.pass(9, false);
    node.assert_ends(Phase::Running, &[]);
    assert_still_has_its_prestop(&mut node, "flush");
}

#[test]
fn a_new_agent_at_each_moment_of_a_shutdown_changes_nothing() {
    let mut node = Node::running(group());
    for _ in 0..9 {
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(1, false);
    }
    node.assert_ends(Phase::Pending, &ORDER);
}

#[test]
fn a_prestop_task_runs_at_each_shutdown_and_at_the_end_however_it_fares() {
    for (name, story) in [
        ("flush", &["0s run flush", "2s stop db"][..]),
        ("fail", &["0s run fail", "1s stop db"]),
        ("hang", &["0s run hang", "5s stop db", "5s stop hang"]),
    ] {
        let mut node = Node::running(vec![brittle(main_task("db", 0)), brittle(prestop(name))]);
        for round in 1..=2 {
            node.restart_agent_to(Reconciler::shut_down);
            node.pass(20, false);
            assert!(node.core.is_shut_down());
            if round == 1 {
                node.assert_ends(Phase::Pending, story);
            }
            node.restart_agent();
            node.pass(1, false);
            assert_eq!(runs_of(name, &node), round);
        }
        assert_still_has_its_prestop(&mut node, name);
    }
}

#[test]
fn a_stop_that_comes_during_a_shutdown_does_not_run_the_prestop_task_again() {
    for seconds in 0..7 {
        let mut node = Node::running(group());
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(seconds, false);
        node.assign(Some(STOP));
        node.pass(9, false);
        node.restart_agent();
        node.pass(3, false);
        assert_eq!(node.core.record(ALLOC).unwrap().status.phase, Phase::Complete);
        assert_eq!(runs_of("flush", &node), 1, "after {seconds}s: {:?}", node.story);
    }
}

#[test]
fn with_no_server_a_prestop_task_is_not_waited_for_to_its_timeout() {
    let flush = workload::task("flush", Role::Prestop { timeout: Role::MAX_PRESTOP_TIMEOUT });
    let mut node = Node::running(vec![main_task("db", 0), flush]);
    node.restart_agent_alone(Reconciler::shut_down);
    node.pass(21, false);
    assert!(node.core.is_shut_down());
    node.assert_ends(Phase::Pending, &["20s stop db"]);

    node.restart_agent();
    node.pass(1, false);
    assert_still_has_its_prestop(&mut node, "flush");
}

fn runs_of(task: &str, node: &Node) -> usize {
    node.story.iter().filter(|line| line.ends_with(&format!("run {task}"))).count()
}

#[track_caller]
fn assert_still_has_its_prestop(node: &mut Node, name: &str) {
    node.story.clear();
    node.assign(Some(STOP));
    node.pass(20, false);
    assert!(node.story[0].ends_with(&format!("run {name}")), "{:?}", node.story);
    assert_eq!(runs_of(name, node), 1);
    assert_eq!(node.core.record(ALLOC).unwrap().status.phase, Phase::Complete);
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
fn a_sidecar_of_finished_work_does_not_wait_for_a_task_that_the_shutdown_left_pending() {
    let proxy = workload::task("proxy", Role::Prestart { sidecar: true });
    let notify = workload::task("notify", Role::Poststart { sidecar: false });
    let mut node = Node::running_as(JobKind::Batch, vec![proxy, main_task("flush", 0), notify]);
    node.idle(3);
    shut_down(&mut node);
    node.assert_ends(Phase::Pending, &["3s stop notify", "3s stop proxy"]);
}

#[test]
fn the_next_agent_runs_finished_work_again_for_an_operator_but_not_for_a_shutdown() {
    let batch = || Node::running_as(JobKind::Batch, vec![brittle(main_task("flush", 5))]);
    let mut node = batch();
    node.restart_agent_to(Reconciler::shut_down);
    node.restart_agent();
    node.pass(9, false);
    node.assert_ends(Phase::Complete, &[]);

    let mut node = batch();
    let now = node.now();
    node.core.restart(ALLOC, &call::RestartScope::RunningTasks, now).unwrap();
    node.pass(1, false);
    node.restart_agent();
    node.pass(9, false);
    assert_eq!(runs_of("flush", &node), 1);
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
