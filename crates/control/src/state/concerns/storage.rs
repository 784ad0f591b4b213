//! Plugins that do not work, releases and operations that are held up, and pools with no space.

use model::{
    Bytes, NodeStatus, OperationKind, PluginId, PluginInstance, Volume, VolumeKind, counted,
};

use super::{About, Cause, Concern, Severity, State, and_others, grouped};
use crate::state::storage::{UNPROBED, trouble_of};
use crate::{InstanceView, PluginView};

impl State {
    pub(super) fn storage_concerns(&self) -> Vec<Concern> {
        let unhealthy = self.plugins().filter_map(|plugin| self.unhealthy(plugin));
        let absent = self.storage.volumes_by_plugin.keys(..).filter_map(|id| self.absent(id));
        let plugins = unhealthy.chain(absent);
        let held_up = self.stuck_releases().chain(self.stuck_operations());
        plugins.chain(held_up).chain(self.ailing_pools()).chain(self.dead_profiles()).collect()
    }

    /// An instance on a node that is down is that node's concern.
    fn unhealthy(&self, plugin: PluginView) -> Option<Concern> {
        let instances =
            || plugin.nodes().chain(plugin.controllers().filter(|it| !it.is_monolith()));
        let is_ailing = |it: &InstanceView| {
            let PluginInstance { trouble, alloc, .. } = it.instance;
            // A probe always ends, unless the plugin is a job that has yet to start.
            let is_lasting = |why: &str| why != UNPROBED || alloc.is_some();
            it.node.status == NodeStatus::Ready && trouble.as_deref().is_some_and(is_lasting)
        };
        let first = instances().find(is_ailing)?;
        let count = instances().filter(is_ailing).count();
        let (node, trouble) = (self.name_node(first.node.info.id), first.trouble()?);
        let why = format!("it is unhealthy on {node}: {trouble}{}", and_others(count, "instance"));
        let severity = Severity::critical_if(!instances().any(InstanceView::is_healthy));
        let about = About::Plugin(plugin.id.clone());
        Some(Concern { count, ..Concern::new(severity, Cause::PluginUnhealthy, about, why) })
    }

    fn absent(&self, id: &PluginId) -> Option<Concern> {
        if self.plugin(id).is_some() {
            return None;
        }
        let volumes = || self.plugin_volumes(id).filter(|it| it.spec.kind == VolumeKind::Csi);
        volumes().next()?;
        let is_claimed = volumes().any(|it| self.volume_claims(&it.spec.key).next().is_some());
        let why = "no node runs it, so its volumes can be neither mounted nor released".to_owned();
        let severity = Severity::critical_if(is_claimed);
        Some(Concern::new(severity, Cause::PluginUnhealthy, About::Plugin(id.clone()), why))
    }

    fn stuck_releases(&self) -> impl Iterator<Item = Concern> {
        let stuck = self.releases().filter(|release| release.is_stuck);
        grouped(stuck.map(|it| ((audience(it.volume), it.node), it))).map(|(release, count)| {
            let key = &release.volume.spec.key;
            let wait = self.release_wait(&release).unwrap_or_default();
            let why = format!("its release is {wait}{}", and_others(count, "release"));
            let is_awaited = self.stock(key).is_some_and(|stock| {
                let mut waiting = stock.waiting_claims();
                waiting.any(|it| self.allocation(it.id.alloc).is_some_and(|it| it.is_wanted()))
            });
            let (severity, about) = (Severity::critical_if(is_awaited), About::Volume(key.clone()));
            let concern = Concern::new(severity, Cause::ReleasePending, about, why);
            let example = release.claim.map(|claim| claim.id.alloc);
            Concern { count, example, since: Some(release.since), ..concern }
        })
    }

    /// A detach is among the releases.
    fn stuck_operations(&self) -> impl Iterator<Item = Concern> {
        let plugins = self.storage.pending_by_plugin.keys(..);
        let pending = plugins.flat_map(|plugin| self.pending_at(plugin));
        let stuck = pending.filter(|it| !matches!(it.kind, OperationKind::Detach { .. }));
        let stuck = stuck.filter_map(|operation| {
            let trouble = trouble_of(operation)?;
            let volume = operation.volume.as_ref().and_then(|key| self.volume(key));
            let readers = (operation.namespace(), volume.map(|it| audience(it)));
            Some(((&operation.plugin, readers), (operation, volume, trouble)))
        });
        grouped(stuck).map(|((operation, volume, trouble), count)| {
            let (kind, plugin) = (operation.kind.name(), &operation.plugin);
            let others = and_others(count, "operation");
            let why = format!("its {kind} at plugin {plugin:?} is held up: {trouble}{others}");
            let about = match volume {
                Some(volume) => About::Volume(volume.spec.key.clone()),
                None => About::Operation(operation.id),
            };
            let concern = Concern::new(Severity::Warning, Cause::OperationStuck, about, why);
            Concern { count, since: Some(operation.stamps.created_at), ..concern }
        })
    }

    /// A pool that never had a volume is not exhausted: its node may have no such disk.
    fn ailing_pools(&self) -> impl Iterator<Item = Concern> {
        let working = self.providers().filter(|provider| provider.trouble().is_none());
        let pools = working.flat_map(|at| at.all_pools().map(move |pool| (at, pool)));
        let ailing = pools.filter_map(|(at, pool)| {
            let trouble = at.profile_troubles().find(|(profile, _)| *profile == pool.profile);
            let cause = match trouble {
                Some(_) => Cause::PoolTrouble,
                None if pool.free_bytes == 0 && pool.used_bytes > 0 => Cause::PoolExhausted,
                None => return None,
            };
            Some(((cause, &at.record.key.plugin, pool.profile), (cause, pool, trouble)))
        });
        grouped(ailing).map(|((cause, pool, trouble), count)| {
            let what = match trouble {
                Some((_, trouble)) => format!("makes no volume: {trouble}"),
                None => format!("is full: its volumes take {}", Bytes(pool.used_bytes)),
            };
            let key = &pool.provider.key;
            let name = self.name_pool(key, pool.profile);
            let why = format!("{name} {what}{}", and_others(count, "pool"));
            let about = About::Pool(key.clone(), pool.profile.clone());
            Concern { count, ..Concern::new(Severity::Warning, cause, about, why) }
        })
    }

    fn dead_profiles(&self) -> impl Iterator<Item = Concern> {
        let profiles = self.volumes(..).filter_map(|volume| volume.profile());
        let dead = profiles.filter(|name| self.profile(name).is_none());
        grouped(dead.map(|name| (name, name))).map(|(name, count)| {
            let volumes = counted(count, "volume");
            let why = format!("it no longer exists, and offers no space, but still has {volumes}");
            let about = About::Profile(name.clone());
            Concern { count, ..Concern::new(Severity::Notice, Cause::ProfileGone, about, why) }
        })
    }
}

/// Volumes are grouped only with those that the same tokens may read.
fn audience(volume: &Volume) -> (&str, bool) {
    (&volume.spec.key.namespace, volume.spec.kind == VolumeKind::Csi)
}
