//! What tasks in containers may do, and what runs them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use model::{Container, Exec, NamespaceMode, capability};

/// Ample for a database, and a quarter of the smallest usual `pid_max`.
pub(super) const DEFAULT_PIDS_LIMIT: u32 = 8192;

const SYSTEM_DIRECTORIES: [&str; 8] =
    ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/sbin", "/usr"];

#[derive(Debug, Clone, Default)]
pub struct DriversConfig {
    /// The names of those that `client.options` turns off.
    pub disabled: BTreeSet<&'static str>,
    pub exec: ExecConfig,
    pub docker: DockerConfig,
    /// With `None` it has `docker`'s, so that the other name is no way round those.
    pub podman: Option<DockerConfig>,
    /// What `exec` tasks see of the host, and where. Its system directories, if empty.
    pub chroot_env: BTreeMap<PathBuf, PathBuf>,
    pub denied_users: DeniedUsers,
}

impl DriversConfig {
    /// The drivers that run a task in a container.
    pub const NAMES: [&str; 3] = [Exec::NAME, Container::DOCKER, Container::PODMAN];

    /// The settings of `docker` or `podman`, and the name of the `plugin` block that holds them.
    pub(crate) fn of_images(&self, driver: &str) -> (&'static str, &DockerConfig) {
        match self.podman.as_ref().filter(|_| driver == Container::PODMAN) {
            Some(podman) => (DockerConfig::PODMAN_PLUGIN, podman),
            None => (Container::DOCKER, &self.docker),
        }
    }

    pub(crate) fn chroot(&self) -> BTreeMap<PathBuf, PathBuf> {
        match self.chroot_env.is_empty() {
            true => SYSTEM_DIRECTORIES.map(|path| (path.into(), path.into())).into(),
            false => self.chroot_env.clone(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct ExecConfig {
    pub default_pid_mode: NamespaceMode,
    pub default_ipc_mode: NamespaceMode,
    pub allow_caps: Vec<&'static str>,
    /// For tasks that set none of their own.
    pub pids_limit: Option<u32>,
    pub denied_host_uids: Vec<RangeInclusive<u32>>,
    pub denied_host_gids: Vec<RangeInclusive<u32>>,
}

impl Default for ExecConfig {
    fn default() -> Self {
        Self {
            default_pid_mode: NamespaceMode::Private,
            default_ipc_mode: NamespaceMode::Private,
            allow_caps: capability::DEFAULT.into(),
            pids_limit: Some(DEFAULT_PIDS_LIMIT),
            denied_host_uids: Vec::new(),
            denied_host_gids: Vec::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct DockerConfig {
    /// It also covers the host's pid, ipc and uts namespaces.
    pub allow_privileged: bool,
    /// Host paths, devices and named volumes.
    pub allow_volumes: bool,
    pub allow_caps: Vec<&'static str>,
    pub allow_runtimes: Vec<String>,
    /// For tasks that set none of their own.
    pub pids_limit: Option<u32>,
    /// The most that a task may set.
    pub max_pids_limit: Option<u32>,
}

impl DockerConfig {
    pub const PODMAN_PLUGIN: &str = "nomad-driver-podman";
}

impl Default for DockerConfig {
    fn default() -> Self {
        Self {
            allow_privileged: false,
            allow_volumes: false,
            allow_caps: capability::DEFAULT.into(),
            allow_runtimes: vec!["runc".to_owned(), "nvidia".to_owned()],
            pids_limit: Some(DEFAULT_PIDS_LIMIT),
            max_pids_limit: None,
        }
    }
}

/// Names that a task's `user` cannot have, under some drivers.
#[derive(Debug, Clone)]
pub struct DeniedUsers {
    pub names: Vec<String>,
    pub drivers: Vec<String>,
}

impl DeniedUsers {
    pub(crate) fn denies(&self, driver: &str, name: &str) -> bool {
        self.drivers.iter().any(|it| it == driver) && self.names.iter().any(|it| it == name)
    }
}

impl Default for DeniedUsers {
    fn default() -> Self {
        Self { names: vec!["root".to_owned()], drivers: vec![Exec::NAME.to_owned()] }
    }
}
