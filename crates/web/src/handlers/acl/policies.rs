//! ACL policies. A client token may read its own, and anyone the anonymous one.

use std::sync::Arc;

use api::{JobAcl, view};
use axum::response::Response;
use jobspec::Source;
use model::acl::{Permissions, Policy, Token};
use model::{Index, Workloads};
use server::{AclCommand, Kind, State};

use super::{caller, change, done, is_management};
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{access, listing};

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    match attached(state, request) {
        Some(_) => Ok(state.changed(Kind::Acl)),
        None => super::changed(state, request),
    }
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    if let Some(policies) = attached(state, request) {
        return respond(request, policies);
    }
    match caller(state, request)? {
        token if is_management(token) => respond(request, state.acl_policies().collect()),
        token => respond(request, policies_of(state, token)),
    }
}

/// As the list, but only for a token.
pub fn own(state: &State, request: &Request) -> Result<Response> {
    if attached(state, request).is_none() {
        caller(state, request)?.ok_or_else(Error::denied)?;
    }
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
    let workloads = admit_workloads(body.job_acl.unwrap_or_default())?;
    let name = request.agreed("Name", &body.name)?.into();
    let source = body.rules.unwrap_or_default();
    let rules = jobspec::parse_policy(Source::new("Rules", &*source)).map_err(Error::invalid)?;
    Ok(AclCommand::PutPolicy { name, description: body.description, source, rules, workloads })
}

fn admit_workloads(JobAcl { namespace, job_id, group, task }: JobAcl) -> Result<Option<Workloads>> {
    fn given<T: From<String>>(name: String) -> Option<T> {
        (!name.is_empty()).then(|| name.into())
    }
    let parts = [("Namespace", &namespace), ("JobID", &job_id), ("Group", &group), ("Task", &task)];
    for ((outer, outer_name), (inner, inner_name)) in parts.iter().zip(&parts[1..]) {
        if outer_name.is_empty() && !inner_name.is_empty() {
            return Err(Error::invalid(format!("JobACL: {outer} must be set to set {inner}")));
        }
    }
    let (job, group, task) = (given(job_id), given(group), given(task));
    Ok(given(namespace).map(|namespace| Workloads { namespace, job, group, task }))
}

/// The policies attached to the task whose token the request has, if it has such a one.
fn attached<'a>(state: &'a State, request: &Request) -> Option<Vec<&'a Arc<Policy>>> {
    let access = access::access(state, request).ok().filter(|_| request.agent.has_acls())?;
    let Permissions::Workload(_, workload) = access.permissions else { return None };
    Some(state.acl_policies_on(&workload).collect())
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
