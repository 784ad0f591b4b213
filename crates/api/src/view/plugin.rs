//! Storage plugins, from what each node has said of them.

use std::collections::BTreeMap;

use model::{Feature, Node, NodePlugin, NodeStatus, PluginFacts, PluginId, PluginInstance};

use super::volume::topology;
use super::{id, time};
use crate::{CsiControllerInfo, CsiInfo, CsiNodeInfo, CsiPlugin, CsiPluginListStub};

/// Without its `allocations`. Every instance that a node has reported is expected.
pub fn plugin<'a>(id: &PluginId, nodes: impl Iterator<Item = &'a Node>) -> CsiPlugin {
    let mut plugin = CsiPlugin { id: id.to_string(), ..CsiPlugin::default() };
    for (node, served) in nodes.filter_map(|node| Some((node, node.plugins.get(id)?))) {
        let entry = |info| (node.info.id.to_string(), info);
        plugin.controllers.extend(controller_half(id, served, node).map(entry));
        plugin.nodes.extend(node_half(id, served, node).map(entry));
        let (created, modified) = (node.stamps.create_index.0, node.stamps.modify_index.0);
        if plugin.create_index == 0 || created < plugin.create_index {
            plugin.create_index = created;
        }
        plugin.modify_index = plugin.modify_index.max(modified);
    }
    let halves = || plugin.controllers.values().chain(plugin.nodes.values());
    let speaker = halves().max_by_key(|info| (info.healthy, !info.provider.is_empty()));
    let healthy = |all: &BTreeMap<_, CsiInfo>| all.values().filter(|info| info.healthy).count();
    CsiPlugin {
        provider: speaker.map(|info| info.provider.clone()).unwrap_or_default(),
        version: speaker.map(|info| info.provider_version.clone()).unwrap_or_default(),
        controller_required: !plugin.controllers.is_empty()
            || halves().any(|info| info.requires_controller_plugin),
        controllers_healthy: healthy(&plugin.controllers),
        controllers_expected: plugin.controllers.len(),
        nodes_healthy: healthy(&plugin.nodes),
        nodes_expected: plugin.nodes.len(),
        ..plugin
    }
}

pub fn plugin_stub(plugin: &CsiPlugin) -> CsiPluginListStub {
    CsiPluginListStub {
        id: plugin.id.clone(),
        provider: plugin.provider.clone(),
        controller_required: plugin.controller_required,
        controllers_healthy: plugin.controllers_healthy,
        controllers_expected: plugin.controllers_expected,
        nodes_healthy: plugin.nodes_healthy,
        nodes_expected: plugin.nodes_expected,
        create_index: plugin.create_index,
        modify_index: plugin.modify_index,
    }
}

pub(super) fn controller_half(id: &PluginId, plugin: &NodePlugin, node: &Node) -> Option<CsiInfo> {
    let instance = plugin.controller.as_ref()?;
    let has = |feature| instance.facts.as_ref().is_some_and(|facts| facts.has(feature));
    let controller_info = Some(CsiControllerInfo {
        supports_create_delete: has(Feature::CreateDelete),
        supports_attach_detach: has(Feature::Attach),
        supports_list_volumes: has(Feature::ListVolumes),
        supports_get_capacity: has(Feature::GetCapacity),
        supports_create_delete_snapshot: has(Feature::Snapshot),
        supports_list_snapshots: has(Feature::ListSnapshots),
        supports_clone: has(Feature::Clone),
        supports_read_only_attach: has(Feature::AttachReadOnly),
        supports_expand: has(Feature::Expand),
        supports_list_volumes_attached_nodes: has(Feature::ListAttachedNodes),
        supports_condition: has(Feature::Condition),
        supports_get: has(Feature::GetVolume),
    });
    Some(CsiInfo { controller_info, ..info(id, instance, node) })
}

pub(super) fn node_half(id: &PluginId, plugin: &NodePlugin, node: &Node) -> Option<CsiInfo> {
    let instance = plugin.node.as_ref()?;
    let unknown = PluginFacts::default();
    let facts = instance.facts.as_deref().unwrap_or(&unknown);
    let limit = i64::try_from(facts.max_volumes).ok().filter(|limit| *limit != 0);
    let node_info = Some(CsiNodeInfo {
        id: facts.node_id.clone(),
        max_volumes: limit.unwrap_or(i64::MAX),
        accessible_topology: (!facts.topology.0.is_empty()).then(|| topology(&facts.topology)),
        requires_node_stage_volume: facts.has(Feature::Stage),
        supports_stats: facts.has(Feature::NodeStats),
        supports_expand: facts.has(Feature::NodeExpand),
        supports_condition: facts.has(Feature::NodeCondition),
    });
    Some(CsiInfo { node_info, ..info(id, instance, node) })
}

fn info(plugin: &PluginId, instance: &PluginInstance, node: &Node) -> CsiInfo {
    let facts = instance.facts.as_deref();
    let trouble = match (node.status, &instance.trouble, facts) {
        (NodeStatus::Down, ..) => Some("its node is down"),
        (_, Some(trouble), _) => Some(trouble.as_str()),
        (_, None, None) => Some("it has not answered a probe yet"),
        (_, None, Some(_)) => None,
    };
    CsiInfo {
        plugin_id: plugin.to_string(),
        alloc_id: id(instance.alloc),
        provider: id(facts.map(|facts| &facts.provider)),
        provider_version: id(facts.map(|facts| &facts.version)),
        healthy: trouble.is_none(),
        health_description: trouble.unwrap_or("healthy").into(),
        update_time: time(node.stamps.modified_at),
        requires_controller_plugin: facts.is_some_and(|facts| facts.has(Feature::Controller)),
        requires_topologies: facts.is_some_and(|facts| facts.has(Feature::Topology)),
        controller_info: None,
        node_info: None,
    }
}
