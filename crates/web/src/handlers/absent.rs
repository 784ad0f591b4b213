//! Routes of features that Tentpeg lacks. No job can use them, so none of their objects exist.

use axum::response::Response;
use http::StatusCode;
use model::Index;
use server::State;

use crate::error::{Error, Result};
use crate::request::Request;

pub fn never_changed(_: &State, _: &Request) -> Result<Index> {
    Ok(Index::default())
}

pub fn empty_list(_: &State, request: &Request) -> Result<Response> {
    request.json(&[(); 0])
}

/// For paths that would otherwise be read as the id of a job.
pub fn unsupported(request: &Request) -> Result<Response> {
    let (method, path) = (&request.head.method, request.head.uri.path());
    Err(Error::new(
        StatusCode::NOT_IMPLEMENTED,
        format!("Tentpeg does not support {method} {path}"),
    ))
}
