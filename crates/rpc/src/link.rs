//! A node's connection to the server that leads, made again whenever it breaks.

use std::collections::BTreeSet;
use std::error::Error;
use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::uri::Authority;
use hyper_util::rt::TokioIo;
use model::protocol::{FromNode, ToNode};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};
use transport::Tls;
use uuid::Uuid;

use crate::wire::cluster_client::ClusterClient;
use crate::wire::{self, Answer, Order};
use crate::{Call, Caller, Client, Council, call, council, relay};

/// A restarting server is usually back within the first few tries.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Far below the grace that a restarted server gives its nodes.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// For the lookup, the connection and the session's opening together.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// After this much of it from a leader, the node asks whether another has taken over.
const SILENCE: Duration = council::BEACON.saturating_mul(2);
/// Nodes hear of a new leader all at once, and register with it over this long.
const FAILOVER_SPREAD: Duration = Duration::from_millis(200);
/// Events that the node has yet to take. Beyond this the server is made to wait.
const EVENT_QUEUE: usize = 256;

pub(crate) type Stub = ClusterClient<Channel>;
pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// The node's end of the connection. Dropping `events` closes it for good.
#[derive(Debug)]
pub struct Link {
    pub events: mpsc::Receiver<LinkEvent>,
    pub sender: Sender,
    pub client: Client,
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

/// As [`connect_following`], to a fixed list and without TLS.
pub fn connect(servers: Vec<String>) -> Link {
    connect_following(watch::channel(servers).1, Tls::default())
}

/// Starts to connect to the leader among the `configured` servers, each `HOST` or `HOST:PORT`, and
/// those that they name. If the list changes, a connection that stands is kept. Call it within a
/// runtime.
pub fn connect_following(configured: watch::Receiver<Vec<String>>, tls: Tls) -> Link {
    let (events, event_receiver) = mpsc::channel(EVENT_QUEUE);
    let (session, sender) = watch::channel(None);
    let (stub, connection) = watch::channel(None);
    let dialer =
        Dialer { configured, tls, events, session, stub, learnt: watch::Sender::default() };
    tokio::spawn(async move {
        tokio::select! {
            () = dialer.events.closed() => {}
            () = dialer.keep_connected() => {}
        }
    });
    Link { events: event_receiver, sender: Sender(sender), client: Client { connection } }
}

struct Dialer {
    configured: watch::Receiver<Vec<String>>,
    tls: Tls,
    events: mpsc::Sender<LinkEvent>,
    session: watch::Sender<Option<mpsc::Sender<FromNode>>>,
    stub: watch::Sender<Option<Stub>>,
    /// The servers that the cluster has, as one of them last said.
    learnt: watch::Sender<Vec<String>>,
}

impl Dialer {
    async fn keep_connected(&self) {
        let mut backoff = Backoff::new();
        let mut opened = self.find_leader(None).await;
        loop {
            let since = Instant::now();
            if let Some(successor) = self.attend(opened).await {
                opened = successor;
                continue;
            }
            // A server that hangs up at once must not be dialled at full speed.
            if since.elapsed() > LONGEST_PAUSE {
                backoff = Backoff::new();
            }
            sleep(backoff.next_pause()).await;
            opened = self.find_leader(None).await;
        }
    }

    /// Dials every server at once, so that one that hangs holds up nothing. With no server to dial,
    /// the node runs on as one whose servers are away.
    async fn find_leader(&self, except_term: Option<u64>) -> Opened {
        let (mut configured, mut learnt) = (self.configured.clone(), self.learnt.subscribe());
        let (mut dialled, mut suits) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            for server in configured.borrow_and_update().iter().chain(&*learnt.borrow_and_update())
            {
                if dialled.insert(server.clone()) {
                    suits.push(self.court(server.clone(), except_term));
                }
            }
            tokio::select! {
                Some(opened) = suits.next() => return opened,
                _ = learnt.changed() => {}
                Ok(()) = configured.changed() => {
                    dialled.clear();
                    suits.clear();
                }
            }
        }
    }

    /// Returns once `server` leads.
    async fn court(&self, server: String, except_term: Option<u64>) -> Opened {
        let mut backoff = Backoff::new();
        loop {
            let opening = timeout(OPEN_TIMEOUT, open(&server, &self.tls)).await;
            match opening.unwrap_or_else(|late| Err(late.into())) {
                Ok(opened) if !opened.is_elected => return opened,
                Ok(mut opened) => {
                    if let Some(term) = self.await_term(&mut opened.orders, except_term).await {
                        sleep(FAILOVER_SPREAD.mul_f64(backoff.jitter.f64())).await;
                        return Opened { term: Some(term), ..opened };
                    }
                }
                Err(error) => {
                    let error = root_cause(&*error);
                    tracing::warn!(server, error, "cannot reach a server; trying on");
                }
            }
            sleep(backoff.next_pause()).await;
        }
    }

    async fn await_term(&self, orders: &mut Streaming<Order>, except: Option<u64>) -> Option<u64> {
        while let Ok(Some(Order::Council(Council { term, servers }))) = orders.message().await {
            self.learn(servers);
            if term.is_some() && term != except {
                return term;
            }
        }
        None
    }

    fn learn(&self, servers: Vec<String>) {
        self.learnt.send_if_modified(|learnt| {
            let is_news = !servers.is_empty() && *learnt != servers;
            if is_news {
                *learnt = servers;
            }
            is_news
        });
    }

    /// Passes on what the server says, until the session's stream ends or another server leads.
    async fn attend(&self, opened: Opened) -> Option<Opened> {
        let Opened { server, stub, messages, mut orders, term, .. } = opened;
        tracing::info!(server, "connected to a server");
        self.session.send_replace(Some(messages));
        self.stub.send_replace(Some(stub.clone()));
        let _ = self.events.send(LinkEvent::Connected).await;
        let (cause, successor) = loop {
            let order = tokio::select! {
                biased;
                order = orders.message() => order,
                successor = self.await_successor(term), if term.is_some() => {
                    break ("it fell silent, and another leads".to_owned(), Some(successor));
                }
            };
            let event = match order {
                Ok(Some(Order::Message(message))) => LinkEvent::Message(message),
                Ok(Some(Order::Council(council))) => {
                    self.learn(council.servers);
                    continue;
                }
                Ok(Some(Order::Call { id, request })) => {
                    let (caller, call) = Call::new(request);
                    tokio::spawn(answer(stub.clone(), id, caller));
                    LinkEvent::Call(call)
                }
                Ok(None) => break ("the server closed the session".to_owned(), None),
                Err(status) => break (root_cause(&status), None),
            };
            let _ = self.events.send(event).await;
        };
        tracing::warn!(server, error = cause, "lost the connection to a server");
        self.session.send_replace(None);
        self.stub.send_replace(None);
        let _ = self.events.send(LinkEvent::Disconnected).await;
        successor
    }

    /// Silence alone is no reason to leave a leader, which may be sending something large.
    async fn await_successor(&self, term: Option<u64>) -> Opened {
        sleep(SILENCE).await;
        self.find_leader(term).await
    }
}

/// Pauses that double, each shortened at random so that a fleet does not dial in step.
struct Backoff {
    pause: Duration,
    jitter: fastrand::Rng,
}

impl Backoff {
    fn new() -> Self {
        let jitter = fastrand::Rng::with_seed(Uuid::new_v4().as_u64_pair().1);
        Self { pause: FIRST_PAUSE, jitter }
    }

    fn next_pause(&mut self) -> Duration {
        let pause = self.pause.mul_f64(0.5 + self.jitter.f64() / 2.0);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        pause
    }
}

struct Opened {
    server: String,
    stub: Stub,
    messages: mpsc::Sender<FromNode>,
    orders: Streaming<Order>,
    /// Whether the server is one of several, and so will say when it leads.
    is_elected: bool,
    term: Option<u64>,
}

pub(crate) async fn dial(server: &str, tls: &Tls) -> Result<Stub, BoxError> {
    let tls = tls.clone();
    let connector = tower::service_fn(move |uri: http::Uri| {
        let tls = tls.clone();
        async move { tls.dial(uri.authority().map_or("", Authority::as_str)).await.map(TokioIo::new) }
    });
    Ok(ClusterClient::new(endpoint(server)?.connect_with_connector(connector).await?)
        .max_decoding_message_size(wire::MAX_MESSAGE_BYTES)
        .max_encoding_message_size(wire::MAX_MESSAGE_BYTES))
}

async fn open(server: &str, tls: &Tls) -> Result<Opened, BoxError> {
    let mut stub = dial(server, tls).await?;
    let (messages, outgoing) = mpsc::channel(wire::SESSION_QUEUE);
    let response = stub.session(ReceiverStream::new(outgoing)).await?;
    let is_elected = response.metadata().contains_key(council::ELECTED_HEADER);
    let (server, orders) = (server.to_owned(), response.into_inner());
    Ok(Opened { server, stub, messages, orders, is_elected, term: None })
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
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    root.unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_pause_for_different_times_and_never_for_long() {
        let pauses = || {
            let mut backoff = Backoff::new();
            (0..20).map(|_| backoff.next_pause()).collect::<Vec<_>>()
        };
        let (one, other) = (pauses(), pauses());
        assert_ne!(one, other);
        assert!(one[0] <= FIRST_PAUSE && (LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&one[19]));
    }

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
