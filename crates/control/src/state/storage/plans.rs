//! The reads that only the core needs of pools, and of what is planned against them.

use std::sync::Arc;

use model::{
    AllocId, Feature, NamespaceName, Operation, OperationKind, PluginFacts, Provider, ProviderKey,
    Topology, Volume, VolumeHandle,
};

use crate::state::State;

impl State {
    /// The facts of its controller and of its node's instance, or why it cannot work.
    pub(crate) fn provider_facts(
        &self,
        key: &ProviderKey,
    ) -> Result<(&PluginFacts, &PluginFacts), String> {
        let title = || self.name_provider(key);
        let plugin = self.plugin(&key.plugin);
        let views = plugin.and_then(|it| it.controller_on(key.node).zip(it.node_on(key.node)));
        let (controller, node) = views.ok_or_else(|| format!("{} is not running", title()))?;
        let trouble = controller.trouble().or(node.trouble());
        let facts = controller.instance.facts.as_deref().zip(node.instance.facts.as_deref());
        let unhealthy = || format!("{} is unhealthy: {}", title(), trouble.unwrap_or_default());
        facts.filter(|_| trouble.is_none()).ok_or_else(unhealthy)
    }

    /// CSI lets a plugin be told of a topology only if it says that it has them.
    pub(crate) fn provider_topology(&self, key: &ProviderKey) -> Option<&Topology> {
        let (controller, node) = self.provider_facts(key).ok()?;
        Some(&node.topology).filter(|it| controller.has(Feature::Topology) && !it.0.is_empty())
    }

    /// The provider, or why it has nothing to offer under the profile.
    pub(crate) fn offering(&self, key: &ProviderKey, profile: &str) -> Result<&Provider, String> {
        if self.profile(profile).is_none() {
            return Err(format!("storage profile {profile:?} no longer exists"));
        }
        self.provider_facts(key)?;
        let (pools, name) = (self.pools(), || self.name_pool(key, profile));
        let found = pools.provider(key).and_then(|it| Some((it, pools.pool(it, profile)?)));
        let (provider, pool) = found.ok_or_else(|| format!("there is no {}", name()))?;
        match &pool.trouble {
            Some(trouble) => Err(format!("{} cannot be measured: {trouble}", name())),
            None => Ok(provider),
        }
    }

    pub(crate) fn has_record_of(&self, provider: &ProviderKey, external_id: &str) -> bool {
        let handle = VolumeHandle { plugin: provider.plugin.clone(), id: external_id.into() };
        self.owner_of(handle, None).is_some()
    }

    /// The pending operations that change the provider's capacity.
    pub(crate) fn charged_to(&self, key: &ProviderKey) -> impl Iterator<Item = &Arc<Operation>> {
        self.storage.charges.get(key).filter_map(|id| self.operation(*id))
    }

    pub(crate) fn pending_reservations(
        &self,
        key: &ProviderKey,
    ) -> impl Iterator<Item = &NamespaceName> {
        self.charged_to(key).filter_map(|operation| match &operation.kind {
            OperationKind::Reserve { namespace, .. } => Some(namespace),
            _ => None,
        })
    }

    /// A provider at which the namespace has a reservation, or is about to.
    pub(crate) fn reserved_for(&self, namespace: &NamespaceName) -> Option<&ProviderKey> {
        let holds = |provider: &&Arc<Provider>| {
            provider.reservations.values().any(|holders| holders.contains_key(namespace))
                || self.pending_reservations(&provider.key).any(|it| it == namespace)
        };
        self.pools().providers(..).find(holds).map(|provider| &provider.key)
    }

    /// Whether it draws on a pool, or on a reservation, and so needs the provider's version.
    pub(crate) fn is_planned(&self, operation: &Operation) -> bool {
        operation.charge.as_ref().is_some_and(|it| it.profile.is_some())
            || self.is_growth(operation)
    }

    /// Whether it grows an instance's pool volume. Such a one never fails, but waits.
    pub(crate) fn is_growth(&self, operation: &Operation) -> bool {
        let volume = || self.volume(operation.volume.as_ref()?);
        matches!(operation.kind, OperationKind::Expand { .. })
            && volume().is_some_and(|volume| volume.owner().is_some())
    }

    /// What its instance asks for now, if that is more than the volume was last asked to have.
    pub(crate) fn size_to_grow_to(&self, volume: &Volume) -> Option<u64> {
        let owner = volume.owner().filter(|_| volume.is_ready())?;
        let job = self.job(&owner.slot.job).map(|view| view.job).filter(|job| !job.stopped)?;
        let group = job.spec.group(&owner.slot.group).filter(|it| owner.slot.index < it.count)?;
        let (_, bytes) = group.volume(&owner.label)?.of_pool()?;
        (bytes > volume.spec.size.min).then_some(bytes)
    }

    /// A volume that has yet to be made for the allocation. Its node hears nothing of it till then.
    pub(crate) fn held_back_by(&self, alloc: AllocId) -> Option<&Arc<Volume>> {
        let mut volumes = self.allocation_claims(alloc).filter_map(|it| self.volume(&it.volume));
        volumes.find(|volume| volume.backing.is_none())
    }

    pub(crate) fn name_provider(&self, key: &ProviderKey) -> String {
        format!("plugin {:?} on {}", key.plugin, self.name_node(key.node))
    }

    pub(crate) fn name_pool(&self, key: &ProviderKey, profile: &str) -> String {
        format!("pool {profile:?} of {}", self.name_provider(key))
    }
}
