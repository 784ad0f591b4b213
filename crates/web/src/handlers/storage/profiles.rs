//! The set of storage profiles.

use std::sync::Arc;

use api::{ProfileStatus, ProfilesApplied, view};
use axum::response::Response;
use http::StatusCode;
use model::{Index, Profile};
use server::{Command, Handle, Kind, Reply, State};

use crate::error::{Error, Result};
use crate::handlers::Order;
use crate::request::Request;

pub fn changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Profiles))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let watch = server(request)?.profile_watch();
    let source = match &watch {
        _ if !state.has_applied_profiles() => "built-in",
        None => "api",
        Some(watch) if watch.has_applied => "uri",
        Some(_) => "stored",
    };
    let status = ProfileStatus {
        source: source.to_owned(),
        uri: watch.as_ref().map(|watch| watch.uri.to_string()),
        last_error: watch.and_then(|watch| watch.error),
        removed: state.vanished_profiles().map(|profile| profile.name.to_string()).collect(),
    };
    request.json(&view::profile_set(state.profiles().map(Arc::as_ref), status))
}

/// With a URI it is refused, as the next poll or restart would undo it.
pub fn apply(request: &Request) -> Result<Order> {
    let server = server(request)?;
    if let Some(watch) = server.profile_watch() {
        let message = format!(
            "the storage profiles come from {}: change them there, or remove storage_profiles \
             from the server's configuration",
            watch.uri
        );
        return Err(Error::new(StatusCode::CONFLICT, message));
    }
    let name = request.query.text("filename").unwrap_or("body").to_owned();
    let read = read_profiles(&server.state(), name, &request.body);
    let (profiles, warnings) = read.map_err(Error::invalid)?;
    Ok(Order { command: Command::ApplyProfiles(profiles), warnings })
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    let warnings = api::warnings_text(&reply.warnings);
    request.json(&ProfilesApplied { index: reply.index.0, warnings })
}

/// Reads a document of profiles as the API does. It is a [`server::ParseProfiles`].
pub fn read_profiles(
    state: &State,
    name: String,
    document: &[u8],
) -> Result<(Vec<Profile>, Vec<String>), String> {
    let stored = |name: &str| {
        let mut known = state.profiles().chain(state.vanished_profiles());
        known.find(|profile| profile.name.as_str() == name).map(Arc::as_ref)
    };
    let parsed = jobspec::parse_profiles(&jobspec::Source::new(name, document), stored);
    parsed.map(|it| (it.profiles, it.warnings)).map_err(|errors| errors.to_string())
}

fn server(request: &Request) -> Result<&Handle> {
    let server = request.agent.cluster.server();
    server.ok_or_else(|| Error::internal("this request should have been forwarded"))
}
