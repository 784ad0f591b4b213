//! How an agent that has no server of its own reaches the cluster.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::Full;
use model::NodeId;
use model::call::Request;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::link::Stub;
use crate::wire::Question;
use crate::{Body, Call, Caller, call, forward, relay};

/// Longer than the longest pause between tries to connect, so a server that is up is reached.
const CONNECTION_WAIT: Duration = Duration::from_secs(5);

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
        let exchange = async {
            let parts = self.stub().await?.forward(forward::pack_request(&request)).await?;
            forward::unpack_response(parts.into_inner()).await
        };
        exchange.await.unwrap_or_else(|status| {
            let mut response = Response::new(Body::new(Full::from(no_server(&status))));
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            let plain = header::HeaderValue::from_static("text/plain; charset=utf-8");
            response.headers_mut().insert(header::CONTENT_TYPE, plain);
            response
        })
    }

    /// Calls any node, through the server.
    pub fn call(&self, node: NodeId, request: Request) -> Caller {
        let (caller, mut call) = Call::new(request);
        let client = self.clone();
        tokio::spawn(async move {
            if let Err(status) = client.ask(node, &mut call).await {
                call.unavailable(no_server(&status)).await;
            }
        });
        caller
    }

    async fn ask(&self, node: NodeId, call: &mut Call) -> Result<(), Status> {
        let mut stub = self.stub().await?;
        if call.output.is_closed() {
            return Ok(());
        }
        let (questions, outgoing) = mpsc::channel(call::QUEUE);
        let _ = questions.try_send(Question::Open { node, request: call.request.clone() });
        let answers = stub.ask(ReceiverStream::new(outgoing)).await?.into_inner();
        let asked = relay::ask(call, questions, answers).await;
        asked.map_err(|relay::CutOff| Status::unavailable("the connection broke"))
    }

    async fn stub(&self) -> Result<Stub, Status> {
        let mut connection = self.connection.clone();
        let connected = timeout(CONNECTION_WAIT, connection.wait_for(Option::is_some)).await;
        let stub = connected.ok().and_then(|connected| connected.ok()?.clone());
        stub.ok_or_else(|| Status::unavailable("this agent is not connected to one"))
    }
}

fn no_server(status: &Status) -> String {
    format!("no answer from a server: {}", status.message())
}
