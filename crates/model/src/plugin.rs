//! A storage plugin, as one node has found it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AllocId, PluginId, Topology};

impl PluginId {
    /// The built-in CSI plugin.
    pub const LOCAL: &str = "local";
    /// The built-in plugin of dynamic host volumes.
    pub const MKDIR: &str = "mkdir";
    pub const DOCKER_PREFIX: &str = "docker.";

    /// Whether clients see it as a CSI plugin, which they do all but `mkdir`.
    pub fn is_csi(&self) -> bool {
        self.as_str() != Self::MKDIR
    }

    /// Whether the id is one that no job and no configured socket may take.
    pub fn is_reserved(&self) -> bool {
        [Self::LOCAL, Self::MKDIR].contains(&self.as_str()) || self.starts_with(Self::DOCKER_PREFIX)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginRole {
    Node,
    Controller,
    Monolith,
}

impl PluginRole {
    pub const ALL: [Self; 3] = [Self::Node, Self::Controller, Self::Monolith];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Controller => "controller",
            Self::Monolith => "monolith",
        }
    }

    pub const fn serves_node(self) -> bool {
        !matches!(self, Self::Controller)
    }

    pub const fn serves_controller(self) -> bool {
        !matches!(self, Self::Node)
    }
}

/// What serves one plugin id on one node. A monolith is both.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodePlugin {
    pub node: Option<PluginInstance>,
    pub controller: Option<PluginInstance>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginInstance {
    pub role: PluginRole,
    /// `None` if it is not run as a job.
    pub alloc: Option<AllocId>,
    /// Why it is not healthy.
    pub trouble: Option<String>,
    /// From the last probe that it answered. `None` if there has been none.
    pub facts: Option<Arc<PluginFacts>>,
}

impl PluginInstance {
    pub fn facts_if_healthy(&self) -> Option<&Arc<PluginFacts>> {
        self.facts.as_ref().filter(|_| self.trouble.is_none())
    }
}

/// What a plugin says of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginFacts {
    pub provider: String,
    pub version: String,
    pub features: BTreeSet<Feature>,
    /// The rest is known only to one that serves its node.
    pub node_id: String,
    /// Zero for no limit.
    pub max_volumes: u64,
    pub topology: Topology,
}

impl PluginFacts {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// The CSI capabilities that make a difference to Tentpeg, or that Nomad's API shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// The plugin as a whole has a controller, though this instance may not be it.
    Controller,
    Topology,
    OnlineExpansion,
    OfflineExpansion,

    CreateDelete,
    Attach,
    AttachReadOnly,
    ListVolumes,
    ListAttachedNodes,
    GetCapacity,
    GetVolume,
    Snapshot,
    ListSnapshots,
    Clone,
    Expand,
    Condition,

    Stage,
    NodeExpand,
    NodeStats,
    NodeCondition,

    /// It tells single-node-single-writer and single-node-multi-writer from single-node-writer.
    SingleNodeMultiWriter,
}

/// A `host_volume` of a node's configuration.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostVolume {
    pub path: String,
    pub read_only: bool,
}
