//! Takes an instance out of the catalog by hand.

use model::{AllocStatus, Allocation, Health};

use super::Core;
use crate::Rejection;

impl Core {
    /// It stays out until its node has withdrawn it and registered it anew.
    pub(super) fn delist(
        &mut self,
        namespace: &str,
        name: &str,
        id: String,
    ) -> Result<(), Rejection> {
        let instances = self.state().service_instances(namespace, name);
        let instance = instances.iter().find(|instance| instance.id == id);
        let alloc = instance.and_then(|instance| self.state().allocation(instance.alloc));
        let mut alloc = Allocation::clone(alloc.ok_or(Rejection::ServiceNotFound)?);
        alloc.delisted.push(id);
        self.step(1).put_allocation(alloc);
        Ok(())
    }
}

/// Those of `old`'s delisted instances that `status` still holds out.
pub(super) fn still_delisted(old: &Allocation, status: &AllocStatus) -> Vec<String> {
    let health = |status: &AllocStatus, id: &String| {
        status.services.iter().find(|service| service.id == *id).map(|service| service.health)
    };
    // A service of the group stays listed through a restart, and is then pending.
    let stays = |id: &&String| match health(status, id) {
        Some(Health::Pending) => health(&old.status, id) == Some(Health::Pending),
        other => other.is_some(),
    };
    old.delisted.iter().filter(stays).cloned().collect()
}
