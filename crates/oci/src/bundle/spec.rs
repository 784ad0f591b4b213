//! The part of the OCI runtime specification that Tentpeg uses. It has no cgroup, no limit and no
//! hook, since those are not left to the runtime.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use model::{Propagation, Ulimit};
use serde::Serialize;

use super::defaults;

/// A bundle's `config.json`. It is not `Debug`, since the environment holds secrets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Specification {
    oci_version: &'static str,
    pub root: Root,
    /// It needs a [`NamespaceKind::Uts`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    pub process: Process,
    /// In the order in which they are made.
    pub mounts: Vec<Mount>,
    pub linux: Linux,
}

impl Specification {
    /// It has mount and cgroup namespaces of its own, and Docker's guards on `/proc` and `/sys`.
    pub fn new(root: PathBuf, process: Process) -> Self {
        let linux = Linux {
            namespaces: [NamespaceKind::Mount, NamespaceKind::Cgroup].map(Namespace::new).into(),
            masked_paths: defaults::MASKED_PATHS.map(PathBuf::from).into(),
            readonly_paths: defaults::READ_ONLY_PATHS.map(PathBuf::from).into(),
            ..Linux::default()
        };
        let root = Root { path: root, readonly: false };
        Self { oci_version: "1.0.2", root, hostname: None, process, mounts: Vec::new(), linux }
    }
}

#[derive(Debug, Serialize)]
pub struct Root {
    pub path: PathBuf,
    pub readonly: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    pub user: User,
    pub args: Vec<String>,
    /// `NAME=VALUE`
    pub env: Vec<String>,
    pub cwd: PathBuf,
    pub capabilities: Capabilities,
    pub rlimits: Vec<Rlimit>,
    pub no_new_privileges: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub additional_gids: Vec<u32>,
}

#[derive(Debug, Serialize)]
pub struct Capabilities {
    bounding: Vec<String>,
    effective: Vec<String>,
    permitted: Vec<String>,
    inheritable: Vec<String>,
    ambient: Vec<String>,
}

impl Capabilities {
    /// Any other user gets them only from a program that is setuid or has them as attributes.
    pub fn for_root(names: &[&str]) -> Self {
        let all = spelled(names);
        let (inheritable, ambient) = Default::default();
        Self { bounding: all.clone(), effective: all.clone(), permitted: all, inheritable, ambient }
    }

    /// It has `held` whoever it is, and can never have any beyond `bounding`.
    pub fn ambient(held: &[&str], bounding: &[&str]) -> Self {
        let (inheritable, ambient) = (spelled(held), spelled(held));
        Self { bounding: spelled(bounding), inheritable, ambient, ..Self::for_root(held) }
    }
}

fn spelled(capabilities: &[&str]) -> Vec<String> {
    capabilities.iter().map(|name| format!("CAP_{}", name.to_uppercase())).collect()
}

#[derive(Debug, Serialize)]
pub struct Rlimit {
    #[serde(rename = "type")]
    resource: String,
    soft: u64,
    hard: u64,
}

impl From<Ulimit> for Rlimit {
    fn from(Ulimit { resource, soft, hard }: Ulimit) -> Self {
        Self { resource, soft, hard }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Mount {
    pub destination: PathBuf,
    #[serde(rename = "type")]
    kind: &'static str,
    source: PathBuf,
    options: Vec<String>,
}

impl Mount {
    /// A new instance of one of the kernel's file systems. Commas separate its options.
    pub(super) fn new(kind: &'static str, destination: impl AsRef<Path>, options: &str) -> Self {
        let options = options.split(',').map(str::to_owned).collect();
        Self { destination: destination.as_ref().to_owned(), kind, source: kind.into(), options }
    }

    pub fn bind(source: PathBuf, destination: &Path, propagation: Propagation) -> Self {
        let options = format!("rbind,{}", propagation.docker_name());
        Self { source, ..Self::new("bind", destination, &options) }
    }

    /// As in Docker, nothing on it can be executed.
    pub fn tmpfs(destination: &Path, bytes: Option<u64>, mode: Option<u32>) -> Self {
        let mut mount = Self::new("tmpfs", destination, "nosuid,nodev,noexec");
        mount.options.extend(bytes.map(|bytes| format!("size={bytes}")));
        mount.options.extend(mode.map(|mode| format!("mode={mode:o}")));
        mount
    }

    #[must_use]
    pub fn read_only_if(mut self, is_read_only: bool) -> Self {
        self.options.extend(is_read_only.then(|| "ro".to_owned()));
        self
    }

    /// Whether a mount that is made inside it appears on the host too.
    pub fn is_shared(&self) -> bool {
        self.options.iter().any(|option| option == Propagation::Bidirectional.docker_name())
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Linux {
    /// Of the kinds that are not here, it has the host's.
    pub namespaces: Vec<Namespace>,
    pub devices: Vec<Device>,
    pub sysctl: BTreeMap<String, String>,
    pub masked_paths: Vec<PathBuf>,
    pub readonly_paths: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seccomp: Option<serde_json::Value>,
}

#[derive(Debug, Serialize)]
pub struct Namespace {
    #[serde(rename = "type")]
    pub kind: NamespaceKind,
    /// Where one to join is pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

impl Namespace {
    pub const fn new(kind: NamespaceKind) -> Self {
        Self { kind, path: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NamespaceKind {
    Cgroup,
    Ipc,
    Mount,
    Network,
    Pid,
    Uts,
}

/// A node that the runtime makes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub path: PathBuf,
    #[serde(rename = "type")]
    pub kind: DeviceKind,
    pub major: u32,
    pub minor: u32,
    pub file_mode: u32,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum DeviceKind {
    #[serde(rename = "b")]
    Block,
    #[serde(rename = "c")]
    Char,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn parts_have_the_names_that_a_runtime_reads() {
        let tmpfs = Mount::tmpfs(Path::new("/a,b"), Some(4096), Some(0o1770)).read_only_if(true);
        let options = ["nosuid", "nodev", "noexec", "size=4096", "mode=1770", "ro"];
        assert_eq!(
            json!(tmpfs),
            json!({ "destination": "/a,b", "type": "tmpfs", "source": "tmpfs", "options": options })
        );
        let root = json!(Capabilities::for_root(&["kill"]));
        let user = json!(Capabilities::ambient(&["kill"], &["chown", "kill"]));
        assert_eq!((&root["bounding"], &root["ambient"]), (&json!(["CAP_KILL"]), &json!([])));
        assert_eq!([&user["ambient"], &user["permitted"]], [&json!(["CAP_KILL"]); 2]);
    }
}
