//! How an agent that has no server of its own reaches the cluster.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use model::NodeId;
use model::call::{Data, Request};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::link::Stub;
use crate::wire::Question;
use crate::{Body, Call, Caller, call, forward, relay};

/// Longer than the longest pause between tries to connect, so a server that is up is reached.
const CONNECTION_WAIT: Duration = Duration::from_secs(5);

/// How long an answer may still come from a server that the link has left.
const LAST_WORDS: Duration = Duration::from_millis(500);

const NOT_CONNECTED: &str = "this agent is not connected to one";

/// Why a forwarded request has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("no answer from a server: {NOT_CONNECTED}")]
    NotSent,
    /// The server may have acted on it.
    #[error("no answer from a server: {0}")]
    CutOff(String),
}

/// Shares the connection of the [`Link`](crate::Link) with which it was made.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) connection: watch::Receiver<Option<Stub>>,
}

impl Client {
    pub fn is_connected(&self) -> bool {
        self.connection.borrow().is_some()
    }

    /// Has the server's HTTP router answer `request`. With no server in reach, the answer is a 503.
    pub async fn forward(&self, request: http::Request<Bytes>) -> Response<Body> {
        self.try_forward(&request).await.unwrap_or_else(|unanswered| {
            let mut response = Response::new(Body::new(Full::from(unanswered.to_string())));
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            let plain = header::HeaderValue::from_static("text/plain; charset=utf-8");
            response.headers_mut().insert(header::CONTENT_TYPE, plain);
            response
        })
    }

    /// Gives up once the link leaves the server, which may be paused and never answer.
    pub async fn try_forward(
        &self,
        request: &http::Request<Bytes>,
    ) -> Result<Response<Body>, Unanswered> {
        let mut connection = self.connection.clone();
        let mut stub = connected(&mut connection).await.ok_or(Unanswered::NotSent)?;
        let exchange = async {
            let parts = stub.forward(forward::pack_request(request)).await?;
            forward::unpack_response(parts.into_inner()).await
        };
        // A leader that steps down ends the session first, and then says what became of a write.
        let left = async {
            let _ = connection.changed().await;
            sleep(LAST_WORDS).await;
        };
        tokio::select! {
            response = exchange => response.map_err(|it| Unanswered::CutOff(it.message().into())),
            () = left => Err(Unanswered::CutOff("the connection broke".into())),
        }
    }

    /// Calls any node, through the server, which judges the call by the token's secret.
    pub fn call(&self, node: NodeId, request: Request, secret: Option<&str>) -> Caller {
        let token = secret.map(|secret| Data(secret.into()));
        let (caller, mut call) = Call::new(request);
        let client = self.clone();
        tokio::spawn(async move {
            if let Err(status) = client.ask(node, token, &mut call).await {
                call.unavailable(no_server(&status)).await;
            }
        });
        caller
    }

    async fn ask(&self, node: NodeId, token: Option<Data>, call: &mut Call) -> Result<(), Status> {
        let stub = connected(&mut self.connection.clone()).await;
        let mut stub = stub.ok_or_else(|| Status::unavailable(NOT_CONNECTED))?;
        if call.output.is_closed() {
            return Ok(());
        }
        let (questions, outgoing) = mpsc::channel(call::QUEUE);
        let _ = questions.try_send(Question::Open { node, request: call.request.clone(), token });
        let answers = stub.ask(ReceiverStream::new(outgoing)).await?.into_inner();
        let asked = relay::ask(call, questions, answers).await;
        asked.map_err(|relay::CutOff| Status::unavailable("the connection broke"))
    }
}

async fn connected(connection: &mut watch::Receiver<Option<Stub>>) -> Option<Stub> {
    timeout(CONNECTION_WAIT, connection.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
}

fn no_server(status: &Status) -> String {
    format!("no answer from a server: {}", status.message())
}
