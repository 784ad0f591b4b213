//! Which of a node's pools an instance's new volumes would come from, or why none will do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use model::{Bytes, PluginId, Profile, ProfileName, Provider, VolumeLabel, VolumeRequest};

use crate::Host;
use crate::volumes::{Lack, Seeker};

/// What one earlier volume of the group takes.
struct Drawn<'a> {
    provider: &'a Provider,
    disk: &'a ProfileName,
    bytes: u64,
}

impl<'a> Seeker<'a> {
    /// `attached` says how many volumes of a plugin the node would have without these.
    pub(crate) fn draw(
        &self,
        requests: &[&VolumeRequest],
        host: &Host,
        attached: impl Fn(&PluginId) -> u64,
    ) -> Result<BTreeMap<VolumeLabel, PluginId>, Lack> {
        let (pools, mut drawn, mut plugins) = (self.snapshot.pools, Vec::new(), BTreeMap::new());
        for request in requests {
            let Some((name, bytes)) = request.of_pool() else { continue };
            let unsuitable = |why| Lack::Unsuitable(format!("{why}; {}", self.offers(host)));
            let Some(profile) = pools.profiles.get(name) else {
                return Err(unsuitable(format!("storage profile {name:?} does not exist")));
            };
            let providers = pools.providers_on(host.id());
            let tries = providers
                .filter_map(|it| self.try_pool(it, profile, bytes, host, &drawn, &attached));
            let chosen = tries.min_by_key(Result::is_err);
            let chosen =
                chosen.ok_or_else(|| unsuitable(format!("no pool of profile {name:?}")))??;
            plugins.insert(request.label.clone(), chosen.provider.key.plugin.clone());
            drawn.push(chosen);
        }
        Ok(plugins)
    }

    /// `None` if the provider has no such pool.
    fn try_pool(
        &self,
        provider: &'a Provider,
        profile: &Profile,
        bytes: u64,
        host: &Host,
        drawn: &[Drawn],
        attached: impl Fn(&PluginId) -> u64,
    ) -> Option<Result<Drawn<'a>, Lack>> {
        let (name, plugin) = (&profile.name, &provider.key.plugin);
        let pool = self.snapshot.pools.pool(provider, name)?;
        let siblings = || drawn.iter().filter(|other| other.provider.key == provider.key);
        let on_disk = siblings().filter(|other| *other.disk == pool.disk);
        let needed = on_disk.fold(bytes, |sum, other| sum.saturating_add(other.bytes));
        let check = || {
            let limit = self.working(provider, host)?;
            if limit > 0 && attached(plugin) + siblings().count() as u64 >= limit {
                Err(format!("CSI plugin {plugin} has the maximum number of volumes"))?;
            }
            if let Some(trouble) = &pool.trouble {
                Err(format!("pool {name:?} cannot be measured: {trouble}"))?;
            }
            if self.offer(provider, name) < needed {
                let (needed, offers) = (Bytes(needed), self.offers(host));
                return Err(Lack::Room(format!("pool {name:?}: {needed} is needed; {offers}")));
            }
            match pool.refusal.as_ref().filter(|refusal| refusal.covers(bytes)) {
                Some(it) => Err(Lack::Room(format!(
                    "pool {name:?} refused {}: {}",
                    Bytes(bytes),
                    it.reason
                ))),
                None => Ok(Drawn { provider, disk: &pool.disk, bytes }),
            }
        };
        Some(check())
    }

    /// Returns the plugin's limit on the node's volumes, or zero.
    fn working(&self, provider: &Provider, host: &Host) -> Result<u64, String> {
        let id = &provider.key.plugin;
        let plugin = host.node.plugins.get(id);
        self.serving(id, plugin.and_then(|plugin| plugin.controller.as_ref()))?;
        Ok(self.serving(id, plugin.and_then(|plugin| plugin.node.as_ref()))?.max_volumes)
    }

    fn offer(&self, provider: &Provider, profile: &str) -> u64 {
        self.snapshot.pools.offer(provider, profile, Some(&self.slot.job.namespace))
    }

    /// Every profile, with the most that this job could have of it here. Long causes are cut short,
    /// so the largest come first.
    fn offers(&self, host: &Host) -> String {
        let pools = self.snapshot.pools;
        let most = |name: &ProfileName| {
            let working = pools.providers_on(host.id()).filter(|it| self.working(it, host).is_ok());
            working.map(|provider| self.offer(provider, name)).max().unwrap_or(0)
        };
        let mut offers: Vec<_> = pools.profiles.keys().map(|it| (Reverse(most(it)), it)).collect();
        offers.sort();
        let offers = offers.iter().map(|(free, name)| format!("{name} ({} free)", Bytes(free.0)));
        match offers.collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => "there are no profiles".into(),
            list => format!("profiles: {list}"),
        }
    }
}
