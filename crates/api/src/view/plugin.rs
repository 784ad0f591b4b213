//! Storage plugins, from what each node has said of them.

use model::{Feature, Node, NodePlugin, NodeStatus, PluginFacts, PluginId, PluginInstance};

use super::volume::topology;
use super::{id, time};
use crate::{CsiControllerInfo, CsiInfo, CsiNodeInfo, CsiPlugin, CsiPluginListStub};

/// Without its `allocations`. Each of `nodes` comes once.
pub fn plugin(id: &PluginId, nodes: &[&Node]) -> CsiPlugin {
    let halves = |half: fn(&PluginId, &NodePlugin, &Node) -> Option<CsiInfo>| {
        let entry =
            |node: &&Node| Some((node.info.id.to_string(), half(id, node.plugins.get(id)?, node)?));
        nodes.iter().filter_map(entry).collect()
    };
    CsiPlugin {
        controllers: halves(controller_half),
        nodes: halves(node_half),
        ..plugin_totals(id, nodes)
    }
}

/// Without its `controllers` and `nodes` either, which is all that a volume shows of its plugin.
/// Every instance that a node has reported is expected.
pub fn plugin_totals(id: &PluginId, nodes: &[&Node]) -> CsiPlugin {
    let served = || nodes.iter().filter_map(|node| Some((*node, node.plugins.get(id)?)));
    // Each instance's facts, and whether it is healthy.
    let side = |half: fn(&NodePlugin) -> Option<&PluginInstance>| {
        Vec::from_iter(served().filter_map(|(node, plugin)| {
            half(plugin).map(|it| (it.facts.as_deref(), trouble(it, node).is_none()))
        }))
    };
    let (controllers, on_nodes) = (side(|it| it.controller.as_ref()), side(|it| it.node.as_ref()));
    let healthy = |side: &[(_, bool)]| side.iter().filter(|(_, is_healthy)| *is_healthy).count();
    let probed = || {
        let all = controllers.iter().chain(&on_nodes);
        all.filter_map(|(facts, is_healthy)| Some(((*facts)?, *is_healthy)))
    };
    let speaker = probed().max_by_key(|(it, is_healthy)| (*is_healthy, !it.provider.is_empty()));
    let stamps = || served().map(|(node, _)| node.stamps);
    CsiPlugin {
        id: id.to_string(),
        provider: super::id(speaker.map(|(facts, _)| &facts.provider)),
        version: super::id(speaker.map(|(facts, _)| &facts.version)),
        controller_required: !controllers.is_empty()
            || probed().any(|(facts, _)| facts.has(Feature::Controller)),
        controllers_healthy: healthy(&controllers),
        controllers_expected: controllers.len(),
        nodes_healthy: healthy(&on_nodes),
        nodes_expected: on_nodes.len(),
        create_index: stamps().map(|it| it.create_index.0).min().unwrap_or(0),
        modify_index: stamps().map(|it| it.modify_index.0).max().unwrap_or(0),
        ..CsiPlugin::default()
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
    let (facts, trouble) = (instance.facts.as_deref(), trouble(instance, node));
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

fn trouble<'a>(instance: &'a PluginInstance, node: &Node) -> Option<&'a str> {
    match (node.status, &instance.trouble, &instance.facts) {
        (NodeStatus::Down, ..) => Some("its node is down"),
        (_, Some(trouble), _) => Some(trouble),
        (_, None, None) => Some("it has not answered a probe yet"),
        (_, None, Some(_)) => None,
    }
}
