//! Small secrets and settings, kept by path.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{LockId, NamespaceName, Stamps};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariableKey {
    pub namespace: NamespaceName,
    pub path: String,
}

impl VariableKey {
    /// Whether it is in the namespace of `prefix`, and its path starts with that one's.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.namespace == prefix.namespace && self.path.starts_with(&prefix.path)
    }
}

impl Display for VariableKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variable {:?} in namespace {:?}", self.path, self.namespace)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub key: VariableKey,
    pub items: Items,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    pub stamps: Stamps,
}

impl Variable {
    /// Where the keys of a template written for Consul's KV are kept.
    pub const KV_PREFIX: &str = "kv/";

    pub fn meta(&self) -> VariableMeta {
        VariableMeta { key: self.key.clone(), stamps: self.stamps }
    }
}

/// What a list says of a variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariableMeta {
    pub key: VariableKey,
    pub stamps: Stamps,
}

/// They are kept out of debug output.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Items(pub BTreeMap<String, String>);

impl Items {
    /// Of keys and values together.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.len()).sum()
    }
}

impl Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} items", self.0.len())
    }
}

/// Only who shows its id may change the variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub id: LockId,
    /// It lapses this long after its last renewal.
    pub ttl: Duration,
    /// After it lapses, nobody can take it for this long.
    pub delay: Duration,
}
