//! Deployments.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::{
    DeploymentAllocHealthRequest, DeploymentPauseRequest, DeploymentPromoteRequest,
    DeploymentUpdateResponse, view,
};
use axum::response::Response;
use model::acl::NamespaceCapability::ReadJob;
use model::{Deployment, DeploymentId, Index};
use server::{Command, DeploymentOrder, Kind, Reply, State};

use super::{Order, allocations, eval_id};
use crate::access::Scope;
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Deployments))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let deployment = state.deployment(request.id()?);
    Ok(deployment.map_or(state.changed(Kind::Deployments), |it| it.stamps.modify_index))
}

/// Covers all else that belongs to the deployment's job.
pub fn job_changed(state: &State, request: &Request) -> Result<Index> {
    let deployment = state.deployment(request.id()?);
    Ok(deployment.map_or(state.changed(Kind::Deployments), |it| state.job_changed(&it.job)))
}

pub fn matching<'a>(
    state: &'a State,
    scope: Scope,
    prefix: &str,
) -> impl Iterator<Item = &'a Arc<Deployment>> {
    let ids = listing::ids_with::<DeploymentId>(prefix).into_iter();
    ids.flat_map(|ids| state.deployments(ids)).filter(move |it| scope.holds(&it.job.namespace))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let found = matching(state, Scope::of(request, ReadJob), request.prefix());
    let items = found.map(|it| ((it.stamps.create_index, it.id), &**it));
    listing::respond(request, items, |it| show(state, it), |it| show(state, it))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    request.json(&show(state, find(state, request)?))
}

/// Newest first.
pub fn of_job(state: &State, request: &Request) -> Result<Response> {
    let key = request.job_key()?;
    request.json(&Vec::from_iter(state.job_deployments(&key).map(|it| show(state, it))))
}

pub fn latest_of_job(state: &State, request: &Request) -> Result<Response> {
    request.json(&state.job_deployments(&request.job_key()?).next().map(|it| show(state, it)))
}

pub fn members(state: &State, request: &Request) -> Result<Response> {
    let deployment = find(state, request)?;
    let allocs = state.job_allocations(&deployment.job);
    let members =
        allocs.filter(|it| it.deployment.is_some_and(|member| member.id == deployment.id));
    allocations::stubs(state, request, Box::new(members))
}

pub fn fail(request: &Request) -> Result<Order> {
    order(request, "", DeploymentOrder::Fail)
}

pub fn pause(request: &Request) -> Result<Order> {
    let DeploymentPauseRequest { deployment_id, pause } = request.decode()?;
    let asked = if pause { DeploymentOrder::Pause } else { DeploymentOrder::Resume };
    order(request, &deployment_id, asked)
}

pub fn promote(request: &Request) -> Result<Order> {
    let DeploymentPromoteRequest { deployment_id, all, groups } = request.decode()?;
    if !all && groups.is_empty() {
        return Err(Error::invalid("set All, or name the Groups to promote"));
    }
    let groups = (!all).then(|| groups.into_iter().map(Into::into).collect());
    order(request, &deployment_id, DeploymentOrder::Promote(groups))
}

pub fn set_health(request: &Request) -> Result<Order> {
    let body: DeploymentAllocHealthRequest = request.decode()?;
    let healthy = body.healthy_allocation_ids.iter().map(|id| (id, true));
    let mut rulings = BTreeMap::new();
    for (id, is_healthy) in
        healthy.chain(body.unhealthy_allocation_ids.iter().map(|id| (id, false)))
    {
        if rulings.insert(id.parse().map_err(Error::invalid)?, is_healthy) == Some(!is_healthy) {
            return Err(Error::invalid(format!("allocation {id} is both healthy and unhealthy")));
        }
    }
    if rulings.is_empty() {
        return Err(Error::invalid("give HealthyAllocationIDs or UnhealthyAllocationIDs"));
    }
    order(request, &body.deployment_id, DeploymentOrder::SetHealth(rulings))
}

pub fn unblock(_: &Request) -> Result<Order> {
    Err(Error::invalid("only a multiregion deployment can be blocked, and a cluster is one region"))
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    request.json(&DeploymentUpdateResponse {
        eval_id: eval_id(reply),
        eval_create_index: reply.index.0,
        deployment_modify_index: reply.index.0,
        reverted_job_version: reply.reverted_to,
        index: reply.index.0,
    })
}

pub fn show(state: &State, deployment: &Deployment) -> api::Deployment {
    view::deployment(deployment, &state.canaries(deployment.id))
}

fn order(request: &Request, id_in_body: &str, order: DeploymentOrder) -> Result<Order> {
    request.agreed("DeploymentID", id_in_body)?;
    Ok(Command::Deployment { id: request.id()?, order }.into())
}

fn find<'a>(state: &'a State, request: &Request) -> Result<&'a Arc<Deployment>> {
    state.deployment(request.id()?).ok_or_else(|| Error::not_found("deployment"))
}
