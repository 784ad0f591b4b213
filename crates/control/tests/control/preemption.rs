//! Who makes way for whom, and when the winner may start.

use control::*;
use model::*;

use crate::claims::run_plugin;
use crate::cluster::*;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::plugins::says;
use crate::storage::crash_after_each_batch;

fn sized(id: &str, priority: u32, memory_mb: u32) -> JobSpec {
    with_priority(job(id, JobKind::Service, 1).memory(memory_mb), priority)
}

fn preempting(nodes: impl IntoIterator<Item = NodeInfo>) -> Cluster {
    let mut cluster = Cluster::with(nodes);
    cluster.command(let_all_preempt());
    cluster
}

fn victims(cluster: &Cluster) -> Vec<String> {
    let mut jobs: Vec<_> = cluster.stopping().iter().map(|it| it.slot.job.id.to_string()).collect();
    jobs.sort();
    jobs
}

#[test]
fn by_default_only_system_jobs_preempt_and_only_ten_below() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(sized("low", 50, 1000));
    cluster.run(sized("service", 100, 500));
    cluster.run(with_priority(job("near", JobKind::System, 1).memory(600), 59));
    assert!(cluster.stopping().is_empty());
    cluster.command(stop("near", true));
    cluster.run(with_priority(job("far", JobKind::System, 1).memory(600), 60));
    assert_eq!(victims(&cluster), ["low"]);

    let (config, expected) = (SchedulerConfig::default(), Some(Index(99)));
    says(cluster.refusal(Maintenance::ConfigureScheduler { config, expected }.into()), "not 99");
    cluster.finish_stops();
    cluster.command(let_all_preempt());
    assert_eq!(victims(&cluster), ["far"]);
}

#[test]
fn the_winner_is_sent_only_once_its_victims_are_gone_and_they_run_elsewhere() {
    let mut cluster = preempting([node(1)]);
    let low = cluster.bring_up(service(2).memory(500));
    cluster.join(node(2));
    let high = sized("high", 60, 1000).constrain("${node.unique.name}", "=", "node-1");
    let planned = plan(&cluster.state, &Config::default(), high.clone().into(), cluster.now);
    assert_eq!(planned.unwrap().preempted.len(), 2);
    cluster.run(high);
    let winner = cluster.only("high");
    assert_eq!((winner.preempted.len(), cluster.homes("web")), (2, vec![2, 2]));
    for victim in &low {
        cluster.restart_and_rejoin();
        assert!(!cluster.assigned.contains_key(&winner.id));
        says(cluster.waits(&winner), "which it preempted");
        assert_eq!(cluster.alloc(victim.id).preempted_by, Some(winner.id));
        cluster.finish(victim);
    }
    assert!(cluster.assigned.contains_key(&winner.id));
}

#[test]
fn the_lowest_and_the_closest_go_and_no_more_than_needed() {
    for (need, expected) in [(100, &["a"][..]), (250, &["a", "c"]), (400, &["b"]), (900, &[])] {
        let mut cluster = preempting([node(1)]);
        for (id, priority, memory) in
            [("a", 10, 100), ("b", 50, 400), ("c", 50, 200), ("d", 70, 300)]
        {
            cluster.run(sized(id, priority, memory));
        }
        cluster.run(sized("high", 75, need));
        assert_eq!(victims(&cluster), expected, "{need}");
    }
}

#[test]
fn the_node_with_the_lowest_victim_is_chosen_and_a_port_can_be_taken() {
    let mut cluster = preempting([node(1), node(2)]);
    cluster.run(sized("middle", 30, 500).port(Some(80)));
    cluster.run(sized("low", 10, 10).port(Some(80)));
    cluster.run(sized("high", 50, 10).port(Some(80)));
    assert_eq!(victims(&cluster), ["low"]);
}

#[test]
fn two_winners_share_one_victim() {
    let mut cluster = preempting([node(1)]);
    let low = cluster.bring_up(sized("low", 10, 1000)).remove(0);
    cluster.run(service(2));
    let winners = cluster.wanted("web");
    let sent = |cluster: &Cluster| {
        winners.iter().filter(|it| cluster.assigned.contains_key(&it.id)).count()
    };
    assert_eq!(sent(&cluster), 0);
    cluster.finish(&low);
    assert_eq!(sent(&cluster), 2);
}

#[test]
fn a_storage_plugin_is_never_preempted() {
    let mut cluster = preempting([node(1)]);
    run_plugin(&mut cluster, "plugin", PluginRole::Node, 1);
    cluster.run(sized("high", 100, 1000));
    assert!(cluster.stopping().is_empty() && cluster.wanted("high").is_empty());
}

#[test]
fn a_large_preemption_is_finished_after_a_crash_at_any_batch() {
    let mut cluster = preempting([large_node(1)]);
    cluster.run(service(130));
    crash_after_each_batch(
        &mut cluster,
        |cluster| drop(cluster.run(sized("high", 60, 1 << 30))),
        |cluster| {
            assert_eq!((cluster.only("high").preempted.len(), cluster.stopping().len()), (130, 130))
        },
    );
}

#[test]
fn the_spread_algorithm_prefers_the_emptier_node() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    let config = SchedulerConfig { algorithm: Algorithm::Spread, ..Default::default() };
    cluster.command(Maintenance::ConfigureScheduler { config, expected: None }.into());
    let homes = ["a", "b"].map(|id| cluster.bring_up(sized(id, 50, 250))[0].node);
    assert_ne!(homes[0], homes[1]);
}
