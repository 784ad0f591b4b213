//! One volume in full.

use api::job::MountOptions;
use api::{
    CsiTopology, CsiVolume, HostVolume, StorageOperation, VolumeCapability, VolumeClaim,
    VolumeOwner,
};

use crate::cli::format::{Detail, Fields, Page, bytes, row, table, table_if_any};
use crate::cli::tables;

pub(super) fn csi(volume: &CsiVolume, short: bool, detail: Detail) -> Page {
    let head = Fields::default()
        .and("ID", &volume.id)
        .and("Name", &volume.name)
        .and("Namespace", &volume.namespace)
        .and("External ID", &volume.external_id)
        .and("Plugin ID", &volume.plugin_id)
        .and("Provider", &volume.provider)
        .and("Version", &volume.provider_version)
        .and("Capacity", bytes(volume.capacity))
        .and_if_any("Profile", &volume.profile)
        .and_some("Owner", volume.owner.as_ref().map(owner))
        .and("State", &volume.state)
        .and("Schedulable", volume.schedulable)
        .and("Controllers Healthy", volume.controllers_healthy)
        .and("Controllers Expected", volume.controllers_expected)
        .and("Nodes Healthy", volume.nodes_healthy)
        .and("Nodes Expected", volume.nodes_expected)
        .and("Access Mode", &volume.access_mode)
        .and("Attachment Mode", &volume.attachment_mode)
        .and("Mount Options", mount_options(volume.mount_options.as_ref()));
    let mut page = Page::new(head.render());
    if short {
        return page;
    }
    let topologies = volume.topologies.iter().enumerate();
    let topologies = topologies.map(|(index, it)| row![format!("{index:02}"), segments(it)]);
    page.section("Topologies", table_if_any("Topology|Segments", topologies));
    page.section("Capabilities", capabilities(&volume.requested_capabilities));
    page.section("Claims", claims(&volume.claims, detail));
    let attachments = volume.attachments.iter();
    let attachments =
        attachments.map(|it| row![detail.id(&it.node_id), it.node_name, it.stage, it.waiting_for]);
    page.section("Attachments", table_if_any("Node ID|Node Name|Stage|Waiting For", attachments));
    page.section("Pending Operations", operations(&volume.operations, detail));
    page.section("Allocations", tables::allocations(&volume.allocations, detail));
    page
}

pub(super) fn host(volume: &HostVolume, short: bool, detail: Detail) -> Page {
    let head = Fields::default()
        .and("ID", &volume.id)
        .and("Name", &volume.name)
        .and("Namespace", &volume.namespace)
        .and("Plugin ID", &volume.plugin_id)
        .and("Node ID", &volume.node_id)
        .and("Node Pool", &volume.node_pool)
        .and("Capacity", bytes(volume.capacity_bytes))
        .and("State", &volume.state)
        .and("Host Path", &volume.host_path);
    let mut page = Page::new(head.render());
    if short {
        return page;
    }
    page.section("Capabilities", capabilities(&volume.requested_capabilities));
    page.section("Claims", claims(&volume.claims, detail));
    page.section("Pending Operations", operations(&volume.operations, detail));
    page.section("Allocations", tables::allocations(&volume.allocations, detail));
    page
}

fn owner(VolumeOwner { job_id, task_group, index, label }: &VolumeOwner) -> String {
    format!("{job_id}.{task_group}[{index}], as {label:?}")
}

pub fn mount_options(options: Option<&MountOptions>) -> String {
    let Some(MountOptions { fs_type, mount_flags }) = options else { return String::new() };
    let parts = [("fs_type", fs_type.clone()), ("flags", mount_flags.join(", "))];
    let set = parts.iter().filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(" ")
}

pub fn segments(topology: &CsiTopology) -> String {
    let pairs = topology.segments.iter().map(|(key, value)| format!("{key}={value}"));
    pairs.collect::<Vec<_>>().join(", ")
}

fn capabilities(capabilities: &[VolumeCapability]) -> String {
    let rows = capabilities.iter().map(|it| row![it.access_mode, it.attachment_mode]);
    table("Access Mode|Attachment Mode", rows)
}

fn claims(claims: &[VolumeClaim], detail: Detail) -> String {
    let rows = claims.iter().map(|claim| {
        row![
            detail.id(&claim.alloc_id),
            claim.name,
            detail.id(&claim.node_id),
            claim.node_name,
            claim.mode,
            claim.phase,
            claim.waiting_for,
        ]
    });
    table_if_any("Alloc ID|Name|Node ID|Node Name|Mode|Phase|Waiting For", rows)
}

fn operations(operations: &[StorageOperation], detail: Detail) -> String {
    let rows = operations.iter().map(|operation| {
        row![
            detail.id(&operation.id),
            operation.kind,
            detail.id(&operation.node_id),
            detail.when(operation.create_time),
            operation.status_description,
        ]
    });
    table_if_any("ID|Kind|Node ID|Created|Waiting For", rows)
}
