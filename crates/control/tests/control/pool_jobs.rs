//! Jobs whose instances each have a volume from a pool.

use control::*;
use model::controller::*;
use model::protocol::Permit;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;
use crate::site::*;

const FIRST: &str = "db.main.v0.0";

fn growth_trouble(site: &Site) -> String {
    let key = volume_key(FIRST);
    format!("{:?}", site.state.pending_operations(&key).next().unwrap().status)
}

#[test]
fn a_node_hears_of_an_allocation_only_once_its_volumes_exist() {
    let mut site = Site::new(1, &["fast"]);
    let mut raw = Profile { mount_options: MountOptions::default(), ..profile("slow") };
    raw.capability.attachment = AttachmentMode::BlockDevice;
    site.command(Command::ApplyProfiles(vec![profile("fast"), raw.clone()]));
    site.work();
    site.run(keeper("db", 1, "slow", 500).mounting(pool("fast", 100), WRITER));
    site.work_on(|_, call| matches!(call, Call::Create { shape, .. } if *shape == raw.shape()));
    site.restart_and_rejoin();
    assert!(site.assigned.is_empty() && site.orders.is_empty());

    site.work();
    let alloc = site.only("db");
    let Permit::Granted(terms) = site.permit(&alloc) else { panic!() };
    assert_eq!(terms.usage.capability, raw.capability);
    assert_eq!((site.assigned.len(), site.orders.len()), (1, 2));
    assert_eq!(site.pools(), ["1 slow 500"]);
}

#[test]
fn an_instance_returns_to_its_volume_however_long_its_node_was_away() {
    let mut site = Site::new(2, &["fast"]);
    site.leave_volumes(keeper("db", 1, "fast", 10));
    let (home, made) = (site.volume(FIRST).home.unwrap(), site.volumes.clone());
    site.lose(home);
    site.command(Command::CollectGarbage);
    assert!(site.state.node(home).is_none());
    site.run(keeper("db", 1, "fast", 10));
    says(site.why("db"), "CSI volume db.main.v0.0 is on node");
    site.join(large_node(home.as_u128()));
    site.serve(home.as_u128(), provider(home.as_u128()));
    site.rest();
    assert_eq!((site.only("db").node, &site.volumes), (home, &made));

    site.end("db");
    site.command(delete(FIRST));
    site.run(keeper("db", 1, "fast", 10));
    says(site.why("db"), "is being removed");
    site.rest();
    assert!(site.is_granted(&site.only("db")) && site.volumes.len() == 1 && site.volumes != made);
}

#[test]
fn a_waiting_job_names_what_exists_and_is_placed_when_that_changes() {
    let mut site = Site::new(1, &["slow"]);
    site.run(keeper("db", 3, "fast", 40));
    says(site.why("db"), "profile \"fast\" does not exist; profiles: slow (1000 MiB free)");
    site.command(apply(&["fast", "slow"]));
    site.rest();
    assert_eq!(site.wanted("db").len(), 2);
    says(site.why("db"), "40 MiB is needed; profiles: slow (1000 MiB free), fast (20 MiB free)");
    site.resize(1, "ssd", 120);
    site.wait(seconds(66));
    site.rest();
    assert!(site.job("db").blocked().is_none() && site.volumes.len() == 3);
}

#[test]
fn a_stray_with_a_forgotten_volume_bars_only_its_own_instance_and_only_until_it_goes() {
    let mut site = Site::new(2, &["fast"]);
    let volumes = [("v0".into(), VolumeGrant::Claimed(volume_key(FIRST)))].into();
    let grant = Grant { volumes, ..stray(1, 80) };
    site.report_from(node_id(1), [], Some([(AllocId::MAX, grant.into())].into()));
    site.run(keeper("db", 2, "fast", 10).on(2));
    site.rest();
    assert_eq!(site.wanted("db").len(), 1);
    says(site.why("db"), "in use by a stray");

    site.report_from(node_id(1), [], Some([].into()));
    site.rest();
    assert_eq!(site.wanted("db").len(), 2);
}

#[test]
fn profiles_that_share_a_disk_do_not_over_commit_it() {
    let mut site = Site::new(1, &["fast", "quick"]);
    site.run(keeper("both", 1, "fast", 60).mounting(pool("quick", 60), WRITER));
    says(site.why("both"), "120 MiB is needed");
    site.run(keeper("a", 1, "fast", 60));
    site.run(keeper("b", 1, "quick", 60));
    assert_eq!(site.work().len(), 1);
    assert_eq!(site.pools(), ["1 fast 40", "1 quick 40"]);
    assert!(site.wanted("b").is_empty());
}

#[test]
fn a_create_that_runs_out_of_room_is_placed_elsewhere_with_no_trace() {
    let mut site = Site::new(2, &["fast"]);
    site.run(job("sum", JobKind::Batch, 1).mounting(pool("fast", 60), WRITER));
    let first = site.only("sum");
    site.resize(first.node.as_u128(), "ssd", 50);
    site.rest();
    let second = site.only("sum");
    assert!(second.node != first.node && second.reschedules.is_empty() && site.is_granted(&second));
    assert_eq!(site.summary("sum"), GroupSummary { starting: 1, ..Default::default() });
    assert!(!site.assigned.contains_key(&first.id));
}

#[test]
fn a_size_that_a_plugin_refuses_is_tried_again_only_after_a_pause() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 10));
    site.refuse(Code::Exhausted);
    assert!(site.rest().iter().all(is_round));
    says(site.why("db"), "pool \"fast\" refused 10 MiB: plugin says Exhausted");
    site.start(keeper("other", 1, "fast", 20));
    site.wait(seconds(5));
    site.rest();
    assert!(site.is_granted(&site.only("db")));
}

#[test]
fn a_plugin_that_has_capacity_but_cannot_create_is_not_asked_without_end() {
    let mut site = Site::new(1, &["fast"]);
    let lame =
        with_facts(provider(1), |facts| facts.features.retain(|it| *it != Feature::CreateDelete));
    site.serve(1, lame);
    site.rest();
    site.run(keeper("db", 1, "fast", 10));
    site.rest();
    says(site.why("db"), "does not support create");
}

#[test]
fn a_pool_whose_create_keeps_failing_in_doubt_draws_no_more_instances() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 10));
    for _ in 0..3 {
        site.refuse(Code::Internal);
        site.wait(seconds(1));
    }
    site.run(keeper("other", 1, "fast", 10));
    says(site.why("other"), "refused 10 MiB");
    assert!(site.volume(FIRST).backing.is_none());
}

#[test]
fn a_create_in_doubt_is_not_given_up_by_a_plugin_that_cannot_look_for_it() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 10));
    let first = site.only("db");
    for code in [Code::TimedOut, Code::FailedPrecondition] {
        site.refuse(code);
        site.wait(seconds(2));
    }
    site.rest();
    assert!(site.only("db").id == first.id && site.is_granted(&first));
}

#[test]
fn a_job_that_is_stopped_during_its_create_leaves_no_volume_or_a_listed_one() {
    for (code, volumes) in [(Code::NotSent, 0), (Code::TimedOut, 1)] {
        let mut site = Site::new(1, &["fast"]);
        site.run(keeper("db", 1, "fast", 10));
        let call = site.errand().1.call;
        site.command(stop("db", true));
        assert!(site.state.allocations(..).all(|alloc| !alloc.holds_resources()));
        site.refuse(code);
        site.restart_and_rejoin();
        assert_eq!(site.rest().contains(&call), volumes == 1);
        assert_eq!((site.state.volumes(..).count(), site.volumes.len()), (volumes, volumes));
    }
}

#[test]
fn a_create_on_a_silent_node_holds_its_instance_until_the_node_is_fenced() {
    let mut site = Site::new(2, &["fast"]);
    site.run(keeper("db", 1, "fast", 10).on(1));
    let (node, errand) = site.errand();
    site.perform(node, &errand.call).unwrap();
    site.lose(node);
    site.run(keeper("db", 1, "fast", 10));
    assert!(site.errands.is_empty());
    site.command(fence(1));
    site.rest();
    assert_eq!(site.homes("db"), [2]);
    site.join(large_node(1));
    site.rest();
    assert_eq!(site.preexisting().len(), 1);
}

#[test]
fn a_silent_node_is_not_collected_while_it_may_have_made_a_volume() {
    let mut site = Site::new(1, &["fast"]);
    site.run(keeper("db", 1, "fast", 10));
    let (node, errand) = site.errand();
    site.perform(node, &errand.call).unwrap();
    site.command(stop("db", true));
    site.lose(node);
    site.command(Command::CollectGarbage);
    assert!(site.state.node(node).is_some());
    site.join(large_node(1));
    site.rest();
    assert_eq!((site.volume(FIRST).bytes(), site.preexisting().len()), (10 * MIB, 0));
}

#[test]
fn a_raised_size_grows_the_volume_under_its_allocation_once_there_is_room() {
    let mut site = Site::new(1, &["fast"]);
    let alloc = site.start(keeper("db", 1, "fast", 10));
    site.run(keeper("db", 1, "fast", 30));
    assert_eq!((site.calls(), site.pools()), (vec!["1: expand".into()], vec!["1 fast 70".into()]));
    says(site.refusal(register(keeper("db", 1, "fast", 20))), "cannot shrink from 30 MiB");
    site.refuse(Code::Denied);
    says(growth_trouble(&site), "plugin says Denied");
    site.wait(seconds(30));
    site.rest();
    assert!(matches!(site.permit(&alloc), Permit::Granted(terms) if terms.grow_to == 30 * MIB));

    site.run(keeper("db", 1, "fast", 9000));
    site.run(keeper("db", 1, "fast", 200));
    says(growth_trouble(&site), "it needs 170 MiB more");
    assert_eq!(site.only("db").id, alloc.id);
    site.command(stop_alloc(&alloc));
    site.finish(&alloc);
    assert!(site.is_granted(&site.only("db")));
    site.resize(1, "ssd", 300);
    site.wait(seconds(66));
    site.rest();
    assert_eq!((site.volume(FIRST).bytes(), site.pools()), (200 * MIB, vec!["1 fast 100".into()]));
}

#[test]
fn a_growth_in_doubt_that_is_then_refused_gives_back_only_what_a_round_finds() {
    for (has_grown, left) in [(true, "1 fast 70"), (false, "1 fast 90")] {
        let mut site = Site::new(1, &["fast"]);
        site.start(keeper("db", 1, "fast", 10));
        site.rest();
        site.run(keeper("db", 1, "fast", 30));
        let (node, errand) = site.errand();
        if has_grown {
            site.perform(node, &errand.call).unwrap();
        }
        site.refuse(Code::Unavailable);
        site.wait(seconds(1));
        site.refuse(Code::Denied);
        assert_eq!(site.pools(), ["1 fast 70"]);
        site.rest();
        assert_eq!(site.pools(), [left]);
    }
}

#[test]
fn what_a_volume_cannot_become_is_refused_at_submit_and_plan() {
    let mut site = Site::new(1, &["fast", "slow"]);
    site.run(keeper("db", 1, "fast", 11));
    site.rest();
    assert_eq!(site.volume(FIRST).bytes(), 12 * MIB);
    site.run(keeper("db", 1, "fast", 11).release(2));
    site.run(keeper("db", 1, "fast", 12));
    assert!(site.errands.is_empty());
    site.command(stop("db", true));
    for (spec, why) in [
        (keeper("db", 1, "fast", 11), "\"db.main.v0.0\" cannot shrink from 12 MiB to 11 MiB"),
        (keeper("db", 1, "slow", 12), "\"db.main.v0.0\" is of profile \"fast\""),
        (keeper("a", 1, "fast", 0), "its size must be"),
        (keeper("a", 1, "fast", u64::MAX), "its size must be"),
        (job("a", JobKind::System, 1).mounting(pool("fast", 1), WRITER), "a system job has none"),
    ] {
        says(
            plan(&site.state, &Config::default(), spec.clone().into(), site.now).unwrap_err(),
            why,
        );
        says(site.refusal(register(spec)), why);
    }
    says(site.refusal(create(volume(FIRST))), "belongs to db.main[0]");
}

#[test]
fn a_plan_counts_pool_space() {
    let mut site = Site::new(1, &["fast"]);
    site.start(keeper("db", 1, "fast", 10));
    let planned =
        |spec: JobSpec| plan(&site.state, &Config::default(), spec.into(), site.now).unwrap();
    assert_eq!(planned(keeper("web", 5, "fast", 30)).failures["main"].unplaced, 2);
    assert_eq!(planned(keeper("db", 1, "fast", 20)).groups["main"].in_place, 1);
}
