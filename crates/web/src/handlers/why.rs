//! Why something waits or has ended, from the server or from a node; an allocation's chain; and a
//! node's audit and last start.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use api::{AllocChain, AllocWhy, Why, view};
use axum::response::Response;
use http::StatusCode;
use model::acl::NamespaceCapability::CsiReadVolume;
use model::call::{self, Output};
use model::{Allocation, NodeStatus, VolumeKey};
use server::{Handle, State};

use super::allocations;
use super::storage::plugins;
use super::storage::volumes::{self, Type};
use crate::error::{Error, Result};
use crate::relay;
use crate::request::Request;

/// A node answers from memory, so one that takes this long is itself the thing that is stuck.
const NODE_PATIENCE: Duration = Duration::from_secs(5);

pub fn allocation(server: &Handle, request: &Request) -> Result<Response> {
    let state = server.state();
    let alloc = state.allocation(request.id()?).ok_or_else(|| Error::not_found("alloc"))?;
    let allocations = explain(&state, request, [alloc].into_iter());
    let (kind, id) = ("allocation".to_owned(), alloc.id.to_string());
    request.json(&Why { kind, id, allocations, ..Why::default() })
}

/// Leaves out the allocations that are history: ended, and replaced.
pub fn job(server: &Handle, request: &Request) -> Result<Response> {
    let (state, key) = (server.state(), request.job_key()?);
    let found = state.job(&key).ok_or_else(|| Error::not_found("job"))?;
    let current = state.job_allocations(&key).filter(|alloc| {
        alloc.holds_resources()
            || (alloc.next.is_none() && alloc.job_index >= found.job.create_index)
    });
    let blocked = found.blocked().map(Arc::as_ref);
    let with_allocations = request.query.flag_or("allocations", true)?;
    // The job's own reasons depend on whether it has any.
    let current = current.take(if with_allocations { usize::MAX } else { 1 });
    let mut why = view::why_job(found.job, blocked, explain(&state, request, current));
    why.allocations.retain(|_| with_allocations);
    if found.job.spec.launcher.is_some() && !found.job.stopped {
        let busy = state.busy_child(&key).map(|child| &**child.job);
        why.reasons = view::why_launcher(found.job, state.next_launch(&key), busy);
    }
    request.json(&why)
}

pub fn node(server: &Handle, request: &Request) -> Result<Response> {
    let (state, id) = (server.state(), request.id()?);
    let node = state.node(id).ok_or_else(|| Error::not_found("node"))?;
    let with_allocations = request.query.flag_or("allocations", true)?;
    let unended = state.node_allocations(id).filter(|it| with_allocations && it.holds_resources());
    let mut why = view::why_node(node, explain(&state, request, unended));
    let may_see = |volume: &VolumeKey| request.may(&volume.namespace, CsiReadVolume);
    why.reasons.extend(node.drain.and_then(|_| state.unreleased(node, may_see)));
    let unknown = state.unknown_work(id);
    why.reasons.extend(view::why_unknown(&unknown));
    why.reasons.extend(model::rejoin_advice(id, state.foreign(id), &unknown));
    request.json(&why)
}

pub fn csi_volume(server: &Handle, request: &Request) -> Result<Response> {
    volume(&server.state(), request, Type::Csi)
}

pub fn host_volume(server: &Handle, request: &Request) -> Result<Response> {
    volume(&server.state(), request, Type::Host)
}

fn volume(state: &State, request: &Request, r#type: Type) -> Result<Response> {
    let key = request.volume_key()?;
    let volume = r#type.find(state, &key)?;
    let holders = BTreeSet::from_iter(state.volume_claims(&key).map(|claim| claim.id.alloc));
    let holders =
        explain(state, request, holders.into_iter().filter_map(|id| state.allocation(id)));
    let plugin = plugins::totals(state, &volume.spec.plugin);
    let mut why = view::why_volume(volume, &plugin, &volumes::in_use(state, volume), holders);
    let kept_for = state.kept_for(&key).map(|alloc| alloc.id.short());
    why.reasons
        .extend(kept_for.map(|id| format!("it is kept for allocation {id}, which is on hold")));
    request.json(&why)
}

fn explain<'a>(
    state: &State,
    request: &Request,
    allocs: impl Iterator<Item = &'a Arc<Allocation>>,
) -> Vec<AllocWhy> {
    let explain = |alloc: &Arc<Allocation>| {
        let node = state.node(alloc.node).map(Arc::as_ref);
        let follow_up = alloc.follow_up.and_then(|eval| state.evaluation(eval));
        let mut why = view::why_allocation(alloc, node, follow_up.map(Arc::as_ref));
        why.reasons.extend(state.allocation_claims(alloc.id).filter_map(|claim| {
            Some(format!("volume {:?}: {}", claim.volume.id, state.claim_wait(claim)?))
        }));
        why.reasons.extend(state.turn_wait(alloc));
        why.reasons.extend(state.deployment_wait(alloc));
        why.reasons.extend(state.disconnect_waits(alloc, SystemTime::now().into()));
        why.reasons.extend(state.maintenance_waits(alloc));
        why
    };
    allocs.filter(|alloc| allocations::may_read(request, alloc)).map(explain).collect()
}

/// The server's links, and then the node's if it answers.
pub async fn chain(server: Handle, request: Request) -> Result<Response> {
    let (state, id) = (server.state(), request.id()?);
    let alloc = state.allocation(id).ok_or_else(|| Error::not_found("alloc"))?;
    let why = explain(&state, &request, [alloc].into_iter()).pop().ok_or_else(Error::denied)?;
    let mut links = state.chain(id);
    let is_ready = state.node(alloc.node).is_some_and(|node| node.status == NodeStatus::Ready);
    drop(state);
    let answer = match is_ready {
        true => promptly(relay::ask(&request, id, call::Request::Chain { alloc: id })).await,
        false => Err(Error::unavailable("its node is down")),
    };
    let (standing, node_error) = match answer {
        Ok(Output::Chain(chain)) => {
            links.extend(chain.links);
            (chain.standing, String::new())
        }
        Ok(_) => return Err(Error::unexpected_answer()),
        Err(error) if error.status == StatusCode::NOT_FOUND => {
            (String::new(), "its node has nothing of it".to_owned())
        }
        Err(error) => (String::new(), error.message),
    };
    let AllocWhy { id: alloc_id, node_id, node_name, reasons, .. } = why;
    let links = links.into_iter().map(view::chain_link).collect();
    request.json(&AllocChain { alloc_id, node_id, node_name, standing, node_error, reasons, links })
}

pub async fn start(request: Request) -> Result<Response> {
    let answer = promptly(relay::ask_node(&request, call::Request::Startup)).await?;
    let Output::Startup(mut startup) = answer else { return Err(Error::unexpected_answer()) };
    server::censor_startup(&mut startup, &request.permissions);
    request.json(&view::node_start(&startup))
}

async fn promptly(answer: impl Future<Output = Result<Output>>) -> Result<Output> {
    let answer = tokio::time::timeout(NODE_PATIENCE, answer).await;
    answer.map_err(|_| Error::unavailable("the node does not answer"))?
}

pub async fn on_node(request: Request) -> Result<Response> {
    let answer = promptly(relay::ask_node(&request, call::Request::Why)).await?;
    let Output::Explanation(mut explanation) = answer else {
        return Err(Error::unexpected_answer());
    };
    server::censor(&mut explanation, &request.permissions);
    request.json(&view::why_on_node(&explanation, request.agent.cluster.is_cut_off()))
}

pub async fn audit(request: Request) -> Result<Response> {
    match relay::ask_node(&request, call::Request::Audit).await? {
        Output::Holdings(holdings) => request.json(&view::audit(&holdings)),
        _ => Err(Error::unexpected_answer()),
    }
}
