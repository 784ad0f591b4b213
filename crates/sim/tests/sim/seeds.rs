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

#[test]
fn a_seed_tells_the_same_story_each_time_and_no_other_seeds() {
    assert_eq!(sim::trace(7), sim::trace(7));
    assert_ne!(sim::trace(7), sim::trace(8));
}
