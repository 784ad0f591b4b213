//! The service catalog. It is derived from the allocations, and nothing of it is stored apart.

use std::collections::BTreeSet;

use imbl::{OrdMap, OrdSet};
use model::inquiry::ServiceSummary;
use model::{AllocId, Allocation, Index, ListedService, NamespaceName, ServiceInstance};
use scheduler::{Counts, Sign, differing_keys};

use super::{Kind, State};

pub(super) type ServiceKey = (NamespaceName, String);

pub(super) type Catalog = OrdMap<ServiceKey, Listing>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Listing {
    /// Those that have an instance of the service.
    allocs: OrdSet<AllocId>,
    /// How many of them have each tag.
    tags: Counts<String>,
}

impl Listing {
    /// Returns whether that added a tag to the service, or took one away.
    fn count(&mut self, tags: impl Iterator<Item = String>, sign: Sign) -> bool {
        let first_or_last = u32::from(sign == Sign::Minus);
        tags.fold(false, |is_news, tag| {
            let had = self.tags.get(&tag);
            self.tags.count(tag, sign);
            is_news || had == first_or_last
        })
    }
}

impl State {
    /// The names of a namespace's services, in order.
    pub fn service_names(&self, namespace: &str) -> impl Iterator<Item = &str> {
        let namespace = NamespaceName::from(namespace);
        let keys = self.catalog.range((namespace.clone(), String::new())..).map(|(key, _)| key);
        keys.take_while(move |key| key.0 == namespace).map(|key| key.1.as_str())
    }

    /// With the tags of all of its instances.
    pub fn service_summary(&self, namespace: &str, name: &str) -> ServiceSummary {
        let listing = self.catalog.get(&(namespace.into(), name.to_owned()));
        let tags = listing.into_iter().flat_map(|it| it.tags.iter()).map(|(tag, _)| tag.clone());
        ServiceSummary { name: name.to_owned(), tags: tags.collect() }
    }

    /// No service has come or gone since, in any namespace, and nor has a tag of one.
    pub fn service_summaries_changed(&self) -> Index {
        self.changed.service_summaries.max(self.changed.floor)
    }

    /// Every instance of a service, whatever its health, by id.
    pub fn service_instances(&self, namespace: &str, name: &str) -> Vec<ServiceInstance> {
        let listing = self.catalog.get(&(namespace.into(), name.to_owned()));
        let ids = listing.into_iter().flat_map(|it| &it.allocs);
        let mut instances = Vec::new();
        for alloc in ids.filter_map(|id| self.allocation(*id)) {
            let own = alloc.listed_services().filter(|it| it.name == name);
            instances.extend(own.map(|it| self.instance(alloc, it)));
        }
        instances.sort_by(|a, b| a.id.cmp(&b.id));
        instances
    }

    pub fn allocation_services(&self, alloc: &Allocation) -> Vec<ServiceInstance> {
        alloc.listed_services().map(|it| self.instance(alloc, it)).collect()
    }

    /// No instance of the service has come, gone or changed since, in its health or otherwise.
    pub fn service_changed(&self, namespace: &str, name: &str) -> Index {
        let changed = self.changed.services.get(&(namespace.into(), name.to_owned()));
        changed.copied().unwrap_or(self.changed.service_gone).max(self.changed.floor)
    }

    /// Those that may have. If this state follows from `old`, the rest cost nothing. One may come twice.
    pub fn services_changed_since<'a>(
        &'a self,
        old: &'a Self,
    ) -> impl Iterator<Item = (NamespaceName, String)> + 'a {
        // One that has not changed since a restore has no stamp to lose when it goes.
        let stamped = differing_keys(&old.changed.services, &self.changed.services);
        stamped.chain(differing_keys(&old.catalog, &self.catalog))
    }

    fn instance(&self, alloc: &Allocation, service: &ListedService) -> ServiceInstance {
        let node = self.node(alloc.node);
        let meta =
            Some(&service.canary_labels.meta).filter(|it| alloc.is_canary() && !it.is_empty());
        ServiceInstance {
            id: service.id.clone(),
            name: service.name.clone(),
            job: alloc.slot.job.clone(),
            alloc: alloc.id,
            node: alloc.node,
            node_name: alloc.node_name.to_string(),
            datacenter: node.map(|node| node.info.datacenter.clone()).unwrap_or_default(),
            address: service.address.clone(),
            port: service.port,
            tags: tags_of(alloc, service).to_vec(),
            meta: meta.unwrap_or(&service.labels.meta).clone(),
            tagged_addresses: service.tagged_addresses.clone(),
            weights: service.weights,
            health: service.health,
            create_index: alloc.stamps.create_index,
            modify_index: alloc.stamps.modify_index,
        }
    }

    /// Follows a change of one allocation. Only the services that it alters count as changed.
    pub(super) fn relist(&mut self, old: Option<&Allocation>, new: Option<&Allocation>) {
        let Some(alloc) = new.or(old) else { return };
        let is_promoted = old.is_some_and(Allocation::is_canary) != alloc.is_canary();
        let services = old.into_iter().chain(new).flat_map(Allocation::listed_services);
        for name in BTreeSet::from_iter(services.map(|it| &it.name)) {
            if is_promoted || listed_as(old, name) != listed_as(new, name) {
                self.set_listed(
                    (alloc.slot.job.namespace.clone(), name.clone()),
                    alloc.id,
                    old,
                    new,
                );
            }
        }
    }

    fn set_listed(
        &mut self,
        key: ServiceKey,
        id: AllocId,
        old: Option<&Allocation>,
        new: Option<&Allocation>,
    ) {
        let (name, index) = (key.1.as_str(), self.index);
        let listing = self.touch(Kind::Services).catalog.entry(key.clone()).or_default();
        let is_new = listing.allocs.is_empty();
        if listed_as(new, name).is_empty() {
            listing.allocs.remove(&id);
        } else {
            listing.allocs.insert(id);
        }
        let is_gone = listing.allocs.is_empty();
        let (before, after) = (all_tags(old, name), all_tags(new, name));
        let has_gained = listing.count(after.difference(&before).cloned(), Sign::Plus);
        let has_lost = listing.count(before.difference(&after).cloned(), Sign::Minus);
        if is_new || is_gone || has_gained || has_lost {
            self.changed.service_summaries = index;
        }
        if is_gone {
            self.catalog.remove(&key);
            self.changed.services.remove(&key);
            self.changed.service_gone = index;
        } else {
            self.changed.services.insert(key, index);
        }
    }
}

fn tags_of<'a>(alloc: &Allocation, service: &'a ListedService) -> &'a [String] {
    let own = &service.canary_labels.tags;
    if alloc.is_canary() && !own.is_empty() { own } else { &service.labels.tags }
}

fn all_tags(alloc: Option<&Allocation>, name: &str) -> BTreeSet<String> {
    let Some(alloc) = alloc else { return BTreeSet::new() };
    listed_as(Some(alloc), name).into_iter().flat_map(|it| tags_of(alloc, it)).cloned().collect()
}

fn listed_as<'a>(alloc: Option<&'a Allocation>, name: &str) -> Vec<&'a ListedService> {
    alloc.into_iter().flat_map(Allocation::listed_services).filter(|it| it.name == name).collect()
}
