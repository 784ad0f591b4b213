//! Reads of storage profiles, and of each provider's pools, reservations and pre-existing volumes.

use std::sync::Arc;

use model::{
    Backing, JobKey, NamespaceName, NodeId, Operation, OperationId, Profile, ProfileName, Provider,
    ProviderKey, Volume,
};
use scheduler::Pools;

use crate::state::State;

/// A plugin on a node, from the end of its first round.
#[derive(Clone, Copy)]
pub struct ProviderView<'a> {
    /// Its key, version and stamps, and what went wrong with its listing.
    pub record: &'a Provider,
    state: &'a State,
}

/// Space that is on offer.
#[derive(Debug, Clone, Copy)]
pub struct PoolView<'a> {
    pub provider: &'a Provider,
    pub profile: &'a ProfileName,
    /// Less what is in flight. Never zero in one that is on offer.
    pub free_bytes: u64,
    /// The size of the volumes that were made from it.
    pub used_bytes: u64,
    /// The part of `free_bytes` that reservations hold, on this pool or on one that shares its disk.
    pub reserved_bytes: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct ReservationView<'a> {
    pub profile: &'a ProfileName,
    pub namespace: &'a NamespaceName,
    pub bytes: u64,
    /// The size of the namespace's volumes of the profile here. It can be more than `bytes`.
    pub used_bytes: u64,
    /// Its profile is no longer in force for the plugin, so it holds nothing until that returns.
    pub is_dormant: bool,
}

impl<'a> ProviderView<'a> {
    /// Why it offers nothing now.
    pub fn trouble(self) -> Option<String> {
        self.state.provider_facts(&self.record.key).err()
    }

    /// Those that are on offer, by profile.
    pub fn pools(self) -> impl Iterator<Item = PoolView<'a>> {
        self.all_pools().filter(|view| view.free_bytes > 0)
    }

    /// Full ones too. Each has no free space while the provider does not work.
    pub fn all_pools(self) -> impl Iterator<Item = PoolView<'a>> {
        let (provider, pools) = (self.record, self.state.pools());
        let is_working = self.trouble().is_none();
        let in_force = provider.pools.keys().filter(move |it| pools.pool(provider, it).is_some());
        in_force.map(move |profile| {
            let free_bytes = if is_working { pools.free(provider, profile) } else { 0 };
            let reserved_bytes = free_bytes.saturating_sub(pools.offer(provider, profile, None));
            let used_bytes = pools.used_by_all(&provider.key, profile);
            PoolView { provider, profile, free_bytes, used_bytes, reserved_bytes }
        })
    }

    /// The profiles that cannot be measured here, or under which a create was refused, and why.
    pub fn profile_troubles(self) -> impl Iterator<Item = (&'a ProfileName, &'a str)> {
        self.record.pools.keys().filter_map(move |profile| {
            let pool = self.state.pools().pool(self.record, profile)?;
            let refusal = pool.refusal.as_ref().map(|refusal| &refusal.reason);
            Some((profile, pool.trouble.as_ref().or(refusal)?.as_str()))
        })
    }

    /// By profile, and then by namespace.
    pub fn reservations(self) -> impl Iterator<Item = ReservationView<'a>> {
        let (provider, pools) = (self.record, self.state.pools());
        provider.reservations.iter().flat_map(move |(profile, holders)| {
            holders.iter().map(move |(namespace, &bytes)| ReservationView {
                profile,
                namespace,
                bytes,
                used_bytes: pools.used(&provider.key, profile, namespace),
                is_dormant: pools.pool(provider, profile).is_none(),
            })
        })
    }

    /// The volumes that the plugin has, and that no [`Volume`] stands for. By the plugin's ids.
    pub fn preexisting(self) -> impl Iterator<Item = &'a Backing> {
        let volumes = self.record.listing.volumes.values();
        volumes.filter(move |it| !self.state.has_record_of(&self.record.key, &it.external_id))
    }
}

impl State {
    /// Of the set that is in force.
    pub fn profile(&self, name: &str) -> Option<&Arc<Profile>> {
        self.pools().profiles.get(name)
    }

    /// The set that is in force, by name.
    pub fn profiles(&self) -> impl DoubleEndedIterator<Item = &Arc<Profile>> {
        self.pools().profiles.values()
    }

    /// If not, the set is the built-in profile alone.
    pub fn has_applied_profiles(&self) -> bool {
        self.storage.has_applied_profiles
    }

    /// Those that were in force once, and can return only with the same meaning. By name.
    pub fn vanished_profiles(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.storage.meanings.values().filter(|profile| self.profile(&profile.name).is_none())
    }

    pub fn provider(&self, key: &ProviderKey) -> Option<ProviderView<'_>> {
        self.pools().provider(key).map(|record| ProviderView { record, state: self })
    }

    /// By node, and then by plugin.
    pub fn providers(&self) -> impl Iterator<Item = ProviderView<'_>> {
        self.pools().providers(..).map(|record| ProviderView { record, state: self })
    }

    pub fn node_providers(&self, node: NodeId) -> impl Iterator<Item = ProviderView<'_>> {
        self.pools().providers_on(node).map(|record| ProviderView { record, state: self })
    }

    /// All that is on offer, by node, plugin and profile.
    pub fn storage_pools(&self) -> impl Iterator<Item = PoolView<'_>> {
        self.providers().flat_map(ProviderView::pools)
    }

    /// The pool volumes of the job's instances. They outlast the job.
    pub fn job_volumes(&self, job: &JobKey) -> impl Iterator<Item = &Arc<Volume>> {
        self.storage.owned.get(job).filter_map(|key| self.volume(key))
    }

    /// The operation or, if that was dropped and planned again, the last in its place. Whoever
    /// waits for a command to take effect waits for this.
    pub fn operation_or_successor(&self, id: OperationId) -> Option<&Arc<Operation>> {
        let mut operation = self.operation(id)?;
        while let Some(next) = operation.successor {
            operation = self.operation(next)?;
        }
        Some(operation)
    }

    pub(crate) fn pools(&self) -> &Pools {
        &self.storage.pools
    }

    /// What the name has to mean. The built-in profile binds nobody until a volume is made under it.
    pub(crate) fn meaning_of(&self, name: &str) -> Option<&Arc<Profile>> {
        let applied = self.profile(name).filter(|_| self.has_applied_profiles());
        self.storage.meanings.get(name).or(applied)
    }
}
