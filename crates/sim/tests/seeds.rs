//! The guarantees hold over many seeds, and those seeds do reach what they are meant to.

use reconcile::StepKind;

/// Enough to show how a run came to its violation. `sim --trace SEED` prints the whole.
const LINES_SHOWN: usize = 300;

#[test]
fn two_thousand_seeds_break_no_guarantee_and_take_every_step() {
    let (tally, failures) = sim::run(0..2000, 1, 1);
    if let Some(failure) = failures.first() {
        let trace = sim::trace(failure.seed);
        panic!("{}\n{failure}", trace[trace.len().saturating_sub(LINES_SHOWN)..].join("\n"));
    }
    for step in StepKind::ALL {
        assert!(tally.count(step.name()) > 0, "no run took the step {}:\n{tally}", step.name());
    }
    for story in
        ["tasks started on volumes", "fences", "tasks started on fixtures", "pulls abandoned"]
    {
        assert!(tally.count(story) >= 100, "too few {story}:\n{tally}");
    }
    for story in ["leases run out", "mounts shut down", "LeaderDeposed"] {
        assert!(tally.count(story) > 0, "no {story}:\n{tally}");
    }
    let disasters = ["empty stores", "restores that lack a node", "fences after a restore"];
    for story in disasters.into_iter().chain(["unknown work kept", "unknown work stopped"]) {
        assert!(tally.count(story) >= 5, "too few {story}:\n{tally}");
    }
    let endings = ["deployments that succeeded", "deployments that failed", "deployments reverted"];
    let moves = ["promotions", "instances moved by a drain", "drains completed"];
    for story in endings.into_iter().chain(moves) {
        assert!(tally.count(story) >= 10, "too few {story}:\n{tally}");
    }
    let shortages = ["creates out of room", "growths out of room"];
    for story in shortages.into_iter().chain(["later pages listed", "deletes under a dead profile"])
    {
        assert!(tally.count(story) > 0, "no {story}:\n{tally}");
    }
}

/// A restore brings back a stopped allocation with a poststop task, while its successor runs.
#[test]
fn an_allocation_that_was_replaced_ends_again_after_a_restore() {
    assert_eq!(sim::trace(4493).last().map(String::as_str), Some("no violation"));
}

/// The node has rebooted and lost its ledger, so only the suspended grant tells it of a mount ID.
#[test]
fn a_claim_that_is_in_doubt_after_a_restore_is_still_unmounted() {
    assert_eq!(sim::trace(5765).last().map(String::as_str), Some("no violation"));
}

/// The node has lost its ledger halfway through an unstage, as the volume is attached again.
#[test]
fn a_claim_outlasts_its_stage_while_a_restored_server_attaches_the_volume() {
    assert_eq!(sim::trace(16397).last().map(String::as_str), Some("no violation"));
}

/// The snapshot has the main task of a replaced allocation running, with a stop ordered, and with none.
#[test]
fn a_poststop_task_that_a_restore_brings_back_does_not_start_beside_the_successor() {
    for seed in [9893, 8453] {
        assert_eq!(sim::trace(seed).last().map(String::as_str), Some("no violation"), "{seed}");
    }
}

/// Neither the restored server nor a ledger knows the allocation, and its launch is slow.
#[test]
fn a_keeper_that_has_yet_to_start_its_task_holds_its_slot() {
    assert_eq!(sim::trace(9093).last().map(String::as_str), Some("no violation"));
}

/// Of three allocations that stand in for each other, the snapshot has the second waiting for a volume.
#[test]
fn a_restore_that_forgets_an_allocation_leaves_its_predecessor_replaced() {
    assert_eq!(sim::trace(4061).last().map(String::as_str), Some("no violation"));
}

#[test]
fn a_seed_tells_the_same_story_each_time_and_no_other_seeds() {
    assert_eq!(sim::trace(7), sim::trace(7));
    assert_ne!(sim::trace(7), sim::trace(8));
}
