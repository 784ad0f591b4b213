//! The rules of a policy, how several are merged, and which of them applies to a name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Capability, Level, MountCapability, NamespaceCapability, PoolCapability, VariableCapability,
};
use crate::{is_default, wildcard_match};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    #[serde(skip_serializing_if = "is_default")]
    pub namespaces: Labelled<NamespaceCapability>,
    /// By the label of the namespace, and then by path.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, Labelled<VariableCapability>>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_pools: Labelled<PoolCapability>,
    #[serde(skip_serializing_if = "is_default")]
    pub host_volumes: Labelled<MountCapability>,
    pub node: Option<Level>,
    pub agent: Option<Level>,
    pub operator: Option<Level>,
    pub quota: Option<Level>,
    pub plugin: Option<Level>,
}

impl Rules {
    /// The result does not depend on the order of merging.
    pub fn merge(&mut self, other: &Self) {
        self.namespaces.merge(&other.namespaces);
        for (namespace, paths) in &other.variables {
            self.variables.entry(namespace.clone()).or_default().merge(paths);
        }
        self.node_pools.merge(&other.node_pools);
        self.host_volumes.merge(&other.host_volumes);
        self.node = self.node.max(other.node);
        self.agent = self.agent.max(other.agent);
        self.operator = self.operator.max(other.operator);
        self.quota = self.quota.max(other.quota);
        self.plugin = self.plugin.max(other.plugin);
    }
}

/// Rules of one kind, by their labels. In a label, `*` stands for any text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Labelled<C: Ord>(BTreeMap<String, BTreeSet<C>>);

impl<C: Ord> Default for Labelled<C> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<C: Capability> Labelled<C> {
    /// Adds to the rule with this label, and makes the rule even if there is nothing to add.
    pub fn grant(&mut self, label: &str, capabilities: impl IntoIterator<Item = C>) {
        let granted = self.0.entry(label.into()).or_default();
        let mut pending: Vec<C> = capabilities.into_iter().collect();
        while let Some(capability) = pending.pop() {
            if granted.insert(capability) {
                pending.extend(capability.implies());
            }
        }
        if granted.contains(&C::DENY) {
            *granted = BTreeSet::from([C::DENY]);
        }
    }

    pub fn allows(&self, name: &str, capability: C) -> bool {
        self.granted(name).is_some_and(|granted| granted.contains(&capability))
    }

    pub fn allows_anything(&self, name: &str) -> bool {
        self.granted(name).is_some_and(|granted| !granted.is_empty())
    }

    /// Whether some rule has it, whatever names that rule applies to.
    pub fn allows_somewhere(&self, capability: C) -> bool {
        capability != C::DENY && self.0.values().any(|granted| granted.contains(&capability))
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &BTreeSet<C>)> {
        self.0.iter().map(|(label, granted)| (label.as_str(), granted))
    }

    fn merge(&mut self, other: &Self) {
        for (label, granted) in &other.0 {
            self.grant(label, granted.iter().copied());
        }
    }

    /// The one rule that applies, unless it denies: the one with this very name, or else the glob
    /// that matches most characters. Of equally close globs, a denial wins, and then the first.
    fn granted(&self, name: &str) -> Option<&BTreeSet<C>> {
        let denies = |granted: &BTreeSet<C>| granted.contains(&C::DENY);
        let closest = || {
            let matching = self.0.iter().filter(|(label, _)| wildcard_match(label, name));
            let best = matching.max_by_key(|&(label, granted)| {
                (literal_length(label), denies(granted), Reverse(label))
            });
            best.map(|(_, granted)| granted)
        };
        self.0.get(name).or_else(closest).filter(|granted| !denies(granted))
    }
}

pub(super) fn literal_length(glob: &str) -> usize {
    glob.len() - glob.matches('*').count()
}
