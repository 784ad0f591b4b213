//! Storage profiles, and how much of each pool is on offer, kept up to date one change at a time.

use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::OrdMap;
use model::{
    NamespaceName, NodeId, Operation, OperationKind, Pool, Profile, ProfileName, Profiles,
    Provider, ProviderKey, Volume,
};

use crate::Sign;

#[derive(Debug, Clone, PartialEq)]
pub struct Pools {
    /// The set that is in force.
    pub profiles: Arc<Profiles>,
    providers: OrdMap<ProviderKey, Arc<Provider>>,
    /// The bytes of the operations in flight.
    charged: Sums<ProviderKey>,
    /// The bytes of volumes, which count toward reservations.
    used: Sums<(ProviderKey, ProfileName, NamespaceName)>,
}

impl Default for Pools {
    fn default() -> Self {
        let profile = Profile::built_in();
        let profiles = Arc::new([(profile.name.clone(), Arc::new(profile))].into());
        let (providers, charged, used) = Default::default();
        Self { profiles, providers, charged, used }
    }
}

impl Pools {
    pub fn provider(&self, key: &ProviderKey) -> Option<&Arc<Provider>> {
        self.providers.get(key)
    }

    pub fn providers(
        &self,
        keys: impl RangeBounds<ProviderKey>,
    ) -> impl Iterator<Item = &Arc<Provider>> {
        self.providers.range(keys).map(|(_, provider)| provider)
    }

    pub fn providers_on(&self, node: NodeId) -> impl Iterator<Item = &Arc<Provider>> {
        let from_node = self.providers(ProviderKey { node, plugin: "".into() }..);
        from_node.take_while(move |provider| provider.key.node == node)
    }

    /// `None` unless the profile is in force for the plugin, whatever the record still says.
    pub fn pool<'a>(&self, provider: &'a Provider, profile: &str) -> Option<&'a Pool> {
        let selects = self.profiles.get(profile)?.selector.selects(&provider.key.plugin);
        provider.pools.get(profile).filter(|_| selects)
    }

    /// The pool's free space, less all that is in flight at its provider: profiles may share a disk.
    pub fn free(&self, provider: &Provider, profile: &str) -> u64 {
        let free = self.pool(provider, profile).map_or(0, |pool| pool.free_bytes);
        free.saturating_sub(self.charged.get(&provider.key))
    }

    /// What `namespace` may take. With none, what any may.
    pub fn offer(&self, provider: &Provider, profile: &str, namespace: Option<&str>) -> u64 {
        self.free(provider, profile).saturating_sub(self.withheld(provider, profile, namespace))
    }

    /// Whether the pool cannot cover what is in flight, one of which is for `namespace`.
    pub fn is_overdrawn(
        &self,
        provider: &Provider,
        profile: &str,
        namespace: Option<&str>,
    ) -> bool {
        let withheld = self.withheld(provider, profile, namespace);
        let needed = self.charged.get(&provider.key).saturating_add(withheld);
        self.pool(provider, profile).is_none_or(|pool| pool.free_bytes < needed)
    }

    /// The size of a namespace's volumes of the profile, with their growth that is in flight.
    pub fn used(&self, key: &ProviderKey, profile: &ProfileName, namespace: &NamespaceName) -> u64 {
        self.used.get(&(key.clone(), profile.clone(), namespace.clone()))
    }

    /// The same, of every namespace together.
    pub fn used_by_all(&self, key: &ProviderKey, profile: &ProfileName) -> u64 {
        let sums = self.used.0.range((key.clone(), profile.clone(), NamespaceName::from(""))..);
        let own = sums.take_while(|((provider, name, _), _)| provider == key && name == profile);
        u64::try_from(own.map(|(_, sum)| sum).sum::<u128>()).unwrap_or(u64::MAX)
    }

    /// What is left of the reservations on the pool's disk, but for the namespace's own of the pool.
    fn withheld(&self, provider: &Provider, profile: &str, namespace: Option<&str>) -> u64 {
        let disk = |profile| self.pool(provider, profile).map(|pool| &pool.disk);
        let mut withheld = 0u64;
        for (other, reservations) in &provider.reservations {
            for (holder, bytes) in reservations {
                let is_own = other.as_str() == profile && namespace == Some(holder);
                if !is_own && disk(other) == disk(profile) {
                    let left = bytes.saturating_sub(self.used(&provider.key, other, holder));
                    withheld = withheld.saturating_add(left);
                }
            }
        }
        withheld
    }

    pub fn set_provider(&mut self, key: &ProviderKey, provider: Option<Arc<Provider>>) {
        match provider {
            Some(provider) => self.providers.insert(key.clone(), provider),
            None => self.providers.remove(key),
        };
    }

    pub fn count_volume(&mut self, volume: &Volume, sign: Sign) {
        if let Some((provider, profile)) = volume.provider().zip(volume.profile()) {
            let key = (provider, profile.clone(), volume.spec.key.namespace.clone());
            self.used.count(key, volume.bytes(), sign);
        }
    }

    /// For one that is pending.
    pub fn count_operation(&mut self, operation: &Operation, sign: Sign) {
        let Some((provider, charge)) = operation.provider().zip(operation.charge.as_ref()) else {
            return;
        };
        self.charged.count(provider.clone(), charge.bytes, sign);
        if let OperationKind::Expand { .. } = operation.kind
            && let Some((profile, volume)) = charge.profile.clone().zip(operation.volume.as_ref())
        {
            self.used.count((provider, profile, volume.namespace.clone()), charge.bytes, sign);
        }
    }
}

/// Holds no zeros, so equal contents compare equal whatever their history.
#[derive(Debug, Clone, PartialEq)]
struct Sums<K: Ord>(OrdMap<K, u128>);

impl<K: Ord> Default for Sums<K> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone> Sums<K> {
    fn get(&self, key: &K) -> u64 {
        self.0.get(key).map_or(0, |sum| u64::try_from(*sum).unwrap_or(u64::MAX))
    }

    fn count(&mut self, key: K, bytes: u64, sign: Sign) {
        let sum = self.0.remove(&key).unwrap_or(0);
        let sum = match sign {
            Sign::Plus => sum + u128::from(bytes),
            Sign::Minus => sum.saturating_sub(bytes.into()),
        };
        if sum > 0 {
            self.0.insert(key, sum);
        }
    }
}
