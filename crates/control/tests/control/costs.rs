//! What one event costs must not grow with the cluster. Work is counted here, never timed.

use std::time::Duration;

use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

impl Cluster {
    fn effort_of(&mut self, work: impl FnOnce(&mut Self)) -> u64 {
        let before = self.core.effort();
        work(self);
        self.core.effort() - before
    }
}

/// `cost` builds a cluster of some size, and returns the effort of one event in it.
#[track_caller]
fn assert_flat(cost: impl Fn(u32) -> u64) {
    let (small, large) = (cost(8), cost(32));
    assert!(large <= small, "it grew from {small} to {large}");
}

fn batch(id: &str, count: u32) -> JobSpec {
    job(id, JobKind::Batch, count)
}

#[test]
fn a_search_reads_only_a_few_full_nodes_unless_it_finds_no_room() {
    let mut cluster = Cluster::with((1..=40).map(node));
    cluster.run(batch("filler", 39).memory(1000));
    cluster.run(batch("last", 1).memory(1000));
    assert_eq!(cluster.only("last").metrics.nodes_evaluated, 5);
    let metrics = &cluster.run(batch("late", 1)).failures["main"].metrics;
    assert_eq!((metrics.nodes_evaluated, metrics.exhausted["memory"]), (40, 40));
}

#[test]
fn a_small_pool_in_a_large_fleet_is_searched_whole_in_each_of_its_datacenters() {
    let in_gpu = |number: u128| {
        let datacenter = format!("dc{}", number % 3);
        NodeInfo { pool: "gpu".into(), datacenter, ..node(number * 7) }
    };
    let mut cluster = Cluster::with((1..=30).map(node).chain((1..=4).map(in_gpu)));
    let spec = JobSpec { node_pool: "gpu".into(), ..batch("train", 5).memory(1000) };
    assert_eq!(cluster.run(spec).failures["main"].metrics.nodes_evaluated, 4);
    assert_eq!(cluster.homes("train"), [7, 14, 21, 28]);
}

#[test]
fn an_end_wakes_only_the_waiting_jobs_that_its_room_could_serve() {
    assert_flat(|size| {
        let mut cluster = Cluster::with([node(1)]);
        cluster.run(batch("first", 4));
        for number in 0..size {
            cluster.run(batch(&format!("large-{number:02}"), 1).memory(500));
            cluster.run(batch(&format!("small-{number:02}"), 1));
        }
        let ended = cluster.wanted("first").remove(0);
        let effort = cluster.effort_of(|cluster| cluster.report(&ended, Phase::Complete));
        assert_eq!(cluster.homes("small-00"), [1]);
        effort
    });
}

#[test]
fn freed_room_goes_down_the_line_past_jobs_that_cannot_use_it() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(batch("first", 1).memory(1000));
    let picky = batch("picky", 1).constrain("${meta.rack}", "=", "none");
    cluster.run(JobSpec { priority: 90, ..picky });
    for (name, priority) in [("a", 10), ("b", 50), ("c", 70)] {
        cluster.run(JobSpec { priority, ..batch(name, 2) });
    }
    cluster.report(&cluster.only("first"), Phase::Complete);
    assert_eq!(["a", "b", "c"].map(|name| cluster.wanted(name).len()), [0, 2, 2]);
}

#[test]
fn a_distinct_property_is_tried_again_only_where_another_job_has_freed_room() {
    assert_flat(|size| {
        let mut cluster = Cluster::with((1..=size.into()).map(|it| node_in_rack(it, "r1")));
        cluster.run(service(2).constrain("${meta.rack}", "distinct_property", ""));
        cluster.run(batch("sum", 1));
        cluster.effort_of(|cluster| cluster.report(&cluster.only("sum"), Phase::Complete))
    });
}

#[test]
fn a_replacement_counts_only_what_has_changed_of_its_jobs_census() {
    assert_flat(|size| {
        let mut cluster = Cluster::with((1..=size.into()).map(|it| node_in_rack(it, "r1")));
        let spec = batch("sum", size).memory(1000);
        cluster.run(spec.constrain("${meta.rack}", "distinct_property", "100"));
        let stopped = cluster.wanted("sum").remove(0);
        let effort = cluster.effort_of(|cluster| drop(cluster.command(stop_alloc(&stopped))));
        assert_eq!(cluster.wanted("sum").len(), size as usize);
        effort
    });
}

#[test]
fn a_census_follows_a_node_that_changes_its_property() {
    let mut cluster = Cluster::with([node_in_rack(1, "r1"), node_in_rack(2, "r1")]);
    cluster.run(service(2).constrain("${meta.rack}", "distinct_property", ""));
    cluster.join(node_in_rack(cluster.homes("web")[0], "r2"));
    assert_eq!(cluster.homes("web"), [1, 2]);
}

#[test]
fn collection_looks_at_no_allocation_that_runs() {
    assert_flat(|size| {
        let mut cluster = Cluster::with([large_node(1)]);
        cluster.run(service(size));
        cluster.effort_of(|cluster| cluster.wait(Duration::from_mins(6)))
    });
}

#[test]
fn a_status_update_asks_nothing_of_plugins_that_are_stopping() {
    assert_flat(|size| {
        let mut cluster = Cluster::with((1..=size.into()).map(node));
        let plugin = Some(plugin_task(PluginRole::Node));
        cluster.run(job("plugin", JobKind::System, 1).task(|task| task.plugin = plugin));
        cluster.command(stop("plugin", false));
        cluster.run(batch("sum", 1));
        cluster.effort_of(|cluster| cluster.report(&cluster.only("sum"), Phase::Running))
    });
}
