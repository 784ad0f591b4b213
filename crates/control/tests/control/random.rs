//! Random commands, reports and crashes. The seed is the whole case.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use control::*;
use fastrand::Rng;
use model::*;
use proptest::prelude::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::invariants;

const JOBS: [&str; 3] = ["a", "b", "c"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        max_shrink_iters: 0,
        ..Default::default()
    })]

    #[test]
    fn the_rules_hold_after_every_batch_and_nothing_is_left_undone(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = Cluster::with([]);
        for _ in 0..80 {
            let (before, store) = (cluster.state.clone(), cluster.store.clone());
            cluster.batches.clear();
            act(&mut cluster, rng);
            invariants::check(&cluster.state);
            check_history(&before, &cluster.state);
            if rng.u8(..5) == 0 {
                crash_between_batches(&mut cluster, store, rng);
            }
            check_nothing_is_left_undone(&cluster);
        }
        prop_assert!(State::load(&cluster.store).unwrap() == cluster.state);
    }
}

pub fn crash_between_batches(cluster: &mut Cluster, mut store: Store, rng: &mut Rng) {
    assert!(State::load(&cluster.store).unwrap() == cluster.state, "a load differs");
    let batches = mem::take(&mut cluster.batches);
    for batch in &batches[..rng.usize(..=batches.len())] {
        commit(&mut store, batch);
        invariants::check(&State::load(&store).unwrap());
    }
    cluster.store = store;
    cluster.restart_and_rejoin();
}

/// A new core looks at every seat afresh, so it finds whatever an event failed to bring up.
pub fn check_nothing_is_left_undone(cluster: &Cluster) {
    let mut core = Core::new(cluster.state.clone(), Config::default(), 0, cluster.now);
    while core.next_wake().is_some_and(|wake| wake <= cluster.now.uptime) {
        core.tick(cluster.now);
    }
    let again = core.take_output().state;
    for alloc in again.allocations(..) {
        assert_eq!(cluster.state.allocation(alloc.id), Some(alloc));
    }
    for node in again.nodes(..).map(|node| node.info.id) {
        assert!(again.node_claims(node).eq(cluster.state.node_claims(node)));
        let stages = |state: &State| -> Vec<_> {
            state.node_attachments(node).map(|it| (it.volume.clone(), it.stage.clone())).collect()
        };
        assert_eq!(stages(&again), stages(&cluster.state));
    }
    for view in again.jobs(..) {
        let first = cluster.state.job(&view.job.spec.key).unwrap();
        assert_eq!((first.status(), first.summary()), (view.status(), view.summary()));
    }
    for eval in cluster.state.evaluations(..).filter(|eval| eval.status == EvalStatus::Pending) {
        assert!(eval.wait_until > Some(cluster.now.wall), "{eval:?}");
    }
}

fn check_history(before: &State, after: &State) {
    for old in before.allocations(..) {
        let Some(new) = after.allocation(old.id) else {
            assert!(!old.holds_resources() || after.node(old.node).is_none());
            continue;
        };
        assert!(old.stop.is_none() || new.stop == old.stop);
        assert!(old.holds_resources() || new.status == old.status);
    }
}

fn act(cluster: &mut Cluster, rng: &mut Rng) {
    let name = JOBS[rng.usize(..JOBS.len())];
    let number = rng.u128(1..=3);
    let allocs: Vec<_> = cluster.state.allocations(..).cloned().collect();
    let command = match rng.u8(..24) {
        0..5 => register(random_job(cluster, name, rng)),
        5 => stop(name, rng.bool()),
        6 => evaluate(name, rng.bool()),
        7 if !allocs.is_empty() => stop_alloc(&allocs[rng.usize(..allocs.len())]),
        8 => Command::PurgeNode { node: node_id(number) },
        9 => Command::CollectGarbage,
        10..13 => return cluster.join(random_node(number, rng)),
        13 => return cluster.lose(node_id(number)),
        14 | 15 => return cluster.wait(seconds([3, 10, 100_000][rng.usize(..3)])),
        _ => return report(cluster, node_id(number), rng),
    };
    // Sometimes a second command overtakes the first one's evaluation.
    let _ = cluster.core.command(command, cluster.now);
    if rng.u8(..4) == 0 {
        let second = register(random_job(cluster, name, rng));
        let _ = cluster.core.command(second, cluster.now);
    }
    cluster.settle();
}

fn report(cluster: &mut Cluster, node: NodeId, rng: &mut Rng) {
    if !cluster.sessions.contains_key(&node) {
        return;
    }
    let mut statuses = Vec::new();
    for alloc in cluster.state.node_allocations(node) {
        let phase = [Phase::Running, Phase::Complete, Phase::Failed][rng.usize(..3)];
        if rng.bool() {
            let revision = (alloc.status.revision + rng.u64(..4)).saturating_sub(1);
            statuses.push((alloc.id, status(revision, phase)));
        }
    }
    let strays = match rng.u8(..8) {
        0 => Some([(AllocId::MAX, Arc::new(stray(500, 80)))].into()),
        1..4 => Some(BTreeMap::new()),
        _ => None,
    };
    cluster.report_from(node, statuses, strays);
}

fn random_node(number: u128, rng: &mut Rng) -> NodeInfo {
    let mut node = node_in_rack(number, ["r1", "r2"][rng.usize(..2)]);
    if rng.u8(..8) == 0 {
        node.drivers.clear();
    }
    node
}

fn random_job(cluster: &Cluster, name: &str, rng: &mut Rng) -> JobSpec {
    let kinds = [JobKind::Service, JobKind::Batch, JobKind::System, JobKind::Sysbatch];
    let current = cluster.state.job(&key(name)).filter(|_| rng.u8(..4) > 0);
    let kind = current.map_or(kinds[rng.usize(..4)], |view| view.job.spec.kind);
    let count = rng.u32(..if kind.runs_on_every_node() { 2 } else { 6 });
    let spec = job(name, kind, count);
    let spec = match rng.u8(..8) {
        0 => spec.memory(600),
        1 => spec.port(Some(80)),
        2 => spec.port(None).port(None),
        3 => spec.task(|task| task.resources.cpu = CpuRequest::Cores(2)),
        _ => spec,
    };
    let mut spec = match rng.u8(..7) {
        0 => spec.constrain("${meta.rack}", "=", "r1"),
        1 => spec.constrain("", "distinct_hosts", "true"),
        2 => spec.constrain("${meta.rack}", "distinct_property", "1"),
        _ => spec,
    };
    if rng.u8(..4) == 0 {
        spec.groups.push(Group { name: "extra".into(), ..spec.groups[0].clone() });
    }
    if rng.u8(..4) == 0 {
        spec.placement = mem::take(&mut spec.groups[0].placement);
    }
    spec.priority = rng.u32(49..=51);
    spec
}
