//! Seeded runs of updates, orders, verdicts and leader changes that cut in after any batch.

use std::collections::BTreeSet;
use std::mem;

use control::*;
use fastrand::Rng;
use model::*;

use crate::cluster::*;
use crate::deploying::rolling;
use crate::fixtures::*;
use crate::invariants;

const COUNT: u32 = 4;

/// The seats with an allocation that is wanted and was healthy when its node last said.
fn up(state: &State) -> usize {
    let is_up = |alloc: &Allocation| {
        alloc.is_wanted() && alloc.status.verdict.as_ref().is_some_and(|it| it.is_healthy)
    };
    let is_spare = |alloc: &Allocation| {
        let job = state.version(alloc.job_index).unwrap();
        alloc.is_canary() && !job.spec.kind.runs_on_every_node()
    };
    let up = state.allocations(..).filter(|it| is_up(it) && !is_spare(it));
    up.map(|alloc| (alloc.slot.index, alloc.node)).collect::<BTreeSet<_>>().len()
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let kind = if seed.is_multiple_of(3) { JobKind::System } else { JobKind::Service };
    let max_parallel = rng.u32(1..=2);
    let spec = |rng: &mut Rng, release| {
        let count = if kind == JobKind::System { 1 } else { COUNT };
        rolling(job("web", kind, count).release(release), |policy| {
            policy.max_parallel = max_parallel;
            policy.canary = rng.u32(0..3) * if kind == JobKind::System { 25 } else { 1 };
            policy.auto_promote = policy.canary > 0 && rng.bool();
            policy.auto_revert = rng.bool();
        })
    };
    let mut cluster = Cluster::with((1..=COUNT.into()).map(node));
    cluster.deploy(spec(&mut rng, 0));
    for _ in 0..40 {
        let mut store = cluster.store.clone();
        cluster.batches.clear();
        let order = rng.choice([
            DeploymentOrder::Promote(None),
            DeploymentOrder::Pause,
            DeploymentOrder::Resume,
            DeploymentOrder::Resume,
            DeploymentOrder::Fail,
        ]);
        match (rng.u32(0..10), rng.choice(cluster.on_probation())) {
            (0, _) => {
                let release = rng.u32(0..4);
                cluster.run(spec(&mut rng, release));
            }
            (1 | 2, _) => drop(cluster.try_command(cluster.order(order.unwrap()))),
            (3, _) => cluster.wait(seconds(rng.u64(..700))),
            (4, Some(alloc)) if alloc.status.verdict.is_none() => cluster.judge(&alloc, false),
            (5, _) => drop(cluster.step()),
            (_, Some(alloc)) => cluster.judge(&alloc, true),
            _ => {}
        }
        let batches = mem::take(&mut cluster.batches);
        let cut = (rng.u32(0..4) == 0).then(|| rng.usize(..=batches.len()));
        for batch in &batches[..cut.unwrap_or(batches.len())] {
            commit(&mut store, batch);
            let state = State::load(&store).unwrap();
            invariants::check(&state);
            assert!(up(&state) as u32 + max_parallel >= COUNT, "too many are down, in seed {seed}");
        }
        if cut.is_some() {
            cluster.store = store;
            cluster.restart_and_rejoin();
        }
    }

    cluster.deploy(rolling(spec(&mut rng, 9), |policy| policy.max_parallel = max_parallel));
    assert_eq!(cluster.deployment().status, DeploymentStatus::Successful, "seed {seed}");
    assert_eq!(cluster.versions(), [cluster.job("web").job.version; COUNT as usize], "seed {seed}");
    let before = cluster.state.clone();
    cluster.restart_and_rejoin();
    assert!(cluster.state.allocations(..).eq(before.allocations(..)), "seed {seed}");
    assert!(cluster.state.deployments(..).eq(before.deployments(..)), "seed {seed}");
}

#[test]
fn no_more_than_max_parallel_are_ever_down_and_a_good_version_always_gets_through() {
    (0..24).for_each(run);
}
