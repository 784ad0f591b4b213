//! Judges a request's token against what its route needs.
//!
//! A request starts with no permissions, and is given its token's here. A handler that finds a
//! namespace in a body, or lists across namespaces, goes on to check those permissions itself.

pub mod job;
mod need;
mod remote;
pub mod task_api;
pub mod volume;

use std::time::Duration;

use axum::response::Response;
use model::NamespaceName;
use model::acl::{Access, NamespaceCapability, Permissions};
use serde::{Deserialize, Serialize};
use server::{Handle, State};

pub use self::need::{Need, Owner};
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{Agent, Cluster};

/// On a request that was forwarded by an agent with ACLs, which counts on the server to judge it.
pub const EXPECTS_ACLS: &str = "x-tentpeg-expects-acls";

/// An agent's `acl` block, and what it has lately been told of tokens.
pub struct Acl {
    enabled: bool,
    cache: remote::Cache,
}

impl Acl {
    pub fn new(enabled: bool, token_ttl: Duration) -> Self {
        Self { enabled, cache: remote::Cache::new(token_ttl) }
    }
}

impl Agent {
    pub(crate) fn has_acls(&self) -> bool {
        self.acl.enabled || self.cluster.server().is_some_and(Handle::has_acls)
    }
}

/// All that it takes to judge one request.
#[derive(Clone, Serialize, Deserialize)]
struct Standing {
    access: Access,
    owner: Option<Owner>,
}

/// The namespaces that a list is to show.
#[derive(Clone)]
pub struct Scope {
    asked: Option<NamespaceName>,
    permissions: Permissions,
    capability: NamespaceCapability,
}

impl Scope {
    /// Those that the request asks for, and in which it has the capability.
    pub fn of(request: &Request, capability: NamespaceCapability) -> Self {
        Self { asked: request.namespaces(), permissions: request.permissions.clone(), capability }
    }

    pub fn holds(&self, namespace: &NamespaceName) -> bool {
        self.asked.as_ref().is_none_or(|asked| asked == namespace)
            && self.permissions.in_namespace(namespace, self.capability)
    }
}

pub fn require(is_allowed: bool) -> Result<()> {
    if is_allowed { Ok(()) } else { Err(Error::denied()) }
}

/// Judges a request by the state that it is to be answered from.
pub fn judge(state: &State, request: &mut Request) -> Result<()> {
    if !request.need.looks_at_token() {
        return Ok(());
    }
    let standing = match request.agent.has_acls() {
        true => {
            let (access, owner) = (access(state, request)?, request.need.owner(state, request));
            Some(Standing { access, owner })
        }
        false if request.head.headers.contains_key(EXPECTS_ACLS) => return Err(servers_lack_acls()),
        false => None,
    };
    conclude(request, standing)
}

/// Judges a request that this agent answers itself, wherever the state is.
pub async fn judge_here(request: &mut Request) -> Result<()> {
    if !request.need.looks_at_token() {
        return Ok(());
    }
    let agent = request.agent.clone();
    // A follower's copy may lack a new token, or still have one that was revoked.
    match (&agent.cluster, agent.cluster.remote().filter(|_| agent.has_acls())) {
        (Cluster::Local(server), None) => judge(&server.state(), request)?,
        (Cluster::Remote(client), _) | (_, Some(client)) => {
            let standing = remote::standing(client, request).await?;
            conclude(request, standing)?;
        }
    }
    // A node may still have an allocation that the server has forgotten, and whose it was.
    let is_unowned = request.need.allocation(request).is_some() && request.owner.is_none();
    if is_unowned && !request.permissions.is_management() {
        return Err(Error::not_found("alloc"));
    }
    Ok(())
}

/// Answers another agent's question about a token: its [`Standing`], or null with ACLs off.
pub fn standing(server: &Handle, request: &Request) -> Result<Response> {
    if !request.agent.has_acls() {
        return request.json(&());
    }
    let state = server.state();
    let access = access(&state, request)?;
    let owner = request.query.parsed("alloc")?.and_then(|id| Owner::of_allocation(&state, id));
    require(owner.as_ref().is_none_or(|it| access.permissions.sees_namespace(&it.namespace)))?;
    request.json(&Standing { access, owner })
}

/// Only an agent with a server has a state to judge by.
pub fn access(state: &State, request: &Request) -> Result<Access> {
    let server = request.agent.cluster.server().ok_or_else(Error::denied)?;
    Ok(server.access(state, request.secret())?)
}

fn servers_lack_acls() -> Error {
    Error::denied_for("this agent has ACLs enabled, and its servers do not")
}

/// There is no `standing` with ACLs off.
fn conclude(request: &mut Request, standing: Option<Standing>) -> Result<()> {
    (request.permissions, request.owner) = match standing {
        Some(Standing { access, owner }) => (access.permissions, owner),
        None => (Permissions::Management, None),
    };
    require(request.need.is_met(request))
}
