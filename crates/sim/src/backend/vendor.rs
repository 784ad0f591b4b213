//! The three kinds of plugin.

use model::{Feature, NodeId, PluginFacts, PluginId, PluginRole, Topology, VolumeHandle};
use reconcile::Endpoint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vendor {
    /// A monolith on each node, whose volumes stay there.
    Local,
    /// CSI with attach and stage. Its node and controller parts are jobs.
    Networked,
    /// Of global scope. It counts mount IDs, keeps them across reboots, and is not idempotent.
    Docker,
}

impl Vendor {
    pub const ALL: [Self; 3] = [Self::Local, Self::Networked, Self::Docker];

    const fn name(self) -> &'static str {
        match self {
            Self::Local => PluginId::LOCAL,
            Self::Networked => "net",
            Self::Docker => "docker.dock",
        }
    }

    pub fn id(self) -> PluginId {
        self.name().into()
    }

    pub fn of(id: &PluginId) -> Self {
        Self::ALL.into_iter().find(|it| it.name() == id.as_str()).unwrap_or(Self::Networked)
    }

    pub fn handle(self, id: &str) -> VolumeHandle {
        VolumeHandle { plugin: self.id(), id: id.to_owned() }
    }

    /// `None` for the one that runs as jobs.
    pub fn standing_endpoint(self) -> Option<Endpoint> {
        let endpoint = Endpoint { plugin: self.id(), role: PluginRole::Monolith, task: None };
        (self != Self::Networked).then_some(endpoint)
    }

    pub fn node_id(node: usize) -> String {
        node.to_string()
    }

    pub(super) fn facts(
        self,
        role: PluginRole,
        node: usize,
        id: NodeId,
        version: u32,
    ) -> PluginFacts {
        use Feature::*;
        let features: &[Feature] = match (self, role) {
            (Self::Docker, _) => &[CreateDelete],
            (Self::Local, _) => &[Topology, CreateDelete, Snapshot, Expand, Stage, NodeExpand],
            (Self::Networked, PluginRole::Node) => &[Stage, NodeExpand],
            (Self::Networked, _) => &[CreateDelete, Snapshot, Expand, Attach, AttachReadOnly],
        };
        let of_all = [Controller, OnlineExpansion, SingleNodeMultiWriter];
        PluginFacts {
            provider: self.name().to_owned(),
            version: version.to_string(),
            features: features.iter().copied().chain(of_all).collect(),
            node_id: if role.serves_node() { Self::node_id(node) } else { String::new() },
            max_volumes: 0,
            topology: self.topology(id).unwrap_or_default(),
        }
    }

    pub(super) fn topology(self, node: NodeId) -> Option<Topology> {
        (self == Self::Local).then(|| Topology::of_node(node))
    }
}
