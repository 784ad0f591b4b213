//! The rounds that measure pools, and how they take turns with operations.

use std::time::Duration;

use control::*;
use model::controller::*;
use model::*;

use crate::fixtures::*;
use crate::plugins::*;
use crate::site::*;

const PERIOD: Duration = seconds(66);

fn errand_for(site: &Site, wanted: impl Fn(&Call) -> bool) -> ErrandId {
    site.errands.values().find(|(_, errand)| wanted(&errand.call)).unwrap().1.id
}

#[test]
fn a_periodic_round_writes_only_what_has_changed() {
    let mut site = Site::new(1, &["fast"]);
    let (index, version) = (site.state.index(), site.version());
    site.wait(seconds(53));
    assert!(!site.is_measuring());
    site.wait(seconds(13));
    assert_eq!(site.work().len(), 2);
    assert_eq!(site.state.index(), index);

    site.plant("stranger", 100);
    site.wait(PERIOD);
    site.work();
    assert_eq!((site.pools().len(), site.preexisting()), (0, vec!["stranger"]));
    assert_ne!(site.version(), version);
}

#[test]
fn with_no_period_rounds_still_run_at_each_start() {
    let mut site = Site::new(1, &["fast"]);
    let pools = PoolConfig { round_interval: Duration::ZERO, ..Default::default() };
    site.core = Core::new(site.state.clone(), Config { pools, ..Default::default() }, 9, site.now);
    let starts: [fn(&mut Site); 3] = [
        |site| site.join(large_node(1)),
        |site| site.join(large_node(1)),
        |site| [ailing(provider(1)), provider(1)].into_iter().for_each(|it| site.serve(1, it)),
    ];
    for start in starts {
        start(&mut site);
        assert_eq!(site.work().len(), 2);
        site.wait(seconds(1000));
        assert!(!site.is_measuring());
    }
}

#[test]
fn a_plugin_is_asked_only_what_it_can_tell() {
    for (lacks, pools, preexisting) in [(Feature::GetCapacity, 0, 1), (Feature::ListVolumes, 1, 0)]
    {
        let mut site = Site::new(1, &["fast"]);
        site.plant("stranger", 2);
        site.serve(1, with_facts(provider(1), |facts| facts.features.retain(|it| *it != lacks)));
        assert_eq!(site.work().len(), 1);
        assert_eq!((site.pools().len(), site.preexisting().len()), (pools, preexisting));
        site.serve(1, monolith(1));
        assert_eq!((site.errands.len(), site.state.providers().count()), (0, 0));
    }
}

#[test]
fn a_profile_that_fails_is_retried_alone_and_kills_nothing() {
    let mut site = Site::new(1, &["fast", "slow"]);
    let alloc = site.start(keeper("db", 1, "fast", 10));
    site.report(&alloc, Phase::Running);
    site.wait(PERIOD);
    for _ in 0..3 {
        site.work_on(|_, call| !measures(call, "fast"));
        site.refuse(Code::Internal);
        assert_eq!(site.pools(), ["1 slow 1000"]);
        says(site.provider().profile_troubles().next().unwrap().1, "plugin says Internal");
        site.assert_concerns(&[(Severity::Warning, Cause::PoolTrouble, 1)]);
        site.wait(seconds(1));
        assert!(measures(&site.errand().1.call, "fast"));
    }
    site.work();
    assert_eq!(site.pools(), ["1 fast 90", "1 slow 1000"]);
    assert_eq!(site.only("db").id, alloc.id);
}

#[test]
fn a_profile_that_hangs_holds_up_no_other_for_long() {
    let mut site = Site::new(1, &["fast"]);
    site.command(apply(&["fast", "slow"]));
    for job in ["a", "b"] {
        site.run(keeper(job, 1, "fast", 10));
        site.work_on(|_, call| !measures(call, "slow"));
        site.wait(seconds(2));
        site.work_on(|_, call| !measures(call, "slow"));
        assert!(site.is_granted(&site.only(job)));
        for _ in 0..2 {
            site.wait(seconds(2));
            site.work_on(|_, call| !measures(call, "slow"));
        }
        assert!(site.is_measuring());
    }
}

#[test]
fn a_hung_plugin_or_a_down_node_offers_nothing_and_stalls_no_other() {
    let mut site = Site::new(4, &["fast"]);
    site.lose(node_id(3));
    site.serve(4, ailing(provider(4)));
    site.wait(PERIOD);
    site.work_on(|node, _| node == node_id(2));
    site.run(keeper("db", 4, "fast", 10));
    site.work_on(|node, _| node == node_id(2));
    assert_eq!(site.homes("db"), [1, 1, 2, 2]);
    site.wait(seconds(30));
    site.work_on(|node, _| node == node_id(2));
    assert_eq!((site.homes("db"), site.pools()), (vec![2; 4], vec!["2 fast 60".to_owned()]));
    assert_eq!(site.state.allocations(..).count(), 4);
}

#[test]
fn a_list_starts_over_when_its_token_is_refused_and_duplicates_collapse() {
    let mut site = Site::new(1, &[]);
    let page = |site: &mut Site, token: &str, ids: &[&str], next: &str| {
        let errand = site.errand().1;
        assert!(matches!(&*errand.call, Call::ListVolumes { page } if page.token == token));
        let listed = |id: &&str| Listed {
            backing: Backing { external_id: (*id).into(), ..Default::default() },
            attached_nodes: Vec::new(),
        };
        let entries = ids.iter().map(listed).collect();
        site.answer(errand.id, Ok(Answer::Volumes { entries, next_token: next.into() }));
    };
    site.wait(PERIOD);
    page(&mut site, "", &["gone"], "2");
    site.refuse(Code::Aborted);
    page(&mut site, "", &["a", "b", "a"], "2");
    page(&mut site, "2", &["b", "c"], "");
    assert_eq!(site.preexisting(), ["a", "b", "c"]);

    site.wait(PERIOD);
    site.refuse(Code::Unavailable);
    assert_eq!(site.preexisting(), ["a", "b", "c"]);
    (0..3000).for_each(|number| site.plant(&format!("volume-{number}"), 0));
    site.rest();
    assert!(site.provider().record.listing.is_cut_short && site.preexisting().len() > 1000);
}

#[test]
fn operations_are_dropped_during_a_round_and_planned_again_while_mounts_go_on() {
    let mut site = Site::new(1, &["fast"]);
    site.leave_volumes(keeper("old", 2, "fast", 10));
    site.wait(PERIOD);
    site.run(keeper("old", 1, "fast", 20));
    assert!(site.is_granted(&site.only("old")));
    site.run(keeper("new", 1, "fast", 10));
    let reserve = Command::Reserve { reservation: reservation("fast", "default"), bytes: MIB };
    let plain = VolumeSpec { parameters: profile("fast").parameters, ..volume("plain") };
    let replies = [delete("old.main.v0.1"), reserve, create(plain)].map(|it| site.command(it));
    assert_eq!(
        replies.each_ref().map(|it| site.outcome(it).name()),
        ["dropped", "dropped", "pending"]
    );
    assert!(site.errands.values().all(|(_, errand)| is_round(&errand.call)));
    let alloc = site.only("new");
    let claim = site.state.allocation_claims(alloc.id).next().unwrap();
    says(site.state.claim_wait(claim).unwrap(), "to be created: the pools of plugin \"disks\"");

    site.rest();
    for reply in replies {
        let last = site.state.operation_or_successor(reply.operation.unwrap()).unwrap();
        assert_eq!(last.status.name(), "finished");
    }
    assert_eq!(
        site.history("old.main.v0.0"),
        ["create finished", "expand dropped", "expand finished"]
    );
    assert!(site.is_granted(&alloc));
    assert_eq!(site.pools(), ["1 fast 68"]);
}

#[test]
fn a_failure_renews_the_version_and_drops_what_was_planned_before_it() {
    let mut site = Site::new(1, &["fast"]);
    let version = site.version();
    site.start(keeper("done", 1, "fast", 10));
    site.rest();
    assert_eq!(site.version(), version, "the round found what had been counted");
    site.run(keeper("early", 1, "fast", 20));
    site.refuse(Code::NotSent);
    site.run(keeper("bad", 1, "fast", 30));
    site.refuse(Code::Invalid);
    assert_ne!(site.version(), version);
    site.rest();
    assert_eq!(site.history("early.main.v0.0"), ["create dropped", "create finished"]);
}

#[test]
fn a_round_that_is_due_lets_dropped_operations_go_first() {
    let mut site = Site::new(1, &["fast"]);
    let pools = PoolConfig { round_interval: Duration::from_nanos(1), ..Default::default() };
    site.core = Core::new(site.state.clone(), Config { pools, ..Default::default() }, 9, site.now);
    site.join(large_node(1));
    site.run(keeper("db", 1, "fast", 10));
    for (id, (node, errand)) in site.errands.clone() {
        let result = site.perform(node, &errand.call);
        site.answer(id, result);
    }
    assert_eq!(site.calls(), ["1: create"]);
}

#[test]
fn an_overdue_operation_is_counted_in_full_and_no_longer_awaited() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 60));
    site.command(apply(&["fast", "quick"]));
    site.wait(seconds(29));
    assert!(!site.is_measuring());
    site.wait(seconds(1));
    site.work_on(|_, call| is_round(call));
    assert_eq!(site.pools(), ["1 fast 40", "1 quick 40"]);

    // It ends between a measurement and the end of that one's round.
    site.wait(PERIOD);
    site.work_on(|_, call| matches!(call, Call::Capacity { .. }));
    site.work_on(|_, call| !is_round(call));
    let list = errand_for(&site, is_round);
    site.answer(list, Ok(Answer::Volumes { entries: Vec::new(), next_token: String::new() }));
    assert_eq!(site.pools(), ["1 fast 40", "1 quick 40"]);
}

#[test]
fn two_hundred_instances_cost_one_round_and_no_drop() {
    let mut site = Site::new(1, &["slow"]);
    site.run(keeper("db", 200, "slow", 4));
    assert_eq!(site.errands.len(), 200);
    while let Some((id, (node, errand))) =
        site.errands.clone().pop_first().filter(|it| !is_round(&it.1.1.call))
    {
        let result = site.perform(node, &errand.call);
        site.answer(id, result);
        site.wait(Duration::from_millis(100));
        assert!(!site.is_measuring() || site.volumes.len() == 200);
    }
    assert_eq!(site.rest().iter().filter(|call| measures(call, "slow")).count(), 1);
    assert_eq!(site.state.operations(..).count(), 200);
    assert!(site.wanted("db").iter().all(|alloc| site.is_granted(alloc)));
    assert_eq!(site.pools(), ["1 slow 200"]);
}
