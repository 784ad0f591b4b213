//! A volume as the server knows it, whichever plugin it comes from.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use serde::{Deserialize, Serialize};

use crate::{
    Condition, NamespaceName, NodeId, Owner, PluginId, PoolName, PoolTie, ProfileName, ProviderKey,
    Stamps, Usage, VolumeId,
};

/// Text that a plugin defines, and that Tentpeg only passes on.
pub type Properties = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeKey {
    pub namespace: NamespaceName,
    pub id: VolumeId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub spec: VolumeSpec,
    /// `None` until its plugin has made it.
    pub backing: Option<Backing>,
    /// The node whose controller made it, or on which a host volume is.
    pub home: Option<NodeId>,
    pub origin: Origin,
    /// It takes no new claim.
    pub is_being_deleted: bool,
    /// It has grown, and its plugin wants each node that mounts it to grow the file system too.
    pub grows_on_nodes: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolTie>,
    pub stamps: Stamps,
}

impl Volume {
    pub fn handle(&self) -> Option<VolumeHandle> {
        let id = self.backing.as_ref()?.external_id.clone();
        Some(VolumeHandle { plugin: self.spec.plugin.clone(), id })
    }

    /// Whether it takes new claims.
    pub fn is_ready(&self) -> bool {
        self.backing.is_some() && self.origin != Origin::Unvalidated && !self.is_being_deleted
    }

    /// The node of a host volume.
    pub fn host(&self) -> Option<NodeId> {
        self.home.filter(|_| self.spec.kind != VolumeKind::Csi)
    }

    /// What it was asked to have or, if that is more, what its plugin gave it.
    pub fn bytes(&self) -> u64 {
        self.spec.size.min.max(self.backing.as_ref().map_or(0, |backing| backing.bytes))
    }

    pub fn profile(&self) -> Option<&ProfileName> {
        self.pool.as_ref()?.profile.as_ref()
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.pool.as_ref()?.owner.as_ref()
    }

    /// Where it was made from a pool, or imported.
    pub fn provider(&self) -> Option<ProviderKey> {
        let node = self.home.filter(|_| self.pool.is_some())?;
        Some(ProviderKey { node, plugin: self.spec.plugin.clone() })
    }

    /// Whether a delete only forgets it, as Tentpeg has no right to its data.
    pub fn is_borrowed(&self) -> bool {
        let is_adopted_path = self.host().is_some() && self.origin != Origin::Created;
        is_adopted_path || self.pool.as_ref().is_some_and(|tie| tie.profile.is_none())
    }

    /// A provider's volume is taken to be on that node alone, unless its plugin says where it is.
    pub fn confined_to(&self) -> Option<NodeId> {
        let is_placeless = self.backing.as_ref().is_none_or(|it| it.topologies.is_empty());
        self.home.filter(|_| self.pool.is_some() && is_placeless)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Created,
    /// It was registered, and its controller has yet to confirm it.
    Unvalidated,
    Registered,
}

/// What was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct VolumeSpec {
    pub key: VolumeKey,
    /// What the plugin is asked to call it. Jobs ask for a host volume by this name.
    pub name: String,
    pub kind: VolumeKind,
    pub plugin: PluginId,
    pub size: SizeRange,
    pub capabilities: Vec<Capability>,
    pub mount_options: MountOptions,
    pub parameters: Properties,
    pub secrets: Secrets,
    pub topology: TopologyRequest,
    pub content: Option<Content>,
}

impl VolumeSpec {
    /// `usage`, with the volume's own mount options wherever it sets none.
    pub fn complete(&self, usage: &Usage) -> Usage {
        Usage { mount_options: self.mount_options.overridden_by(&usage.mount_options), ..*usage }
    }
}

impl VolumeId {
    /// A host volume's id is a UUID.
    pub fn random(bits: u128) -> Self {
        uuid::Uuid::from_u128(bits).to_string().into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VolumeKind {
    /// Nomad's `csi` type, which here covers Docker's volume plugins too.
    Csi,
    /// A directory of one node, which these rules choose.
    Host { node: Option<NodeId>, pool: Option<PoolName>, constraints: Vec<Condition> },
}

/// In bytes. Zero leaves a bound to the plugin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeRange {
    pub min: u64,
    pub max: u64,
}

/// What a new volume starts out as, by its plugin's id for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Snapshot(String),
    Volume(String),
}

/// What a plugin says of a volume that it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backing {
    /// For a host volume, its path.
    pub external_id: String,
    /// Zero if unknown.
    pub bytes: u64,
    pub context: Properties,
    /// A node that is within any of these can reach it. With none, every node can.
    pub topologies: Vec<Topology>,
}

impl Backing {
    pub fn is_reachable_from(&self, node: &Topology) -> bool {
        self.topologies.is_empty() || self.topologies.iter().any(|it| it.contains(node))
    }
}

/// A volume as its plugin knows it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VolumeHandle {
    pub plugin: PluginId,
    pub id: String,
}

impl Display for VolumeHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "volume {:?} of plugin {:?}", self.id, self.plugin)
    }
}

/// A place, such as a zone and a rack, in a plugin's own terms.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Topology(pub Properties);

impl Topology {
    /// The segment by which Tentpeg's own plugins tie a volume to one node.
    pub const NODE_KEY: &str = "tentpeg/node";

    pub fn of_node(node: NodeId) -> Self {
        Self([(Self::NODE_KEY.to_owned(), node.to_string())].into())
    }

    /// Whether `place` agrees with every segment of this one. As CSI asks, the case of a key does
    /// not count.
    pub fn contains(&self, place: &Self) -> bool {
        self.0.iter().all(|(key, value)| {
            place.0.iter().any(|(other, its)| its == value && other.eq_ignore_ascii_case(key))
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopologyRequest {
    pub required: Vec<Topology>,
    pub preferred: Vec<Topology>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Capability {
    pub access: AccessMode,
    pub attachment: AttachmentMode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessMode {
    SingleNodeReaderOnly,
    SingleNodeWriter,
    SingleNodeSingleWriter,
    SingleNodeMultiWriter,
    MultiNodeReaderOnly,
    MultiNodeSingleWriter,
    MultiNodeMultiWriter,
}

impl AccessMode {
    pub const ALL: [Self; 7] = [
        Self::SingleNodeReaderOnly,
        Self::SingleNodeWriter,
        Self::SingleNodeSingleWriter,
        Self::SingleNodeMultiWriter,
        Self::MultiNodeReaderOnly,
        Self::MultiNodeSingleWriter,
        Self::MultiNodeMultiWriter,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::SingleNodeReaderOnly => "single-node-reader-only",
            Self::SingleNodeWriter => "single-node-writer",
            Self::SingleNodeSingleWriter => "single-node-single-writer",
            Self::SingleNodeMultiWriter => "single-node-multi-writer",
            Self::MultiNodeReaderOnly => "multi-node-reader-only",
            Self::MultiNodeSingleWriter => "multi-node-single-writer",
            Self::MultiNodeMultiWriter => "multi-node-multi-writer",
        }
    }

    pub const fn is_read_only(self) -> bool {
        matches!(self, Self::SingleNodeReaderOnly | Self::MultiNodeReaderOnly)
    }

    /// Whether CSI lets a volume be published only once in this mode.
    pub const fn is_exclusive(self) -> bool {
        use AccessMode::*;
        matches!(self, SingleNodeReaderOnly | SingleNodeWriter | SingleNodeSingleWriter)
    }

    pub const fn spans_nodes(self) -> bool {
        use AccessMode::*;
        matches!(self, MultiNodeReaderOnly | MultiNodeSingleWriter | MultiNodeMultiWriter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttachmentMode {
    FileSystem,
    BlockDevice,
}

impl AttachmentMode {
    pub const ALL: [Self; 2] = [Self::FileSystem, Self::BlockDevice];

    pub const fn name(self) -> &'static str {
        match self {
            Self::FileSystem => "file-system",
            Self::BlockDevice => "block-device",
        }
    }
}

/// Flags can hold passwords, so they are kept out of debug output.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountOptions {
    pub fs_type: Option<String>,
    pub flags: Vec<String>,
}

impl MountOptions {
    /// These, with whatever `overrides` sets in their place.
    #[must_use]
    fn overridden_by(&self, overrides: &Self) -> Self {
        let flags = if overrides.flags.is_empty() { &self.flags } else { &overrides.flags };
        Self { fs_type: overrides.fs_type.clone().or(self.fs_type.clone()), flags: flags.clone() }
    }
}

impl Debug for MountOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} with {} flags", self.fs_type, self.flags.len())
    }
}

/// Only a plugin may see these. They are kept out of debug output.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets(pub Properties);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} secrets", self.0.len())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The plugin's ids.
    pub id: String,
    pub source_id: String,
    pub bytes: u64,
    pub created_at: crate::Timestamp,
    pub is_ready: bool,
}
