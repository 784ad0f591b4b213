//! Each storage plugin, put together from what the nodes say of it.

use imbl::OrdSet;
use model::{
    Feature, Node, NodeId, NodePlugin, NodeStatus, PluginFacts, PluginId, PluginInstance,
    PluginRole, Volume,
};
use scheduler::{Counts, Sign};

use crate::state::State;

#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::state) struct PluginEntry {
    controllers: Side,
    nodes: Side,
}

/// The instances that serve as controllers, or those that serve their nodes.
#[derive(Debug, Clone, Default, PartialEq)]
struct Side {
    hosts: OrdSet<NodeId>,
    /// Those that have ever answered a probe.
    probed: OrdSet<NodeId>,
    features: Counts<Feature>,
}

impl PluginEntry {
    pub fn count(&mut self, node: NodeId, plugin: &NodePlugin, sign: Sign) {
        for (side, instance) in
            [(&mut self.controllers, &plugin.controller), (&mut self.nodes, &plugin.node)]
        {
            let Some(instance) = instance else { continue };
            sign.apply(&mut side.hosts, node);
            let Some(facts) = &instance.facts else { continue };
            sign.apply(&mut side.probed, node);
            facts.features.iter().for_each(|feature| side.features.count(*feature, sign));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.controllers.hosts.is_empty() && self.nodes.hosts.is_empty()
    }
}

/// A plugin that at least one node has.
#[derive(Clone, Copy)]
pub struct PluginView<'a> {
    pub id: &'a PluginId,
    state: &'a State,
    entry: &'a PluginEntry,
}

/// What serves a plugin on one node.
#[derive(Debug, Clone, Copy)]
pub struct InstanceView<'a> {
    pub node: &'a Node,
    pub instance: &'a PluginInstance,
}

impl<'a> InstanceView<'a> {
    pub fn is_healthy(self) -> bool {
        self.trouble().is_none()
    }

    pub(crate) fn is_monolith(self) -> bool {
        self.instance.role == PluginRole::Monolith
    }

    /// Whether, for all that is known, this controller can act on the volume or make it. A monolith
    /// may know only its own node's disks, and would answer a delete of any other as done.
    pub(crate) fn reaches(self, volume: &Volume) -> bool {
        if volume.confined_to().is_some_and(|home| home != self.node.info.id) {
            return false;
        }
        let Some(facts) = self.instance.facts.as_ref().filter(|_| self.is_monolith()) else {
            return true;
        };
        let places =
            volume.backing.as_ref().map_or(&volume.spec.topology.required, |it| &it.topologies);
        places.is_empty() || places.iter().any(|place| place.contains(&facts.topology))
    }

    /// Why it is not healthy.
    pub fn trouble(self) -> Option<&'a str> {
        match self.instance {
            _ if self.node.status == NodeStatus::Down => Some("its node is down"),
            PluginInstance { trouble: Some(trouble), .. } => Some(trouble),
            PluginInstance { facts: None, .. } => Some(UNPROBED),
            _ => None,
        }
    }
}

pub(crate) const UNPROBED: &str = "it has not answered a probe yet";

impl<'a> PluginView<'a> {
    /// By node id. A monolith is among these, and among [`Self::nodes`].
    pub fn controllers(self) -> impl Iterator<Item = InstanceView<'a>> {
        self.entry.controllers.hosts.iter().filter_map(move |node| self.controller_on(*node))
    }

    pub fn nodes(self) -> impl Iterator<Item = InstanceView<'a>> {
        self.entry.nodes.hosts.iter().filter_map(move |node| self.node_on(*node))
    }

    pub fn controller_on(self, node: NodeId) -> Option<InstanceView<'a>> {
        let node = self.state.node(node)?;
        Some(InstanceView { node, instance: node.plugins.get(self.id)?.controller.as_ref()? })
    }

    pub fn node_on(self, node: NodeId) -> Option<InstanceView<'a>> {
        let node = self.state.node(node)?;
        Some(InstanceView { node, instance: node.plugins.get(self.id)?.node.as_ref()? })
    }

    /// Those of any one instance, a controller if possible: good for its provider and version.
    pub fn facts(self) -> Option<&'a PluginFacts> {
        self.controllers().chain(self.nodes()).find_map(|view| view.instance.facts.as_deref())
    }

    /// Whether it has a controller, running or not. `None` until the facts say.
    pub fn has_controller(self) -> Option<bool> {
        let PluginEntry { controllers, nodes } = self.entry;
        if !controllers.hosts.is_empty() {
            return Some(true);
        }
        (!nodes.probed.is_empty()).then(|| self.nodes_can(Feature::Controller))
    }

    /// Whether any controller of it has the feature. `None` until the facts say.
    pub fn controller_can(self, feature: Feature) -> Option<bool> {
        let controllers = &self.entry.controllers;
        if controllers.probed.is_empty() {
            self.has_controller().filter(|has_one| !has_one)
        } else {
            Some(controllers.features.get(&feature) > 0)
        }
    }

    /// Whether any instance that serves a node is known to have the feature.
    pub fn nodes_can(self, feature: Feature) -> bool {
        self.entry.nodes.features.get(&feature) > 0
    }

    pub(crate) fn expands_only_offline(self) -> bool {
        let has = |feature| self.controller_can(feature) == Some(true) || self.nodes_can(feature);
        has(Feature::OfflineExpansion) && !has(Feature::OnlineExpansion)
    }
}

impl State {
    pub fn plugin(&self, id: &str) -> Option<PluginView<'_>> {
        let (id, entry) = self.storage.plugins.get_key_value(id)?;
        Some(PluginView { id, state: self, entry })
    }

    /// By id.
    pub fn plugins(&self) -> impl DoubleEndedIterator<Item = PluginView<'_>> {
        self.storage.plugins.iter().map(|(id, entry)| PluginView { id, state: self, entry })
    }
}
