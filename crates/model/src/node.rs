//! A machine that runs tasks.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::acl::SecretHash;
use crate::{
    AllocId, CoreSet, Grant, HostVolume, Meta, NetworkMode, NodeId, NodePlugin, PluginId, PoolName,
    Stamps, Timestamp, VolumeHandle,
};

/// The volumes that each stray has yet to release. A key would not do: the server that gave it is
/// gone. One that the node has found, and has yet to trace to an allocation, is under the least id.
pub type StrayVolumes = BTreeMap<AllocId, BTreeSet<VolumeHandle>>;

/// The server's record of a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub info: Arc<NodeInfo>,
    /// Of the first secret that it registered with. Nobody can register as this node without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_hash: Option<SecretHash>,
    pub status: NodeStatus,
    pub status_changed_at: Timestamp,
    /// While it is down with leases, when the leader's wait for them began. It is only for showing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leases_count_from: Option<Timestamp>,
    /// Work on the node that the server never heard of. It runs on, and counts as used.
    pub strays: BTreeMap<AllocId, Arc<Grant>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stray_volumes: StrayVolumes,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<PluginId, NodePlugin>,
    /// It is given no new allocation. A node that drains always is.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub is_ineligible: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain: Option<crate::Drain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_drain: Option<crate::LastDrain>,
    /// The latest few, oldest first.
    pub events: Vec<NodeEvent>,
    pub stamps: Stamps,
}

impl Node {
    /// A node of which nothing is known but what it says of itself.
    pub fn new(
        info: Arc<NodeInfo>,
        secret_hash: Option<SecretHash>,
        status: NodeStatus,
        stamps: Stamps,
    ) -> Self {
        Self {
            info,
            secret_hash,
            status,
            status_changed_at: stamps.created_at,
            leases_count_from: None,
            strays: Default::default(),
            stray_volumes: Default::default(),
            plugins: Default::default(),
            is_ineligible: false,
            drain: None,
            last_drain: None,
            events: Vec::new(),
            stamps,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeStatus {
    Ready,
    Down,
}

impl NodeStatus {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Down => "down",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEvent {
    pub at: Timestamp,
    pub message: String,
}

impl NodeEvent {
    pub fn is_of_drain(&self) -> bool {
        self.message.starts_with("Node drain ")
    }
}

/// Proves a node's id, which a certificate that many nodes share cannot.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSecret(pub Uuid);

impl NodeSecret {
    pub fn hash(self) -> SecretHash {
        SecretHash::of(&self.0.to_string())
    }
}

impl fmt::Debug for NodeSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NodeSecret")
    }
}

/// What a node says of itself: its configuration and its fingerprint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub class: String,
    pub pool: PoolName,
    /// `HOST:PORT` of its agent's API.
    pub http_address: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub serves_https: bool,
    /// Only on its way to the server, which keeps [`Node::secret_hash`] in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<NodeSecret>,
    pub attributes: BTreeMap<String, String>,
    pub meta: Meta,
    pub drivers: BTreeMap<String, DriverInfo>,
    pub capacity: Capacity,
    /// The part of `capacity` that tasks do not get.
    pub reserved: Reserved,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub host_volumes: BTreeMap<String, HostVolume>,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub networks: NodeNetworks,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeNetworks {
    /// Those that it can give a group or a container, beside the host's own.
    pub modes: BTreeSet<NetworkMode>,
    pub host_networks: BTreeMap<String, HostNetwork>,
}

/// An address of the node that ports can ask for by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostNetwork {
    pub address: IpAddr,
    pub interface: String,
    pub reserved_ports: BTreeSet<u16>,
}

impl HostNetwork {
    /// That of a port which names none.
    pub const DEFAULT: &str = "default";
}

impl NodeInfo {
    /// Whether a port on `held` leaves the same number free on `wanted`. A task that was placed before
    /// its node changed address may be listening on any.
    pub fn keeps_apart(&self, held: IpAddr, wanted: IpAddr) -> bool {
        let mut networks = self.networks.host_networks.values();
        held != wanted && (held == self.capacity.address || networks.any(|it| it.address == held))
    }

    /// The value of a reference such as `attr.kernel.name`, written without its `${` and `}`.
    pub fn property(&self, reference: &str) -> Option<Cow<'_, str>> {
        match reference.split_once('.')? {
            ("node", "unique.id") => Some(Cow::Owned(self.id.to_string())),
            ("node", "unique.name") => Some(Cow::Borrowed(self.name.as_str())),
            ("node", "datacenter") => Some(Cow::Borrowed(self.datacenter.as_str())),
            ("node", "class") => Some(Cow::Borrowed(self.class.as_str())),
            ("node", "pool") => Some(Cow::Borrowed(self.pool.as_str())),
            ("attr", name) => self.attributes.get(name).map(|it| Cow::Borrowed(it.as_str())),
            ("meta", name) => self.meta.get(name).map(|it| Cow::Borrowed(it.as_str())),
            _ => None,
        }
    }

    /// `text` with each reference resolved, unless one is not to a property that the node has.
    pub fn interpolate(&self, text: &str) -> Option<String> {
        let mut parts = text.split("${");
        let mut resolved = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (reference, rest) = part.split_once('}')?;
            resolved.push_str(&self.property(reference)?);
            resolved += rest;
        }
        Some(resolved)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverInfo {
    pub usable: bool,
    /// Why not, and what to do about it.
    pub description: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub cpu_mhz: u64,
    /// The cores that a task can reserve. Empty where that cannot be enforced.
    pub cores: CoreSet,
    /// What each of them is worth.
    pub core_mhz: u32,
    pub memory_mb: u64,
    pub disk_mb: u64,
    /// Where tasks' ports are.
    pub address: IpAddr,
    pub interface: String,
    pub dynamic_ports: RangeInclusive<u16>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reserved {
    pub cpu_mhz: u64,
    pub cores: CoreSet,
    pub memory_mb: u64,
    pub disk_mb: u64,
    pub ports: BTreeSet<u16>,
}
