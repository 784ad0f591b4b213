//! Finds who can answer: this agent's node, another node, or a server elsewhere.

use axum::body::Body;
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use model::call::{self, Failure, FailureKind, Output};
use model::{AllocId, NodeId};
use rpc::Caller;

use crate::access::EXPECTS_ACLS;
use crate::error::{Error, Result};
use crate::request::{Request, TOKEN_HEADER};

/// What a node says of an allocation that it does not have.
const NOT_HERE: &str = "alloc not found";

/// The request as a server is to get it, to answer in this agent's place.
pub fn for_server(request: &Request) -> http::Request<Bytes> {
    let mut forwarded = http::Request::new(request.body.clone());
    *forwarded.method_mut() = request.head.method.clone();
    *forwarded.uri_mut() =
        request.head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    *forwarded.headers_mut() = credentials(&request.head.headers);
    if request.agent.has_acls() {
        forwarded.headers_mut().insert(EXPECTS_ACLS, HeaderValue::from_static("1"));
    }
    forwarded
}

/// The other headers describe the hop to this agent, whose guard has judged them.
fn credentials(headers: &HeaderMap) -> HeaderMap {
    let wanted = headers.iter().filter(|&(name, _)| {
        name == AUTHORIZATION || name == TOKEN_HEADER || name == api::SECRETS_HEADER
    });
    wanted.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Opens a stream from an allocation's node.
pub async fn open(request: &Request, alloc: AllocId, call: call::Request) -> Result<Caller> {
    match call_allocation(request, alloc, call).await? {
        (Output::Opened, caller) => Ok(caller),
        _ => Err(Error::unexpected_answer()),
    }
}

/// Asks an allocation's node a question that has one answer.
pub async fn ask(request: &Request, alloc: AllocId, call: call::Request) -> Result<Output> {
    Ok(call_allocation(request, alloc, call).await?.0)
}

/// Asks the node that the `node_id` parameter names, or else this agent's own.
pub async fn ask_node(request: &Request, call: call::Request) -> Result<Output> {
    let agent = &request.agent;
    let caller = match (request.query.parsed::<NodeId>("node_id")?, &agent.node) {
        (None, None) => {
            return Err(Error::parameter("node_id", "is required: this agent has no node"));
        }
        (None, Some(own)) => own.call(call),
        (Some(node), Some(own)) if node == own.id() => own.call(call),
        (Some(node), _) => {
            if agent.cluster.known(|state| state.node(node).map(drop)).is_none() {
                let client = agent.cluster.remote().ok_or_else(|| Error::not_found("node"))?;
                match look_up(client, request, &format!("node/{node}")).await {
                    // Not every call needs the right to read its node.
                    Err(error) if error.status != StatusCode::FORBIDDEN => return Err(error),
                    _ => {}
                }
            }
            agent.cluster.call(node, call, request.secret())
        }
    };
    Ok(first_output(caller).await?.0)
}

/// This agent's node is asked first, so that its own allocations need no server.
async fn call_allocation(
    request: &Request,
    alloc: AllocId,
    call: call::Request,
) -> Result<(Output, Caller)> {
    if let Some(own) = &request.agent.node {
        match first_output(own.call(call.clone())).await {
            Err(Failure { kind: FailureKind::NotFound, message }) if message == NOT_HERE => {}
            answer => return Ok(answer?),
        }
    }
    let node = node_of(request, alloc).await?;
    Ok(first_output(request.agent.cluster.call(node, call, request.secret())).await?)
}

pub async fn first_output(mut caller: Caller) -> Result<(Output, Caller), Failure> {
    match caller.output.recv().await {
        None => Err(Failure::new(FailureKind::Unavailable, "the node hung up without an answer")),
        Some(Output::Failed(failure)) => Err(failure),
        Some(output) => Ok((output, caller)),
    }
}

async fn node_of(request: &Request, alloc: AllocId) -> Result<NodeId> {
    #[derive(serde::Deserialize)]
    struct Placed {
        #[serde(rename = "NodeID")]
        node: NodeId,
    }
    if let Some(node) = request.owner.as_ref().and_then(|owner| owner.node) {
        return Ok(node);
    }
    let cluster = &request.agent.cluster;
    if let Some(node) = cluster.known(|state| state.allocation(alloc).map(|alloc| alloc.node)) {
        return Ok(node);
    }
    let client = cluster.remote().ok_or_else(|| Error::not_found("alloc"))?;
    let body = look_up(client, request, &format!("allocation/{alloc}")).await?;
    Ok(serde_json::from_slice::<Placed>(&body).map_err(Error::internal)?.node)
}

/// Reads an object from a server, on behalf of whoever sent `request`.
pub async fn look_up(client: &rpc::Client, request: &Request, path: &str) -> Result<Bytes> {
    let question = http::Request::get(format!("/v1/{path}")).body(Bytes::new());
    let mut question = question.map_err(Error::internal)?;
    *question.headers_mut() = credentials(&request.head.headers);
    let (head, body) = client.forward(question).await.into_parts();
    let body = axum::body::to_bytes(Body::new(body), rpc::MAX_MESSAGE_BYTES).await;
    let body = body.map_err(Error::unavailable)?;
    if head.status.is_success() {
        Ok(body)
    } else {
        Err(Error::new(head.status, String::from_utf8_lossy(&body)))
    }
}
