//! The server's listener, and its gRPC methods.

use std::convert::Infallible;
use std::error::Error;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use model::{NodeId, call::Request};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::{Response, Status, Streaming};
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};
use transport::Listener;

use crate::incoming::connections;
use crate::session::{Line, Ringing};
use crate::wire::cluster_server::{Cluster, ClusterServer};
use crate::wire::{
    self, Answer, ApiRequest, ApiResponse, Findings, FromNode, Interest, Order, Question,
};
use crate::{
    Body, Caller, Council, Inquiries, Peer, Session, call, council, forward, inquiries, relay,
};

/// What a server does with its nodes.
pub trait Handler: Clone + Send + Sync + 'static {
    /// Attends to a node that has connected. The session ends when this returns.
    fn session(&self, session: Session) -> impl Future<Output = ()> + Send;

    /// Calls a node on behalf of another agent, if the token with this secret allows it.
    fn call(&self, node: NodeId, request: Request, secret: Option<&str>) -> Caller;

    /// Answers a node's inquiries. The stream ends when this returns.
    fn inquiries(&self, _: Inquiries) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// For one of several servers, which is handed sessions only while it leads.
    fn council(&self) -> Option<watch::Receiver<Council>> {
        None
    }
}

/// Serves nodes, and has `api` answer the HTTP requests that they forward. Dropping the future
/// closes the listener and breaks off every stream.
pub async fn serve<Api, ApiBody>(listener: impl Into<Listener>, handler: impl Handler, api: Api)
where
    Api: Service<http::Request<Body>, Response = http::Response<ApiBody>, Error = Infallible>,
    Api: Clone + Send + Sync + 'static,
    Api::Future: Send,
    ApiBody: http_body::Body<Data = Bytes> + Send + 'static,
    ApiBody::Error: Into<Box<dyn Error + Send + Sync>>,
{
    let stopped = CancellationToken::new();
    let _stop_on_drop = stopped.clone().drop_guard();
    let api = BoxCloneSyncService::new(api.map_response(|response| response.map(Body::new)));
    let methods = Methods { handler, api, ringing: Ringing::default(), stopped: stopped.clone() };
    let grpc = ClusterServer::new(methods)
        .max_decoding_message_size(wire::MAX_MESSAGE_BYTES)
        .max_encoding_message_size(wire::MAX_MESSAGE_BYTES);
    let guarded = tower::service_fn(move |request: http::Request<Body>| {
        let grpc = grpc.clone();
        async move {
            let Some(status) = refusal(request.headers()) else {
                return grpc.oneshot(request).await.map(|response| response.map(shed_buffers));
            };
            let mut response = http::Response::new(Body::empty());
            *response.status_mut() = status;
            Ok(response)
        }
    });
    let served = Server::builder()
        .initial_stream_window_size(wire::STREAM_WINDOW_BYTES)
        .initial_connection_window_size(wire::CONNECTION_WINDOW_BYTES)
        .max_concurrent_streams(wire::MAX_STREAMS)
        .http2_keepalive_interval(Some(wire::PING_AFTER))
        .http2_keepalive_timeout(Some(wire::PING_TIMEOUT))
        .serve_with_incoming_shutdown(guarded, connections(listener.into()), stopped.cancelled());
    if let Err(error) = served.await {
        tracing::error!(%error, "stopped serving nodes");
    }
}

/// tonic reuses a stream's buffer, however large it has grown, unless a frame still refers to it. So
/// this holds each frame until the next. Otherwise the room of a node's first assignment, which has
/// all of its allocations and their jobs, would be kept for as long as its session lasts.
fn shed_buffers(body: Body) -> Body {
    let mut last = None;
    Body::new(body.map_frame(move |frame| {
        drop(std::mem::replace(&mut last, frame.data_ref().cloned()));
        frame
    }))
}

/// Keeps out web pages, which could otherwise reach a listener on loopback.
fn refusal(headers: &HeaderMap) -> Option<StatusCode> {
    let content_type = headers.get(header::CONTENT_TYPE).map(header::HeaderValue::as_bytes);
    if headers.contains_key(header::ORIGIN) {
        Some(StatusCode::FORBIDDEN)
    } else if !matches!(content_type, Some(b"application/grpc" | b"application/grpc+json")) {
        Some(StatusCode::UNSUPPORTED_MEDIA_TYPE)
    } else {
        None
    }
}

struct Methods<H> {
    handler: H,
    api: BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible>,
    ringing: Ringing,
    stopped: CancellationToken,
}

type Replies<T> = BoxStream<'static, Result<T, Status>>;
type Opening<T> = tonic::Request<Streaming<T>>;

#[tonic::async_trait]
impl<H: Handler> Cluster for Methods<H> {
    type SessionStream = Replies<Order>;
    type AnswerStream = Replies<Question>;
    type AskStream = Replies<Answer>;
    type InquireStream = Replies<Findings>;
    type ForwardStream = Replies<ApiResponse>;

    async fn session(&self, call: Opening<FromNode>) -> Result<Response<Replies<Order>>, Status> {
        let (orders, outgoing) = mpsc::channel(wire::SESSION_QUEUE);
        let ended = self.stopped.child_token();
        let peer = Peer { orders, ringing: self.ringing.clone(), ended: ended.clone() };
        let session = Session::new(call.into_inner(), peer);
        let (council, mut response) = (self.handler.council(), replies(outgoing, ended));
        if council.is_some() {
            response.metadata_mut().insert(council::ELECTED_HEADER, 1.into());
        }
        tokio::spawn(council::preside(self.handler.clone(), council, session));
        Ok(response)
    }

    async fn answer(&self, call: Opening<Answer>) -> Result<Response<Replies<Question>>, Status> {
        let mut answers = call.into_inner();
        let Some(Answer::Open { id }) = answers.message().await? else {
            return Err(Status::invalid_argument("an answer must begin with its call's id"));
        };
        let (questions, outgoing) = mpsc::channel(call::QUEUE);
        self.ringing.pick_up(id, Line { questions, answers });
        Ok(replies(outgoing, self.stopped.clone()))
    }

    async fn ask(&self, call: Opening<Question>) -> Result<Response<Replies<Answer>>, Status> {
        let mut questions = call.into_inner();
        let Some(Question::Open { node, request, token }) = questions.message().await? else {
            return Err(Status::invalid_argument("a call must begin with its request"));
        };
        let (answers, outgoing) = mpsc::channel(call::QUEUE);
        let secret = token.map(|token| String::from_utf8_lossy(&token.0).into_owned());
        let caller = self.handler.call(node, request, secret.as_deref());
        tokio::spawn(relay::answer(caller, questions, answers));
        Ok(replies(outgoing, self.stopped.clone()))
    }

    async fn inquire(
        &self,
        call: Opening<Interest>,
    ) -> Result<Response<Replies<Findings>>, Status> {
        let (findings, outgoing) = mpsc::channel(inquiries::QUEUE);
        let (handler, interests) = (self.handler.clone(), call.into_inner());
        tokio::spawn(async move { handler.inquiries(Inquiries { interests, findings }).await });
        Ok(replies(outgoing, self.stopped.clone()))
    }

    async fn forward(
        &self,
        call: tonic::Request<ApiRequest>,
    ) -> Result<Response<Replies<ApiResponse>>, Status> {
        let stopping = || Status::unavailable("the server is stopping");
        let response = self.api.clone().oneshot(forward::unpack_request(call.into_inner())?);
        let Ok(response) = self.stopped.run_until_cancelled(response).await.ok_or_else(stopping)?;
        // A body that is broken off must not look whole.
        let state = (forward::pack_response(response), self.stopped.clone());
        let parts = stream::try_unfold(state, move |(mut parts, stopped)| async move {
            let part = stopped.run_until_cancelled(parts.next()).await.ok_or_else(stopping)?;
            Ok(part.transpose()?.map(|part| (part, (parts, stopped))))
        });
        Ok(Response::new(parts.boxed()))
    }
}

fn replies<T: Send + 'static>(
    outgoing: mpsc::Receiver<T>,
    ended: CancellationToken,
) -> Response<Replies<T>> {
    Response::new(ReceiverStream::new(outgoing).map(Ok).take_until(ended.cancelled_owned()).boxed())
}
