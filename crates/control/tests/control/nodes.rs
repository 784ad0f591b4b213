//! Sessions, reports, and nodes that go down.

use std::collections::BTreeMap;
use std::sync::Arc;

use control::*;
use model::protocol::*;
use model::*;

use crate::cluster::*;
use crate::fixtures::*;

const ONE: NodeId = node_id(1);

fn registration(cluster: Option<ClusterId>) -> NodeMessage {
    NodeMessage::Register { info: Arc::new(node(1)), cluster }
}

#[test]
fn the_first_assignment_is_whole_and_later_ones_hold_changes() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(job("done", JobKind::Batch, 1));
    let done = cluster.only("done");
    cluster.report(&done, Phase::Complete);
    cluster.run(service(1));
    let change = cluster.take_assignment(ONE);
    assert_eq!((change.sequence, change.allocs.len()), (2, 1));

    let before = cluster.state.index();
    cluster.join(node(1));
    let whole = cluster.take_assignment(ONE);
    assert_eq!((whole.sequence, whole.allocs.len(), whole.index), (0, 2, before));
    assert_eq!(whole.jobs, [cluster.job("web").job.clone()]);

    cluster.command(Command::CollectGarbage);
    assert_eq!(cluster.take_assignment(ONE).forgotten, [done.id]);
}

#[test]
fn a_repeated_or_late_registration_restarts_no_sequence() {
    let mut cluster = Cluster::with([node(1)]);
    let first = cluster.sessions[&ONE];
    cluster.run(service(1));
    cluster.take_messages(ONE);
    cluster.send(ONE, first, registration(None));
    assert!(matches!(
        cluster.take_messages(ONE)[..],
        [ServerMessage::Alive { assignments: 2, .. }]
    ));

    cluster.join(node(1));
    cluster.take_messages(ONE);
    cluster.send(ONE, first, registration(None));
    assert_eq!(cluster.take_messages(ONE), [ServerMessage::SessionEnded]);
    cluster.wait(seconds(1));
    assert!(matches!(
        cluster.take_messages(ONE)[..],
        [ServerMessage::Alive { assignments: 1, .. }]
    ));
}

#[test]
fn a_new_leader_waits_longer_for_nodes_the_more_it_must_send_them() {
    let mut cluster = Cluster::with([node(1), node(2)]);
    cluster.run(service(4));
    cluster.restart();
    let config = Config { resend_rate: 1.try_into().unwrap(), ..Config::default() };
    cluster.core = Core::new(cluster.state.clone(), config, 7, cluster.now);
    // One node waits to register, and the other for its assignment.
    cluster.join(node(1));
    cluster.sessions.clear();

    for (pause, expected) in [(23, NodeStatus::Ready), (1, NodeStatus::Down)] {
        cluster.wait(seconds(pause));
        let statuses = Vec::from_iter(cluster.state.nodes(..).map(|node| node.status));
        assert_eq!(statuses, [expected; 2]);
    }
}

#[test]
fn another_clusters_node_is_refused_and_an_unknown_session_is_ended() {
    let mut cluster = Cluster::with([]);
    cluster.send(ONE, SessionId::MIN, registration(Some(ClusterId::MAX)));
    assert!(matches!(cluster.take_messages(ONE)[..], [ServerMessage::Refused { .. }]));
    cluster.send(ONE, SessionId::MIN, NodeMessage::Heartbeat);
    assert_eq!(cluster.take_messages(ONE), [ServerMessage::SessionEnded]);
    assert!(cluster.state.node(ONE).is_none());
}

#[test]
fn a_report_counts_only_if_it_is_newer_and_from_the_allocations_node() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(job("sum", JobKind::Batch, 1));
    cluster.join(node(2));
    let id = cluster.only("sum").id;
    for (from, revision, reported, expected) in [
        (2, 9, Phase::Failed, Phase::Pending),
        (1, 2, Phase::Running, Phase::Running),
        (1, 1, Phase::Pending, Phase::Running),
        (1, 2, Phase::Failed, Phase::Running),
        (1, 3, Phase::Complete, Phase::Complete),
        (1, 4, Phase::Running, Phase::Complete),
    ] {
        cluster.report_from(node_id(from), [(id, status(revision, reported))], None);
        assert_eq!(cluster.alloc(id).status.phase, expected);
        let answer = cluster.take_messages(node_id(from)).pop();
        assert!(matches!(answer, Some(ServerMessage::Confirmed { .. })));
    }
}

#[test]
fn strays_count_as_used_until_a_newer_report_drops_them() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.report_from(ONE, [], Some([(AllocId::MAX, Arc::new(stray(800, 80)))].into()));
    let late = Report {
        number: 0,
        statuses: BTreeMap::new(),
        strays: Some(BTreeMap::new()),
        stray_volumes: BTreeMap::new(),
        storage: Default::default(),
    };
    cluster.send(ONE, cluster.sessions[&ONE], NodeMessage::Report(late));
    cluster.run(service(1));
    cluster.run(job("proxy", JobKind::Service, 1).memory(10).port(Some(80)));
    assert_eq!(cluster.state.allocations(..).count(), 0);

    cluster.report_from(ONE, [], Some(BTreeMap::new()));
    assert_eq!(cluster.state.allocations(..).count(), 2);
}

#[test]
fn a_node_is_down_after_twenty_seconds_and_a_new_server_starts_the_count_again() {
    let mut cluster = Cluster::with([node(1)]);
    let status = |cluster: &Cluster| cluster.state.node(ONE).unwrap().status;
    let (epoch, id) = (cluster.state.epoch(), cluster.state.cluster());
    cluster.sessions.clear();
    cluster.wait(seconds(19));
    cluster.restart();
    assert!(cluster.state.epoch() > epoch && cluster.state.cluster() == id);
    cluster.wait(seconds(19));
    assert_eq!(status(&cluster), NodeStatus::Ready);
    assert_eq!(cluster.core.next_wake(), Some(cluster.now.uptime + seconds(1)));
    cluster.wait(seconds(1));
    assert_eq!(status(&cluster), NodeStatus::Down);
}

#[test]
fn a_down_nodes_allocation_is_stopped_only_in_the_batch_that_replaces_it() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    cluster.run(job("agent", JobKind::System, 1));
    let (old, agent) = (cluster.only("web"), cluster.only("agent"));
    cluster.lose(ONE);
    assert_eq!(cluster.take_messages(ONE).pop(), Some(ServerMessage::SessionEnded));
    assert_eq!(cluster.alloc(old.id).client_status(), ClientStatus::Unknown);

    cluster.join(node(2));
    let (old, new) = (cluster.alloc(old.id), cluster.only("web"));
    assert_eq!(cluster.stop_reason(old), Some(StopReason::NodeDown));
    assert_eq!((old.next, old.order_index), (Some(new.id), new.stamps.create_index));
    assert!(old.holds_resources() && old.client_status() == ClientStatus::Lost);
    assert_eq!(cluster.stop_reason(&agent), None);
}

#[test]
fn a_returning_node_keeps_what_nobody_replaced_and_its_results_count() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(job("sum", JobKind::Batch, 2));
    let allocs = cluster.wanted("sum");
    cluster.lose(ONE);
    assert!(cluster.job("sum").blocked().is_some());
    cluster.join(node(1));
    cluster.join(node(2));
    assert!(cluster.job("sum").blocked().is_none());

    cluster.report(&allocs[0], Phase::Complete);
    cluster.report_from(ONE, [(allocs[1].id, status(0, Phase::Pending))], None);
    assert_eq!(
        cluster.summary("sum"),
        GroupSummary { complete: 1, starting: 1, ..Default::default() }
    );
}

#[test]
fn only_a_down_node_can_be_purged_and_its_allocations_go_with_it() {
    let mut cluster = Cluster::with([node(1)]);
    cluster.run(service(1));
    let purge = Command::PurgeNode { node: ONE };
    assert_eq!(cluster.refusal(purge.clone()).kind(), RejectionKind::Conflict);
    cluster.lose(ONE);
    cluster.command(purge);
    assert_eq!((cluster.state.nodes(..).count(), cluster.state.allocations(..).count()), (0, 0));
    cluster.join(node(2));
    assert_eq!(cluster.homes("web"), [2]);
}

#[test]
fn a_system_job_stays_on_a_node_that_has_changed_until_the_job_changes_too() {
    let mut cluster = Cluster::with([node_in_rack(1, "r2")]);
    let eval = cluster.run(job("agent", JobKind::System, 1).constrain("${meta.rack}", "=", "r1"));
    assert_eq!(eval.failures["main"].metrics.filtered["${meta.rack} = r1"], 1);

    cluster.join(node_in_rack(2, "r1"));
    cluster.join(node_in_rack(3, "r1"));
    assert_eq!(cluster.homes("agent"), [2, 3]);
    assert!(cluster.job("agent").blocked().is_none());

    cluster.join(node_in_rack(2, "r2"));
    cluster.join(NodeInfo { drivers: BTreeMap::new(), ..node_in_rack(3, "r1") });
    assert_eq!(cluster.homes("agent"), [2, 3]);

    let next = job("agent", JobKind::System, 1).task(|task| task.kill_timeout = seconds(60));
    cluster.run(next.constrain("${meta.rack}", "=", "r1"));
    assert_eq!(cluster.homes("agent"), [3]);
}

#[test]
fn a_system_job_leaves_a_node_that_has_changed_on_request_and_says_why_it_has_not() {
    let spec = job("agent", JobKind::System, 1).constrain("${meta.rack}", "=", "r1");
    for request in [register(spec.clone()), evaluate("agent", false)] {
        let mut cluster = Cluster::with([node_in_rack(1, "r1"), node_in_rack(2, "r1")]);
        cluster.run(spec.clone());
        cluster.join(node_in_rack(1, "r2"));
        cluster.restart_and_rejoin();
        let waits = |alloc: &Arc<Allocation>| cluster.state.maintenance_waits(alloc).concat();
        let reasons = Vec::from_iter(cluster.wanted("agent").iter().map(waits));
        let is_misfit = |why: &&String| why.contains("no longer suits its job (${meta.rack} = r1)");
        assert_eq!((reasons.len(), reasons.iter().filter(is_misfit).count()), (2, 1));

        cluster.command(request);
        assert_eq!(cluster.homes("agent"), [2]);
    }
}

#[test]
fn of_two_nodes_that_have_come_to_share_a_distinct_property_one_keeps_its_allocation() {
    let mut cluster = Cluster::with([node_in_rack(1, "r1"), node_in_rack(2, "r2")]);
    cluster.run(job("agent", JobKind::System, 1).constrain(
        "${meta.rack}",
        "distinct_property",
        "",
    ));
    cluster.join(node_in_rack(2, "r1"));
    assert_eq!(cluster.homes("agent"), [1, 2]);
    cluster.command(evaluate("agent", false));
    assert_eq!(cluster.homes("agent").len(), 1);
}

#[test]
fn a_session_that_a_late_registration_reopens_shows_the_new_leaders_epoch() {
    let mut cluster = Cluster::with([node(1)]);
    let session = cluster.sessions[&ONE];
    cluster.restart();
    cluster.send(ONE, session, registration(None));
    cluster.send(ONE, session, NodeMessage::Heartbeat);
    let alive = ServerMessage::Alive { assignments: 1, epoch: Epoch(2) };
    assert_eq!(cluster.take_messages(ONE).pop(), Some(alive));
}

#[test]
fn a_node_that_has_shown_a_secret_cannot_be_posed_as() {
    let with_secret = |secret: Option<u128>| NodeInfo {
        secret: secret.map(|secret| NodeSecret(node_id(secret).to_string().parse().unwrap())),
        ..node(1)
    };
    let mut cluster = Cluster::with([with_secret(None)]);
    cluster.run(service(1));
    cluster.join(with_secret(Some(7)));
    assert_eq!(cluster.state.node(ONE).unwrap().info.secret, None);
    cluster.restart();
    cluster.join(with_secret(Some(7)));
    assert_eq!(cluster.take_assignment(ONE).allocs.len(), 1);

    let session = SessionId::from_u128(999_999);
    for secret in [None, Some(8)] {
        let info = Arc::new(with_secret(secret));
        cluster.send(ONE, session, NodeMessage::Register { info, cluster: None });
        cluster.send(ONE, session, NodeMessage::Heartbeat);
        assert!(matches!(
            cluster.take_messages(ONE)[..],
            [ServerMessage::Refused { .. }, ServerMessage::SessionEnded]
        ));
    }
    cluster.send(ONE, cluster.sessions[&ONE], NodeMessage::Heartbeat);
    assert!(matches!(cluster.take_messages(ONE)[..], [ServerMessage::Alive { .. }]));
}
