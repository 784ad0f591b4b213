//! The guarantees hold over many seeds, and those seeds do reach what they are meant to.

use std::ops::Range;

use reconcile::StepKind;
use sim::{Faults, Tally};

/// Enough to show how a run came to its violation. `sim --trace SEED` prints the whole.
const LINES_SHOWN: usize = 300;

#[track_caller]
fn pass(seeds: Range<u64>, faults: Faults) -> Tally {
    let (tally, failures) = sim::run(&Vec::from_iter(seeds), faults);
    if let Some(failure) = failures.first() {
        let trace = sim::trace(failure.seed, faults);
        let end = trace[trace.len().saturating_sub(LINES_SHOWN)..].join("\n");
        panic!("{end}\n{failure}\n{} seeds failed", failures.len());
    }
    tally
}

#[test]
fn seeds_with_every_fault_on_break_no_guarantee() {
    pass(0..40, Faults::Every);
}

#[test]
fn two_thousand_seeds_break_no_guarantee_and_take_every_step() {
    let tally = pass(0..2000, Faults::Mixed);
    assert_eq!(tally.missing_faults(), [""; 0]);
    for step in StepKind::ALL {
        assert!(tally.count(step.name()) > 0, "no run took the step {}:\n{tally}", step.name());
    }
    for story in
        ["tasks started on volumes", "fences", "tasks started on fixtures", "pulls abandoned"]
    {
        assert!(tally.count(story) >= 100, "too few {story}:\n{tally}");
    }
    for story in ["leases run out", "mounts shut down", "shutdowns completed"] {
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

#[test]
fn a_seed_tells_the_same_story_each_time_and_no_other_seeds() {
    let trace = |seed| sim::trace(seed, Faults::Mixed);
    assert_eq!(trace(7), trace(7));
    assert_ne!(trace(7), trace(8));
}
