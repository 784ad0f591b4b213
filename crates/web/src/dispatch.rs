//! The path that every request takes, from the guard to its handler.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use model::acl::Permissions;

use tokio::sync::Semaphore;

use crate::error::{Error, Result};
use crate::handlers::{self, exec, snapshots};
use crate::query::Query;
use crate::request::Request;
use crate::routes::{self, Handler, OnServer};
use crate::venue::{self, Venue};
use crate::workers::{in_turn, off_thread};
use crate::{Agent, access, blocking, guard};

/// Room for the largest job along with the text that it was parsed from, escaped as a JSON string.
const MAX_BODY_BYTES: usize = 8 << 20;
/// Enough for the largest body over a link of 1 Mbit/s.
const BODY_TIMEOUT: Duration = Duration::from_secs(90);

/// A job file can take 10 s and some 200 MB to evaluate. A few at a time leave memory for the
/// tasks, and workers for every other request.
static EVALUATORS: Semaphore = Semaphore::const_new(2);

pub async fn dispatch(State(agent): State<Arc<Agent>>, request: http::Request<Body>) -> Response {
    let mut response = answer(agent, request).await.into_response();
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers
        .insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
    response
}

async fn answer(agent: Arc<Agent>, request: http::Request<Body>) -> Result<Response> {
    let (head, body) = request.into_parts();
    // No browser reaches a task's socket.
    let is_from_task = head.extensions.get::<access::task_api::FromTask>().is_some();
    if !is_from_task {
        guard::check(&head, &agent.about)?;
    }
    let (handler, need, subject) = routes::find(&head.method, head.uri.path())?;
    let query = Query::parse(head.uri.query().unwrap_or_default())?;
    let region = &agent.about.region;
    // Nomad's client says `global` to a node when it was told no region.
    if let Some(other) = query.text("region").filter(|asked| asked != region && *asked != "global")
    {
        return Err(Error::parameter("region", format!("this is {region:?}, not {other:?}")));
    }
    let pretty = query.switch("pretty")?;
    let mut request = Request {
        agent: agent.clone(),
        head,
        subject,
        query,
        body: Bytes::new(),
        pretty,
        need,
        permissions: Permissions::default(),
        owner: None,
    };
    if is_from_task {
        access::task_api::authenticate(&request).await?;
    }
    let (limit, patience) = if snapshots::is_restore(&request) {
        // Only a sender who may restore gets this much of the agent's memory.
        access::judge_here(&mut request).await?;
        (server::snapshot::MAX_BYTES, snapshots::TIMEOUT)
    } else {
        (MAX_BODY_BYTES, BODY_TIMEOUT)
    };
    let too_slow = |_| Error::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
    request.body =
        tokio::time::timeout(patience, read_body(body, limit)).await.map_err(too_slow)??;
    // A server judges its own routes, and `exec` a token that is yet to come over the websocket.
    if !matches!(handler, Handler::Server(_)) && !exec::awaits_token(&request)? {
        access::judge_here(&mut request).await?;
    }

    match handler {
        Handler::Agent(handler) => off_thread(move || handler(&request)).await,
        Handler::Evaluator(handler) => in_turn(&EVALUATORS, move || handler(&request)).await,
        Handler::Host(handler) | Handler::Node(handler) => handler(request).await,
        Handler::Server(handler) => match venue::find(&request, handler).await? {
            Venue::Here(server) => {
                Ok(venue::stamp_contact(&server, run(handler, &server, request).await?))
            }
            Venue::Elsewhere(response) => Ok(response),
        },
    }
}

async fn read_body(body: Body, limit: usize) -> Result<Bytes> {
    let too_large = || {
        let message = format!("the body is over the limit of {} MiB", limit >> 20);
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut pieces, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = pieces.next().await {
        let piece =
            piece.map_err(|error| Error::invalid(format!("cannot read the body: {error}")))?;
        if whole.len() + piece.len() > limit {
            return Err(too_large());
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}

async fn run(handler: OnServer, server: &server::Handle, mut request: Request) -> Result<Response> {
    access::judge(&server.state(), &mut request)?;
    match handler {
        OnServer::Read(changed, show) => {
            let (state, index) = blocking::wait(server, &request, changed).await?;
            // The token may have been revoked during the wait, or the object have come to be.
            access::judge(&state, &mut request)?;
            let response = off_thread(move || show(&state, &request)).await.into_response();
            Ok(blocking::stamp(response, index))
        }
        OnServer::Compute(compute) => {
            let (server, index) = (server.clone(), server.state().index());
            Ok(blocking::stamp(off_thread(move || compute(&server, &request)).await?, index))
        }
        OnServer::Stream(handler) => handler(server.clone(), request),
        OnServer::Async(handler) => handler(server.clone(), request).await,
        OnServer::Write(decide, acknowledge) => {
            let (order, request) = request.off_thread(decide).await?;
            let mut reply = handlers::apply(server, order.command).await?;
            reply.warnings.extend(order.warnings);
            Ok(blocking::stamp(acknowledge(&reply, &request)?, reply.index))
        }
    }
}
