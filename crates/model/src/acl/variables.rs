//! Who may do what to a variable. A namespace's own `policy` and `capabilities` have no say.

use std::collections::BTreeSet;

use super::rules::literal_length;
use super::{Permissions, Rules, VariableCapability};
use crate::{VariableKey, wildcard_match};

type Granted = BTreeSet<VariableCapability>;

impl Permissions {
    pub fn on_variable(&self, key: &VariableKey, capability: VariableCapability) -> bool {
        use VariableCapability::{List, Read};
        match self {
            Self::Management => true,
            // Only a rule for that very path overrides a task's right to its own.
            Self::Workload(rules, workload)
                if key.namespace == workload.job.namespace
                    && workload.own_paths().contains(&key.path) =>
            {
                let is_named = rules.paths_in(&key.namespace).any(|(_, path, _)| path == key.path);
                rules.allow(key, capability) || !is_named && matches!(capability, Read | List)
            }
            Self::Client(rules) | Self::Workload(rules, _) => rules.allow(key, capability),
        }
    }

    /// False if no variable whose path starts with this one could be read.
    pub fn may_read_under(&self, prefix: &VariableKey) -> bool {
        let by_rule = |rules: &Rules| {
            rules.paths_in(&prefix.namespace).any(|(_, path, granted)| {
                let fixed = path.split_once('*').map(|(fixed, _)| fixed);
                granted.contains(&VariableCapability::Read)
                    && (path.starts_with(&prefix.path)
                        || fixed.is_some_and(|fixed| prefix.path.starts_with(fixed)))
            })
        };
        match self {
            Self::Management => true,
            Self::Client(rules) => by_rule(rules),
            Self::Workload(rules, workload) => {
                let is_under = |path: &String| path.starts_with(&prefix.path);
                by_rule(rules)
                    || prefix.namespace == workload.job.namespace
                        && workload.own_paths().iter().any(is_under)
            }
        }
    }
}

impl Rules {
    /// One rule applies: that which spells out most of the namespace and the path together. Of
    /// equally close ones, one with no glob wins, then a denial, and then the first.
    fn allow(&self, key: &VariableKey, capability: VariableCapability) -> bool {
        let matching =
            self.paths_in(&key.namespace).filter(|(_, path, _)| wildcard_match(path, &key.path));
        let closest = matching.rev().max_by_key(|(namespace, path, granted)| {
            let is_exact = !namespace.contains('*') && !path.contains('*');
            let denies = granted.contains(&VariableCapability::Deny);
            (literal_length(namespace) + literal_length(path), is_exact, denies)
        });
        closest.is_some_and(|(.., granted)| granted.contains(&capability))
    }

    /// The labels of the namespace and the path, and what is granted.
    fn paths_in(&self, namespace: &str) -> impl DoubleEndedIterator<Item = (&str, &str, &Granted)> {
        let matching =
            self.variables.iter().filter(move |(label, _)| wildcard_match(label, namespace));
        matching.flat_map(|(label, paths)| {
            paths.iter().map(move |(path, granted)| (label.as_str(), path, granted))
        })
    }
}
