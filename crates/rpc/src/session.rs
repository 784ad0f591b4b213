//! The server's end of one node's connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use model::protocol::{FromNode, ToNode};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::Streaming;
use uuid::Uuid;

use crate::wire::{Answer, Order, Question};
use crate::{Call, relay};

/// A node opens a call's stream before it does any work, so only a stuck one takes this long.
const PICK_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// What a node says on one connection. Dropping it ends the session, and the node dials again.
#[derive(Debug)]
pub struct Session {
    messages: Streaming<FromNode>,
    peer: Peer,
    _end_on_drop: DropGuard,
}

impl Session {
    pub(crate) fn new(messages: Streaming<FromNode>, peer: Peer) -> Self {
        Self { messages, _end_on_drop: peer.ended.clone().drop_guard(), peer }
    }

    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// `None` once the connection is gone.
    pub async fn receive(&mut self) -> Option<FromNode> {
        let received = self.peer.ended.run_until_cancelled(self.messages.message()).await?;
        received.inspect_err(|status| tracing::debug!(%status, "a node's session broke")).ok()?
    }
}

/// The way to the node at the other end of a [`Session`]. Two are equal if their session is.
#[derive(Debug, Clone)]
pub struct Peer {
    pub(crate) orders: mpsc::Sender<Order>,
    pub(crate) ringing: Ringing,
    pub(crate) ended: CancellationToken,
}

impl PartialEq for Peer {
    fn eq(&self, other: &Self) -> bool {
        self.orders.same_channel(&other.orders)
    }
}

impl Peer {
    /// Never waits. The message is dropped if the session is over, or the node is far behind.
    pub fn send(&self, message: ToNode) {
        let _ = self.orders.try_send(Order::Message(message));
    }

    /// Has the node answer `call`, and returns when that is over.
    pub async fn call(&self, mut call: Call) {
        let failure = match self.ended.run_until_cancelled(self.ask(&mut call)).await {
            Some(Ok(())) => return,
            Some(Err(Unanswered::Ignored)) => "the node did not take the call in time",
            Some(Err(Unanswered::CutOff)) | None => "the connection to the node broke",
        };
        call.unavailable(failure).await;
    }

    async fn ask(&self, call: &mut Call) -> Result<(), Unanswered> {
        let mut ring = self.ringing.start();
        let order = Order::Call { id: ring.id, request: call.request.clone() };
        let picked_up = async {
            self.orders.send(order).await.ok()?;
            (&mut ring.line).await.ok()
        };
        let line = timeout(PICK_UP_TIMEOUT, picked_up).await.map_err(|_| Unanswered::Ignored)?;
        let Line { questions, answers } = line.ok_or(Unanswered::CutOff)?;
        relay::ask(call, questions, answers).await.map_err(|relay::CutOff| Unanswered::CutOff)
    }
}

enum Unanswered {
    Ignored,
    CutOff,
}

/// The stream that a node opened for a call.
#[derive(Debug)]
pub(crate) struct Line {
    pub questions: mpsc::Sender<Question>,
    pub answers: Streaming<Answer>,
}

/// The calls whose nodes have yet to open a stream. Ids are random, so none outlives a server.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ringing(Arc<Mutex<HashMap<Uuid, oneshot::Sender<Line>>>>);

impl Ringing {
    /// If nobody waits for the call any more, `line` is dropped, which hangs up.
    pub(crate) fn pick_up(&self, id: Uuid, line: Line) {
        if let Some(waiting) = self.calls().remove(&id) {
            let _ = waiting.send(line);
        }
    }

    fn start(&self) -> Ring<'_> {
        let (id, (waiting, line)) = (Uuid::new_v4(), oneshot::channel());
        self.calls().insert(id, waiting);
        Ring { ringing: self, id, line }
    }

    fn calls(&self) -> MutexGuard<'_, HashMap<Uuid, oneshot::Sender<Line>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Ring<'a> {
    ringing: &'a Ringing,
    id: Uuid,
    line: oneshot::Receiver<Line>,
}

impl Drop for Ring<'_> {
    fn drop(&mut self) {
        self.ringing.calls().remove(&self.id);
    }
}
