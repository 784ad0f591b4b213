//! A cluster that goes back to a snapshot, while its nodes have moved on.

use control::*;
use model::controller::{Call, Code};
use model::protocol::{Permit, StorageNews};
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;
use crate::site::*;

/// Restores the cluster's present state into an empty store. These nodes then register.
fn restore(cluster: &mut Cluster, nodes: &[u128]) {
    let restored = cluster.state.clone().restored(&State::default(), cluster.now.wall);
    cluster.store = restored.pairs().into_iter().collect();
    cluster.restart();
    for number in nodes {
        let info = NodeInfo::clone(&cluster.state.node(node_id(*number)).unwrap().info);
        cluster.join(info);
    }
}

fn report_no_strays(cluster: &mut Cluster, number: u128) {
    cluster.report_stray_volumes(node_id(number), [].into());
}

fn claim_of(cluster: &Cluster, job: &str) -> ClaimId {
    cluster.state.allocation_claims(cluster.only(job).id).next().unwrap().id.clone()
}

/// Why the job's node was last told not to mount its volume.
fn withheld(cluster: &Cluster, job: &str) -> Option<String> {
    match &cluster.orders[&claim_of(cluster, job)].permit {
        Permit::Granted(_) => None,
        Permit::Suspended(why) => Some(why.clone()),
        Permit::Withheld(why) => Some(why.clone().unwrap_or_default()),
    }
}

fn with_writer_on_first_of_two() -> Cluster {
    let mut cluster = Cluster::with_data(2);
    cluster.run(user("db", WRITER).on(1));
    cluster.answer_all();
    assert_eq!(withheld(&cluster, "db"), None);
    cluster
}

#[test]
fn a_restore_into_an_empty_store_outranks_all_that_came_after_the_snapshot() {
    let mut cluster = Cluster::with_data(1);
    let snapshot = cluster.state.clone();
    for _ in 0..3 {
        (0..20).for_each(|_| cluster.restart());
        cluster.wait(seconds(1));
        let obeyed = std::mem::replace(&mut cluster.state, snapshot.clone());
        restore(&mut cluster, &[]);
        assert_eq!(cluster.state.cluster(), obeyed.cluster());
        assert!(cluster.state.epoch() > obeyed.epoch() && cluster.state.index() > obeyed.index());
    }
}

#[test]
fn a_node_gets_no_work_until_it_reports_and_a_volume_none_until_all_have_or_are_fenced() {
    let mut cluster = Cluster::with_data(2);
    cluster.lose(node_id(2));
    cluster.command(fence(2));
    restore(&mut cluster, &[1]);
    cluster.run(user("db", WRITER).on(1));
    says(cluster.causes("db"), "not reported since the restore");

    report_no_strays(&mut cluster, 1);
    cluster.restart_and_rejoin();
    assert!(cluster.answer_all().is_empty());
    says(withheld(&cluster, "db").unwrap(), "to report after the restore");
    says(cluster.refusal(Command::PurgeNode { node: node_id(2) }), "node fence");

    cluster.command(fence(2));
    cluster.answer_all();
    assert_eq!(withheld(&cluster, "db"), None);
}

#[test]
fn an_old_grant_is_not_repeated_while_another_node_may_have_the_volume() {
    let mut cluster = with_writer_on_first_of_two();
    restore(&mut cluster, &[1, 2]);
    report_no_strays(&mut cluster, 1);
    says(withheld(&cluster, "db").unwrap(), "to report after the restore");

    let handle = cluster.state.volume(&volume_key("data")).unwrap().handle().unwrap();
    cluster.report_stray_volumes(node_id(2), [(AllocId::MAX, [handle].into())].into());
    says(withheld(&cluster, "db").unwrap(), "unknown allocation ffffffff");
    report_no_strays(&mut cluster, 2);
    assert!(withheld(&cluster, "db").is_some());
    assert_eq!(cluster.answer_all(), ["2: detach host-2", "1: attach host-1"]);
    assert_eq!(withheld(&cluster, "db"), None);
}

#[test]
fn a_node_that_still_has_its_mount_keeps_its_grant() {
    let mut cluster = with_writer_on_first_of_two();
    restore(&mut cluster, &[1]);
    assert!(withheld(&cluster, "db").is_some());
    let mounted = ClaimStatus { phase: ClaimPhase::Mounted, ..ClaimStatus::default() };
    let claims = vec![(claim_of(&cluster, "db"), mounted)];
    cluster.report_storage(node_id(1), StorageNews { claims, ..StorageNews::default() });
    assert_eq!(withheld(&cluster, "db"), None);
}

#[test]
fn an_allocation_that_was_in_line_for_a_volume_is_forgotten_since_it_may_have_it_by_now() {
    let mut cluster = with_writer_on_first_of_two();
    cluster.run(user("db", WRITER).on(2));
    let waiting = cluster.only("db");
    assert!(!cluster.is_granted(&waiting));
    restore(&mut cluster, &[]);
    assert!(cluster.state.allocation(waiting.id).is_none());
    assert_eq!(cluster.state.node_claims(waiting.node).count(), 0);
}

#[test]
fn a_node_that_stays_away_is_not_collected_before_it_is_fenced() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    restore(&mut cluster, &[1]);
    cluster.lose(node_id(2));
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.node(node_id(2)).is_some());
}

#[test]
fn a_delete_that_was_under_way_waits_for_every_node() {
    let mut cluster = Cluster::with_data(2);
    cluster.command(delete("data"));
    restore(&mut cluster, &[1, 2]);
    report_no_strays(&mut cluster, 1);
    assert!(cluster.answer_all().is_empty());
    report_no_strays(&mut cluster, 2);
    cluster.answer_all();
    assert!(cluster.state.volume(&volume_key("data")).is_none());
}

#[test]
fn a_refusal_brings_back_no_volume_that_may_have_been_deleted_since_the_snapshot() {
    let mut cluster = Cluster::with_data(1);
    cluster.command(delete("data"));
    cluster.refuse(Code::NotSent);
    restore(&mut cluster, &[1]);
    report_no_strays(&mut cluster, 1);
    cluster.refuse(Code::Denied);
    assert!(cluster.data().unwrap().is_being_deleted);
}

/// The delete waits behind a growth, and so meets the round that follows the restore.
#[test]
fn a_round_does_not_make_a_snapshots_delete_a_new_one() {
    let mut site = Site::new(1, &["fast"]);
    site.start(keeper("db", 1, "fast", 10));
    site.rest();
    site.run(keeper("db", 1, "fast", 20));
    site.end("db");
    let key = site.state.volumes(..).next().unwrap().spec.key.clone();
    site.command(delete(key.id.as_str()));
    restore(&mut site, &[1]);
    report_no_strays(&mut site, 1);
    site.work_on(|_, call| !matches!(call, Call::Delete { .. }));
    assert_eq!(site.calls(), ["1: delete"]);
    site.refuse(Code::Denied);
    assert!(site.state.volume(&key).unwrap().is_being_deleted);
}

#[test]
fn a_detach_that_is_ordered_before_its_node_reports_waits_for_unknown_work_there() {
    let mut cluster = Cluster::with_data(2);
    restore(&mut cluster, &[1, 2]);
    cluster.command(Command::DetachVolume { volume: volume_key("data"), node: node_id(1) });
    let handle = cluster.state.volume(&volume_key("data")).unwrap().handle().unwrap();
    cluster.report_stray_volumes(node_id(1), [(AllocId::MAX, [handle].into())].into());
    report_no_strays(&mut cluster, 2);
    assert!(cluster.answer_all().is_empty());

    report_no_strays(&mut cluster, 1);
    let calls = cluster.answer_all();
    assert!(matches!(&calls[..], [call] if call.ends_with("detach host-1")), "{calls:?}");
}

#[test]
fn the_stored_form_of_a_restore_is_read() {
    let mut store = Cluster::with([node(1)]).store;
    let id = "00000000-0000-0000-0000-000000000001";
    let header = format!(r#"{{"format":4,"cluster":"{id}","epoch":7,"index":9,"restored_at":8}}"#);
    store.insert("cluster".into(), header.into());
    store.insert(format!("unheard/{id}"), format!(r#"{{"node":"{id}"}}"#).into());
    let state = State::load(&store).unwrap();
    assert!(state.is_unheard(node_id(1)) && Store::from_iter(state.pairs()) == store);
}
