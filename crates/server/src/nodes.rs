//! Which connection leads to which node.

use std::collections::HashMap;
use std::time::Duration;

use model::protocol::{ServerMessage, ToNode};
use model::{NodeId, SessionId};
use rpc::{Call, Peer, Session};
use tokio::sync::watch;

use crate::core_loop::{Event, Inbox};

/// Longer than a node's longest pause between tries to connect, so one that is up is reached.
const CONNECTION_WAIT: Duration = Duration::from_secs(3);

/// Watchers are woken only when a node becomes callable.
#[derive(Clone, Default)]
pub(crate) struct Nodes(watch::Sender<Routes>);

#[derive(Default)]
struct Routes {
    /// For messages: the session under which each connection last spoke.
    sessions: HashMap<(NodeId, SessionId), Peer>,
    /// For calls: only connections that the core has accepted, so that a refused one, which may
    /// claim another node's id, gets none.
    accepted: HashMap<NodeId, Peer>,
}

impl Nodes {
    /// Passes a connection's messages to the core until it closes.
    pub(crate) async fn attend(&self, mut connection: Session, inbox: &Inbox) {
        let peer = connection.peer().clone();
        let mut current = None;
        loop {
            let message = connection.receive().await;
            let speaker = message.as_ref().map(|message| (message.node, message.session));
            if speaker != current {
                let ended = self.reroute(&peer, current, speaker);
                current = speaker;
                if let Some((node, session)) = ended {
                    inbox.send(Event::Disconnected { node, session }).await;
                }
            }
            let Some(message) = message else { return };
            inbox.send(Event::Message(message)).await;
        }
    }

    /// Returns `old`, unless another connection has taken that session over.
    fn reroute(
        &self,
        peer: &Peer,
        old: Option<(NodeId, SessionId)>,
        new: Option<(NodeId, SessionId)>,
    ) -> Option<(NodeId, SessionId)> {
        let mut ended = None;
        self.0.send_if_modified(|routes| {
            if let Some(old @ (node, _)) = old {
                if routes.sessions.get(&old) == Some(peer) {
                    ended = routes.sessions.remove(&old).map(|_| old);
                }
                let stays = new.is_some_and(|(same, _)| same == node);
                if !stays && routes.accepted.get(&node) == Some(peer) {
                    routes.accepted.remove(&node);
                }
            }
            routes.sessions.extend(new.map(|new| (new, peer.clone())));
            false
        });
        ended
    }

    pub(crate) fn deliver(&self, messages: Vec<(NodeId, ToNode)>) {
        self.0.send_if_modified(|routes| {
            let mut accepted_one = false;
            for (node, message) in messages {
                let Some(peer) = routes.sessions.get(&(node, message.session)) else { continue };
                if matches!(&message.message, ServerMessage::Assignment(first) if first.sequence == 0)
                {
                    routes.accepted.insert(node, peer.clone());
                    accepted_one = true;
                }
                peer.send(message);
            }
            accepted_one
        });
    }

    /// Has every node register again now, rather than at its next heartbeat.
    pub(crate) fn end_sessions(&self) {
        for (&(_, session), peer) in &self.0.borrow().sessions {
            peer.send(ToNode { session, message: ServerMessage::SessionEnded });
        }
    }

    pub(crate) async fn call(self, node: NodeId, call: Call) {
        let mut routes = self.0.subscribe();
        let connected = async {
            let routes = routes.wait_for(|routes| routes.accepted.contains_key(&node)).await;
            routes.ok()?.accepted.get(&node).cloned()
        };
        match tokio::time::timeout(CONNECTION_WAIT, connected).await.ok().flatten() {
            // A caller that gave up must not have its request carried out late.
            Some(_) if call.output.is_closed() => {}
            Some(peer) => peer.call(call).await,
            None => call.unavailable(format!("node {node} is not connected to the server")).await,
        }
    }
}
