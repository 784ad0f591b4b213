//! What the files say, key by key: to locate a mistake that spans keys, and to name what has changed.

use std::collections::{BTreeMap, BTreeSet};

use jobspec::hcl1::{Document, Node, Value};
use jobspec::{Diagnostic, Location};

/// As in `plugin.docker.config.registry.HOST.mirrors`. Only an ignored block goes deeper.
const MOST_NAMES: usize = 6;
const LONGEST_NAME: usize = 128;

/// Each dotted key, with every value that it was given, in order.
#[derive(Clone, Default)]
pub(in crate::agent) struct Keys(BTreeMap<String, Vec<(serde_json::Value, Location)>>);

impl Keys {
    pub(super) fn add(&mut self, document: &Document) {
        self.add_items(&document.root, &[]);
    }

    fn add_items(&mut self, block: &Node, path: &[&str]) {
        for item in block.items() {
            let name = &item.key[..item.key.floor_char_boundary(LONGEST_NAME)];
            self.add_value(&item.node, &[path, &[name]].concat());
        }
    }

    fn add_value(&mut self, node: &Node, path: &[&str]) {
        let is_block = |node: &Node| !node.items().is_empty() && path.len() < MOST_NAMES;
        match &node.value {
            _ if is_block(node) => self.add_items(node, path),
            Value::List(nodes) if nodes.iter().any(is_block) => {
                nodes.iter().for_each(|node| self.add_value(node, path));
            }
            _ => {
                let written = (node.to_json(), node.location.clone());
                self.0.entry(path.join(".")).or_default().push(written);
            }
        }
    }

    /// An error at the first of `keys` that a file sets, which also says where the others are set.
    pub(super) fn blame(&self, keys: &[&str], message: impl ToString) -> Diagnostic {
        let mut places = keys.iter().filter_map(|key| Some((key, self.place(key)?)));
        let location = places.next().map(|(_, place)| place.clone());
        let others = Vec::from_iter(places.map(|(key, place)| format!("{key} is set at {place}")));
        let help = (!others.is_empty()).then(|| others.join(", and "));
        Diagnostic { message: message.to_string(), location, help }
    }

    fn place(&self, key: &str) -> Option<&Location> {
        let (_, values) = self.0.iter().find(|(written, _)| is_within(written, key))?;
        values.last().map(|(_, place)| place)
    }

    /// The keys that were added, removed or given another value.
    pub fn changed_since<'a>(&'a self, earlier: &'a Self) -> BTreeSet<&'a str> {
        let all = self.0.keys().chain(earlier.0.keys()).map(String::as_str);
        all.filter(|key| !self.values(key).eq(earlier.values(key))).collect()
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &serde_json::Value> {
        self.0.get(key).into_iter().flatten().map(|(value, _)| value)
    }
}

/// Values may be secrets.
impl std::fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

/// Whether `key` is `block`, or is inside it. Keys match in any case.
pub(in crate::agent) fn is_within(key: &str, block: &str) -> bool {
    key.split_at_checked(block.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(block) && (rest.is_empty() || rest.starts_with('.'))
    })
}
