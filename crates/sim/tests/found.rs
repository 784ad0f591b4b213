//! Seeds beyond the first two thousand on which a long run found a fault.

fn passes(seed: u64) {
    assert_eq!(sim::trace(seed).last().map(String::as_str), Some("no violation"), "seed {seed}");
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
