//! What must hold after every batch, worked out from the allocations alone.

use std::collections::{BTreeMap, BTreeSet};

use control::State;
use model::*;

pub fn check(state: &State) {
    let mut seats = BTreeSet::new();
    for alloc in state.allocations(..) {
        let job = state.version(alloc.job_index).expect("an allocation's version is kept");
        let node = job.spec.kind.runs_on_every_node().then_some(alloc.node);
        if alloc.is_wanted() {
            assert!(seats.insert((&alloc.slot, node)), "two are wanted in {}", alloc.slot);
        }
    }
    for (slot, node) in &seats {
        assert!(node.is_none() || !seats.contains(&(slot, None)), "{slot} is of two kinds");
    }
    for view in state.jobs(..) {
        let evals = state.job_evaluations(&view.job.spec.key);
        assert!(evals.filter(|eval| eval.status == EvalStatus::Blocked).count() <= 1);
    }
    state.nodes(..).for_each(|node| check_room(state, &node.info));
}

/// The allocations of one slot take turns, so the node must have room for the largest of each.
fn check_room(state: &State, node: &NodeInfo) {
    let holders = || state.node_allocations(node.id).filter(|alloc| alloc.holds_resources());
    let peak = |amount: fn(&Grant) -> u64| {
        let mut largest = BTreeMap::new();
        for alloc in holders() {
            let entry = largest.entry(&alloc.slot).or_insert(0);
            *entry = amount(&alloc.grant).max(*entry);
        }
        largest.values().sum::<u64>()
    };
    assert!(peak(Grant::cpu_mhz) <= node.capacity.cpu_mhz);
    assert!(peak(Grant::memory_mb) <= node.capacity.memory_mb);
    assert!(peak(|grant| grant.disk_mb.into()) <= node.capacity.disk_mb);

    let mut owners = BTreeMap::new();
    for alloc in holders() {
        let ports = alloc.grant.ports.iter().map(|port| ("port", port.number));
        for thing in ports.chain(alloc.grant.cores().map(|core| ("core", core))) {
            assert_eq!(*owners.entry(thing).or_insert(&alloc.slot), &alloc.slot, "{thing:?}");
        }
    }
}
