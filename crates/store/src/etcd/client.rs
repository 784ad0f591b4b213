//! Calls to etcd, which go on to the next member when one fails.
//!
//! All calls share one connection, and leave it together. So the lease's frequent renewals find a
//! silent member on behalf of the watch, which could not tell it from a quiet one.

use std::future::Future;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use http::uri::PathAndQuery;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::config::{Address, Config};
use super::dial;
use super::error::{Error, Result};
use super::wire::{Authenticate, Call, Watch, Watched};

/// How long a call may take, over all of its attempts, and how long the first of them may.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    total: Duration,
    first: Duration,
}

impl Patience {
    /// Outlasts an election among etcd's members.
    pub const USUAL: Self = Self { total: Duration::from_secs(5), first: Duration::from_secs(1) };
    pub const BULK: Self = Self { total: Duration::from_secs(30), first: Duration::from_secs(10) };
}

const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Client {
    config: Config,
    addresses: Vec<Address>,
    /// Rises with each failure, and picks the address.
    turn: watch::Sender<usize>,
    link: Mutex<Option<Link>>,
}

/// A call's failure.
pub(super) struct Failure {
    pub error: Error,
    /// An attempt got no verdict, so etcd may have acted on it, or may yet.
    pub in_doubt: bool,
}

enum Setback {
    /// Another member, or a new token, may do better.
    Passing(String),
    Final(Error),
}

impl Client {
    pub fn new(config: &Config) -> Result<Self> {
        let addresses = config.addresses()?;
        if addresses.iter().any(|address| address.secure) {
            dial::tls(config)?;
        }
        let (turn, link) = (watch::Sender::new(0), Mutex::new(None));
        Ok(Self { config: config.clone(), addresses, turn, link })
    }

    /// The request must be harmless to repeat.
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Answer> {
        self.call_with(Patience::USUAL, request).await.map_err(|failure| failure.error)
    }

    pub async fn call_with<C: Call>(
        &self,
        patience: Patience,
        request: C,
    ) -> Result<C::Answer, Failure> {
        self.persist(patience, |link| link.unary(request.clone())).await
    }

    /// Ends when the watch breaks, or the client goes on to another member.
    pub async fn watch(&self, request: Watch) -> Result<impl Stream<Item = Watched> + use<>> {
        let opened = self.persist(Patience::USUAL, |link| {
            let (turn, messages) = (link.turn, link.watch(request.clone()));
            async move { Ok((turn, messages.await?)) }
        });
        let (turn, messages) = opened.await.map_err(|failure| failure.error)?;
        let messages = stream::unfold(messages, |mut messages| async {
            Some((messages.message().await.ok()??, messages))
        });
        Ok(messages.take_until(self.left(turn)))
    }

    /// Gives up on the present member.
    pub fn move_on(&self) {
        self.turn.send_modify(|turn| *turn += 1);
    }

    fn left(&self, turn: usize) -> impl Future<Output = ()> + use<> {
        let mut turns = self.turn.subscribe();
        async move { drop(turns.wait_for(|&now| now != turn).await) }
    }

    async fn persist<T, F>(&self, patience: Patience, ask: impl Fn(Link) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let deadline = Instant::now() + patience.total;
        let (mut limit, mut in_doubt, mut reason) = (patience.first, false, String::new());
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let turn = *self.turn.borrow();
            let mut sent = false;
            let attempt = timeout(limit.min(left), async {
                let link = self.link(turn).await?;
                sent = true;
                // If etcd turns authentication on later, it takes our certificate for the user.
                let owes_login = self.config.login.is_some() && link.token.is_none();
                ask(link).await.map_err(|status| match self.judge(&status) {
                    Setback::Final(Error::Denied(cause)) if owes_login => Setback::Passing(cause),
                    setback => setback,
                })
            });
            let outcome = tokio::select! {
                biased;
                outcome = attempt => Some(outcome),
                () = self.left(turn) => None,
            };
            let cause = match outcome {
                Some(Ok(Ok(answer))) => return Ok(answer),
                Some(Ok(Err(Setback::Final(error)))) => return Err(Failure { error, in_doubt }),
                Some(Ok(Err(Setback::Passing(cause)))) => Some(cause),
                Some(Err(_)) => {
                    limit = 2 * patience.first;
                    Some("no answer in time".to_owned())
                }
                None => None,
            };
            in_doubt |= sent;
            // An attempt that was cut short says less than the one before it.
            if reason.is_empty() || (cause.is_some() && Instant::now() < deadline) {
                let cause = cause.as_deref().unwrap_or("the connection was given up");
                reason = format!("{}: {cause}", self.address(turn).authority);
            }
            if *self.turn.borrow() == turn {
                self.move_on();
            }
            sleep(PAUSE).await;
        }
        Err(Failure { error: Error::Unavailable(reason), in_doubt })
    }

    fn address(&self, turn: usize) -> &Address {
        &self.addresses[turn % self.addresses.len()]
    }

    async fn link(&self, turn: usize) -> Result<Link, Setback> {
        let mut slot = self.link.lock().await;
        if let Some(link) = slot.as_ref().filter(|link| link.turn >= turn) {
            return Ok(link.clone());
        }
        *slot = None;
        let channel = dial::connect(&self.config, self.address(turn)).await;
        let channel = channel.map_err(|cause| Setback::Passing(root_cause(&cause)))?;
        // One revision's changes cannot be paged, and those of a replacement name every key.
        let grpc = Grpc::new(channel).max_decoding_message_size(usize::MAX);
        let mut link = Link { turn, grpc, token: None };
        link.token = self.log_in(link.clone()).await?;
        Ok(slot.insert(link).clone())
    }

    async fn log_in(&self, link: Link) -> Result<Option<AsciiMetadataValue>, Setback> {
        let Some(login) = self.config.login.clone() else { return Ok(None) };
        match link.unary(Authenticate { user: login.user, password: login.password }).await {
            Ok(answer) => Ok(answer.token.parse().ok()),
            // This lets the servers be given a login before etcd starts to ask for it.
            Err(status) if status.message().contains("authentication is not enabled") => Ok(None),
            Err(status) => Err(self.judge(&status)),
        }
    }

    /// etcd gives several of its errors one code, so its own clients also go by the text.
    fn judge(&self, status: &Status) -> Setback {
        let message = status.message().to_owned();
        let says = |words| status.message().contains(words);
        let wants_token = says("user name is empty") || says("revision of auth store is old");
        Setback::Final(match status.code() {
            _ if says("database space exceeded") => Error::NoSpace,
            _ if says("lease not found") => Error::Deposed,
            _ if says("required revision") => Error::Compacted,
            _ if wants_token && self.config.login.is_some() => return Setback::Passing(message),
            _ if wants_token || says("authentication failed") => Error::Denied(message),
            _ if says("permission denied") => Error::Denied(message),
            Code::InvalidArgument | Code::Unimplemented => Error::Refused(message),
            Code::ResourceExhausted if says("larger than max") => Error::Refused(message),
            _ => {
                let source = std::error::Error::source(status);
                return Setback::Passing(source.map_or(message, root_cause));
            }
        })
    }
}

fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[derive(Clone)]
struct Link {
    turn: usize,
    grpc: Grpc<Channel>,
    token: Option<AsciiMetadataValue>,
}

impl Link {
    async fn unary<C: Call>(mut self, message: C) -> Result<C::Answer, Status> {
        let request = self.prepare(message).await?;
        let path = PathAndQuery::from_static(C::PATH);
        Ok(self.grpc.unary(request, path, ProstCodec::default()).await?.into_inner())
    }

    async fn watch(mut self, message: Watch) -> Result<Streaming<Watched>, Status> {
        let request = self.prepare(stream::iter([message]).chain(stream::pending())).await?;
        let path = PathAndQuery::from_static(Watch::PATH);
        Ok(self.grpc.streaming(request, path, ProstCodec::default()).await?.into_inner())
    }

    async fn prepare<T>(&mut self, body: T) -> Result<Request<T>, Status> {
        self.grpc.ready().await.map_err(|cause| Status::unavailable(root_cause(&cause)))?;
        let mut request = Request::new(body);
        // A member that is cut off from the others then says so, and does not keep us waiting.
        request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
        if let Some(token) = &self.token {
            request.metadata_mut().insert("token", token.clone());
        }
        Ok(request)
    }
}
