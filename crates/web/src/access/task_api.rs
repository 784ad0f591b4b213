//! What a task sends over its socket needs a valid token, even with ACLs off and on an open route.

use axum::response::Response;
use http::StatusCode;
use server::Handle;

use crate::cluster::Leader;
use crate::error::{Error, Result};
use crate::relay;
use crate::request::Request;

/// Marks a request that came over a task's socket.
#[derive(Clone, Copy)]
pub struct FromTask;

pub async fn authenticate(request: &Request) -> Result<()> {
    if request.secret().is_none() {
        return Err(Error::new(StatusCode::UNAUTHORIZED, "Unauthorized"));
    }
    match request.agent.cluster.leader() {
        Leader::Here(server) => vouch(server, request).map(drop),
        Leader::Away(client) => relay::look_up(client, request, "agent/token").await.map(drop),
    }
}

/// Answers another agent's question whether a token is valid.
pub fn vouch(server: &Handle, request: &Request) -> Result<Response> {
    server.access(&server.state(), Some(request.secret().ok_or_else(Error::denied)?))?;
    Ok(Response::default())
}
