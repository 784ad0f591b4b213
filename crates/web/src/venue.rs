//! Decides which server answers a request about the cluster, and takes the request there.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use http::{HeaderValue, Method, StatusCode};
use rpc::Unanswered;
use server::Handle;
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::request::Request;
use crate::routes::OnServer;
use crate::{Cluster, relay};

/// A server that does not lead sends back a request with this header, so none goes in circles.
const FORWARDED: &str = "x-tentpeg-forwarded";
/// Says that nothing was done, so that even a write may be sent again.
const NOT_THE_LEADER: StatusCode = StatusCode::MISDIRECTED_REQUEST;

/// It goes in one message, and in base64. Only a snapshot can be larger.
const MAX_FORWARDED_BYTES: usize = rpc::MAX_MESSAGE_BYTES / 2;

/// Outlasts an election.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Any server says what it knows of these, as they matter most when there is no leader.
const ABOUT_SERVERS: &[&str] = &["/v1/status/leader", "/v1/status/peers", "/v1/agent/members"];

pub enum Venue {
    Here(Handle),
    Elsewhere(Response),
}

pub async fn find(request: &Request, handler: OnServer) -> Result<Venue> {
    let cluster = &request.agent.cluster;
    let is_read = request.head.method == Method::GET || matches!(handler, OnServer::Compute(_));
    let needs_no_leader = ABOUT_SERVERS.contains(&request.head.uri.path());
    let may_be_stale =
        matches!(handler, OnServer::Read(..) | OnServer::Compute(_) | OnServer::Stream(_))
            && request.query.switch("stale")?;
    let mut deadline = None;
    loop {
        if let Cluster::Local(server) = cluster {
            let is_local = needs_no_leader || may_be_stale && server.state().cluster().is_some();
            // A write is fenced as it commits, but may be refused before that, from this server's
            // state. And one that a deposed leader has not tried can still go to its successor.
            if is_local || server.confirm().await.is_ok() {
                return Ok(Venue::Here(server.clone()));
            }
            if request.head.headers.contains_key(FORWARDED) {
                return Err(Error::new(NOT_THE_LEADER, "this server does not lead"));
            }
        }
        if request.body.len() > MAX_FORWARDED_BYTES {
            let most = MAX_FORWARDED_BYTES >> 20;
            let message = format!("a body over {most} MiB is not forwarded: send it to the leader");
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let client = cluster.link().ok_or_else(|| no_leader(cluster))?;
        match client.try_forward(&forwarded(request)).await {
            Ok(response) if response.status() == NOT_THE_LEADER => {}
            Ok(response) => return Ok(Venue::Elsewhere(response.map(Body::new))),
            Err(Unanswered::NotSent) => return Err(no_leader(cluster)),
            Err(Unanswered::CutOff(_)) if is_read => {}
            Err(cut_off) => {
                let message = format!("{cut_off}; the change may or may not have been made");
                return Err(Error::unavailable(message));
            }
        }
        if *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) < Instant::now() {
            return Err(no_leader(cluster));
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn forwarded(request: &Request) -> http::Request<bytes::Bytes> {
    let mut forwarded = relay::for_server(request);
    forwarded.headers_mut().insert(FORWARDED, HeaderValue::from_static("1"));
    forwarded
}

fn no_leader(cluster: &Cluster) -> Error {
    let Cluster::Local(server) = cluster else { return Error::unavailable(Unanswered::NotSent) };
    let problem = server.standing().and_then(|standing| standing.problem());
    Error::unavailable(problem.unwrap_or_else(|| "this server cannot reach the leader".to_owned()))
}

/// Corrects the headers that say how fresh the answer of one of several servers is.
pub fn stamp_contact(server: &Handle, mut response: Response) -> Response {
    let headers = response.headers_mut();
    if let Some(standing) = server.standing().filter(|_| headers.contains_key("x-nomad-index")) {
        let is_known = if standing.leader.is_some() { "true" } else { "false" };
        headers.insert("x-nomad-knownleader", HeaderValue::from_static(is_known));
        let silence = standing.leaderless_since.map_or(0, |since| since.elapsed().as_millis());
        headers.insert("x-nomad-lastcontact", u64::try_from(silence).unwrap_or(u64::MAX).into());
    }
    response
}
