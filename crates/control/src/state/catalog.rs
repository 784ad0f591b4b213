//! The service catalog. It is derived from the allocations, and nothing of it is stored apart.

use imbl::{OrdMap, OrdSet};
use model::{AllocId, Allocation, Index, ListedService, NamespaceName, ServiceInstance};

use super::{Kind, State};

pub(super) type ServiceKey = (NamespaceName, String);

/// The allocations that have an instance of each service.
pub(super) type Catalog = OrdMap<ServiceKey, OrdSet<AllocId>>;

impl State {
    /// The names of a namespace's services, in order.
    pub fn service_names(&self, namespace: &str) -> impl Iterator<Item = &str> {
        let namespace = NamespaceName::from(namespace);
        let keys = self.catalog.range((namespace.clone(), String::new())..).map(|(key, _)| key);
        keys.take_while(move |key| key.0 == namespace).map(|key| key.1.as_str())
    }

    /// Every instance of a service, whatever its health, by id.
    pub fn service_instances(&self, namespace: &str, name: &str) -> Vec<ServiceInstance> {
        let ids = self.catalog.get(&(namespace.into(), name.to_owned())).into_iter().flatten();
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

    fn instance(&self, alloc: &Allocation, service: &ListedService) -> ServiceInstance {
        let node = self.node(alloc.node);
        let (labels, canary) =
            (&service.labels, alloc.is_canary().then_some(&service.canary_labels));
        let tags = canary.map(|it| &it.tags).filter(|tags| !tags.is_empty());
        let meta = canary.map(|it| &it.meta).filter(|meta| !meta.is_empty());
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
            tags: tags.unwrap_or(&labels.tags).clone(),
            meta: meta.unwrap_or(&labels.meta).clone(),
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
        let names = old.into_iter().chain(new).flat_map(Allocation::listed_services);
        for name in names.map(|it| &it.name) {
            let (before, after) = (listed_as(old, name), listed_as(new, name));
            if before != after || is_promoted {
                let key = (alloc.slot.job.namespace.clone(), name.clone());
                self.set_listed(key, alloc.id, !after.is_empty());
            }
        }
    }

    fn set_listed(&mut self, key: ServiceKey, alloc: AllocId, is_listed: bool) {
        let allocs = self.touch(Kind::Services).catalog.entry(key.clone()).or_default();
        if is_listed {
            allocs.insert(alloc);
        } else {
            allocs.remove(&alloc);
        }
        if allocs.is_empty() {
            self.catalog.remove(&key);
            self.changed.services.remove(&key);
            self.changed.service_gone = self.index;
        } else {
            self.changed.services.insert(key, self.index);
        }
    }
}

fn listed_as<'a>(alloc: Option<&'a Allocation>, name: &str) -> Vec<&'a ListedService> {
    alloc.into_iter().flat_map(Allocation::listed_services).filter(|it| it.name == name).collect()
}
