//! The volumes that a task mounts, in its allocation's status.

use api::client::{Client, routes};
use api::job::{Task, VolumeRequest};
use api::{Allocation, CsiVolume};
use model::{JobKey, VolumeId};

use super::target;
use crate::cli::format::{Detail, Page, row, table_if_any};
use crate::cli::volume::page::mount_options;

pub fn add(page: &mut Page, client: &Client, allocation: &Allocation, task: &Task, detail: Detail) {
    let Some(group) = target::group(allocation) else { return };
    let (mut host, mut csi) = (Vec::new(), Vec::new());
    for mount in &task.volume_mounts {
        let label = mount.volume.as_deref().unwrap_or_default();
        let Some(request) = group.volumes.get(label) else { continue };
        let read_only = request.read_only || mount.read_only == Some(true);
        let id = source(request, allocation);
        if request.r#type == "host" {
            host.push(row![id, read_only]);
        } else if detail.verbose {
            // It may have been deleted since the allocation ended.
            let CsiVolume { plugin_id, provider, schedulable, mount_options: own, .. } =
                client.get(&routes::csi_volume(&id)).unwrap_or_default();
            let options = mount_options(request.mount_options.as_ref().or(own.as_ref()));
            csi.push(row![label, id, plugin_id, provider, schedulable, read_only, options]);
        } else {
            csi.push(row![id, read_only]);
        }
    }
    let verbose_header = "Name|ID|Plugin|Provider|Schedulable|Read Only|Mount Options";
    page.section("Host Volumes:", table_if_any("ID|Read Only", host));
    let header = if detail.verbose { verbose_header } else { "ID|Read Only" };
    page.section("CSI Volumes:", table_if_any(header, csi));
}

/// An allocation's name ends in its index, as `[0]`, which `per_alloc` adds to the source.
fn source(request: &VolumeRequest, allocation: &Allocation) -> String {
    let index = allocation.name.rfind('[').map_or("", |start| &allocation.name[start..]);
    if request.r#type == "pool" {
        let job = JobKey {
            namespace: allocation.namespace.as_str().into(),
            id: allocation.job_id.as_str().into(),
        };
        return VolumeId::stem(&job, &allocation.task_group, &request.name)
            + index.trim_matches(['[', ']']);
    }
    format!("{}{}", request.source, if request.per_alloc { index } else { "" })
}
