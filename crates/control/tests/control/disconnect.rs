//! The `disconnect` block: leases, `lost_after`, `replace` and `reconcile`.

use std::sync::Arc;
use std::time::Duration;

use control::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

/// A lease of 30 s, a kill timeout of 10 s, an eighth of both, and 2 s.
const FULL_WAIT: Duration = Duration::from_secs(47);

fn leased(spec: JobSpec) -> JobSpec {
    let spec = spec.task(|task| task.kill_timeout = seconds(10));
    spec.group(|group| group.disconnect.stop_on_client_after = Some(seconds(30)))
}

fn modern(number: u128) -> NodeInfo {
    let mut info = node(number);
    info.attributes.insert(Lease::ATTRIBUTE.into(), "true".into());
    info
}

fn modern_with_data() -> Cluster {
    let mut cluster = Cluster::with([modern(1), modern(2)]);
    (1..=2).for_each(|number| cluster.serve(number, monolith(number)));
    cluster.make(volume("data"));
    cluster
}

fn waits(cluster: &Cluster, alloc: &Allocation) -> String {
    cluster.state.disconnect_waits(cluster.alloc(alloc.id), cluster.now.wall).join("; ")
}

#[test]
fn leased_work_goes_only_to_a_node_that_enforces_leases() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(leased(service(1)));
    says(cluster.causes("web"), "missing leases");
    cluster.join(modern(2));
    assert_eq!(cluster.homes("web"), [2]);
}

#[test]
fn a_leased_writer_moves_only_after_the_full_wait_which_a_new_leader_begins_again() {
    let mut cluster = modern_with_data();
    let old = cluster.start(leased(user("db", WRITER)));
    let session = cluster.sessions[&old.node];
    cluster.lose(old.node);
    says(waits(&cluster, &old), "given up in 27s");
    says(cluster.refusal(Command::PurgeNode { node: old.node }), "node fence");
    cluster.wait(seconds(26));
    cluster.restart_and_rejoin();
    says(waits(&cluster, &old), "can move in 47s");
    cluster.wait(FULL_WAIT - seconds(1));
    assert_eq!(cluster.only("db").id, old.id);

    cluster.wait(seconds(1));
    assert_eq!(cluster.stop_reason(&old), Some(StopReason::LeaseExpired));
    cluster.answer_all();
    assert!(cluster.is_granted(&cluster.only("db")));
    cluster.take_messages(old.node);
    cluster.send(old.node, session, NodeMessage::Renew { sent_at: Uptime(1) });
    assert_eq!(cluster.take_messages(old.node), [ServerMessage::SessionEnded]);
}

#[test]
fn an_update_waits_out_the_old_lease_and_a_fence_ends_it() {
    for is_fenced in [false, true] {
        let mut cluster = Cluster::with([modern(1), modern(2)]);
        cluster.run(leased(service(1)).on(1));
        let old = cluster.only("web");
        cluster.run(service(1).on(2));
        let new = cluster.only("web");
        says(waits(&cluster, &new), "for its lease to run out");
        cluster.lose(old.node);
        says(cluster.refusal(Command::PurgeNode { node: old.node }), "still has a lease");
        cluster.wait(seconds(26));
        assert!(!cluster.assigned.contains_key(&new.id));
        match is_fenced {
            true => drop(cluster.command(fence(1))),
            false => cluster.wait(seconds(1)),
        }
        assert!(cluster.assigned.contains_key(&new.id));
    }
}

#[test]
fn a_volume_stays_for_a_user_with_no_lease() {
    let mut cluster = modern_with_data();
    let access = AccessMode::SingleNodeMultiWriter;
    let one = cluster.start(leased(user("one", access)));
    let other = cluster.start(user("other", access));
    cluster.lose(one.node);
    cluster.wait(Duration::from_hours(1));
    assert_eq!(cluster.state.node_claims(one.node).count(), 2);
    says(waits(&cluster, &one), "one of its users there has no lease");
    says(waits(&cluster, &other), "tentpeg node fence");
}

#[test]
fn after_a_restore_a_node_is_told_while_another_may_hide_a_copy_of_its_leased_work() {
    let mut cluster = Cluster::with([modern(1), modern(2)]);
    cluster.run(leased(service(1)).on(1));
    let id = cluster.only("web").id;
    let may_have_twin = |cluster: &mut Cluster| {
        cluster.join(modern(1));
        cluster.assigned[&id].may_have_twin
    };
    assert!(!may_have_twin(&mut cluster));

    let restored = cluster.state.clone().restored(&State::default(), cluster.now.wall);
    cluster.store = restored.pairs().into_iter().collect();
    cluster.restart_and_rejoin();
    assert!(may_have_twin(&mut cluster));
    cluster.report_from(node_id(2), [], Some([(AllocId::MAX, stray(1, 80).into())].into()));
    assert!(may_have_twin(&mut cluster));
    cluster.report_from(node_id(2), [], Some([].into()));
    assert!(!may_have_twin(&mut cluster));
}

#[test]
fn with_replace_off_an_allocation_waits_for_its_node_or_an_operator() {
    let mut cluster = Cluster::with([modern(1), modern(2)]);
    cluster.run(leased(service(1)).group(|group| group.disconnect.replace = false));
    let old = cluster.only("web");
    cluster.lose(old.node);
    cluster.wait(Duration::from_hours(1));
    assert_eq!(cluster.only("web").client_status(), ClientStatus::Unknown);
    cluster.command(stop_alloc(&old));
    assert!(cluster.assigned.contains_key(&cluster.only("web").id));
}

/// Returns the original, which stands by on node 1, and its replacement.
fn replaced_under_lost_after(reconcile: Reconcile) -> (Cluster, Arc<Allocation>, AllocId) {
    let mut cluster = Cluster::with([node(1)]);
    let block = Disconnect { lost_after: Some(seconds(60)), reconcile, ..Disconnect::default() };
    cluster.run(service(1).group(|group| group.disconnect = block));
    let original = cluster.only("web");
    cluster.join(node(2));
    cluster.lose(original.node);
    assert_eq!(cluster.alloc(original.id).client_status(), ClientStatus::Unknown);
    assert!(cluster.state.is_disconnected(original.node));
    let replacement = cluster.alloc(original.id).next.unwrap();
    (cluster, original, replacement)
}

#[test]
fn reconcile_chooses_between_an_allocation_that_returns_and_its_replacement() {
    for (rule, is_kept) in [(Reconcile::KeepOriginal, true), (Reconcile::KeepReplacement, false)] {
        let (mut cluster, original, replacement) = replaced_under_lost_after(rule);
        cluster.join(node(1));
        cluster.report(&original, Phase::Running);
        cluster.restart_and_rejoin();
        assert_eq!(cluster.only("web").id, if is_kept { original.id } else { replacement });
        cluster.command(stop("web", false));
        assert!(cluster.wanted("web").is_empty());
    }
}

#[test]
fn an_allocation_is_lost_once_lost_after_has_passed() {
    let (mut cluster, original, replacement) = replaced_under_lost_after(Reconcile::KeepOriginal);
    cluster.wait(seconds(59));
    cluster.restart_and_rejoin();
    assert_eq!(cluster.stop_reason(&original), None);
    cluster.wait(seconds(1));
    assert_eq!(cluster.alloc(original.id).client_status(), ClientStatus::Lost);
    assert!(!cluster.state.is_disconnected(original.node));
    assert_eq!(cluster.only("web").id, replacement);
}

#[test]
fn a_fence_tells_the_node_of_itself_whatever_the_allocation_was_stopped_for() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let old = cluster.only("web");
    cluster.join(node(2));
    cluster.lose(old.node);
    assert_eq!(cluster.stop_reason(&old), Some(StopReason::NodeDown));
    cluster.command(fence(1));
    cluster.join(node(1));
    assert!(cluster.assigned[&old.id].stop.unwrap().is_forfeit());
}

#[test]
fn a_replacement_that_gave_way_does_not_get_the_seat_back_by_a_fence() {
    let (mut cluster, original, _) = replaced_under_lost_after(Reconcile::KeepOriginal);
    cluster.join(node(1));
    cluster.report(&original, Phase::Running);
    cluster.lose(node(2).id);
    cluster.command(fence(2));
    assert_eq!(cluster.only("web").id, original.id);
}

#[test]
fn the_stored_form_is_read_and_so_is_one_from_before_leases() {
    let load = |sample: &str| {
        State::load(sample.lines().map(|line| line.split_once(' ').unwrap())).unwrap()
    };
    let block = |state: &State, alloc: &Allocation| {
        state.version(alloc.job_index).unwrap().spec.groups[0].disconnect
    };
    let state = load(include_str!("store-v3-disconnect.txt"));
    let first_of = |job| state.job_allocations(&key(job)).next().unwrap().clone();
    let (db, web) = (first_of("db"), first_of("web"));
    assert_eq!(block(&state, &db).stop_on_client_after, Some(seconds(30)));
    assert_eq!(db.stop.unwrap().reason, StopReason::LeaseExpired);
    assert!(state.node(db.node).unwrap().leases_count_from.is_some());
    let Disconnect { lost_after, reconcile, .. } = block(&state, &web);
    assert_eq!((lost_after, reconcile), (Some(seconds(600)), Reconcile::LongestRunning));
    assert!(web.is_standing_by() && !block(&state, &first_of("cache")).replace);

    let older = load(include_str!("store-v3.txt"));
    let alloc = older.allocations(..).next().unwrap();
    assert_eq!(block(&older, alloc), Disconnect::default());
    assert_eq!(older.node(alloc.node).unwrap().leases_count_from, None);
}
