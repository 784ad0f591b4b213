//! What a job says of volumes: those that it asks for, where they appear, and the plugins it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Capability, MountOptions, PluginId, PluginRole, ProfileName, Volume, VolumeId, VolumeKey,
    VolumeLabel,
};

/// A group's `volume` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeRequest {
    pub label: VolumeLabel,
    pub source: VolumeSource,
    pub read_only: bool,
    pub capability: Capability,
    /// Each field that is set replaces the volume's own.
    pub mount_options: MountOptions,
}

impl VolumeRequest {
    /// An allocation commits with its claims, in one batch.
    pub const MAX_PER_GROUP: usize = 32;
    /// The most that CSI can express.
    pub const MAX_SIZE_MB: u64 = i64::MAX as u64 >> 20;

    /// How it uses the volume that it was given.
    pub fn capability_of(&self, volume: &Volume) -> Capability {
        let of_profile = volume.spec.capabilities.first().filter(|_| self.of_pool().is_some());
        of_profile.copied().unwrap_or(self.capability)
    }

    /// The profile and the bytes that a request of a pool asks for.
    pub fn of_pool(&self) -> Option<(&ProfileName, u64)> {
        match &self.source {
            VolumeSource::Pool { profile, size_mb } => {
                Some((profile, size_mb.saturating_mul(1 << 20)))
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VolumeSource {
    /// With `per_alloc`, instance 0 of `data` gets `data[0]`.
    Csi { id: VolumeId, per_alloc: bool },
    /// Whichever volume has this name on a node. With `sticky`, an instance keeps its first.
    Host { name: String, per_alloc: bool, sticky: bool },
    /// Each instance's own, made on its first placement. The profile says how it is mounted, so the
    /// request's `capability` is single-node-writer on a file system, with no `mount_options`.
    Pool { profile: ProfileName, size_mb: u64 },
}

/// What the scheduler found for a [`VolumeRequest`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VolumeGrant {
    /// A `host_volume` of the node's configuration.
    Configured(String),
    Claimed(VolumeKey),
}

/// A task's `volume_mount` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeMount {
    pub volume: VolumeLabel,
    /// It may hold `${...}` references, which the node resolves.
    pub destination: String,
    pub read_only: bool,
    pub propagation: Propagation,
    /// What is mounted in place of the volume's root. It too may hold references.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subpath: Option<String>,
}

/// The names in a `subpath`. With none, it is the volume's root.
pub fn subpath_names(subpath: &str) -> Result<Vec<&str>, &'static str> {
    let names: Vec<_> = subpath.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if subpath.starts_with('/') || names.contains(&"..") {
        return Err(r#"must be relative to the volume, with no "..""#);
    }
    Ok(names)
}

/// Which mounts made later beneath a volume are seen on the other side.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Propagation {
    #[default]
    Private,
    HostToTask,
    Bidirectional,
}

impl Propagation {
    pub const ALL: [Self; 3] = [Self::Private, Self::HostToTask, Self::Bidirectional];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::HostToTask => "host-to-task",
            Self::Bidirectional => "bidirectional",
        }
    }
}

/// A task's `csi_plugin` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginTask {
    pub id: PluginId,
    pub role: PluginRole,
    /// Where a container sees the socket and the mounts. A program of the host is given host paths.
    pub mount_dir: String,
    pub stage_publish_base_dir: String,
    /// How long it may take to first answer a probe, before it is restarted.
    pub health_timeout: Duration,
}
