//! Hides an allocation's own restarts from the templates that cause them.
//!
//! A restart takes the task's services out of the catalog. If its template saw that, each start would
//! be with a file that lacks them, and their return would be a change that restarts it again.

use std::collections::{BTreeMap, BTreeSet};

use model::inquiry::{Finding, ServiceSummary};
use model::{AllocId, Health, ListedService, ServiceInstance};

/// What the catalog has said of one allocation.
#[derive(Default)]
pub(super) struct OwnServices {
    /// By id, each as it was when it last passed, if it ever has.
    instances: BTreeMap<String, ServiceInstance>,
    /// The tags that have been listed, by the service's name.
    tags: BTreeMap<String, BTreeSet<String>>,
}

impl OwnServices {
    /// Forgets what an update in place has taken away.
    pub fn keep_only(&mut self, offered: &[ListedService]) {
        self.instances.retain(|id, _| offered.iter().any(|it| it.id == *id));
        self.tags.retain(|name, tags| {
            tags.retain(|tag| tags_of(offered, name).any(|it| it == tag));
            offered.iter().any(|it| it.name == *name)
        });
    }

    /// The instances of the service `name`, with the allocation's own as they were.
    pub fn among(&mut self, found: &[ServiceInstance], name: &str, alloc: AllocId) -> Finding {
        for own in found.iter().filter(|it| it.alloc == alloc) {
            let has_passed = self.instances.get(&own.id).is_some_and(is_passing);
            if is_passing(own) || !has_passed {
                self.instances.insert(own.id.clone(), own.clone());
            }
        }
        let own = self.instances.values().filter(|it| it.name == name);
        let mut all: Vec<_> = found.iter().filter(|it| it.alloc != alloc).chain(own).collect();
        all.sort_by_key(|instance| &instance.id);
        Finding::Service(all.into_iter().cloned().collect())
    }

    /// A list of services, with those of the allocation's own that have been in it.
    pub fn in_list(&mut self, found: &[ServiceSummary], offered: &[ListedService]) -> Finding {
        let mut all = BTreeMap::new();
        for ServiceSummary { name, tags } in found {
            if offered.iter().any(|it| it.name == *name) {
                let own = tags_of(offered, name).filter(|tag| tags.contains(tag));
                self.tags.entry(name.clone()).or_default().extend(own.cloned());
            }
            all.insert(name.clone(), BTreeSet::from_iter(tags.iter().cloned()));
        }
        for (name, tags) in &self.tags {
            all.entry(name.clone()).or_default().extend(tags.iter().cloned());
        }
        let all = all.into_iter();
        Finding::Services(
            all.map(|(name, tags)| ServiceSummary { name, tags: Vec::from_iter(tags) }).collect(),
        )
    }
}

fn is_passing(instance: &ServiceInstance) -> bool {
    instance.health == Health::Passing
}

fn tags_of<'a>(offered: &'a [ListedService], name: &'a str) -> impl Iterator<Item = &'a String> {
    let named = offered.iter().filter(move |it| it.name == name);
    named.flat_map(|it| it.labels.tags.iter().chain(&it.canary_labels.tags))
}
