//! A job's wanted allocations, by the value that their nodes have for one property.

use std::borrow::Cow;
use std::collections::BTreeMap;

use model::{GroupName, NodeId, NodeInfo};

use crate::condition::resolve;
use crate::{Counts, Edition, Snapshot};

pub(crate) struct Census {
    property: String,
    /// `None` counts all of the job's groups.
    group: Option<GroupName>,
    counts: BTreeMap<String, u32>,
    /// What `counts` was taken from.
    counted: Counts<(NodeId, GroupName)>,
    nodes: Edition,
}

impl Census {
    pub fn new(property: &str, group: Option<&GroupName>) -> Self {
        let (counts, counted, nodes) = Default::default();
        Self { property: property.into(), group: group.cloned(), counts, counted, nodes }
    }

    /// Counts what has changed since the last time. Returns how many nodes that took a look at.
    pub fn update(&mut self, snapshot: &Snapshot) -> u64 {
        let (fleet, wanted) = (snapshot.fleet, &snapshot.roster.wanted);
        if !self.nodes.is(fleet.edition()) {
            (self.counts, self.counted) = Default::default();
            self.nodes = fleet.edition().clone();
        }
        let mut looks = 0;
        for key in wanted.differences(&self.counted) {
            looks += 1;
            if self.group.as_ref().is_none_or(|group| *group == key.1)
                && let Some(host) = fleet.host(key.0)
                && let Some(value) = resolve(&self.property, &host.node.info)
            {
                let count = self.counts.entry(value.into_owned()).or_default();
                *count = (*count + wanted.get(&key)).saturating_sub(self.counted.get(&key));
            }
        }
        self.counted = wanted.clone();
        looks
    }

    /// The value on `node`, and how many allocations have it, apart from one on `leaving`.
    pub fn at<'a>(
        &'a self,
        node: &'a NodeInfo,
        leaving: Option<&NodeInfo>,
    ) -> Option<(Cow<'a, str>, u32)> {
        let value = resolve(&self.property, node)?;
        let count = self.counts.get(&*value).copied().unwrap_or(0);
        let leaves =
            leaving.and_then(|node| resolve(&self.property, node)).as_deref() == Some(&*value);
        Some((value, count.saturating_sub(leaves.into())))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &u32)> {
        self.counts.iter()
    }
}
