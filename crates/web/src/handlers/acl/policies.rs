//! ACL policies. A client token may read its own, and anyone the anonymous one.

use std::sync::Arc;

use api::view;
use axum::response::Response;
use jobspec::Source;
use model::acl::{Policy, Token};
use server::{AclCommand, State};

use super::{caller, change, done, is_management};
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn list(state: &State, request: &Request) -> Result<Response> {
    match caller(state, request)? {
        token if is_management(token) => respond(request, state.acl_policies().collect()),
        token => respond(request, policies_of(state, token)),
    }
}

/// As the list, but only for a token.
pub fn own(state: &State, request: &Request) -> Result<Response> {
    caller(state, request)?.ok_or_else(Error::denied)?;
    list(state, request)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let (token, name) = (caller(state, request)?, request.subject.as_str());
    let is_own = || policies_of(state, token).iter().any(|policy| policy.name.as_str() == name);
    if !(is_management(token) || name == Policy::ANONYMOUS || is_own()) {
        return Err(Error::denied());
    }
    let policy = state.acl_policy(name).ok_or_else(|| Error::not_found("ACL policy"))?;
    request.json(&view::acl_policy(policy))
}

pub async fn put(server: server::Handle, request: Request) -> Result<Response> {
    change(server, request, |request| Ok((admit(request)?, ())), done).await
}

pub async fn delete(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |it: &Request| Ok((AclCommand::DeletePolicy(it.subject.as_str().into()), ()));
    change(server, request, decide, done).await
}

fn admit(request: &Request) -> Result<AclCommand> {
    let body: api::AclPolicy = request.decode()?;
    if !api::decode::is_empty(&body.job_acl) {
        return Err(Error::unsupported("JobACL"));
    }
    let name = request.agreed("Name", &body.name)?.into();
    let source = body.rules.unwrap_or_default();
    let rules = jobspec::parse_policy(Source::new("Rules", &*source)).map_err(Error::invalid)?;
    Ok(AclCommand::PutPolicy { name, description: body.description, source, rules })
}

fn policies_of<'a>(state: &'a State, token: Option<&'a Token>) -> Vec<&'a Arc<Policy>> {
    match token {
        Some(token) => state.acl_policies_of(token).collect(),
        None => state.acl_policy(Policy::ANONYMOUS).into_iter().collect(),
    }
}

fn respond(request: &Request, policies: Vec<&Arc<Policy>>) -> Result<Response> {
    let matching = policies.into_iter().filter(|policy| policy.name.starts_with(request.prefix()));
    let items = matching.map(|policy| (policy.name.to_string(), &**policy));
    listing::respond(request, items, view::acl_policy, view::acl_policy_stub)
}
