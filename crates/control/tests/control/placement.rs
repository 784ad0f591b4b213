//! Which node is chosen, and what happens when none can be.

use std::collections::{BTreeMap, BTreeSet};

use model::*;

use crate::cluster::*;
use crate::fixtures::*;

#[test]
fn each_operator_means_what_nomads_manual_says() {
    let meta = [("n", "9"), ("f", "1.5"), ("os", "debian"), ("set", "a, b,c"), ("v", "1.6.0-beta")];
    let meta = meta.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut cluster = Cluster::with([NodeInfo { meta, ..large_node(1) }]);
    let cases = [
        ("${meta.os}", "=", "debian", true),
        ("${meta.none}", "=", "", false),
        ("${meta.os}", "!=", "debian", false),
        ("${meta.none}", "!=", "debian", true),
        ("${meta.n}", "<", "10", true),
        ("${meta.n}", "<", "10x", false),
        ("${meta.n}", "<=", "9", true),
        ("${meta.f}", ">=", "1.50", true),
        ("${meta.n}", ">", "${meta.f}", true),
        ("${meta.none}", "<", "z", false),
        ("${meta.os}", "regexp", r"^\w{2,200}n$", true),
        ("${meta.os}", "regexp", r"^\p{Lu}", false),
        // Go's dialect refuses these, but a stored job may have them.
        ("${meta.os}", "regexp", r"^debia\u{6e}$", true),
        ("${meta.os}", "regexp", r"(?-u)^d.*n$", true),
        ("debian 12", "regexp", "${meta.os}", true),
        ("${meta.set}", "set_contains", "c,b", true),
        ("${meta.set}", "set_contains", "a,d", false),
        ("${meta.set}", "set_contains_any", "d, a", true),
        ("${meta.set}", "set_contains_any", "d,e", false),
        ("${meta.v}", "version", ">= 1.0", false),
        ("${meta.v}", "semver", ">= 1.0", true),
        ("${meta.os}", "is_set", "", true),
        ("${meta.none}", "is_set", "", false),
        ("${meta.none}", "is_not_set", "", true),
        ("${node.unique.name}", "=", "node-1", true),
        ("${meta.none}", "distinct_property", "", false),
    ];
    for (number, (left, operator, right, holds)) in cases.into_iter().enumerate() {
        let spec = job(&number.to_string(), JobKind::Service, 1).constrain(left, operator, right);
        assert_eq!(cluster.run(spec).failures.is_empty(), holds, "{left} {operator} {right}");
    }
}

#[test]
fn an_unplaceable_group_says_why() {
    let reserved =
        Reserved { ports: [22].into(), cores: [0].into(), memory_mb: 100, ..Default::default() };
    let no_driver = NodeInfo { drivers: BTreeMap::new(), ..node(2) };
    let mut cluster = Cluster::with([NodeInfo { reserved, ..node(1) }, no_driver]);
    let cpu = |cpu| service(3).task(|task| task.resources.cpu = cpu);
    for (spec, cause) in [
        (cpu(CpuRequest::Mhz(3001)), "cpu"),
        (cpu(CpuRequest::Cores(4)), "cores"),
        (service(3).memory(901), "memory"),
        (service(3).group(|group| group.disk_mb = 1001), "disk"),
        (service(3).port(Some(22)), "network: reserved port collision http=22"),
        (
            (0..5).fold(service(3), |spec, _| spec.port(None)),
            "network: dynamic port selection failed",
        ),
    ] {
        let failure = &cluster.run(spec).failures["main"];
        assert_eq!((failure.unplaced, failure.metrics.nodes_evaluated), (3, 2));
        assert_eq!(failure.metrics.exhausted, [(cause.into(), 1)].into());
        let no_driver = "missing drivers: raw_exec: the node does not have it";
        assert_eq!(failure.metrics.filtered, [(no_driver.into(), 1)].into());
    }

    let eval = cluster.run(JobSpec { datacenters: vec!["dc2".into()], ..service(1) });
    let metrics = &eval.failures["main"].metrics;
    assert_eq!((metrics.nodes_in_pool, metrics.nodes_evaluated), (2, 0));
    assert_eq!(metrics.nodes_available, [("dc2".into(), 0)].into());
}

#[test]
fn a_job_runs_only_in_its_pool() {
    let mut cluster = Cluster::with([NodeInfo { pool: "gpu".into(), ..node(1) }]);
    assert_eq!(cluster.run(service(1)).failures["main"].metrics.nodes_in_pool, 0);
    cluster.run(JobSpec { node_pool: PoolName::ALL.into(), ..service(1) });
    assert_eq!(cluster.homes("web"), [1]);
}

#[test]
fn jobs_are_packed_together_and_a_jobs_instances_are_kept_apart() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    for name in ["a", "b"] {
        cluster.run(job(name, JobKind::Service, 1));
    }
    assert_eq!(cluster.homes("a"), cluster.homes("b"));
    cluster.run(service(2));
    assert_eq!(cluster.homes("web"), [1, 2]);
}

#[test]
fn no_core_or_port_is_given_out_twice() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(
        service(5).memory(1).port(None).task(|task| task.resources.cpu = CpuRequest::Cores(1)),
    );
    let allocs = cluster.wanted("web");
    let cores: BTreeSet<_> = allocs.iter().flat_map(|alloc| alloc.grant.cores()).collect();
    let ports: BTreeSet<_> = allocs.iter().map(|alloc| alloc.grant.ports[0].number).collect();
    assert_eq!((allocs.len(), cores, ports), (4, (0..4).collect(), (20_000..20_004).collect()));
}

fn racks() -> Cluster {
    let racks = [(1, "r1"), (2, "r1"), (3, "r1"), (4, "r2")];
    Cluster::with(racks.map(|(number, rack)| node_in_rack(number, rack)))
}

fn in_second_rack(cluster: &Cluster) -> usize {
    cluster.homes("web").iter().filter(|home| **home == 4).count()
}

#[test]
fn distinct_rules_limit_sharing_and_do_not_stand_in_an_updates_way() {
    for (spec, placed) in [
        (service(6).constrain("", "distinct_hosts", "true"), 4),
        (service(6).constrain("", "distinct_hosts", "false"), 6),
        (service(6).constrain("${meta.rack}", "distinct_property", ""), 2),
        (service(6).constrain("${meta.rack}", "distinct_property", "2"), 4),
    ] {
        let mut cluster = racks();
        cluster.run(spec.clone());
        assert_eq!(cluster.wanted("web").len(), placed);
        cluster.run(spec.release(1));
        let updated = cluster.wanted("web").iter().filter(|alloc| alloc.previous.is_some()).count();
        assert_eq!(updated, placed);
    }
}

#[test]
fn a_blocked_replacement_takes_room_that_is_freed_elsewhere_in_its_own_rack() {
    for (freed, homes) in [(2, [2, 3]), (4, [1, 4])] {
        let mut cluster = Cluster::with([node_in_rack(1, "r1"), node_in_rack(3, "r2")]);
        let spec = service(2).constrain("${meta.rack}", "distinct_property", "");
        cluster.run(spec.clone());
        cluster.run(job("filler", JobKind::Batch, 2).memory(750));
        cluster.join(node_in_rack(2, "r1"));
        cluster.join(node_in_rack(4, "r2"));
        cluster.run(job("sum", JobKind::Batch, 2).memory(1000));
        assert_eq!(cluster.run(spec.release(1).memory(500)).failures["main"].unplaced, 2);

        let ended = cluster.wanted("sum").into_iter().find(|alloc| alloc.node == node_id(freed));
        cluster.report(&ended.unwrap(), Phase::Complete);
        assert_eq!(cluster.homes("web"), homes);
    }
}

#[test]
fn distinct_hosts_on_a_job_covers_all_of_its_groups() {
    let mut spec = service(3);
    spec.groups.push(Group { name: "extra".into(), ..spec.groups[0].clone() });
    spec.placement.constraints.push(condition("", "distinct_hosts", ""));
    let mut cluster = racks();
    cluster.run(spec);
    assert_eq!(cluster.homes("web"), [1, 2, 3, 4]);
}

#[test]
fn an_affinity_attracts_or_repels() {
    for (weight, expected) in [(50, 1), (-50, 0)] {
        let affinity = Affinity { condition: condition("${meta.rack}", "=", "r2"), weight };
        let mut cluster = racks();
        cluster.run(job("filler", JobKind::Service, 3).constrain(
            "${meta.rack}",
            "=",
            ["r2", "r1"][expected],
        ));
        cluster.run(service(1).group(|group| group.placement.affinities.push(affinity)));
        assert_eq!(in_second_rack(&cluster), expected);
    }
}

#[test]
fn a_spread_is_even_or_meets_its_targets() {
    let target = |value: &str, percent| vec![SpreadTarget { value: value.into(), percent }];
    for (targets, expected) in [(vec![], 10), (target("r2", 80), 16), (target("r1", 90), 2)] {
        let spread = Spread { attribute: "${meta.rack}".into(), weight: 50, targets };
        let small = service(20).memory(1).task(|task| task.resources.cpu = CpuRequest::Mhz(1));
        let mut cluster = racks();
        cluster.run(small.group(|group| group.placement.spreads.push(spread)));
        assert_eq!(in_second_rack(&cluster), expected);
    }
}

#[test]
fn a_placement_looks_at_only_a_few_nodes() {
    let mut cluster = Cluster::with((1..=64).map(node));
    cluster.run(service(1));
    cluster.run(job("sum", JobKind::Batch, 1));
    let looked_at = |job| cluster.only(job).metrics.nodes_evaluated;
    assert_eq!((looked_at("web"), looked_at("sum")), (6, 2));
}

#[test]
fn one_blocked_evaluation_places_instances_as_room_appears() {
    let mut cluster = Cluster::with([node(1)]);
    let blocked = cluster.run(job("sum", JobKind::Batch, 7)).blocked.unwrap();
    for queued in [3, 2, 1] {
        assert_eq!(cluster.summary("sum").queued, queued);
        assert_eq!(cluster.state.evaluation(blocked).unwrap().status, EvalStatus::Blocked);
        cluster.report(&cluster.wanted("sum")[0], Phase::Complete);
    }
    assert_eq!(cluster.state.evaluation(blocked).unwrap().status, EvalStatus::Complete);
    assert_eq!(cluster.wanted("sum").pop().unwrap().eval, blocked);
    assert_eq!(cluster.state.evaluations(..).count(), 2);
}

#[test]
fn room_goes_to_the_highest_priority_and_the_others_write_nothing() {
    let mut cluster = Cluster::with([node(1)]);
    // None of the others can preempt it.
    cluster.run(JobSpec { priority: 90, ..job("sum", JobKind::Batch, 1).memory(1000) });
    for (name, kind, priority) in
        [("a", JobKind::Service, 10), ("b", JobKind::System, 90), ("c", JobKind::Service, 50)]
    {
        cluster.run(JobSpec { priority, ..job(name, kind, 1).memory(1000) });
    }
    let before = cluster.state.index();
    cluster.report(&cluster.only("sum"), Phase::Complete);
    assert_eq!(cluster.homes("b"), [1]);
    assert!(cluster.state.job_changed(&key("b")) > before);
    assert!(["a", "c"].iter().all(|name| cluster.state.job_changed(&key(name)) <= before));
}

#[test]
fn a_blocked_evaluation_learns_of_new_causes() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1).memory(2000));
    cluster.join(node(1));
    let blocked = cluster.job("web").blocked().unwrap();
    assert_eq!(blocked.failures["main"].metrics.exhausted["memory"], 1);
}
