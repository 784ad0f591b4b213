//! What each route does, by subject.

pub mod absent;
pub mod acl;
pub mod agent;
pub mod allocations;
pub mod attention;
pub mod client;
pub mod deployments;
pub mod evaluations;
pub mod events;
pub mod exec;
pub mod files;
pub mod jobs;
pub mod maintenance;
pub mod namespaces;
pub mod node_pools;
pub mod nodes;
pub mod scheduler;
pub mod search;
pub mod services;
pub mod snapshots;
pub mod storage;
pub mod variables;
pub mod why;

use axum::response::Response;
use serde_json::Value;
use server::{Command, CommandError, Handle, Rejection, Reply};

use crate::error::{Error, Result};
use crate::request::Request;

/// What a write asks of the server, and what its sender should know besides.
pub struct Order {
    pub command: Command,
    pub warnings: Vec<String>,
}

impl From<Command> for Order {
    fn from(command: Command) -> Self {
        Self { command, warnings: Vec::new() }
    }
}

pub async fn apply(server: &Handle, command: Command) -> Result<Reply> {
    let is_stop = matches!(command, Command::StopJob { .. });
    match server.command(command).await {
        // So that a stop can be repeated, as in Nomad.
        Err(CommandError::Rejected(Rejection::JobNotFound { .. })) if is_stop => {
            Ok(Reply { index: server.state().index(), ..Reply::default() })
        }
        outcome => Ok(outcome?),
    }
}

/// Acknowledges a write with an empty body.
pub fn done(_: &Reply, _: &Request) -> Result<Response> {
    Ok(Response::default())
}

fn eval_id(reply: &Reply) -> String {
    api::view::id(reply.eval)
}

fn refuse_if_set(field: &str, value: &Value) -> Result<()> {
    if api::decode::is_empty(value) { Ok(()) } else { Err(Error::unsupported(field)) }
}
