//! What a job says of volumes, as it was written, with defaults shown.

use model::VolumeSource;

use crate::duration::nanoseconds;
use crate::job::{MountOptions, TaskCsiPluginConfig, VolumeMount, VolumeRequest};

pub(super) fn volume(request: &model::VolumeRequest) -> (String, VolumeRequest) {
    let (r#type, source, per_alloc, sticky) = match &request.source {
        VolumeSource::Csi { id, per_alloc } => ("csi", id.to_string(), *per_alloc, false),
        VolumeSource::Pool { profile, .. } => ("pool", profile.to_string(), false, false),
        VolumeSource::Host { name, per_alloc, sticky } => {
            ("host", name.clone(), *per_alloc, *sticky)
        }
    };
    let model::MountOptions { fs_type, flags } = request.mount_options.clone();
    let options = MountOptions { fs_type: fs_type.unwrap_or_default(), mount_flags: flags };
    let size_mb = request.of_pool().map(|(_, bytes)| (bytes >> 20).cast_signed());
    // A pool volume's modes are its profile's.
    let mode = |name: &str| if size_mb.is_some() { String::new() } else { name.to_owned() };
    let block = VolumeRequest {
        name: request.label.to_string(),
        r#type: r#type.into(),
        source,
        read_only: request.read_only,
        sticky,
        access_mode: mode(request.capability.access.name()),
        attachment_mode: mode(request.capability.attachment.name()),
        mount_options: Some(options).filter(|options| *options != MountOptions::default()),
        per_alloc,
        size_mb,
    };
    (block.name.clone(), block)
}

pub(super) fn mount(mount: &model::VolumeMount) -> VolumeMount {
    VolumeMount {
        volume: Some(mount.volume.to_string()),
        destination: Some(mount.destination.clone()),
        read_only: Some(mount.read_only),
        propagation_mode: Some(mount.propagation.name().into()),
        selinux_label: Some(String::new()),
        subpath: mount.subpath.clone(),
    }
}

pub(super) fn plugin(plugin: &model::PluginTask) -> TaskCsiPluginConfig {
    TaskCsiPluginConfig {
        id: plugin.id.to_string(),
        r#type: plugin.role.name().into(),
        mount_dir: plugin.mount_dir.clone(),
        stage_publish_base_dir: plugin.stage_publish_base_dir.clone(),
        health_timeout: nanoseconds(plugin.health_timeout),
    }
}
