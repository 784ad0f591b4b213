//! Node pools.

use api::view;
use axum::response::Response;
use http::StatusCode;
use model::acl::{NamespaceCapability, PoolCapability};
use model::{Index, NodePool};

use server::{Command, JobStatus, JobView, Kind, State};

use super::{Order, refuse_if_set};
use crate::access::require;
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::NodePools))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let pool = state.node_pool(&request.subject);
    Ok(pool.map_or(state.changed(Kind::NodePools), |found| found.stamps.modify_index))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let matching = state.node_pools().filter(|pool| pool.name.starts_with(request.prefix()));
    let may = &request.permissions;
    let matching = matching.filter(|pool| may.in_node_pool(&pool.name, PoolCapability::Read));
    let items = matching.map(|pool| (pool.name.to_string(), &**pool));
    listing::respond(request, items, view::node_pool, view::node_pool)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    request.json(&view::node_pool(find(state, request)?))
}

pub fn find<'a>(state: &'a State, request: &Request) -> Result<&'a NodePool> {
    Ok(state.node_pool(&request.subject).ok_or_else(|| Error::not_found("node pool"))?)
}

pub fn put(request: &Request) -> Result<Order> {
    let body: api::NodePool = request.decode()?;
    refuse_if_set("SchedulerConfiguration", &body.scheduler_configuration)?;
    let name = request.agreed("Name", &body.name)?;
    require(request.permissions.in_node_pool(name, PoolCapability::Write))?;
    let name = name.into();
    Ok(Command::PutNodePool { name, description: body.description, meta: body.meta }.into())
}

pub fn delete(request: &Request) -> Result<Order> {
    // The server's own refusal would name the job.
    if let Some(server) = request.agent.cluster.server()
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
