//! Allocations, as the server knows them.

use std::sync::Arc;

use api::{AllocStopResponse, AllocationListStub, view};
use axum::response::Response;
use model::acl::NamespaceCapability::ReadJob;
use model::{AllocId, Allocation, Index, Job};
use server::{Command, Kind, Reply, State};

use super::{Order, eval_id};
use crate::access::Scope;
use crate::error::{Error, Result};
use crate::listing::{self, OnNode};
use crate::request::Request;

type Allocs<'a> = Box<dyn Iterator<Item = &'a Arc<Allocation>> + 'a>;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Allocations))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let alloc = state.allocation(request.id()?);
    Ok(alloc.map_or(state.changed(Kind::Allocations), |alloc| alloc.stamps.modify_index))
}

pub fn matching<'a>(
    state: &'a State,
    scope: Scope,
    prefix: &str,
) -> impl Iterator<Item = &'a Arc<Allocation>> {
    let allocs =
        listing::ids_with::<AllocId>(prefix).into_iter().flat_map(|ids| state.allocations(ids));
    allocs.filter(move |alloc| scope.holds(&alloc.slot.job.namespace))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let (scope, node) = (Scope::of(request, ReadJob), OnNode::of(request));
    let allocs: Allocs = match node.as_ref().and_then(OnNode::whole) {
        Some(node) => {
            let ids = listing::ids_with::<AllocId>(request.prefix());
            Box::new(state.node_allocations(node).filter(move |it| {
                scope.holds(&it.slot.job.namespace)
                    && ids.as_ref().is_some_and(|ids| ids.contains(&it.id))
            }))
        }
        None => {
            let is_there =
                move |it: &&Arc<Allocation>| node.as_ref().is_none_or(|asked| asked.holds(it.node));
            Box::new(matching(state, scope, request.prefix()).filter(is_there))
        }
    };
    stubs(state, request, allocs)
}

pub fn of_job(state: &State, request: &Request) -> Result<Response> {
    let key = request.job_key()?;
    let all = request.query.flag("all")?;
    let first = state.job(&key).filter(|_| !all).map(|view| view.job.create_index);
    let allocs = state.job_allocations(&key).filter(move |it| Some(it.job_index) >= first);
    stubs(state, request, Box::new(allocs))
}

pub fn of_evaluation(state: &State, request: &Request) -> Result<Response> {
    let id = request.id()?;
    let allocs = state.evaluation(id).into_iter().flat_map(|eval| state.job_allocations(&eval.job));
    stubs(state, request, Box::new(allocs.filter(move |alloc| alloc.eval == id)))
}

/// Unlike the other lists, it holds whole allocations.
pub fn of_node(state: &State, request: &Request) -> Result<Response> {
    let allocs = state.node_allocations(request.id()?);
    respond(state, request, allocs.filter(|alloc| may_read(request, alloc)), view::allocation)
}

pub fn may_read(request: &Request, alloc: &Allocation) -> bool {
    request.may(&alloc.slot.job.namespace, ReadJob)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let (alloc, job) = find(state, request)?;
    request.json(&view::allocation(alloc, job))
}

pub fn stop(request: &Request) -> Result<Order> {
    let skip_shutdown_delay = request.query.flag("no_shutdown_delay")?;
    Ok(Command::StopAllocation { alloc: request.id()?, skip_shutdown_delay }.into())
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    request.json(&AllocStopResponse { eval_id: eval_id(reply), index: reply.index.0 })
}

pub fn stub(state: &State, id: AllocId) -> Option<AllocationListStub> {
    let (alloc, job) = with_job(state, state.allocation(id)?)?;
    Some(view::allocation_stub(alloc, job))
}

fn find<'a>(state: &'a State, request: &Request) -> Result<(&'a Allocation, &'a Job)> {
    let found = state.allocation(request.id()?).and_then(|alloc| with_job(state, alloc));
    found.ok_or_else(|| Error::not_found("alloc"))
}

fn with_job<'a>(state: &'a State, alloc: &'a Allocation) -> Option<(&'a Allocation, &'a Job)> {
    Some((alloc, state.version(alloc.job_index)?))
}

pub fn stubs<'a>(state: &'a State, request: &Request, allocs: Allocs<'a>) -> Result<Response> {
    let resources = request.query.flag("resources")?;
    let task_states = request.query.flag_or("task_states", true)?;
    let is_wanted = narrowing(request);
    respond(state, request, allocs.filter(|alloc| is_wanted(alloc)), |alloc, job| {
        let stub = view::allocation_stub(alloc, job);
        AllocationListStub {
            allocated_resources: resources.then(|| view::allocated_resources(alloc, job)),
            task_states: if task_states { stub.task_states } else { Default::default() },
            ..stub
        }
    })
}

/// A `filter` can say the same, but has to build each allocation whole, with its job.
fn narrowing(request: &Request) -> impl Fn(&Allocation) -> bool {
    let status = request.query.text("status");
    let search = request.query.text("search").map(str::to_lowercase);
    let ids = search.as_deref().and_then(listing::ids_with::<AllocId>);
    move |alloc| {
        let is_found = |text: &str| {
            ids.as_ref().is_some_and(|ids| ids.contains(&alloc.id))
                || alloc.slot.to_string().to_lowercase().contains(text)
        };
        status.is_none_or(|status| alloc.client_status().name() == status)
            && search.as_deref().is_none_or(is_found)
    }
}

fn respond<'a, Entry: serde::Serialize>(
    state: &'a State,
    request: &Request,
    allocs: impl Iterator<Item = &'a Arc<Allocation>>,
    entry: impl Fn(&Allocation, &Job) -> Entry,
) -> Result<Response> {
    let items = allocs
        .filter_map(|alloc| Some(((alloc.stamps.create_index, alloc.id), with_job(state, alloc)?)));
    let whole = |(alloc, job)| view::allocation(alloc, job);
    listing::respond(request, items, whole, |(alloc, job)| entry(alloc, job))
}
