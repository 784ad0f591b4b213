//! Random drains, holds, preemptions and crashes. The seed is the whole case.

use std::collections::BTreeMap;
use std::mem;

use control::*;
use fastrand::Rng;
use model::*;
use proptest::prelude::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::maintenance::*;
use crate::random::check_nothing_is_left_undone;

const JOBS: [(&str, JobKind, u32); 4] = [
    ("web", JobKind::Service, 50),
    ("db", JobKind::Service, 70),
    ("sum", JobKind::Batch, 30),
    ("agent", JobKind::System, 90),
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        max_shrink_iters: 0,
        ..Default::default()
    })]

    #[test]
    fn maintenance_keeps_its_promises_and_every_drain_ends(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = Cluster::with((1..=3).map(node));
        cluster.command(let_all_preempt());
        for _ in 0..80 {
            let (before, mut store) = (cluster.state.clone(), cluster.store.clone());
            cluster.batches.clear();
            act(&mut cluster, rng);
            check_change(&before, &cluster);
            check_room(&cluster);
            if rng.u8(..8) == 0 {
                let batches = mem::take(&mut cluster.batches);
                batches[..rng.usize(..=batches.len())].iter().for_each(|it| commit(&mut store, it));
                cluster.store = store;
                cluster.assigned.clear();
                cluster.restart_and_rejoin();
            }
            check_nothing_is_left_undone(&cluster);
        }
        (1..=3).for_each(|number| drop(cluster.command(drain(number, FORCE))));
        cluster.finish_stops();
        prop_assert!((1..=3).all(|number| cluster.drain_status(number) == DrainStatus::Complete));
    }
}

fn act(cluster: &mut Cluster, rng: &mut Rng) {
    let (name, kind, priority) = JOBS[rng.usize(..JOBS.len())];
    let number = rng.u128(1..=3);
    let allocs: Vec<_> = cluster.state.allocations(..).cloned().collect();
    let command = match (rng.u8(..24), rng.choice(&allocs)) {
        (0..4, _) => {
            let count = if kind == JobKind::System { 1 } else { rng.u32(..5) };
            let spec = job(name, kind, count).memory([250, 400][rng.usize(..2)]);
            register(with_priority(spec, priority))
        }
        (4, _) => stop(name, rng.bool()),
        (5 | 6, _) => drain_on(number, [None, FORCE, AN_HOUR][rng.usize(..3)], rng.u8(..4) == 0),
        (7 | 8, _) => cancel(number, rng.u8(..4) > 0),
        (9, _) => eligible(number, rng.bool()),
        (10 | 11, Some(alloc)) => hold(alloc),
        (12 | 13, Some(alloc)) => release(alloc),
        (14, _) => Command::CollectGarbage,
        (15, _) => return cluster.wait(seconds([10, 4000][rng.usize(..2)])),
        _ => return work(cluster, node_id(number), rng),
    };
    let _ = cluster.try_command(command);
}

/// The node gets on with some of what it has heard of.
fn work(cluster: &mut Cluster, node: NodeId, rng: &mut Rng) {
    for alloc in cluster.state.clone().node_allocations(node) {
        if !alloc.holds_resources() || !cluster.assigned.contains_key(&alloc.id) || rng.u8(..4) == 0
        {
            continue;
        }
        match cluster.stop_reason(alloc) {
            Some(_) => cluster.report(alloc, Phase::Complete),
            None => cluster.thrive(alloc),
        }
    }
}

fn check_change(before: &State, cluster: &Cluster) {
    let after = &cluster.state;
    let spec = |alloc: &Allocation| &after.version(alloc.job_index).unwrap().spec;
    for alloc in after.allocations(..) {
        let node = after.node(alloc.node).unwrap();
        let Some(old) = before.allocation(alloc.id) else {
            assert!(!node.is_ineligible, "{alloc:?} was placed on an ineligible node");
            continue;
        };
        assert!(alloc.hold.is_none() || (alloc.next.is_none() && alloc.stop.is_some()));
        let Some(Stop { reason, .. }) = alloc.stop.filter(|_| old.stop.is_none()) else { continue };
        let is_patient = node.drain.is_some_and(|drain| !drain.is_overdue(cluster.now.wall));
        match (reason, spec(alloc).kind) {
            (StopReason::Preempted, _) => {
                let winner = after.allocation(alloc.preempted_by.unwrap()).unwrap();
                assert!(spec(winner).priority >= spec(alloc).priority + 10);
            }
            (StopReason::CutShort, _) => assert!(!is_patient),
            (StopReason::Drained, JobKind::System) if is_patient => {
                let mut left = after.node_allocations(alloc.node).filter(|it| it.holds_resources());
                assert!(left.all(|other| spec(other).kind == JobKind::System));
            }
            (StopReason::Drained, JobKind::Service) if is_patient && old.has_started() => {
                let is_up = |it: &&std::sync::Arc<Allocation>| {
                    it.id != alloc.id && (it.status.phase == Phase::Running || it.stop.is_some())
                };
                let others = after.job_allocations(&alloc.slot.job).filter(is_up);
                let was_wanted = |id| before.allocation(id).is_some_and(|it| it.is_wanted());
                let count = after.job(&alloc.slot.job).unwrap().job.spec.groups[0].count as usize;
                assert!(others.filter(|it| was_wanted(it.id)).count() + 1 >= count);
            }
            _ => {}
        }
    }
}

/// What a node has heard of fits on it, given that the allocations of a slot take turns.
fn check_room(cluster: &Cluster) {
    for node in cluster.state.nodes(..) {
        let mut largest = BTreeMap::new();
        for alloc in cluster.state.node_allocations(node.info.id).filter(|it| it.holds_resources())
        {
            let is_sent = cluster.assigned.contains_key(&alloc.id);
            // One that is stopped before it was ever sent starts nothing.
            if is_sent && (alloc.stop.is_none() || alloc.has_started()) {
                let memory = largest.entry(&alloc.slot).or_insert(0);
                *memory = alloc.grant.memory_mb().max(*memory);
            }
        }
        assert!(largest.values().sum::<u64>() <= node.info.capacity.memory_mb);
    }
}
