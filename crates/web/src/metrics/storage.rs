//! The leader's series about volumes, plugins and pools.

use model::Timestamp;
use model::acl::{Level, Permissions};
use server::{InstanceView, PluginView, ProviderView, State};

use super::sheet::{Sheet, label};

pub fn add(sheet: &mut Sheet, state: &State, may: &Permissions, now: Timestamp) {
    add_totals(sheet, state, now);
    for plugin in state.plugins() {
        if sheet.admits(may.plugin(Level::Read)) {
            add_plugin(sheet, plugin);
        }
    }
    for provider in state.providers() {
        if sheet.admits(may.plugin(Level::Read)) {
            add_pools(sheet, provider);
        }
    }
}

fn add_totals(sheet: &mut Sheet, state: &State, now: Timestamp) {
    let releases: Vec<_> = state.releases().map(|release| release.since).collect();
    let pending = state.operations(..).filter(|operation| !operation.status.has_ended());
    let operations: Vec<_> = pending.map(|operation| operation.stamps.created_at).collect();
    let age =
        |times: &[Timestamp]| times.iter().min().map_or(0.0, |it| now.since(*it).as_secs_f64());
    sheet
        .row([])
        .gauge("tentpeg.cluster.volumes", "Volumes.", state.volumes(..).count())
        .gauge("tentpeg.cluster.pending_releases", "Unmounts and detaches due.", releases.len())
        .gauge("tentpeg.cluster.oldest_release_seconds", "The oldest one's age.", age(&releases))
        .gauge("tentpeg.cluster.pending_operations", "Storage operations due.", operations.len())
        .gauge(
            "tentpeg.cluster.oldest_operation_seconds",
            "The oldest one's age.",
            age(&operations),
        );
}

fn add_plugin(sheet: &mut Sheet, plugin: PluginView) {
    let roles: [(_, Vec<InstanceView>); 2] =
        [("controller", plugin.controllers().collect()), ("node", plugin.nodes().collect())];
    for (role, instances) in roles {
        let healthy = instances.iter().filter(|instance| instance.is_healthy()).count();
        sheet
            .row([label("plugin", plugin.id), label("role", role)])
            .gauge("tentpeg.cluster.plugin.instances", "A plugin's instances.", instances.len())
            .gauge("tentpeg.cluster.plugin.healthy", "Those that are healthy.", healthy);
    }
}

/// A pool that offers nothing still has its series, since that is when they are wanted.
fn add_pools(sheet: &mut Sheet, provider: ProviderView) {
    let key = &provider.record.key;
    for pool in provider.all_pools() {
        sheet
            .row([
                label("node_id", key.node),
                label("plugin", &key.plugin),
                label("profile", pool.profile),
            ])
            .gauge("tentpeg.cluster.pool.free_bytes", "Space on offer.", pool.free_bytes)
            .gauge(
                "tentpeg.cluster.pool.reserved_bytes",
                "The part that is reserved.",
                pool.reserved_bytes,
            )
            .gauge("tentpeg.cluster.pool.used_bytes", "Volumes made from it.", pool.used_bytes);
    }
}
