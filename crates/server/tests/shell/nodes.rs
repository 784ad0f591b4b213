//! Sessions and calls.

use std::time::Duration;

use model::call::{Failure, FailureKind, Output, Request};
use model::protocol::{NodeMessage, ServerMessage};
use model::{ClusterId, NodeStatus};
use rpc::LinkEvent;
use server::{Handle, Server, State};

use crate::harness::{NODE, ScriptedNode, config, listen, soon};

async fn assert_answers_calls(node: &mut ScriptedNode, handle: &Handle) {
    let mut caller = handle.call(NODE, Request::HostUsage);
    let LinkEvent::Call(call) = node.event().await else { panic!("expected a call") };
    call.output.send(Output::Done).await.unwrap();
    assert_eq!(soon(caller.output.recv()).await, Some(Output::Done));
}

#[tokio::test]
async fn a_node_is_stored_before_it_is_assigned_and_its_heartbeats_are_answered() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    assert_eq!(node.exchange(NodeMessage::Heartbeat).await, ServerMessage::SessionEnded);

    let assignment = node.register().await;
    let state = server.handle().state();
    assert_eq!(state.cluster(), Some(assignment.cluster));
    assert_eq!(state.node(NODE).unwrap().status, NodeStatus::Ready);
    assert!(matches!(node.exchange(NodeMessage::Heartbeat).await, ServerMessage::Alive { .. }));
}

#[tokio::test]
async fn a_silent_node_goes_down_with_no_event_to_wake_the_core() {
    let directory = tempfile::tempdir().unwrap();
    let mut config = config(directory.path());
    config.core.heartbeat_interval = Duration::from_millis(20);
    config.core.heartbeat_grace = Duration::from_millis(20);
    let server = Server::open(config).unwrap();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    node.register().await;

    let is_down = |state: &State| state.node(NODE).unwrap().status == NodeStatus::Down;
    soon(server.handle().watch().wait_for(is_down)).await.unwrap();
}

#[tokio::test]
async fn a_call_waits_for_its_node_to_register() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let mut node = ScriptedNode::connect(listen(&server).await).await;
    let _caller = server.handle().call(NODE, Request::HostUsage);
    node.register().await;
    assert!(matches!(node.event().await, LinkEvent::Call(_)));
}

#[tokio::test]
async fn a_call_to_an_absent_node_is_unavailable() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let answer = soon(server.handle().call(NODE, Request::HostUsage).output.recv()).await;
    assert!(matches!(answer, Some(Output::Failed(Failure { kind: FailureKind::Unavailable, .. }))));
}

#[tokio::test]
async fn a_refused_connection_does_not_get_the_calls_of_the_node_it_names() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let address = listen(&server).await;
    let mut node = ScriptedNode::connect(address).await;
    node.register().await;

    let mut stranger = ScriptedNode::connect(address).await;
    let answer = stranger.try_to_register(Some(ClusterId::MAX)).await;
    assert!(matches!(answer, ServerMessage::Refused { .. }));
    assert_answers_calls(&mut node, &server.handle()).await;
    drop(stranger);
    assert_answers_calls(&mut node, &server.handle()).await;
}

#[tokio::test]
async fn a_node_that_dials_again_is_called_on_its_new_connection() {
    let directory = tempfile::tempdir().unwrap();
    let server = Server::open(config(directory.path())).unwrap();
    let address = listen(&server).await;
    let mut before = ScriptedNode::connect(address).await;
    before.register().await;

    // The server has not yet noticed that the old connection is dead.
    let mut after = ScriptedNode::connect(address).await;
    after.register().await;
    drop(before);
    assert!(matches!(after.exchange(NodeMessage::Heartbeat).await, ServerMessage::Alive { .. }));
    assert_answers_calls(&mut after, &server.handle()).await;
}
