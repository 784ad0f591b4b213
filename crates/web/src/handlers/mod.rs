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
pub mod external;
pub mod files;
pub mod jobs;
pub mod launches;
pub mod maintenance;
pub mod nodes;
pub mod operations;
pub mod plugins;
pub mod pools;
pub mod profiles;
pub mod provision;
pub mod releases;
pub mod scaling;
pub mod search;
pub mod services;
pub mod snapshots;
pub mod submit;
pub mod tenancy;
pub mod variables;
pub mod versions;
pub mod volumes;
pub mod why;

use axum::response::Response;
use server::{Command, Reply};

use crate::error::Result;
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

/// Acknowledges a write with an empty body.
pub fn done(_: &Reply, _: &Request) -> Result<Response> {
    Ok(Response::default())
}

fn eval_id(reply: &Reply) -> String {
    reply.eval.map(|eval| eval.to_string()).unwrap_or_default()
}
