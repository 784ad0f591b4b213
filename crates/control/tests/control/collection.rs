//! Garbage collection.

use std::time::Duration;

use control::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

#[test]
fn everything_that_has_ended_goes_in_its_time() {
    let mut cluster = Cluster::with([]);
    let empty = cluster.store.len();
    cluster.join(node(1));
    let submission = Some(Submission::default());
    cluster.command(register(Registration { submission, ..service(1).into() }));
    let alloc = cluster.only("web");
    cluster.command(stop("web", false));
    cluster.report(&alloc, Phase::Complete);
    cluster.lose(alloc.node);

    let mut left_after = |minutes| {
        cluster.wait(Duration::from_mins(minutes));
        let state = &cluster.state;
        let (allocs, evals) = (state.allocations(..).count(), state.evaluations(..).count());
        [allocs, evals, state.jobs(..).count(), state.nodes(..).count()]
    };
    assert_eq!(left_after(55), [1, 2, 1, 1]);
    assert_eq!(left_after(10), [0, 0, 1, 1]);
    assert_eq!(left_after(3 * 60), [0, 0, 0, 1]);
    assert_eq!(left_after(20 * 60), [0, 0, 0, 0]);
    assert_eq!(cluster.store.len(), empty);
}

#[test]
fn what_holds_resources_is_never_collected_and_nor_is_its_node() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let alloc = cluster.only("web");
    cluster.lose(alloc.node);
    cluster.command(stop("web", false));
    cluster.wait(Duration::from_hours(1000));
    cluster.command(Command::CollectGarbage);
    assert!(
        cluster.state.allocation(alloc.id).is_some() && cluster.state.node(alloc.node).is_some()
    );
}

#[test]
fn a_finished_instance_is_remembered_for_as_long_as_its_job_even_if_its_node_is_not() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    for (name, kind, count) in [("sum", JobKind::Batch, 2), ("sweep", JobKind::Sysbatch, 1)] {
        cluster.run(job(name, kind, count));
        let on_first = cluster.wanted(name).into_iter().find(|alloc| alloc.node == node_id(1));
        cluster.report(&on_first.unwrap(), Phase::Complete);
    }
    cluster.lose(node_id(1));
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.node(node_id(1)).is_none());

    cluster.join(node(1));
    cluster.restart_and_rejoin();
    for name in ["sum", "sweep"] {
        assert_eq!(cluster.homes(name), [2]);
        cluster.report(&cluster.only(name), Phase::Complete);
    }
    cluster.command(Command::CollectGarbage);
    assert_eq!((cluster.state.jobs(..).count(), cluster.state.allocations(..).count()), (0, 0));
}

#[test]
fn an_idle_cluster_commits_nothing_and_wakes_only_to_collect() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    let before = cluster.state.index();
    cluster.wait(Duration::from_mins(7));
    assert_eq!(cluster.state.index(), before);
    assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime + Duration::from_mins(5)));
}
