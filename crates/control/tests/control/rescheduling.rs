//! What follows an allocation's end.

use std::time::Duration;

use control::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

/// Fails the job's allocation, waits for its successor, and returns how many seconds that took.
fn fail_and_wait(cluster: &mut Cluster) -> u64 {
    cluster.report(&cluster.only("web"), Phase::Failed);
    let replaced = (1..100).find(|_| {
        cluster.wait(seconds(1));
        !cluster.wanted("web").is_empty()
    });
    replaced.unwrap()
}

#[test]
fn a_failure_is_replaced_elsewhere_by_a_follow_up_that_outlasts_a_restart() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.run(service(1));
    let failed = cluster.only("web");
    let same_node = job("filler", JobKind::Service, 2);
    cluster.run(same_node.constrain("${node.unique.id}", "=", &failed.node.to_string()));
    cluster.report(&failed, Phase::Failed);
    let follow_up = cluster.alloc(failed.id).follow_up.unwrap();
    let due = cluster.state.evaluation(follow_up).unwrap().wait_until;
    assert_eq!(due, Some(cluster.now.wall + seconds(5)));

    cluster.wait(seconds(4));
    cluster.restart_and_rejoin();
    assert!(cluster.wanted("web").is_empty());
    assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime + seconds(1)));
    cluster.wait(seconds(1));
    let next = cluster.only("web");
    assert_eq!((next.eval, next.reschedules[0].failed), (follow_up, failed.id));
    assert_ne!(next.node, failed.node);
    assert_eq!(cluster.stop_reason(&failed), Some(StopReason::Rescheduled));
}

#[test]
fn a_job_never_looks_dead_between_a_failure_and_its_follow_up() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(job("sum", JobKind::Batch, 1));
    let alloc = cluster.only("sum");
    let statuses = [(alloc.id, status(1, Phase::Failed).into())].into();
    let message = NodeMessage::Report(Report {
        number: 1,
        statuses,
        strays: None,
        stray_volumes: Default::default(),
        storage: Default::default(),
    });
    let (node, session) = (alloc.node, cluster.sessions[&alloc.node]);
    cluster.core.receive(FromNode { node, session, message }, cluster.now);
    cluster.flush();
    assert_eq!(
        (cluster.job("sum").status(), cluster.summary("sum").failed),
        (JobStatus::Pending, 1)
    );
}

#[test]
fn delays_grow_as_their_function_says_and_start_over_after_a_long_run() {
    for (backoff, delays) in [
        (Backoff::Constant, [5, 5, 5, 5, 5, 5, 5]),
        (Backoff::Exponential, [5, 10, 20, 30, 30, 30, 30]),
        (Backoff::Fibonacci, [5, 5, 10, 15, 25, 30, 30]),
    ] {
        let (limit, delay, max_delay) = (RescheduleLimit::Unlimited, seconds(5), seconds(30));
        let policy = ReschedulePolicy { limit, delay, backoff, max_delay };
        let mut cluster = Cluster::with([node(1)]);
        cluster.run(service(1).group(|group| group.reschedule = Some(policy)));
        for _ in 0..2 {
            assert_eq!(delays.map(|_| fail_and_wait(&mut cluster)), delays);
            cluster.wait(seconds(60));
        }
        assert_eq!(cluster.only("web").reschedules.len(), 5);
    }
}

#[test]
fn spent_attempts_stay_spent_until_a_reschedule_is_forced() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    fail_and_wait(&mut cluster);
    // A move off a down node does not reset the count.
    cluster.join(node(2));
    cluster.lose(node_id(1));
    cluster.report(&cluster.only("web"), Phase::Failed);

    cluster.wait(Duration::from_hours(48));
    cluster.command(Command::CollectGarbage);
    cluster.command(evaluate("web", false));
    assert_eq!(cluster.job("web").status(), JobStatus::Dead);

    cluster.command(evaluate("web", true));
    assert_eq!(cluster.only("web").reschedules.len(), 2);
}

#[test]
fn attempts_outside_the_interval_do_not_count() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    fail_and_wait(&mut cluster);
    cluster.wait(Duration::from_hours(25));
    assert_eq!(fail_and_wait(&mut cluster), 5);
}

#[test]
fn changed_tasks_replace_a_failure_at_once_and_cancel_its_follow_up() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let failed = cluster.only("web");
    cluster.report(&failed, Phase::Failed);
    cluster.run(service(1).release(1));
    assert_eq!(cluster.only("web").reschedules, []);
    let follow_up = cluster.alloc(failed.id).follow_up.unwrap();
    assert_eq!(cluster.state.evaluation(follow_up).unwrap().status, EvalStatus::Canceled);
}

#[test]
fn a_service_that_completes_unasked_is_replaced() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let old = cluster.only("web");
    cluster.report(&old, Phase::Complete);
    assert_eq!(cluster.only("web").previous, Some(old.id));
}

#[test]
fn a_failed_system_allocation_waits_for_a_new_version() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(job("agent", JobKind::System, 1));
    cluster.report(&cluster.only("agent"), Phase::Failed);
    cluster.wait(seconds(3600));
    assert!(cluster.wanted("agent").is_empty());
    cluster.run(JobSpec { priority: 60, ..job("agent", JobKind::System, 1) });
    cluster.only("agent");
}
