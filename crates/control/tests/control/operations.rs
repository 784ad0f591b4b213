//! Which controller is asked, and what comes of each answer.

use std::collections::BTreeSet;
use std::time::Duration;

use control::*;
use model::controller::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

/// Makes `data`, which only the node with this number can reach.
fn make_local(cluster: &mut Cluster, number: u128) {
    let place = vec![Topology::of_node(node_id(number))];
    let topology = TopologyRequest { required: place.clone(), preferred: Vec::new() };
    cluster.command(create(VolumeSpec { topology, ..volume("data") }));
    let (node, errand) = cluster.errand();
    assert_eq!(node, node_id(number));
    let backing =
        Backing { external_id: "id-data".into(), topologies: place, ..Default::default() };
    cluster.answer(errand.id, Ok(Answer::Volume(backing)));
}

fn trouble(cluster: &Cluster, reply: &Reply) -> String {
    let OperationStatus::Pending { trouble } = cluster.outcome(reply) else { panic!() };
    trouble.clone().unwrap()
}

fn snapshot(secret: &str) -> Command {
    let (name, parameters) = ("nightly".into(), Properties::new());
    Command::CreateSnapshot {
        volume: volume_key("data"),
        name,
        parameters,
        secrets: secrets(secret),
    }
}

#[test]
fn a_create_waits_for_a_plugin_that_is_there_and_is_refused_for_one_that_is_not() {
    let mut cluster = Cluster::with([node(1)]);
    says(cluster.refusal(create(volume("data"))), "no node has plugin \"disks\"");
    cluster.serve(1, PluginInstance { facts: None, ..monolith(1) });
    let reply = cluster.command(create(volume("data")));
    says(trouble(&cluster, &reply), "has not answered a probe");
    cluster.serve(1, monolith(1));
    assert_eq!(cluster.answer_all(), ["1: create"]);
    assert!(cluster.data().unwrap().is_ready());

    cluster.serve(1, with_facts(monolith(1), |facts| facts.features.clear()));
    says(cluster.refusal(create(volume("other"))), "does not support creating");
}

#[test]
fn a_call_in_doubt_is_replayed_on_its_monolith_with_a_bounded_backoff() {
    let mut cluster = Cluster::of_monoliths(3);
    let reply = cluster.command(create(volume("data")));
    let first = cluster.refuse(Code::TimedOut);
    assert_eq!(trouble(&cluster, &reply), "plugin says TimedOut");
    for _ in 0..12 {
        assert!(cluster.calls().is_empty());
        cluster.wait(seconds(30));
        assert_eq!(cluster.refuse(Code::Unavailable), first);
    }
    cluster.wait(seconds(20));
    assert!(cluster.calls().is_empty(), "the pause has grown");
    cluster.restart_and_rejoin();
    assert_eq!(cluster.calls(), [format!("{first}: create")]);
    cluster.lose(node_id(first));
    cluster.wait(Duration::from_hours(1));
    assert!(cluster.calls().is_empty());
    cluster.command(fence(first));
    assert_ne!(cluster.errand().0, node_id(first));
}

#[test]
fn an_errand_leaves_a_down_node_only_after_the_calls_deadline() {
    let mut cluster = Cluster::with_data(2);
    cluster.command(delete("data"));
    let (first, _) = cluster.errand();
    cluster.lose(first);
    cluster.wait(CALL_DEADLINE - seconds(1));
    assert!(cluster.calls().is_empty());
    cluster.wait(seconds(1));
    assert_ne!(cluster.errand().0, first);
    cluster.join(node(first.as_u128()));
    assert_eq!(cluster.answer_all().len(), 1);
    assert!(cluster.data().is_none());
}

#[test]
fn a_create_tries_each_monolith_for_room_and_fails_at_once_for_a_bad_request() {
    let mut cluster = Cluster::of_monoliths(3);
    let topology =
        TopologyRequest { required: Vec::new(), preferred: vec![Topology::of_node(node_id(2))] };
    let reply = cluster.command(create(VolumeSpec { topology, ..volume("data") }));
    let asked = [(); 3].map(|()| cluster.refuse(Code::Exhausted));
    assert_eq!((asked[0], BTreeSet::from(asked).len()), (2, 3));
    assert!(
        matches!(cluster.outcome(&reply), OperationStatus::Failed(it) if it.code == Code::Exhausted)
    );
    assert!(cluster.data().is_none());

    let reply = cluster.command(create(volume("data")));
    cluster.refuse(Code::Invalid);
    assert_eq!((cluster.outcome(&reply).name(), cluster.data()), ("failed", None));
}

#[test]
fn an_abandoned_create_is_replayed_to_learn_its_id_and_then_deleted() {
    let mut cluster = Cluster::of_monoliths(1);
    cluster.command(create(volume("data")));
    cluster.refuse(Code::TimedOut);
    cluster.command(delete("data"));
    cluster.restart_and_rejoin();
    assert_eq!(cluster.answer_all(), ["1: create", "1: delete"]);

    cluster.command(create(volume("data")));
    cluster.refuse(Code::NotSent);
    let reply = cluster.command(delete("data"));
    assert_eq!((cluster.outcome(&reply).name(), cluster.data()), ("finished", None));
}

#[test]
fn only_a_monolith_that_can_reach_a_volume_deletes_or_clones_it() {
    let mut cluster = Cluster::of_monoliths(3);
    make_local(&mut cluster, 2);
    cluster.serve(2, ailing(monolith(2)));
    cluster.command(create(VolumeSpec {
        content: Some(Content::Volume("id-data".into())),
        ..volume("copy")
    }));
    assert!(cluster.calls().is_empty());
    cluster.serve(2, monolith(2));
    assert_eq!(cluster.answer_all(), ["2: create"]);

    cluster.lose(node_id(2));
    let reply = cluster.command(delete("data"));
    cluster.wait(Duration::from_hours(1));
    says(trouble(&cluster, &reply), "its node is down");
    cluster.join(node(2));
    assert_eq!(cluster.answer_all(), ["2: delete"]);
}

#[test]
fn a_delete_is_refused_while_in_use_and_queues_behind_a_release() {
    let mut cluster = Cluster::with_data(1);
    let alloc = cluster.start(user("db", WRITER));
    cluster.command(stop("db", false));
    for command in [delete("data"), deregister("data", true)] {
        says(cluster.refusal(command), &format!("allocation {} of job \"db\"", alloc.id.short()));
    }
    cluster.report(&alloc, Phase::Complete);
    let reply = cluster.command(delete("data"));
    says(trouble(&cluster, &reply), "to release the volume");
    cluster.run(user("late", WRITER));
    says(cluster.causes("late"), "is being removed");
    cluster.release(&alloc);
    let (_, detach) = cluster.errand();
    cluster.answer(detach.id, Ok(Answer::Done));

    assert_eq!(cluster.calls(), ["1: delete"]);
    cluster.refuse(Code::Denied);
    assert_eq!(cluster.outcome(&reply).name(), "failed");
    cluster.only("late");
}

#[test]
fn a_forced_deregistration_detaches_if_it_can_and_gives_up_if_it_cannot() {
    let mut cluster = Cluster::with_data(2);
    cluster.start(user("db", WRITER).on(1));
    cluster.lose(node_id(1));
    cluster.refusal(deregister("data", false));
    cluster.command(deregister("data", true));
    assert_eq!(cluster.answer_all(), ["2: detach host-1"]);
    assert!(cluster.data().is_none());

    cluster.join(node(1));
    make_local(&mut cluster, 1);
    cluster.answer_all();
    assert!(cluster.is_granted(&cluster.only("db")));
    cluster.lose(node_id(1));
    let reply = cluster.command(deregister("data", true));
    assert_eq!((cluster.outcome(&reply).name(), cluster.data()), ("finished", None));
    cluster.command(Command::PurgeNode { node: node_id(1) });
}

#[test]
fn an_expansion_reaches_the_nodes_and_a_failed_one_changes_nothing() {
    let mut cluster = Cluster::with_data(1);
    let alloc = cluster.start(user("db", WRITER));
    let larger = || create(VolumeSpec { size: SizeRange { min: 200, max: 0 }, ..volume("data") });
    cluster.command(larger());
    cluster.refuse(Code::OutOfRange);
    assert_eq!(cluster.data().unwrap().spec.size.min, 100);

    assert_eq!(cluster.command(larger()).operation, cluster.command(larger()).operation);
    assert_eq!(cluster.answer_all(), ["1: expand"]);
    assert!(matches!(cluster.permit(&alloc), Permit::Granted(terms) if terms.grow_to == 200));
    says(cluster.refusal(create(volume("data"))), "capacity_min: a volume cannot shrink");
}

#[test]
fn an_offline_expansion_and_an_attachment_never_overlap() {
    let mut cluster = Cluster::with_data(1);
    let features = [Feature::Expand, Feature::OfflineExpansion];
    cluster.serve(1, with_facts(monolith(1), |facts| facts.features = features.into()));
    let grow = |min| create(VolumeSpec { size: SizeRange { min, max: 0 }, ..volume("data") });
    cluster.command(grow(200));
    cluster.run(user("db", WRITER));
    assert!(!cluster.is_granted(&cluster.only("db")));
    cluster.answer_all();
    assert!(cluster.is_granted(&cluster.only("db")));
    says(cluster.refusal(grow(300)), "only offline");
}

#[test]
fn a_snapshot_is_taken_where_the_volume_is_and_deleted_wherever_it_may_be() {
    let mut cluster = Cluster::with_data(3);
    let away = cluster.data().unwrap().home.unwrap().as_u128() % 3 + 1;
    cluster.start(user("db", WRITER).on(away));
    let reply = cluster.command(snapshot("hunter2"));
    cluster.command(snapshot("hunter2"));
    assert!(
        matches!(&*cluster.errand().1.call, Call::CreateSnapshot { secrets: it, .. } if *it == secrets("hunter2"))
    );
    assert_eq!(cluster.answer_all(), vec![format!("{away}: snapshot"); 2]);
    assert!(
        matches!(cluster.outcome(&reply), OperationStatus::Finished { snapshot: Some(it) } if it.id == "id-nightly")
    );

    let (plugin, snapshot) = (DISKS.into(), "id-nightly".into());
    cluster.command(Command::DeleteSnapshot { plugin, snapshot, secrets: secrets("hunter2") });
    assert_eq!(BTreeSet::from_iter(cluster.answer_all()).len(), 3);
    assert!(
        cluster.store.values().all(|value| !String::from_utf8_lossy(value).contains("hunter2"))
    );

    cluster.command(Command::CollectGarbage);
    assert_eq!(cluster.outcome(&reply).name(), "finished");
    cluster.wait(Duration::from_hours(2));
    assert_eq!(cluster.state.operations(..).count(), 0);
}

#[test]
fn what_could_not_be_stored_is_refused_or_cut_short() {
    let mut cluster = Cluster::with_data(1);
    (0..16).for_each(|_| drop(cluster.command(snapshot("x"))));
    says(cluster.refusal(snapshot("x")), "16 operations");
    cluster.answer(cluster.errand().1.id, Err(Fault::new(Code::Internal, "x".repeat(2 << 20))));

    let reply = cluster.command(create(volume("huge")));
    let context = [("k".into(), "x".repeat(2 << 20))].into();
    let backing = Backing { external_id: "id".into(), context, ..Default::default() };
    cluster.answer(cluster.errand().1.id, Ok(Answer::Volume(backing)));
    says(trouble(&cluster, &reply), "too large");
}

#[test]
fn a_snapshot_that_keeps_failing_lets_the_volume_move_and_is_given_up() {
    let mut cluster = Cluster::with_data(2);
    let alloc = cluster.start(user("db", WRITER).on(1));
    let reply = cluster.command(snapshot("x"));
    cluster.command(stop("db", false));
    cluster.finish(&alloc);
    cluster.refuse(Code::TimedOut);
    assert!(cluster.calls().is_empty(), "the call may still be under way");
    cluster.wait(seconds(30));
    cluster.refuse(Code::Internal);
    cluster.wait(seconds(30));
    assert_eq!(cluster.calls(), ["1: detach host-1"]);
    cluster.restart_and_rejoin();
    assert_eq!(cluster.calls(), ["1: detach host-1"]);
    cluster.answer(cluster.errand().1.id, Ok(Answer::Done));

    cluster.command(delete("data"));
    for code in [Code::Aborted, Code::NotSent].into_iter().chain([Code::Internal; 5]) {
        assert_eq!(cluster.calls(), ["1: snapshot"]);
        cluster.refuse(code);
        cluster.wait(seconds(30));
    }
    let OperationStatus::Failed(fault) = cluster.outcome(&reply) else { panic!() };
    says(fault, "may have happened: plugin says Internal");
    cluster.answer_all();
    assert!(cluster.data().is_none());
}

#[test]
fn an_expansion_that_keeps_failing_lets_the_volume_be_attached_and_is_given_up() {
    let mut cluster = Cluster::with_data(1);
    let larger = VolumeSpec { size: SizeRange { min: 200, max: 0 }, ..volume("data") };
    let reply = cluster.command(create(larger));
    cluster.refuse(Code::Internal);
    cluster.start(user("db", WRITER));
    for _ in 1..5 {
        cluster.wait(seconds(30));
        cluster.refuse(Code::Internal);
    }
    assert_eq!(cluster.outcome(&reply).name(), "failed");
}

#[test]
fn a_deletes_secrets_last_only_as_long_as_it_does() {
    let mut cluster = Cluster::of_monoliths(1);
    cluster.make(VolumeSpec { secrets: secrets("right"), ..volume("data") });
    cluster.command(Command::DeleteVolume { volume: volume_key("data"), secrets: secrets("typo") });
    cluster.refuse(Code::NotSent);
    cluster.command(delete("data"));
    let (_, errand) = cluster.errand();
    assert!(matches!(&*errand.call, Call::Delete { secrets: it, .. } if *it == secrets("typo")));
    cluster.refuse(Code::Denied);
    assert_eq!(cluster.data().unwrap().spec.secrets, secrets("right"));
    assert!(cluster.store.values().all(|value| !String::from_utf8_lossy(value).contains("typo")));
}

#[test]
fn an_unwanted_create_on_a_fenced_node_is_replayed_only_if_its_volume_could_be_found() {
    for is_local in [true, false] {
        let mut cluster = Cluster::of_monoliths(2);
        for number in (1..=2).filter(|_| !is_local) {
            cluster.serve(number, with_facts(monolith(number), |it| it.topology.0.clear()));
        }
        cluster.command(create(volume("data")));
        let first = cluster.refuse(Code::TimedOut);
        cluster.lose(node_id(first));
        cluster.command(delete("data"));
        cluster.command(fence(first));
        assert_eq!(cluster.answer_all().len(), if is_local { 0 } else { 2 });
        assert!(cluster.data().is_none());
    }
}
