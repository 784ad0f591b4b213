//! The service catalog, and the results of checks.

use api::{CheckResults, ServiceList, ServiceStub, view};
use axum::response::Response;
use model::call::{self, Output};
use model::inquiry::ServiceSummary;
use model::{AllocId, Index, ServiceInstance};
use server::{Command, Kind, State};

use super::Order;
use crate::error::{Error, Result};
use crate::listing::{self, Filter};
use crate::relay;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Services))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    Ok(state.service_changed(&request.namespace()?, &request.subject))
}

/// As in Nomad, it ignores `prefix`, and leaves out a namespace that has no service.
pub fn list(state: &State, request: &Request) -> Result<Response> {
    let asked = request.namespaces();
    let namespaces = state.namespaces().map(|namespace| &namespace.name).filter(|name| {
        asked.as_ref().is_none_or(|asked| asked == *name)
            && request.permissions.reads_services(name)
    });
    let lists = namespaces.map(|namespace| ServiceList {
        namespace: namespace.to_string(),
        services: state.service_names(namespace).map(|name| stub(state, namespace, name)).collect(),
    });
    request.json(&lists.filter(|list| !list.services.is_empty()).collect::<Vec<_>>())
}

fn stub(state: &State, namespace: &str, name: &str) -> ServiceStub {
    let ServiceSummary { name, tags } = state.service_summary(namespace, name);
    ServiceStub { service_name: name, tags }
}

/// Load balancers read this and know nothing of checks, so by default it has only what may get traffic.
pub fn read(state: &State, request: &Request) -> Result<Response> {
    let mut instances = state.service_instances(&request.namespace()?, &request.subject);
    let all = request.query.flag("all")?;
    instances.retain(|instance| all || instance.health.is_serving());
    if let Some(choice) = request.query.text("choose") {
        instances = chosen(request, instances, choice)?;
    }
    respond(request, &instances)
}

/// The choice is among those that pass the filter.
fn chosen(
    request: &Request,
    among: Vec<ServiceInstance>,
    choice: &str,
) -> Result<Vec<ServiceInstance>> {
    let parsed = choice.split_once('|').and_then(|(count, key)| Some((count.parse().ok()?, key)));
    let (count, key) = parsed
        .filter(|(_, key)| !key.is_empty())
        .ok_or_else(|| Error::parameter("choose", "must be in the form '<number>|<key>'"))?;
    let (filter, mut passing) = (Filter::of(request)?, Vec::new());
    for instance in among {
        if filter.passes(|| view::service_registration(&instance))? {
            passing.push(instance);
        }
    }
    Ok(ServiceInstance::choose(passing, count, key))
}

pub fn of_job(state: &State, request: &Request) -> Result<Response> {
    let key = request.job_key()?;
    state.job(&key).ok_or_else(|| Error::not_found("job"))?;
    let instances = state.job_allocations(&key).flat_map(|alloc| state.allocation_services(alloc));
    respond(request, &instances.collect::<Vec<_>>())
}

pub fn of_allocation(state: &State, request: &Request) -> Result<Response> {
    let alloc = state.allocation(request.id()?).ok_or_else(|| Error::not_found("alloc"))?;
    respond(request, &state.allocation_services(alloc))
}

fn respond(request: &Request, instances: &[ServiceInstance]) -> Result<Response> {
    let items = instances.iter().map(|instance| (crate::paging::escaped(&instance.id), instance));
    listing::respond(request, items, view::service_registration, view::service_registration)
}

/// Its subject is `NAME/ID`.
pub fn delete(request: &Request) -> Result<Order> {
    let both = request.subject.split_once('/');
    let (name, id) = both.ok_or_else(|| Error::invalid("give the instance's ID after the name"))?;
    let (name, id) = (name.to_owned(), id.to_owned());
    Ok(Command::DelistService { namespace: request.namespace()?, name, id }.into())
}

pub async fn checks(request: Request) -> Result<Response> {
    let alloc = request.id()?;
    if request.agent.cluster.known(|state| has_checks(state, alloc)) == Some(false) {
        return request.json(&CheckResults::new());
    }
    match relay::ask(&request, alloc, call::Request::Checks { alloc }).await? {
        Output::Checks(reports) => request.json(&view::check_results(reports)),
        _ => Err(Error::unexpected_answer()),
    }
}

/// Without any, there is no need of its node, which may be away.
fn has_checks(state: &State, id: AllocId) -> Option<bool> {
    let alloc = state.allocation(id)?;
    let group = state.version(alloc.job_index)?.spec.group(&alloc.slot.group)?;
    Some(alloc.is_wanted() && group.all_services().any(|(_, service)| !service.checks.is_empty()))
}
