//! The `config` of a task that runs from an image.
//!
//! Its strings are as the job gave them, and may hold `${...}` references, which the node resolves.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CapabilityChanges, Dns, NamespaceMode, Port, Propagation, is_default};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Container {
    pub image: ImageRequest,
    /// An empty list clears the image's.
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub work_dir: Option<String>,
    /// Variables beside the task's own, which win.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub group_add: Vec<String>,
    /// Keeps its standard input open.
    #[serde(skip_serializing_if = "is_default")]
    pub interactive: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub init: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub network: ContainerNetwork,
    /// `SOURCE:TARGET[:OPTIONS]`
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<String>,
    /// With one, a relative source in `volumes` is the name of a volume.
    #[serde(skip_serializing_if = "is_default")]
    pub volume_driver: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub mounts: Vec<ContainerMount>,
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "is_default")]
    pub readonly_rootfs: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub shm_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub privileged: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub capabilities: CapabilityChanges,
    #[serde(skip_serializing_if = "is_default")]
    pub security_opt: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pid_mode: NamespaceMode,
    #[serde(skip_serializing_if = "is_default")]
    pub ipc_mode: NamespaceMode,
    #[serde(skip_serializing_if = "is_default")]
    pub uts_mode: NamespaceMode,
    #[serde(skip_serializing_if = "is_default")]
    pub sysctl: BTreeMap<String, String>,
    /// `SOFT[:HARD]`, by a name such as `nofile`.
    #[serde(skip_serializing_if = "is_default")]
    pub ulimit: BTreeMap<String, String>,
    /// `None` takes the node's limit.
    #[serde(skip_serializing_if = "is_default")]
    pub pids_limit: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub oom_score_adj: Option<u16>,
}

impl Container {
    pub const DOCKER: &str = "docker";
    pub const PODMAN: &str = "podman";
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageRequest {
    pub name: String,
    /// An archive in the task's `local/` to take the image from, in place of a registry.
    #[serde(skip_serializing_if = "is_default")]
    pub load: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub force_pull: bool,
    /// `None` takes the node's.
    #[serde(skip_serializing_if = "is_default")]
    pub pull_timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub login: Option<RegistryLogin>,
    /// A credential that cannot be had is done without.
    #[serde(skip_serializing_if = "is_default")]
    pub auth_soft_fail: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegistryLogin {
    pub username: String,
    pub password: String,
    pub server_address: String,
}

impl fmt::Debug for RegistryLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryLogin").field("username", &self.username).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerNetwork {
    /// `None` joins the group's network if that has a namespace, and is otherwise `Bridge`.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Option<ContainerNetworkMode>,
    /// The labels of the group's ports that lead to it.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<String>,
    /// The old way to say `ports`: each label with the port that it leads to.
    #[serde(skip_serializing_if = "is_default")]
    pub port_map: BTreeMap<String, u16>,
    /// The labels in the old `resources { network }` of its task, which all lead to it.
    #[serde(skip_serializing_if = "is_default")]
    pub own_ports: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dns: Dns,
    /// `NAME:ADDRESS`
    #[serde(skip_serializing_if = "is_default")]
    pub extra_hosts: Vec<String>,
}

impl ContainerNetwork {
    /// Those of its allocation's ports that lead to it, each with the number that it listens on.
    pub fn published<'a>(&self, granted: &'a [Port]) -> Vec<(&'a Port, u16)> {
        let published = |port: &'a Port| {
            let is_listed = self.ports.iter().chain(&self.own_ports).any(|it| *it == port.label);
            let listed = is_listed.then_some(port.to.unwrap_or(port.number));
            Some((port, self.port_map.get(&port.label).copied().or(listed)?))
        };
        granted.iter().filter_map(published).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ContainerNetworkMode {
    Bridge,
    Host,
    None,
}

/// A `mount` block.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerMount {
    pub source: MountSource,
    pub target: String,
    pub read_only: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MountSource {
    /// A relative path starts at the task's directory.
    Bind {
        path: String,
        propagation: Propagation,
    },
    Volume(NamedVolume),
    Tmpfs {
        bytes: Option<u64>,
        mode: Option<u32>,
    },
}

/// A volume as Docker knows it. It is made on first use, and outlasts every job.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NamedVolume {
    /// Empty for one that is the allocation's alone, and goes with it.
    pub name: String,
    /// A Docker volume plugin. `None` is Docker's `local`: a directory of the node.
    pub driver: Option<String>,
    pub options: BTreeMap<String, String>,
    /// Leaves it empty, rather than filling it with what the image has at the target.
    pub no_copy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub host_path: String,
    pub container_path: Option<String>,
    /// Some of `r`, `w` and `m`.
    pub permissions: String,
}
