//! Pools, reservations and pre-existing volumes, as tables.

use api::{PreexistingVolume, StoragePool, StorageProvider};

use crate::cli::format::{Detail, Page, Table, bytes, row, table_if_any};

pub(super) fn pools(pools: &[StoragePool], detail: Detail) -> String {
    if pools.is_empty() {
        return "No storage pool has free space".to_owned();
    }
    let rows = pools.iter().map(|pool| {
        let [free, reserved] = [pool.free_bytes, pool.reserved_bytes].map(bytes);
        let node = detail.id(&pool.node_id);
        row![node, pool.node_name, pool.plugin_id, pool.profile, free, reserved, pool.version]
    });
    let table = Table::new("Node ID|Node Name|Plugin ID|Profile|Free|Reserved|Version", rows);
    table.show_if(detail.verbose, "Version").render()
}

/// Adds the providers' reservations and troubles: those of one profile, or of all.
pub(super) fn add_details(
    page: &mut Page,
    providers: &[StorageProvider],
    profile: Option<&str>,
    detail: Detail,
) {
    let is_wanted = |name: &str| profile.is_none_or(|wanted| wanted == name);
    let (mut reservations, mut troubles) = (Vec::new(), Vec::new());
    for provider in providers {
        let (node, plugin) = (detail.id(&provider.node_id), &provider.plugin_id);
        for it in provider.reservations.iter().filter(|it| is_wanted(&it.profile)) {
            let [size, used] = [it.bytes, it.used_bytes].map(bytes);
            let status = if it.is_dormant { "dormant" } else { "active" };
            reservations.push(row![node, plugin, it.profile, it.namespace, size, used, status]);
        }
        if !provider.trouble.is_empty() {
            troubles.push(row![node, plugin, "<all>", provider.trouble]);
        }
        let own = provider.profile_troubles.iter().filter(|(name, _)| is_wanted(name));
        troubles.extend(own.map(|(name, trouble)| row![node, plugin, name, trouble]));
    }
    let header = "Node ID|Plugin ID|Profile|Namespace|Size|Used|Status";
    page.section("Reservations", table_if_any(header, reservations));
    page.section("Trouble", table_if_any("Node ID|Plugin ID|Profile|Cause", troubles));
}

pub(super) fn preexisting(volumes: &[PreexistingVolume], detail: Detail) -> String {
    if volumes.is_empty() {
        return "No pre-existing volumes".to_owned();
    }
    let rows = volumes.iter().map(|it| {
        let context = it.volume_context.iter().map(|(key, value)| format!("{key}={value}"));
        let (size, context) = (bytes(it.capacity_bytes), Vec::from_iter(context).join(", "));
        row![it.external_id, detail.id(&it.node_id), it.node_name, it.plugin_id, size, context]
    });
    let table = Table::new("External ID|Node ID|Node Name|Plugin ID|Capacity|Context", rows);
    table.show_if(detail.verbose, "Context").render()
}
