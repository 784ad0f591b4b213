//! A task that an OCI runtime sets up.
//!
//! The runtime runs once, inside the task's cgroup and in a mount namespace of its own, the *stage*.
//! Its bundle and its state are on a tmpfs that exists only there, so it leaves nothing on the host.
//! It sees the cgroup hierarchies read-only, and so leaves the task where the keeper put it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use linux::cgroup::DeviceRule;
use model::Propagation;
use serde::{Deserialize, Serialize};

/// It is not `Debug`, since `specification` holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Container {
    /// `runc`, or a program with its command line.
    pub runtime: PathBuf,
    pub stage: Stage,
    /// The bundle's `config.json`. It names paths of the stage, and no cgroup.
    pub specification: serde_json::Value,
    pub root: Root,
    /// What is taken from the host.
    pub sources: Vec<Source>,
    /// Files that are made for it, by name. They are readable by all.
    pub files: BTreeMap<String, String>,
    /// All that it may use, or `None` for every device.
    pub devices: Option<Vec<DeviceRule>>,
    /// Gives it a standard input that stays open, in place of an empty one.
    pub holds_input_open: bool,
    /// It is in place when `root` and `sources` are taken, so they may be in it or above it.
    pub secrets: Option<linux::vault::CompartmentMount>,
}

/// The agent's mount root. In the stage that is detached, and the tmpfs takes its place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stage(pub PathBuf);

impl Stage {
    pub fn bundle(&self) -> &Path {
        &self.0
    }

    pub fn root(&self) -> PathBuf {
        self.0.join("root")
    }

    /// By its place in [`Container::sources`].
    pub fn source(&self, index: usize) -> PathBuf {
        self.0.join("sources").join(index.to_string())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join("files").join(name)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Root {
    /// `layers` has the lowest first. The other two are empty directories.
    Overlay {
        layers: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
    },
    Directory(PathBuf),
}

impl Root {
    /// The kernel's limit.
    pub const MAX_LAYERS: usize = 500;
}

/// A file or directory of the host, with the mounts under it. It may be a pinned namespace.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    /// The part of a volume that is taken in place of all of it.
    #[serde(default)]
    pub subpath: Option<linux::process::Subpath>,
    /// A directory that tasks can write to, and that `path` must not leave by any symlink.
    pub beneath: Option<PathBuf>,
    /// As a directory, with any missing parent.
    pub is_made_if_missing: bool,
    pub read_only: bool,
    pub propagation: Propagation,
    /// It is a plugin's, and must be a mount point.
    pub is_claimed: bool,
    /// The user and group that are given a claimed volume if it is new, or a device, and a subpath
    /// that is made.
    pub heir: Option<(u32, u32)>,
}

impl Source {
    /// A path that the operator chose, which is writable and private.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            subpath: None,
            beneath: None,
            is_made_if_missing: false,
            read_only: false,
            propagation: Propagation::Private,
            is_claimed: false,
            heir: None,
        }
    }
}
