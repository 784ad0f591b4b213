//! Services as nodes report them, and as the catalog shows them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{AllocId, Allocation, Index, JobKey, NodeId, TaskName, is_default};

/// Of a check, or of an instance, which is as well as the worst of its checks. Worse is greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Passing,
    Warning,
    /// There is no evidence yet, or a task is starting or restarting.
    #[default]
    Pending,
    Critical,
}

impl Health {
    /// Whether traffic may be sent to an instance in this state.
    pub const fn is_serving(self) -> bool {
        matches!(self, Self::Passing | Self::Warning)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Passing => "passing",
            Self::Warning => "warning",
            Self::Pending => "pending",
            Self::Critical => "critical",
        }
    }
}

impl Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An instance's weight in an SRV record, by its health.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weights {
    pub passing: u16,
    pub warning: u16,
}

impl Default for Weights {
    fn default() -> Self {
        Self { passing: 1, warning: 1 }
    }
}

/// One service of an allocation, as its node reports it: interpolated, and with its health.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedService {
    /// Unique in the cluster, and the same through restarts and updates in place.
    pub id: String,
    pub name: String,
    /// `None` for a service of the group.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskName>,
    pub address: String,
    pub port: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// What stands in for `labels`, part by part, while its allocation is a canary.
    #[serde(skip_serializing_if = "is_default")]
    pub canary_labels: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub tagged_addresses: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Weights,
    pub health: Health,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "crate::small_map::snug")]
    pub checks: Vec<CheckState>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub meta: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckState {
    pub id: String,
    pub name: String,
    pub health: Health,
}

impl CheckState {
    /// It outlasts a change to what the check asks, so that the check's health does too.
    /// `namesakes` counts the service's earlier checks of the same name.
    pub fn id_of(service_id: &str, name: &str, namesakes: usize) -> String {
        let digest = Sha256::digest(format!("{service_id}\0{name}\0{namesakes}"));
        digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
    }
}

/// One entry of the catalog.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceInstance {
    pub id: String,
    pub name: String,
    /// Its namespace is the service's too.
    pub job: JobKey,
    pub alloc: AllocId,
    pub node: NodeId,
    pub node_name: String,
    pub datacenter: String,
    /// An IP address, or whatever the service's `address` gave, such as a host's name.
    pub address: String,
    /// 0 if the service names none.
    pub port: u16,
    pub tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub tagged_addresses: BTreeMap<String, String>,
    pub weights: Weights,
    pub health: Health,
    /// Those of its allocation.
    pub create_index: Index,
    pub modify_index: Index,
}

impl ServiceInstance {
    /// Picks `count` by rendezvous hashing: a key always gets the same ones, and loses one only if
    /// that one goes or a newcomer takes its place.
    pub fn choose(mut among: Vec<Self>, count: usize, key: &str) -> Vec<Self> {
        among
            .sort_by_cached_key(|it| <[u8; 32]>::from(Sha256::digest(format!("{key}\0{}", it.id))));
        among.truncate(count);
        among
    }

    pub const fn weight(&self) -> u16 {
        match self.health {
            Health::Warning => self.weights.warning,
            _ => self.weights.passing,
        }
    }
}

impl Allocation {
    /// What it has in the catalog: nothing once it is told to stop, or while its node is down.
    pub fn listed_services(&self) -> impl Iterator<Item = &ListedService> {
        let is_listed = self.is_wanted() && !self.silent;
        self.status.services.iter().filter(move |it| is_listed && !self.delisted.contains(&it.id))
    }
}
