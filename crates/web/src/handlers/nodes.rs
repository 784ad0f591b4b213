//! Nodes, as the server knows them.

use std::sync::Arc;

use api::{Amounts, NodeRejoinRequest, view};
use axum::response::Response;
use model::{ClientStatus, Fate, Index, Node, NodeId, PoolName};
use server::{Command, Kind, Reply, State};

use super::{Order, node_pools};
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, request: &Request) -> Result<Index> {
    let kind = if request.query.flag("allocated")? { Kind::Allocations } else { Kind::Nodes };
    Ok(state.changed(Kind::Nodes).max(state.changed(kind)).max(state.host_volumes_changed()))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let node = state.node(request.id()?);
    // The work of another cluster's node changes apart from its record.
    let node = node.filter(|node| state.foreign(node.info.id).is_none());
    let own = node.map_or(state.changed(Kind::Nodes), |node| node.stamps.modify_index);
    Ok(own.max(state.host_volumes_changed()))
}

pub fn allocations_changed(state: &State, request: &Request) -> Result<Index> {
    Ok(state.node_allocations_changed(request.id()?))
}

pub fn matching<'a>(state: &'a State, prefix: &str) -> impl Iterator<Item = &'a Arc<Node>> {
    listing::ids_with::<NodeId>(prefix).into_iter().flat_map(|ids| state.nodes(ids))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    respond(state, request, matching(state, request.prefix()))
}

pub fn of_pool(state: &State, request: &Request) -> Result<Response> {
    let pool = &node_pools::find(state, request)?.name;
    let is_member = |node: &&Arc<Node>| pool.as_str() == PoolName::ALL || node.info.pool == *pool;
    respond(state, request, matching(state, request.prefix()).filter(is_member))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    request.json(&whole(state, state.node(request.id()?).ok_or_else(|| Error::not_found("node"))?))
}

pub fn purge(request: &Request) -> Result<Order> {
    Ok(Command::PurgeNode { node: request.id()? }.into())
}

pub fn fence(request: &Request) -> Result<Order> {
    Ok(Command::FenceNode { node: request.id()? }.into())
}

pub fn rejoin(request: &Request) -> Result<Order> {
    let NodeRejoinRequest { action, alloc_ids } = request.decode()?;
    let fate = [Fate::Keep, Fate::Stop].into_iter().find(|fate| fate.name() == action);
    let fate = fate.ok_or_else(|| Error::invalid(r#"Action must be "keep" or "stop""#))?;
    let only = alloc_ids.map(|ids| ids.iter().map(|id| id.parse()).collect()).transpose();
    let only =
        only.map_err(|error: model::InvalidId| Error::invalid(format!("AllocIDs: {error}")))?;
    Ok(Command::RejoinNode { node: request.id()?, fate, only }.into())
}

pub fn acknowledge(reply: &Reply, request: &Request) -> Result<Response> {
    let (eval_ids, index) = (reply.eval.iter().map(ToString::to_string).collect(), reply.index.0);
    request.json(&api::NodeUpdateResponse { eval_ids, node_modify_index: index, index })
}

pub fn whole(state: &State, node: &Node) -> api::Node {
    let id = node.info.id;
    let (foreign, unknown) = (state.foreign(id), state.unknown_work(id));
    api::Node {
        status: status(state, node),
        status_description: model::rejoin_advice(id, foreign, &unknown).unwrap_or_default(),
        foreign_cluster: foreign.map(|it| it.cluster.to_string()).unwrap_or_default(),
        unknown_allocs: view::unknown_allocs(&unknown),
        ..view::node(node, state.node_host_volumes(id).map(Arc::as_ref))
    }
}

/// Empty for one that has been purged.
pub fn name(state: &State, node: NodeId) -> String {
    state.node(node).map(|node| node.info.name.clone()).unwrap_or_default()
}

/// What allocations and unknown work hold there.
pub fn allocated(state: &State, node: NodeId) -> Amounts {
    let used = state.fleet().host(node).map(|host| host.used()).unwrap_or_default();
    Amounts { cpu: used.cpu_mhz, memory_mb: used.memory_mb, disk_mb: used.disk_mb }
}

fn status(state: &State, node: &Node) -> String {
    match node.info.id {
        id if state.foreign(id).is_some() => "foreign",
        id if state.is_disconnected(id) => "disconnected",
        _ => node.status.name(),
    }
    .into()
}

fn respond<'a>(
    state: &State,
    request: &Request,
    nodes: impl Iterator<Item = &'a Arc<Node>>,
) -> Result<Response> {
    let (resources, os) = (request.query.flag("resources")?, request.query.flag("os")?);
    let with_allocated = request.query.flag("allocated")?;
    let items = nodes.map(|node| (node.info.id.to_string(), &**node));
    listing::respond(
        request,
        items,
        |node| whole(state, node),
        |node| {
            let mut stub = view::node_stub(node, resources, os);
            let id = node.info.id;
            let advice = model::rejoin_advice(id, state.foreign(id), &state.unknown_work(id));
            stub.status = status(state, node);
            stub.status_description = advice.unwrap_or_default();
            if with_allocated {
                stub.allocated = Some(allocated(state, id));
                stub.allocations = state.fleet().host(id).map(|host| host.holders().count());
                let running = (state.fleet().host(id).into_iter())
                    .flat_map(|host| host.holders())
                    .filter_map(|alloc| state.allocation(alloc))
                    .filter(|it| it.client_status() == ClientStatus::Running);
                stub.running_allocations = Some(running.count());
            }
            stub
        },
    )
}
