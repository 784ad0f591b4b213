//! Storage plugins, as their nodes last reported them.

use std::collections::{BTreeMap, BTreeSet};

use api::{CsiPlugin, view};
use axum::response::Response;
use model::{Index, Node, PluginId};
use server::{InstanceView, Kind, PluginView, State};

use crate::error::{Error, Result};
use crate::handlers::allocations;
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Plugins))
}

/// A plugin's answer shows its allocations too.
pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let instances = state.plugin(&request.subject).into_iter().flat_map(instances);
    let allocs = instances.filter_map(|it| state.allocation(it.instance.alloc?));
    Ok(allocs.map(|alloc| alloc.stamps.modify_index).fold(state.changed(Kind::Plugins), Index::max))
}

pub fn matching<'a>(state: &'a State, prefix: &str) -> impl Iterator<Item = PluginView<'a>> {
    state.plugins().filter(move |plugin| plugin.id.is_csi() && plugin.id.starts_with(prefix))
}

pub fn find<'a>(state: &'a State, id: &str) -> Result<PluginView<'a>> {
    state.plugin(id).filter(|plugin| plugin.id.is_csi()).ok_or_else(|| Error::not_found("plugin"))
}

/// Without its allocations. A plugin that no node has is shown with no instances.
pub fn summary(state: &State, id: &PluginId) -> CsiPlugin {
    view::plugin(id, &hosts(state, id))
}

/// Without its instances either.
pub fn totals(state: &State, id: &PluginId) -> CsiPlugin {
    view::plugin_totals(id, &hosts(state, id))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    // As in Nomad, there are none of any other type, or of none.
    let is_csi = request.query.text("type") == Some("csi");
    let plugins = matching(state, request.prefix()).filter(|_| is_csi);
    let items = plugins.map(|plugin| (plugin.id.to_string(), plugin.id));
    listing::respond(
        request,
        items,
        |id| summary(state, id),
        |id| view::plugin_stub(&totals(state, id)),
    )
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let plugin = find(state, &request.subject)?;
    let allocs: BTreeSet<_> = instances(plugin).filter_map(|it| it.instance.alloc).collect();
    let may_read =
        |id: &_| state.allocation(*id).is_some_and(|it| allocations::may_read(request, it));
    let allocations =
        allocs.into_iter().filter(may_read).filter_map(|id| allocations::stub(state, id)).collect();
    request.json(&CsiPlugin { allocations, ..summary(state, plugin.id) })
}

fn instances(plugin: PluginView<'_>) -> impl Iterator<Item = InstanceView<'_>> {
    plugin.controllers().chain(plugin.nodes())
}

fn hosts<'a>(state: &'a State, id: &PluginId) -> Vec<&'a Node> {
    let nodes = state.plugin(id).into_iter().flat_map(instances).map(|it| it.node);
    BTreeMap::from_iter(nodes.map(|node| (node.info.id, node))).into_values().collect()
}
