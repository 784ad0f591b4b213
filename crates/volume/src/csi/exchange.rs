//! One gRPC call, and what its failure means.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use model::controller::{Code, Fault};
use tokio::time::{Instant, timeout_at};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

use crate::redact::Confidences;
use crate::socket;

/// A connection, and the time by which all that is asked on it must be answered.
pub(super) struct Exchange {
    channel: Channel,
    allowed: Duration,
    deadline: Instant,
    pub confidences: Confidences,
}

impl Exchange {
    pub async fn open(
        socket: &Path,
        allowed: Duration,
        confidences: Confidences,
    ) -> Result<Self, Fault> {
        let deadline = Instant::now() + allowed;
        let connected = timeout_at(deadline, connect(socket)).await;
        match connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
            Ok(channel) => Ok(Self { channel, allowed, deadline, confidences }),
            Err(cause) => {
                let message = format!("cannot connect to {}: {cause}", socket.display());
                Err(Fault::new(Code::NotSent, message))
            }
        }
    }

    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    /// `send` is the stub's method that is called `name`.
    pub async fn ask<Q, A, F>(
        &self,
        name: &str,
        message: Q,
        send: impl FnOnce(Request<Q>) -> F,
    ) -> Result<A, Fault>
    where
        F: Future<Output = Result<Response<A>, Status>>,
    {
        let mut request = Request::new(message);
        request.set_timeout(self.deadline.saturating_duration_since(Instant::now()));
        let status = match timeout_at(self.deadline, send(request)).await {
            Ok(Ok(response)) => return Ok(response.into_inner()),
            Ok(Err(status)) if !is_expiry(&status) => status,
            _ => {
                let message = format!("{name} got no answer within {:?}", self.allowed);
                return Err(Fault::new(Code::TimedOut, message));
            }
        };
        // Only a status that tonic made of a broken connection has a source.
        if let Some(cause) = causes(&status).last() {
            return Err(Fault::new(Code::Unavailable, format!("{name} was cut off: {cause}")));
        }
        let text = self.confidences.redact(status.message());
        Err(Fault::new(code_of(&status), format!("{name} failed ({:?}): {text}", status.code())))
    }
}

/// Makes one call on an [`Exchange`]: `ask!(exchange, NodeClient::node_get_info, "NodeGetInfo", m)`.
macro_rules! ask {
    ($exchange:expr, $stub:ident::$method:ident, $name:literal, $message:expr) => {{
        let mut stub = $stub::new($exchange.channel())
            .max_decoding_message_size($crate::limits::MAX_ANSWER_BYTES);
        $exchange.ask($name, $message, |request| stub.$method(request)).await
    }};
}
pub(super) use ask;

/// For a call that undoes something, to which a missing volume is as good as success.
pub(super) fn done_if_gone<T>(outcome: Result<T, Fault>) -> Result<(), Fault> {
    match outcome {
        Err(fault) if fault.code != Code::NotFound => Err(fault),
        _ => Ok(()),
    }
}

async fn connect(socket: &Path) -> io::Result<Channel> {
    let mut stream = Some(TokioIo::new(socket::connect(socket).await?));
    let only_once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::ConnectionReset)))
    });
    // This is only the `:authority`. Some servers reset a request that has a path there.
    let endpoint = Endpoint::from_static("http://localhost");
    endpoint.connect_with_connector(only_once).await.map_err(io::Error::other)
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&cause| cause.source())
}

/// At either end, tonic reports that `grpc-timeout` has run out as CANCELLED.
fn is_expiry(status: &Status) -> bool {
    status.code() == tonic::Code::Cancelled
        && status.message() == tonic::TimeoutExpired(()).to_string()
}

fn code_of(status: &Status) -> Code {
    use tonic::Code as Grpc;
    match status.code() {
        // This is tonic's refusal of an answer, so the call itself may have succeeded.
        Grpc::OutOfRange if status.message().contains("message length too large") => Code::Internal,
        Grpc::OutOfRange => Code::OutOfRange,
        Grpc::Cancelled | Grpc::DeadlineExceeded => Code::TimedOut,
        Grpc::Unavailable => Code::Unavailable,
        Grpc::Aborted => Code::Aborted,
        Grpc::NotFound => Code::NotFound,
        Grpc::FailedPrecondition => Code::FailedPrecondition,
        Grpc::ResourceExhausted => Code::Exhausted,
        Grpc::InvalidArgument => Code::Invalid,
        Grpc::AlreadyExists => Code::AlreadyExists,
        Grpc::PermissionDenied | Grpc::Unauthenticated => Code::Denied,
        Grpc::Unimplemented => Code::Unimplemented,
        Grpc::Ok | Grpc::Unknown | Grpc::Internal | Grpc::DataLoss => Code::Internal,
    }
}
