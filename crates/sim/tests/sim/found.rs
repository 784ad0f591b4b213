//! Seeds beyond the first two thousand on which a long run found a fault.

fn passes(seed: u64) {
    assert_eq!(
        sim::trace(seed, sim::Faults::Mixed).last().map(String::as_str),
        Some("no violation"),
        "seed {seed}"
    );
}

/// A plugin is about to restart just as its successor arrives, so one plan holds both.
#[test]
fn a_pull_is_abandoned_by_the_very_plan_that_asks_for_it() {
    passes(8288);
}

/// These have pools, and a job with a fixed port and no pool volume.
#[test]
fn no_job_is_scaled_beyond_what_its_fixed_port_allows() {
    [3569, 4499, 5579, 8579].into_iter().for_each(passes);
}

/// The server has collected the allocation, and only the node's ledger says that it was fenced.
#[test]
fn a_hung_plugin_holds_up_a_fenced_node_only_until_its_probe_times_out() {
    passes(12543);
}

#[test]
fn collecting_nodes_loses_no_volume_whose_create_is_unanswered() {
    passes(4129);
}

#[test]
fn an_expansion_that_is_refused_after_its_effect_gives_no_space_back() {
    passes(2399);
}

/// A restore brings back a stopped allocation with a poststop task, while its successor runs.
#[test]
fn an_allocation_that_was_replaced_ends_again_after_a_restore() {
    passes(4493);
}

/// The node has rebooted and lost its ledger, so only the suspended grant tells it of a mount ID.
#[test]
fn a_claim_that_is_in_doubt_after_a_restore_is_still_unmounted() {
    passes(5765);
}

/// The node has lost its ledger halfway through an unstage, as the volume is attached again.
#[test]
fn a_claim_outlasts_its_stage_while_a_restored_server_attaches_the_volume() {
    passes(16397);
}

/// The snapshot has the main task of a replaced allocation running, with a stop ordered, and with none.
#[test]
fn a_poststop_task_that_a_restore_brings_back_does_not_start_beside_the_successor() {
    for seed in [9893, 8453] {
        passes(seed);
    }
}

/// Neither the restored server nor a ledger knows the allocation, and its launch is slow.
#[test]
fn a_keeper_that_has_yet_to_start_its_task_holds_its_slot() {
    passes(9093);
}

/// Of three allocations that stand in for each other, the snapshot has the second waiting for a volume.
#[test]
fn a_restore_that_forgets_an_allocation_leaves_its_predecessor_replaced() {
    passes(4061);
}

/// A task exits at once, and the look that would show it hangs for longer than `min_healthy_time`.
#[test]
fn no_allocation_is_found_healthy_on_a_look_that_is_out_of_date() {
    passes(11432);
}

/// Each is at a limit that the checker excuses: a shutdown's stop and an exit during one, both lost
/// with the ledger; a refused growth; a restart beside an unknown copy; and a look that ends late.
#[test]
fn seeds_at_the_stated_limits_pass_with_every_fault_on() {
    let (_, failures) =
        sim::run(&[435_424, 914_802, 678_109, 751_245, 965_981], sim::Faults::Every);
    assert!(failures.is_empty(), "{failures:?}");
}
