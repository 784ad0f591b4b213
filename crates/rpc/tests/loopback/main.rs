//! Both ends of the RPC, over loopback.

#![cfg(test)]

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use model::call::{Data, Failure, FailureKind, Input, Output, Request};
use model::protocol::{FromNode, NodeMessage, ServerMessage, ToNode};
use model::{NodeId, SessionId};
use rpc::{Body, Call, Caller, Link, LinkEvent, Peer, Session};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tower::ServiceExt;

const NODE: NodeId = NodeId::from_u128(1);
const SESSION: SessionId = SessionId::from_u128(2);

/// Answers every message as a heartbeat, and sends every call to the node that connected last.
#[derive(Clone, Default)]
struct Switchboard(watch::Sender<Option<Peer>>);

impl rpc::Handler for Switchboard {
    async fn session(&self, mut session: Session) {
        self.0.send_replace(Some(session.peer().clone()));
        while let Some(FromNode { session: id, .. }) = session.receive().await {
            let message = ServerMessage::Alive { assignments: 0, epoch: model::Epoch(1) };
            session.peer().send(ToNode { session: id, message });
        }
    }

    fn call(&self, _: NodeId, request: Request, _: Option<&str>) -> Caller {
        let (caller, call) = Call::new(request);
        let peer = self.0.borrow().clone().unwrap();
        tokio::spawn(async move { peer.call(call).await });
        caller
    }
}

/// Describes the request, and then keeps the body open.
async fn describe(request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let text = Bytes::from(format!("{} {} {body:?}", head.method, head.uri));
    let frames = stream::iter([Ok::<_, Infallible>(Frame::data(text))]).chain(stream::pending());
    let response = http::Response::builder().status(418).header("echo", &head.headers["token"]);
    Ok(response.body(Body::new(StreamBody::new(frames))).unwrap())
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.unwrap()
}

struct Pair {
    address: SocketAddr,
    switchboard: Switchboard,
    server: JoinHandle<()>,
    link: Link,
}

impl Pair {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let switchboard = Switchboard::default();
        let api = tower::service_fn(describe);
        let server = tokio::spawn(rpc::serve(listener, switchboard.clone(), api));
        let link = rpc::connect(vec!["not an address".into(), address.to_string()]);
        let mut pair = Self { address, switchboard, server, link };
        assert!(matches!(pair.event().await, LinkEvent::Connected));
        pair.heartbeat().await;
        pair
    }

    async fn event(&mut self) -> LinkEvent {
        soon(self.link.events.recv()).await.unwrap()
    }

    async fn heartbeat(&mut self) {
        let message = NodeMessage::Heartbeat;
        self.link.sender.send(FromNode { node: NODE, session: SESSION, message });
        assert!(matches!(self.event().await, LinkEvent::Message(ToNode { session: SESSION, .. })));
    }

    /// A call from the node to itself through the server, which crosses both kinds of stream.
    async fn call(&mut self) -> (Caller, Call) {
        let caller = self.link.client.call(NODE, Request::HostUsage, None);
        let LinkEvent::Call(call) = self.event().await else { panic!("expected a call") };
        assert_eq!(call.request, Request::HostUsage);
        (caller, call)
    }

    async fn stop_server(&mut self) {
        self.server.abort();
        (&mut self.server).await.unwrap_err();
        assert!(matches!(self.event().await, LinkEvent::Disconnected));
    }
}

/// Sends until the far end stops taking. A pause only decides how full the streams are by then.
async fn fill<T>(sender: &mpsc::Sender<T>, make: fn(Data) -> T) {
    for _ in 0..1000 {
        let message = make(Data(vec![0; 32 << 10]));
        if sender.send_timeout(message, Duration::from_millis(200)).await.is_err() {
            return;
        }
    }
    panic!("there is no back-pressure");
}

#[tokio::test]
async fn a_call_carries_input_and_output_in_order_and_ends_cleanly() {
    let mut pair = Pair::start().await;
    let (Caller { input, mut output }, mut call) = pair.call().await;
    tokio::spawn(async move {
        for byte in 0..100 {
            input.send(Input::Stdin(Data(vec![byte]))).await.unwrap();
        }
    });
    tokio::spawn(async move {
        while let Some(Input::Stdin(data)) = call.input.recv().await {
            call.output.send(Output::Stdout(data)).await.unwrap();
        }
        call.output.send(Output::Done).await.unwrap();
    });
    for byte in 0..100 {
        assert_eq!(soon(output.recv()).await, Some(Output::Stdout(Data(vec![byte]))));
    }
    assert_eq!(soon(output.recv()).await, Some(Output::Done));
    assert_eq!(soon(output.recv()).await, None);
}

#[tokio::test]
async fn a_stalled_call_delays_nothing_else_and_can_be_hung_up() {
    let mut pair = Pair::start().await;
    let (stalled, call) = pair.call().await;
    tokio::join!(fill(&call.output, Output::Stdout), fill(&stalled.input, Input::Stdin));

    pair.heartbeat().await;
    let (mut other, other_call) = pair.call().await;
    other_call.output.send(Output::Done).await.unwrap();
    assert_eq!(soon(other.output.recv()).await, Some(Output::Done));

    drop(stalled);
    soon(call.output.closed()).await;
}

#[tokio::test]
async fn a_lost_server_fails_the_call_and_the_node_dials_again() {
    let mut pair = Pair::start().await;
    let (mut caller, call) = pair.call().await;
    pair.stop_server().await;
    let last = soon(caller.output.recv()).await;
    assert!(matches!(last, Some(Output::Failed(Failure { kind: FailureKind::Unavailable, .. }))));
    soon(call.output.closed()).await;

    let listener = TcpListener::bind(pair.address).await.unwrap();
    tokio::spawn(rpc::serve(listener, pair.switchboard.clone(), tower::service_fn(describe)));
    assert!(matches!(pair.event().await, LinkEvent::Connected));
    pair.heartbeat().await;
}

#[tokio::test]
async fn a_lost_node_fails_the_call() {
    let mut pair = Pair::start().await;
    let mut caller = rpc::Handler::call(&pair.switchboard, NODE, Request::HostUsage, None);
    let _call = pair.event().await;
    drop(pair.link);
    let last = soon(caller.output.recv()).await;
    assert!(matches!(last, Some(Output::Failed(Failure { kind: FailureKind::Unavailable, .. }))));
}

#[tokio::test]
async fn a_forwarded_response_streams_and_does_not_end_cleanly_when_cut_off() {
    let mut pair = Pair::start().await;
    let request = http::Request::put("/v1/jobs?a=b").header("token", "t").body("text".into());
    let response = soon(pair.link.client.forward(request.unwrap())).await;
    assert_eq!(response.status(), 418);
    assert_eq!(response.headers()["echo"], "t");
    let mut body = response.into_body().into_data_stream();
    assert_eq!(soon(body.next()).await.unwrap().unwrap(), r#"PUT /v1/jobs?a=b b"text""#);
    pair.stop_server().await;
    assert!(soon(body.next()).await.unwrap().is_err());
}

#[tokio::test]
async fn a_request_that_a_web_page_could_make_is_refused() {
    let pair = Pair::start().await;
    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{}", pair.address));
    let channel = endpoint.unwrap().connect().await.unwrap();
    let post = || http::Request::post("/tentpeg.v1.Cluster/Session");
    let grpc = || post().header("content-type", "application/grpc");
    for (request, status) in [
        (grpc(), StatusCode::OK),
        (grpc().header("origin", "null"), StatusCode::FORBIDDEN),
        (post().header("content-type", "text/plain"), StatusCode::UNSUPPORTED_MEDIA_TYPE),
    ] {
        let response = channel.clone().oneshot(request.body(Body::empty()).unwrap());
        assert_eq!(soon(response).await.unwrap().status(), status);
    }
}
