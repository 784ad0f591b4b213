//! Storage profiles: they appear, vanish and return, and never change their meaning.

use control::*;
use model::controller::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;
use crate::site::*;

fn with_xfs(mut profile: Profile) -> Profile {
    profile.mount_options.fs_type = Some("xfs".into());
    profile
}

#[test]
fn a_profile_appears_vanishes_and_returns() {
    let mut site = Site::new(1, &[]);
    assert!(site.pools().is_empty());
    site.command(apply(&["fast", "slow"]));
    site.work();
    assert_eq!(site.pools(), ["1 fast 100", "1 slow 1000"]);

    let (version, index) = (site.version(), site.state.index());
    site.command(apply(&["slow", "fast"]));
    assert_eq!((site.state.index(), site.is_measuring()), (index, false));
    site.command(apply(&["slow"]));
    assert_eq!(site.pools(), ["1 slow 1000"]);
    assert!(site.version() != version && site.state.changed(Kind::StoragePools) > index);
    site.command(apply(&["fast"]));
    site.work();
    assert_eq!(site.pools(), ["1 fast 100"]);

    let selector = Selector::Plugin("other".into());
    site.command(Command::ApplyProfiles(vec![Profile { selector, ..profile("fast") }]));
    assert!(site.pools().is_empty());
}

#[test]
fn a_set_that_changes_a_meaning_is_refused_whole_even_after_a_restart() {
    let mut site = Site::new(1, &["fast", "slow"]);
    let edited = Command::ApplyProfiles(vec![profile("new"), with_xfs(profile("fast"))]);
    says(site.refusal(edited.clone()), "storage profile \"fast\": its fs_type cannot change");
    site.command(apply(&["slow"]));
    site.restart_and_rejoin();
    says(site.refusal(edited), "\"fast\": its fs_type");
    let moved = Profile { parameters: Properties::new(), ..profile("slow") };
    says(site.refusal(Command::ApplyProfiles(vec![moved])), "\"slow\": its create_parameters");
    assert_eq!(site.state.vanished_profiles().map(|it| &*it.name).collect::<Vec<_>>(), ["fast"]);
}

#[test]
fn a_bad_set_is_refused_with_its_place() {
    let mut cluster = Cluster::with([]);
    let many = |count| (0..count).map(|number| profile(&format!("p{number}")));
    let heavy =
        |bytes| move |it| Profile { parameters: [("k".into(), "v".repeat(bytes))].into(), ..it };
    for (set, why) in [
        (many(65).collect(), "the limit is 64"),
        (many(64).map(heavy(4095)).collect(), "is too large"),
        (many(1).map(heavy(4096)).collect(), "\"p0\": create_parameters is too large"),
        (vec![profile("a"), profile("a")], "\"a\": is defined twice"),
        (vec![profile("a/b")], "name \"a/b\""),
        (
            vec![Profile { selector: Selector::Providers(vec![]), ..profile("a") }],
            "must name a plugin",
        ),
    ] {
        says(cluster.refusal(Command::ApplyProfiles(set)), why);
    }
}

#[test]
fn the_built_in_profile_can_be_redefined_only_before_its_first_volume() {
    for is_used in [false, true] {
        let mut cluster = Cluster::with([node(1)]);
        let instance =
            with_facts(provider(1), |it| it.features.retain(|it| *it != Feature::ListVolumes));
        cluster.report_storage(node_id(1), plugin_news(PluginId::LOCAL, instance));
        cluster.answer(cluster.errand().1.id, Ok(Answer::Capacity { bytes: 100 * MIB }));
        assert_eq!(&**cluster.state.storage_pools().next().unwrap().profile, "default");
        if is_used {
            cluster.start(keeper("db", 1, "default", 10));
        }
        let result =
            cluster.try_command(Command::ApplyProfiles(vec![with_xfs(Profile::built_in())]));
        assert_eq!(result.is_err(), is_used);
        assert_eq!(cluster.state.storage_pools().count(), usize::from(is_used));
    }
}

#[test]
fn a_crash_leaves_the_old_set_or_the_new() {
    let mut site = Site::new(130, &["fast"]);
    let mut store = site.store.clone();
    site.batches.clear();
    site.command(apply(&["slow", "quick"]));
    assert!(site.batches.len() > 1);
    for batch in &site.batches {
        commit(&mut store, batch);
        let state = State::load(&store).unwrap();
        let names: Vec<_> = state.profiles().map(|it| &*it.name).collect();
        assert!(names == ["fast"] || names == ["quick", "slow"]);
        assert!(state.storage_pools().all(|pool| names.contains(&&**pool.profile)));
    }
}

/// The stale profile: a destroy is in flight as its profile vanishes, and a create races with both.
#[test]
fn space_freed_under_a_vanished_profile_returns_only_under_the_new_one() {
    let mut site = Site::new(1, &["fast", "slow"]);
    site.leave_volumes(keeper("old", 1, "fast", 60));
    site.command(delete("old.main.v0.0"));
    site.command(apply(&["quick", "slow"]));
    site.run(keeper("racer", 1, "slow", 10));
    assert_eq!(site.calls(), ["1: delete"]);
    assert_eq!(site.history("racer.main.v0.0"), ["create dropped", "create pending"]);

    site.work_on(|_, call| !is_round(call));
    assert_eq!(site.pools(), ["1 slow 990"]);
    let calls = site.work();
    assert_eq!(calls.iter().filter(|call| measures(call, "quick")).count(), 1);
    assert!(site.is_granted(&site.only("racer")));
    site.rest();
    assert_eq!(site.pools(), ["1 quick 100", "1 slow 990"]);
}

#[test]
fn a_volume_of_a_vanished_profile_works_and_its_destruction_queues_a_round() {
    let mut site = Site::new(1, &["fast"]);
    site.leave_volumes(keeper("db", 1, "fast", 60));
    site.command(apply(&["quick"]));
    site.work();
    assert_eq!(site.pools(), ["1 quick 40"]);
    site.start(keeper("db", 1, "fast", 60));
    site.end("db");
    site.command(delete("db.main.v0.0"));
    site.work();
    assert_eq!(site.pools(), ["1 quick 100"]);
}

#[test]
fn a_round_that_began_before_a_profile_vanished_does_not_bring_its_pool_back() {
    let mut site = Site::new(1, &["fast"]);
    site.wait(seconds(66));
    site.command(apply(&["slow"]));
    assert_eq!(site.errands.len(), 2, "rounds never overlap");
    for (id, (node, errand)) in site.errands.clone() {
        let result = site.perform(node, &errand.call);
        site.answer(id, result);
    }
    assert!(site.provider().record.pools.is_empty());
    site.work();
    assert_eq!(site.pools(), ["1 slow 1000"]);
}
