//! How one of several servers tells a node whether it leads.
//!
//! A node that has no leader opens a session with every server, and waits. A follower says only who
//! the servers are. The one that leads, or comes to, says so, and goes on saying so while it does.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::wire::Order;
use crate::{Handler, Peer, Session};

/// On the answer that opens a session, if an [`Order::Council`] is to follow.
pub(crate) const ELECTED_HEADER: &str = "tentpeg-elected";

/// How often a leader speaks, at least.
pub(crate) const BEACON: Duration = Duration::from_secs(1);

/// What one server knows of the servers of its cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Council {
    /// Present while this server leads, and different each time that any server does.
    pub term: Option<u64>,
    /// Their advertised addresses.
    pub servers: Vec<String>,
}

/// Hands `session` to `handler` once this server leads, and ends it when that term ends.
pub(crate) async fn preside(
    handler: impl Handler,
    council: Option<watch::Receiver<Council>>,
    session: Session,
) {
    let Some(mut council) = council else { return handler.session(session).await };
    let peer = session.peer().clone();
    let Some(term) = await_term(&peer, &mut council).await else { return };
    let beacon = async {
        // A channel that has closed is a server that has stopped.
        while !matches!(timeout(BEACON, council.changed()).await, Ok(Err(_)))
            && announce(&peer, &mut council) == Some(term)
        {}
        peer.ended.cancel();
    };
    tokio::join!(handler.session(session), peer.ended.run_until_cancelled(beacon));
}

/// `None` if the node hangs up first.
async fn await_term(peer: &Peer, council: &mut watch::Receiver<Council>) -> Option<u64> {
    loop {
        if let Some(term) = announce(peer, council) {
            return Some(term);
        }
        tokio::select! {
            changed = council.changed() => changed.ok()?,
            () = peer.orders.closed() => return None,
        }
    }
}

fn announce(peer: &Peer, council: &mut watch::Receiver<Council>) -> Option<u64> {
    let council = council.borrow_and_update();
    let _ = peer.orders.try_send(Order::Council(council.clone()));
    council.term
}
