//! What must hold after every batch, worked out from the records alone.

use std::collections::{BTreeMap, BTreeSet};

use control::State;
use model::*;

pub fn check(state: &State) {
    let (mut seats, mut canaries) = (BTreeSet::new(), BTreeSet::new());
    for alloc in state.allocations(..) {
        let job = state.version(alloc.job_index).expect("an allocation's version is kept");
        let node = job.spec.kind.runs_on_every_node().then_some(alloc.node);
        if alloc.is_wanted() && alloc.next.is_none() {
            let taken =
                if alloc.is_canary() && node.is_none() { &mut canaries } else { &mut seats };
            assert!(taken.insert((&alloc.slot, node)), "two are wanted in {}", alloc.slot);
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
    state.volumes(..).for_each(|volume| check_volume(state, volume));
    for alloc in state.allocations(..).filter(|alloc| alloc.is_wanted()) {
        let claims = state.allocation_claims(alloc.id);
        assert!(claims.map(|it| (&it.id.label, &it.volume)).eq(alloc.grant.claims()));
    }
}

fn check_volume(state: &State, volume: &Volume) {
    let key = &volume.spec.key;
    let granted: Vec<_> = state.volume_claims(key).filter(|claim| claim.is_granted).collect();
    for (at, claim) in granted.iter().enumerate() {
        let stage = &state.attachment(key, claim.node).unwrap().stage;
        assert!(matches!(stage, AttachmentStage::Attached { .. }), "{claim:?}");
        for other in &granted[..at] {
            assert!(can_share(volume, claim, other), "{claim:?} and {other:?}");
        }
    }
    for claim in state.volume_claims(key) {
        let is_live = state.allocation(claim.id.alloc).is_some_and(|alloc| alloc.is_wanted());
        assert!(is_live || state.claim_wait(claim).is_some());
    }
    for attachment in state.volume_attachments(key) {
        let pending = state.pending_operations(key).map(|operation| &operation.kind);
        let pending: Vec<_> =
            pending.filter(|it| it.node() == Some(attachment.node)).map(|it| it.name()).collect();
        match attachment.stage {
            AttachmentStage::Attaching => assert_eq!(pending, ["attach"]),
            AttachmentStage::Detaching => assert_eq!(pending, ["detach"]),
            _ => assert!(pending.is_empty()),
        }
    }
    for moves in [true, false] {
        let begun = state.pending_operations(key).filter(|it| it.controller.is_some());
        assert!(begun.filter(|it| it.kind.node().is_some() == moves).count() <= 1);
    }
    let has =
        |kind: fn(&OperationKind) -> bool| state.pending_operations(key).any(|it| kind(&it.kind));
    assert_eq!(volume.backing.is_none(), has(|kind| *kind == OperationKind::Create));
    assert_eq!(volume.is_being_deleted, has(OperationKind::removes_volume));
}

fn can_share(volume: &Volume, one: &Claim, other: &Claim) -> bool {
    use AccessMode::*;
    let both_write = !one.usage.read_only && !other.usage.read_only;
    match (one.usage.capability.access, other.usage.capability.access) {
        (left, right) if volume.host().is_some() => {
            !both_write || ![left, right].contains(&SingleNodeSingleWriter)
        }
        (SingleNodeMultiWriter, SingleNodeMultiWriter) => one.node == other.node,
        (MultiNodeSingleWriter, MultiNodeSingleWriter) => !both_write,
        (MultiNodeReaderOnly, MultiNodeReaderOnly)
        | (MultiNodeMultiWriter, MultiNodeMultiWriter) => true,
        _ => false,
    }
}

/// The allocations of one slot and lineage take turns, so the node must have room for the largest of each.
fn check_room(state: &State, node: &NodeInfo) {
    // A winner is not sent to its node until its victims are gone.
    let holds = |id: &AllocId| state.allocation(*id).is_some_and(|it| it.holds_resources());
    let takes_room = |it: &Allocation| it.holds_resources() && !it.preempted.iter().any(holds);
    let holders = || state.node_allocations(node.id).filter(move |alloc| takes_room(alloc));
    let peak = |amount: fn(&Grant) -> u64| {
        let mut largest = BTreeMap::new();
        for alloc in holders() {
            let entry = largest.entry((&alloc.slot, alloc.grant.lineage)).or_insert(0);
            *entry = amount(&alloc.grant).max(*entry);
        }
        largest.values().sum::<u64>()
    };
    assert!(peak(Grant::cpu_mhz) <= node.capacity.cpu_mhz);
    assert!(peak(Grant::memory_mb) <= node.capacity.memory_mb);
    assert!(peak(|grant| grant.disk_mb.into()) <= node.capacity.disk_mb);

    let mut owners = BTreeMap::new();
    for alloc in holders() {
        let ports = alloc.grant.ports.iter().map(|port| (Some(port.address), port.number));
        for thing in ports.chain(alloc.grant.cores().map(|core| (None, core))) {
            let lane = (&alloc.slot, alloc.grant.lineage);
            assert_eq!(*owners.entry(thing).or_insert(lane), lane, "{thing:?}");
        }
    }
}
