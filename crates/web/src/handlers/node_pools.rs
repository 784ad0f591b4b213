//! Namespaces and node pools.

use api::view;
use axum::response::Response;
use http::StatusCode;
use model::acl::{NamespaceCapability, PoolCapability};
use model::{Index, NodePool};
use serde_json::Value;
use server::{Command, JobStatus, JobView, Kind, State};

use super::Order;
use crate::access::require;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{Cluster, listing};

pub fn namespaces_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Namespaces))
}

pub fn namespace_changed(state: &State, request: &Request) -> Result<Index> {
    require(request.permissions.sees_namespace(&request.subject))?;
    let namespace = state.namespace(&request.subject);
    Ok(namespace.map_or(state.changed(Kind::Namespaces), |found| found.stamps.modify_index))
}

pub fn namespaces(state: &State, request: &Request) -> Result<Response> {
    let matching = state.namespaces().filter(|it| it.name.starts_with(request.prefix()));
    let matching = matching.filter(|it| request.permissions.sees_namespace(&it.name));
    let items = matching.map(|namespace| (namespace.name.to_string(), &**namespace));
    listing::respond(request, items, view::namespace, view::namespace)
}

pub fn namespace(state: &State, request: &Request) -> Result<Response> {
    require(request.permissions.sees_namespace(&request.subject))?;
    let namespace = state.namespace(&request.subject);
    request.json(&view::namespace(namespace.ok_or_else(|| Error::not_found("Namespace"))?))
}

pub fn put_namespace(request: &Request) -> Result<Order> {
    let body: api::Namespace = request.decode()?;
    refuse_if_set("Quota", &Value::String(body.quota))?;
    refuse_if_set("Capabilities", &body.capabilities)?;
    refuse_if_set("NodePoolConfiguration", &body.node_pool_configuration)?;
    refuse_if_set("VaultConfiguration", &body.vault_configuration)?;
    refuse_if_set("ConsulConfiguration", &body.consul_configuration)?;
    let name = request.agreed("Name", &body.name)?.into();
    Ok(Command::PutNamespace { name, description: body.description, meta: body.meta }.into())
}

pub fn delete_namespace(request: &Request) -> Result<Order> {
    Ok(Command::DeleteNamespace { name: request.subject.as_str().into() }.into())
}

pub fn pools_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::NodePools))
}

pub fn pool_changed(state: &State, request: &Request) -> Result<Index> {
    let pool = state.node_pool(&request.subject);
    Ok(pool.map_or(state.changed(Kind::NodePools), |found| found.stamps.modify_index))
}

pub fn pools(state: &State, request: &Request) -> Result<Response> {
    let matching = state.node_pools().filter(|pool| pool.name.starts_with(request.prefix()));
    let may = &request.permissions;
    let matching = matching.filter(|pool| may.in_node_pool(&pool.name, PoolCapability::Read));
    let items = matching.map(|pool| (pool.name.to_string(), &**pool));
    listing::respond(request, items, view::node_pool, view::node_pool)
}

pub fn pool(state: &State, request: &Request) -> Result<Response> {
    request.json(&view::node_pool(find_pool(state, request)?))
}

pub fn find_pool<'a>(state: &'a State, request: &Request) -> Result<&'a NodePool> {
    Ok(state.node_pool(&request.subject).ok_or_else(|| Error::not_found("node pool"))?)
}

pub fn put_pool(request: &Request) -> Result<Order> {
    let body: api::NodePool = request.decode()?;
    refuse_if_set("SchedulerConfiguration", &body.scheduler_configuration)?;
    let name = request.agreed("Name", &body.name)?;
    require(request.permissions.in_node_pool(name, PoolCapability::Write))?;
    let name = name.into();
    Ok(Command::PutNodePool { name, description: body.description, meta: body.meta }.into())
}

pub fn delete_pool(request: &Request) -> Result<Order> {
    // The server's own refusal would name the job.
    if let Cluster::Local(server) = &request.agent.cluster
        && server.state().jobs(..).any(|found| is_unseen_user(found, request))
    {
        let message = format!("node pool {:?} is in use by a job", request.subject);
        return Err(Error::new(StatusCode::CONFLICT, message));
    }
    Ok(Command::DeleteNodePool { name: request.subject.as_str().into() }.into())
}

fn is_unseen_user(found: JobView<'_>, request: &Request) -> bool {
    let spec = &found.job.spec;
    spec.node_pool.as_str() == request.subject
        && !request.may(&spec.key.namespace, NamespaceCapability::ListJobs)
        && found.status() != JobStatus::Dead
}

fn refuse_if_set(field: &str, value: &Value) -> Result<()> {
    if api::decode::is_empty(value) { Ok(()) } else { Err(Error::unsupported(field)) }
}
