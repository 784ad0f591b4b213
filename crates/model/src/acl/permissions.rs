//! What the bearer of a token may do.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AccessorId, Level, MountCapability, NamespaceCapability, PoolCapability, Rules};
use crate::{Timestamp, Workload};

/// All that it takes to judge a request, with no further look at the cluster's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// `None` for a request with no token, or with a task's.
    pub accessor: Option<AccessorId>,
    pub expires_at: Option<Timestamp>,
    pub permissions: Permissions,
}

impl Access {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum TokenError {
    #[error("ACL token not found")]
    NotFound,
    #[error("ACL token expired")]
    Expired,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permissions {
    /// Everything.
    Management,
    /// The merged rules of all of a token's policies.
    Client(Arc<Rules>),
    /// Those of the policies attached to a task. It also reads its own variables, and services.
    Workload(Arc<Rules>, Arc<Workload>),
}

/// Nothing.
impl Default for Permissions {
    fn default() -> Self {
        Self::Client(Arc::default())
    }
}

impl Permissions {
    pub fn is_management(&self) -> bool {
        matches!(self, Self::Management)
    }

    pub fn in_namespace(&self, namespace: &str, capability: NamespaceCapability) -> bool {
        self.judge(|rules| rules.namespaces.allows(namespace, capability))
    }

    /// Whether anything at all is allowed there.
    pub fn sees_namespace(&self, namespace: &str) -> bool {
        self.judge(|rules| rules.namespaces.allows_anything(namespace))
    }

    pub fn in_some_namespace(&self, capability: NamespaceCapability) -> bool {
        self.judge(|rules| rules.namespaces.allows_somewhere(capability))
    }

    pub fn is_workload(&self) -> bool {
        matches!(self, Self::Workload(..))
    }

    pub fn reads_services(&self, namespace: &str) -> bool {
        self.is_workload() || self.in_namespace(namespace, NamespaceCapability::ReadJob)
    }

    pub fn in_node_pool(&self, pool: &str, capability: PoolCapability) -> bool {
        self.judge(|rules| rules.node_pools.allows(pool, capability))
    }

    pub fn in_some_node_pool(&self, capability: PoolCapability) -> bool {
        self.judge(|rules| rules.node_pools.allows_somewhere(capability))
    }

    pub fn on_host_volume(&self, volume: &str, capability: MountCapability) -> bool {
        self.judge(|rules| rules.host_volumes.allows(volume, capability))
    }

    pub fn node(&self, needed: Level) -> bool {
        self.judge(|rules| reaches(rules.node, needed))
    }

    pub fn agent(&self, needed: Level) -> bool {
        self.judge(|rules| reaches(rules.agent, needed))
    }

    pub fn operator(&self, needed: Level) -> bool {
        self.judge(|rules| reaches(rules.operator, needed))
    }

    pub fn plugin(&self, needed: Level) -> bool {
        self.judge(|rules| reaches(rules.plugin, needed))
    }

    fn judge(&self, allows: impl FnOnce(&Rules) -> bool) -> bool {
        match self {
            Self::Management => true,
            Self::Client(rules) | Self::Workload(rules, _) => allows(rules),
        }
    }
}

fn reaches(granted: Option<Level>, needed: Level) -> bool {
    granted.is_some_and(|granted| granted != Level::Deny && granted >= needed)
}
