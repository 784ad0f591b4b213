//! A node's connection to its servers, made again whenever it breaks.

use std::error::Error;
use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use http::uri::Authority;
use model::protocol::{FromNode, ToNode};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};
use uuid::Uuid;

use crate::wire::cluster_client::ClusterClient;
use crate::wire::{self, Answer, Order};
use crate::{Call, Caller, Client, call, relay};

/// A restarting server is usually back within the first few tries.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Far below the grace that a restarted server gives its nodes.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For the lookup, the connection and the session's opening together.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// Events that the node has yet to take. Beyond this the server is made to wait.
const EVENT_QUEUE: usize = 256;

pub(crate) type Stub = ClusterClient<Channel>;
type BoxError = Box<dyn Error + Send + Sync>;

/// The node's end of the connection. Dropping `events` closes it for good.
#[derive(Debug)]
pub struct Link {
    pub events: mpsc::Receiver<LinkEvent>,
    pub sender: Sender,
}

#[derive(Debug)]
pub enum LinkEvent {
    /// The server at the other end may know nothing of this node.
    Connected,
    Disconnected,
    Message(ToNode),
    Call(Call),
}

#[derive(Debug, Clone)]
pub struct Sender(watch::Receiver<Option<mpsc::Sender<FromNode>>>);

impl Sender {
    /// Never waits. The message is dropped if there is no connection, or the server is far behind.
    pub fn send(&self, message: FromNode) {
        if let Some(session) = &*self.0.borrow() {
            let _ = session.try_send(message);
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{address:?} is not a server's address: write HOST or HOST:PORT")]
pub struct InvalidAddress {
    pub address: String,
}

/// Whether [`connect`] can make sense of `address`. Nothing is looked up.
pub fn check_address(address: &str) -> Result<(), InvalidAddress> {
    endpoint(address).map(drop)
}

/// Starts to connect to one of `servers`, each `HOST` or `HOST:PORT`. Call it within a runtime.
pub fn connect(servers: Vec<String>) -> (Link, Client) {
    let (events, event_receiver) = mpsc::channel(EVENT_QUEUE);
    let (session, sender) = watch::channel(None);
    let (stub, connection) = watch::channel(None);
    let dialer = Dialer { events, session, stub };
    tokio::spawn(async move {
        tokio::select! {
            () = dialer.events.closed() => {}
            () = dialer.keep_connected(&servers) => {}
        }
    });
    (Link { events: event_receiver, sender: Sender(sender) }, Client { connection })
}

struct Dialer {
    events: mpsc::Sender<LinkEvent>,
    session: watch::Sender<Option<mpsc::Sender<FromNode>>>,
    stub: watch::Sender<Option<Stub>>,
}

impl Dialer {
    async fn keep_connected(&self, servers: &[String]) {
        let mut jitter = fastrand::Rng::with_seed(Uuid::new_v4().as_u64_pair().1);
        let mut pause = FIRST_PAUSE;
        let mut failures = 0;
        for server in servers.iter().cycle() {
            match timeout(OPEN_TIMEOUT, open(server)).await.unwrap_or_else(|late| Err(late.into()))
            {
                Ok(opened) => {
                    let since = Instant::now();
                    self.attend(server, opened).await;
                    failures = 0;
                    // A server that hangs up at once must not be dialled at full speed.
                    if since.elapsed() > LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(error) => {
                    failures += 1;
                    if failures <= servers.len() {
                        let cause = root_cause(&*error);
                        tracing::warn!(server, cause, "cannot reach a server; trying on");
                    }
                }
            }
            sleep(pause.mul_f64(0.5 + jitter.f64() / 2.0)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        // With no server to dial, the node runs on as one whose servers are away.
        std::future::pending().await
    }

    /// Passes on what the server says, until the session's stream ends.
    async fn attend(&self, server: &str, Opened { stub, messages, mut orders }: Opened) {
        tracing::info!(server, "connected to a server");
        self.session.send_replace(Some(messages));
        self.stub.send_replace(Some(stub.clone()));
        let _ = self.events.send(LinkEvent::Connected).await;
        let cause = loop {
            let event = match orders.message().await {
                Ok(Some(Order::Message(message))) => LinkEvent::Message(message),
                Ok(Some(Order::Call { id, request })) => {
                    let (caller, call) = Call::new(request);
                    tokio::spawn(answer(stub.clone(), id, caller));
                    LinkEvent::Call(call)
                }
                Ok(None) => break "the server closed the session".to_owned(),
                Err(status) => break root_cause(&status),
            };
            let _ = self.events.send(event).await;
        };
        tracing::warn!(server, cause, "lost the connection to a server");
        self.session.send_replace(None);
        self.stub.send_replace(None);
        let _ = self.events.send(LinkEvent::Disconnected).await;
    }
}

struct Opened {
    stub: Stub,
    messages: mpsc::Sender<FromNode>,
    orders: Streaming<Order>,
}

async fn open(server: &str) -> Result<Opened, BoxError> {
    let mut stub = ClusterClient::new(endpoint(server)?.connect().await?)
        .max_decoding_message_size(wire::MAX_MESSAGE_BYTES)
        .max_encoding_message_size(wire::MAX_MESSAGE_BYTES);
    let (messages, outgoing) = mpsc::channel(wire::SESSION_QUEUE);
    let orders = stub.session(ReceiverStream::new(outgoing)).await?.into_inner();
    Ok(Opened { stub, messages, orders })
}

async fn answer(mut stub: Stub, id: Uuid, caller: Caller) {
    let (answers, outgoing) = mpsc::channel(call::QUEUE);
    let _ = answers.try_send(Answer::Open { id });
    if let Ok(questions) = stub.answer(ReceiverStream::new(outgoing)).await {
        relay::answer(caller, questions.into_inner(), answers).await;
    }
}

fn endpoint(address: &str) -> Result<Endpoint, InvalidAddress> {
    let endpoint = with_port(address)
        .and_then(|authority| Endpoint::from_shared(format!("http://{authority}")).ok())
        .ok_or_else(|| InvalidAddress { address: address.to_owned() })?;
    Ok(endpoint
        .tcp_nodelay(true)
        .initial_stream_window_size(wire::STREAM_WINDOW_BYTES)
        .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES)
        .http2_keep_alive_interval(wire::PING_AFTER)
        .keep_alive_timeout(wire::PING_TIMEOUT))
}

fn with_port(address: &str) -> Option<String> {
    if address.parse::<Ipv6Addr>().is_ok() {
        return Some(format!("[{address}]:{}", wire::DEFAULT_PORT));
    }
    let authority = address.parse::<Authority>().ok()?;
    let host = Some(authority.host()).filter(|host| !host.is_empty())?;
    let port = match address.strip_prefix(host)? {
        "" => wire::DEFAULT_PORT,
        rest => rest.strip_prefix(':')?.parse().ok()?,
    };
    Some(format!("{host}:{port}"))
}

/// The outer layers of a transport error say only that it is one.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    root.unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_port_gets_the_default() {
        for (address, expected) in [
            ("db1", "db1:4647"),
            ("db1:99", "db1:99"),
            ("::1", "[::1]:4647"),
            ("[::1]", "[::1]:4647"),
            ("[::1]:99", "[::1]:99"),
        ] {
            assert_eq!(with_port(address).as_deref(), Some(expected));
        }
        for address in ["", ":1", "db1:", "db1:99999", "http://db1", "me@db1", "provider=aws a=b"] {
            assert!(check_address(address).is_err(), "{address}");
        }
    }
}
