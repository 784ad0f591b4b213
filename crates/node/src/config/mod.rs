//! What an operator can choose about a node.

mod drivers;
mod images;
mod networks;
mod templates;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use model::controller::CALL_DEADLINE;
use model::{CoreSet, HostVolume, Meta, PluginId, PluginRole, PoolName, Reserved};
use serde::{Deserialize, Serialize};

pub use self::drivers::*;
pub use self::images::*;
pub use self::networks::*;
pub use self::templates::*;

#[derive(Debug, Clone)]
pub struct Config {
    /// It must exist, and the caller must hold its lock.
    pub data_dir: PathBuf,
    /// The host's name, if `None`.
    pub name: Option<String>,
    pub region: String,
    pub datacenter: String,
    pub class: String,
    pub pool: PoolName,
    pub meta: Meta,
    /// `HOST:PORT` of this agent's API.
    pub http_address: String,
    pub serves_https: bool,
    /// Whose address tasks' ports are on. That of the default route, if `None`.
    pub network_interface: Option<String>,
    pub overrides: CapacityOverrides,
    pub reserved: Reserved,
    pub dynamic_ports: RangeInclusive<u16>,
    pub raw_exec: RawExecConfig,
    pub drivers: DriversConfig,
    pub images: ImagesConfig,
    pub artifacts: artifact::Config,
    pub networks: NetworksConfig,
    pub templates: TemplatesConfig,
    /// Variables of the agent's own environment that tasks do not inherit.
    pub env_denylist: Vec<String>,
    pub max_kill_timeout: Duration,
    /// How many ended allocations keep their directories, for their logs.
    pub gc_max_allocs: usize,
    /// How long after its start the agent restarts tasks without having heard from a server.
    pub restart_offline_after: Option<Duration>,
    /// The program that keepers are forked from, and that fetches artifacts and serves the `local` plugin.
    pub spawner_program: PathBuf,
    /// Directories of the host that jobs ask for by name.
    pub host_volumes: BTreeMap<String, HostVolume>,
    /// Where the `mkdir` plugin makes its volumes. In the sibling of `data_dir`, if `None`.
    pub host_volumes_dir: Option<PathBuf>,
    /// Where the `local` plugin keeps its volumes. The sibling of `data_dir` is the default disk,
    /// unless one of these is.
    pub disks: BTreeMap<String, Disk>,
    /// CSI plugins that something other than a job runs.
    pub csi_plugins: BTreeMap<PluginId, PluginSocket>,
    /// Where Docker's volume plugins are looked for, in order.
    pub docker_plugin_dirs: Vec<PathBuf>,
    /// How long a plugin gets to answer one call.
    pub plugin_call_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    pub path: PathBuf,
    /// In bytes. That of its file system, if `None`.
    pub capacity: Option<u64>,
    /// Other nodes have the same directory.
    pub is_shared: bool,
}

impl Disk {
    pub const DEFAULT: &str = "default";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginSocket {
    pub path: PathBuf,
    pub role: PluginRole,
}

/// Figures to advertise in place of those that the host shows.
#[derive(Debug, Clone, Default)]
pub struct CapacityOverrides {
    pub cpu_mhz: Option<u64>,
    pub reservable_cores: Option<CoreSet>,
    pub memory_mb: Option<u64>,
    pub disk_mb: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct RawExecConfig {
    pub enabled: bool,
    /// For tasks that set none of their own.
    pub pids_limit: Option<u32>,
    /// Patterns, in which `*` matches any text, for variables that no task gets.
    pub denied_envvars: Vec<String>,
    pub denied_host_uids: Vec<RangeInclusive<u32>>,
    pub denied_host_gids: Vec<RangeInclusive<u32>>,
}

impl Config {
    /// The defaults, which are Nomad's wherever it has the setting.
    pub fn new(data_dir: PathBuf) -> Self {
        let secrets =
            ["CONSUL_HTTP_TOKEN", "CONSUL_TOKEN", "NOMAD_LICENSE", "NOMAD_TOKEN", "VAULT_TOKEN"]
                .into_iter()
                .chain(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
                .chain(["GOOGLE_APPLICATION_CREDENTIALS"]);
        Self {
            data_dir,
            name: None,
            region: "global".to_owned(),
            datacenter: "dc1".to_owned(),
            class: String::new(),
            pool: PoolName::default(),
            meta: Meta::new(),
            http_address: "127.0.0.1:4646".to_owned(),
            serves_https: false,
            network_interface: None,
            overrides: CapacityOverrides::default(),
            reserved: Reserved::default(),
            dynamic_ports: 20_000..=32_000,
            raw_exec: RawExecConfig {
                enabled: false,
                pids_limit: Some(DEFAULT_PIDS_LIMIT),
                denied_envvars: Vec::new(),
                denied_host_uids: Vec::new(),
                denied_host_gids: Vec::new(),
            },
            drivers: DriversConfig::default(),
            images: ImagesConfig::default(),
            artifacts: artifact::Config::default(),
            networks: NetworksConfig::default(),
            templates: TemplatesConfig::default(),
            env_denylist: secrets.map(str::to_owned).collect(),
            max_kill_timeout: Duration::from_secs(30),
            gc_max_allocs: 50,
            restart_offline_after: None,
            // This stays the running program when an upgrade replaces its file.
            spawner_program: "/proc/self/exe".into(),
            host_volumes: BTreeMap::new(),
            host_volumes_dir: None,
            disks: BTreeMap::new(),
            csi_plugins: BTreeMap::new(),
            docker_plugin_dirs: volume::docker::DIRECTORIES.map(PathBuf::from).into(),
            plugin_call_timeout: CALL_DEADLINE,
        }
    }
}
