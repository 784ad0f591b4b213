//! An operator settles strays, and takes in the node of another cluster.

use std::sync::Arc;

use control::*;
use model::protocol::{FromNode, NodeMessage, ServerMessage};
use model::*;

use crate::cluster::*;
use crate::fixtures::*;
use crate::plugins::*;

const NODE: NodeId = node_id(1);
const OLD: ClusterId = ClusterId::MAX;
const PETITION: SessionId = SessionId::MAX;
const FIRST: AllocId = AllocId::from_u128(1);
const LATER: AllocId = AllocId::from_u128(2);

fn rejoin(fate: Fate, only: Option<AllocId>) -> Command {
    Command::RejoinNode { node: NODE, fate, only: only.map(|id| [id].into()) }
}

fn report_strays(cluster: &mut Cluster, ids: &[AllocId]) {
    let grant = |id: &AllocId| (*id, stray(1, 80 + id.as_u128() as u16).into());
    cluster.report_from(NODE, [], Some(ids.iter().map(grant).collect()));
}

fn petition(cluster: &mut Cluster, info: NodeInfo, work: &[AllocId]) -> Vec<ServerMessage> {
    let (info, work) = (Arc::new(info), work.iter().copied().collect());
    cluster.send(NODE, PETITION, NodeMessage::Petition { info, cluster: OLD, work });
    cluster.take_messages(NODE)
}

/// As a node that has obeyed this cluster before.
fn come_back(cluster: &mut Cluster) {
    let (info, session) = (Arc::new(node(1)), SessionId::from_u128(1 << 64));
    cluster.sessions.insert(NODE, session);
    cluster.send(NODE, session, NodeMessage::Register { info, cluster: cluster.state.cluster() });
}

fn invitation(cluster: &Cluster) -> [ServerMessage; 1] {
    [ServerMessage::Invitation { from: OLD, to: cluster.state.cluster().unwrap() }]
}

#[test]
fn a_stop_is_repeated_by_each_leader_until_the_stray_is_gone_and_reaches_no_later_one() {
    let mut cluster = Cluster::with([node(1)]);
    report_strays(&mut cluster, &[FIRST]);
    cluster.command(rejoin(Fate::Stop, None));
    assert_eq!(cluster.take_assignment(NODE).unwanted, [FIRST]);
    says(cluster.refusal(rejoin(Fate::Keep, Some(FIRST))), "already been told to stop");

    report_strays(&mut cluster, &[FIRST, LATER]);
    cluster.restart_and_rejoin();
    assert_eq!(cluster.take_assignment(NODE).unwanted, [FIRST]);
    assert_eq!(cluster.state.node(NODE).unwrap().strays.len(), 2, "it counts until it is gone");

    report_strays(&mut cluster, &[LATER]);
    cluster.restart_and_rejoin();
    assert_eq!(cluster.take_assignment(NODE).unwanted, []);
    assert!(!cluster.store.keys().any(|key| key.starts_with("rejoin/")));
}

#[test]
fn what_is_kept_can_be_stopped_later_one_at_a_time() {
    let mut cluster = Cluster::with([node(1)]);
    report_strays(&mut cluster, &[FIRST, LATER]);
    cluster.command(rejoin(Fate::Keep, None));
    cluster.restart_and_rejoin();
    assert_eq!(cluster.take_assignment(NODE).unwanted, []);

    says(cluster.refusal(rejoin(Fate::Stop, Some(AllocId::MAX))), "no unknown allocation");
    cluster.command(rejoin(Fate::Stop, Some(LATER)));
    cluster.command(rejoin(Fate::Keep, None));
    assert_eq!(cluster.take_assignment(NODE).unwanted, [LATER]);
    let fates = [(FIRST, Some(Fate::Keep)), (LATER, Some(Fate::Stop))];
    assert_eq!(cluster.state.unknown_work(NODE), fates.into());
}

#[test]
fn a_foreign_node_is_listed_and_gets_nothing_until_it_is_accepted_and_has_reported() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    let hello = NodeMessage::Register { info: Arc::new(node(1)), cluster: Some(OLD) };
    cluster.send(NODE, PETITION, hello.clone());
    assert_eq!(petition(&mut cluster, node(1), &[FIRST]).len(), 1, "only the refusal");
    assert_eq!(cluster.state.unknown_work(NODE), [(FIRST, None)].into());
    let unplaced = (Severity::Critical, Cause::JobUnplaced, 1);
    cluster.assert_concerns(&[unplaced, (Severity::Warning, Cause::NodeForeign, 1)]);

    cluster.command(rejoin(Fate::Stop, None));
    assert_eq!(cluster.take_messages(NODE), invitation(&cluster));
    cluster.restart();
    cluster.command(Command::CollectGarbage);
    cluster.send(NODE, PETITION, hello);
    let refusal = cluster.take_messages(NODE);
    assert!(matches!(refusal[..], [ServerMessage::Refused { is_foreign: true, .. }]));
    assert_eq!(petition(&mut cluster, node(1), &[FIRST]), invitation(&cluster));

    come_back(&mut cluster);
    assert_eq!(cluster.take_assignment(NODE).unwanted, [FIRST]);
    assert!(cluster.wanted("web").is_empty());
    report_strays(&mut cluster, &[FIRST]);
    assert_eq!(cluster.homes("web"), [1]);

    cluster.lose(NODE);
    petition(&mut cluster, node(1), &[FIRST]);
    assert!(cluster.state.foreign(NODE).is_none(), "a late petition changes nothing");
}

#[test]
fn an_invitation_is_for_one_node_with_the_work_that_the_operator_saw() {
    let mut cluster = Cluster::with([]);
    let secret = |byte: &str| Some(serde_json::from_value(byte.repeat(32).into()).unwrap());
    let [genuine, impostor] = ["1", "2"].map(|it| NodeInfo { secret: secret(it), ..node(1) });
    petition(&mut cluster, genuine.clone(), &[FIRST]);
    cluster.command(rejoin(Fate::Stop, None));
    cluster.take_messages(NODE);
    assert!(cluster.state.node(NODE).unwrap().info.secret.is_none());
    assert!(matches!(petition(&mut cluster, impostor, &[])[..], [ServerMessage::Refused { .. }]));

    assert_eq!(petition(&mut cluster, genuine, &[FIRST, LATER]), []);
    assert_eq!(cluster.state.unknown_work(NODE), [(FIRST, None), (LATER, None)].into());
    cluster.command(Command::PurgeNode { node: NODE });
    cluster.restart();
    assert!(cluster.state.foreign(NODE).is_none());
}

#[test]
fn a_node_that_joined_after_the_snapshot_gets_no_work_until_it_has_reported() {
    let mut cluster = Cluster::with([]);
    cluster.run(service(1));
    let restored = cluster.state.clone().restored(&State::default(), cluster.now.wall);
    cluster.store = restored.pairs().into_iter().collect();
    cluster.restart();
    come_back(&mut cluster);
    assert!(cluster.wanted("web").is_empty());
    says(cluster.refusal(rejoin(Fate::Stop, None)), "yet to report");
    report_strays(&mut cluster, &[]);
    assert_eq!(cluster.homes("web"), [1]);
}

/// The first node comes back at once, and the second is still on its way.
fn assert_second_node_is_awaited(mut cluster: Cluster, replaced: &State) {
    let restored = cluster.state.clone().restored(replaced, cluster.now.wall);
    cluster.store = restored.pairs().into_iter().collect();
    cluster.restart();
    cluster.join(node(1));
    cluster.serve(1, monolith(1));
    report_strays(&mut cluster, &[]);
    cluster.run(user("db", WRITER).on(1));
    cluster.answer_all();
    let writer = cluster.only("db");
    assert!(!cluster.is_granted(&writer));
    says(cluster.reason(&writer), "to report after the restore");
    cluster.command(Command::CollectGarbage);
    assert!(cluster.state.is_unheard(node_id(2)) && cluster.state.node(node_id(3)).is_none());

    cluster.join(node(2));
    cluster.report_stray_volumes(node_id(2), [].into());
    cluster.answer_all();
    assert!(cluster.is_granted(&writer));
}

#[test]
fn a_restore_waits_for_a_node_that_joined_after_the_snapshot_unless_it_is_fenced() {
    let mut later = Cluster::with_data(3);
    later.lose(node_id(3));
    later.command(fence(3));
    assert_second_node_is_awaited(Cluster::with_data(1), &later.state);
}

#[test]
fn a_restore_into_an_empty_store_waits_for_each_node_of_its_cluster_that_was_refused() {
    let snapshot = Cluster::with_data(1);
    let mut empty = Core::new(State::default(), Config::default(), 7, snapshot.now);
    for (number, cluster) in [(2, snapshot.state.cluster().unwrap()), (3, OLD)] {
        let (info, work) = (Arc::new(node(number)), [].into());
        let message = NodeMessage::Petition { info, cluster, work };
        empty.receive(FromNode { node: node_id(number), session: PETITION, message }, snapshot.now);
    }
    assert_second_node_is_awaited(snapshot, &empty.take_output().state);
}

#[test]
fn the_stored_form_of_a_rejoin_is_read() {
    let mut store = Cluster::with([node(1)]).store;
    let id = "00000000-0000-0000-0000-000000000001";
    let foreign = format!(r#"{{"cluster":"{id}","work":["{id}"],"is_invited":true}}"#);
    let value = format!(r#"{{"node":"{id}","foreign":{foreign},"fates":{{"{id}":"stop"}}}}"#);
    store.insert(format!("rejoin/{id}"), value.into());
    let state = State::load(&store).unwrap();
    assert_eq!(state.unknown_work(NODE), [(FIRST, Some(Fate::Stop))].into());
    assert!(Store::from_iter(state.pairs()) == store);
}
