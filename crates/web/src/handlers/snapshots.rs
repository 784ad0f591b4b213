//! Snapshots of the cluster's whole state.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::Method;
use http::header::CONTENT_TYPE;
use server::Handle;

use crate::blocking;

use crate::error::{Error, Result};
use crate::request::Request;
use crate::workers::off_thread;

/// Enough for the largest over a link of 20 Mbit/s.
pub const TIMEOUT: Duration = Duration::from_mins(15);

pub fn is_restore(request: &Request) -> bool {
    request.head.uri.path() == "/v1/operator/snapshot" && request.head.method != Method::GET
}

pub async fn save(server: Handle, _: Request) -> Result<Response> {
    let state = server.state();
    let index = state.index();
    let file = off_thread(move || Ok(server.save(&state))).await?;
    Ok(blocking::stamp(([(CONTENT_TYPE, "application/octet-stream")], file).into_response(), index))
}

pub async fn restore(server: Handle, request: Request) -> Result<Response> {
    let reader = server.clone();
    let snapshot = off_thread(move || reader.verify(&request.body).map_err(Error::invalid)).await?;
    let reply = server.restore(snapshot).await.map_err(Error::unavailable)?;
    Ok(blocking::stamp(Response::default(), reply.index))
}
