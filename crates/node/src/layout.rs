//! Where one agent keeps things on its host.

use std::path::{Path, PathBuf};

use linux::Context;
use model::{AllocId, ClaimId, TaskName, VolumeHandle};
use uuid::Uuid;

use crate::files::make_directory;

pub(crate) const STAGING: &str = "staging";
pub(crate) const TARGET: &str = "target";

/// A longer label is hashed, to keep a target's path within the 128 bytes that CSI guarantees.
const MAX_PLAIN_LABEL: usize = 24;

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    data_dir: PathBuf,
    /// Names this agent's cgroups and run directory. It comes from the path of `data_dir` alone, so
    /// that an agent whose state is wiped still finds them, and two agents never share them.
    pub instance: String,
    pub run_dir: PathBuf,
    /// Holds volumes' mounts and marks, and plugins' sockets. It is apart from `data_dir` and
    /// `run_dir` so that no `rm -rf` of those can reach a volume's data.
    pub mount_root: PathBuf,
    /// Holds tasks' `secrets/`. It is apart from `mount_root`, which tasks' namespaces drop.
    pub secrets_root: PathBuf,
}

impl Layout {
    pub fn open(data_dir: &Path) -> linux::Result<Self> {
        let data_dir = data_dir.canonicalize().context("resolve", data_dir)?;
        let instance = digest(data_dir.as_os_str().as_encoded_bytes(), 16);
        let session_dir = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let runtime_root = match linux::is_root() {
            true => Some(Path::new("/run").canonicalize().unwrap_or_else(|_| "/run".into())),
            // After `su` the variable still names another user's directory.
            false => session_dir.filter(|path| is_writable(path)),
        };
        let place = |shared: &str, own: &str| match &runtime_root {
            Some(root) => root.join(shared).join(&instance),
            None => data_dir.join(own),
        };
        let (run_dir, mount_root) = (place("tentpeg", "run"), place("tentpeg-mounts", "mounts"));
        let secrets_root = place("tentpeg-secrets", "secrets");
        let layout = Self { data_dir, instance, run_dir, mount_root, secrets_root };
        layout.make_directories()?;
        Ok(layout)
    }

    /// An operator may remove any of them at any time, so this is also done before each launch.
    pub fn make_directories(&self) -> linux::Result<()> {
        // Tasks of any user pass through the first, to their own directories.
        let modes = [(self.allocs(), 0o711), (self.exits(), 0o700), (self.run_dir.clone(), 0o700)];
        modes.iter().try_for_each(|(path, mode)| make_directory(path, *mode))
    }

    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    pub fn client(&self) -> PathBuf {
        self.data_dir.join("client")
    }

    pub fn ledger(&self) -> PathBuf {
        self.client().join("ledger.db")
    }

    pub fn exits(&self) -> PathBuf {
        self.data_dir.join("exits")
    }

    pub fn images(&self) -> PathBuf {
        self.data_dir.join("images")
    }

    pub fn allocs(&self) -> PathBuf {
        self.data_dir.join("alloc")
    }

    pub fn alloc(&self, id: AllocId) -> PathBuf {
        self.allocs().join(id.to_string())
    }

    /// Where volumes' data is by default. No wipe of `data_dir` can reach it.
    pub fn data_sibling(&self) -> PathBuf {
        default_disk(&self.data_dir)
    }

    pub fn sibling(&self, suffix: &str) -> PathBuf {
        sibling(&self.data_dir, suffix)
    }

    /// Holds the volumes of Docker's `local` driver.
    pub fn named_volumes(&self) -> PathBuf {
        self.data_sibling().join("docker_volumes")
    }

    pub fn volumes(&self) -> PathBuf {
        self.mount_root.join("volumes")
    }

    /// Holds a volume's marks and its staging directory.
    pub fn volume(&self, handle: &VolumeHandle) -> PathBuf {
        let name = format!("{}:{}{}", handle.plugin.len(), handle.plugin, handle.id);
        self.volumes().join(digest(name.as_bytes(), 32))
    }

    pub fn staging(&self, handle: &VolumeHandle) -> PathBuf {
        self.volume(handle).join(STAGING)
    }

    pub fn claims(&self) -> PathBuf {
        self.mount_root.join("claims")
    }

    pub fn claim(&self, claim: &ClaimId) -> PathBuf {
        self.claims().join(claim_name(claim))
    }

    /// Where a claim's volume is published: a directory, a block device, or without root a symlink.
    pub fn claim_target(&self, claim: &ClaimId) -> PathBuf {
        self.claim(claim).join(TARGET)
    }

    pub fn leases(&self) -> PathBuf {
        self.mount_root.join("leases")
    }

    pub fn sockets(&self) -> PathBuf {
        self.mount_root.join("csi")
    }

    /// Holds a directory for each of the allocation's tasks that is a plugin.
    pub fn plugin_directories(&self, alloc: AllocId) -> PathBuf {
        self.sockets().join(alloc.to_string())
    }

    /// Where a task that is a plugin listens. The directory is its alone, and goes with the
    /// allocation's.
    pub fn plugin_socket(&self, alloc: AllocId, task: &TaskName) -> PathBuf {
        self.plugin_directories(alloc).join(digest(task.as_bytes(), 8)).join("csi.sock")
    }

    /// Holds what plugins have left in directories that had to go.
    pub fn strays(&self) -> PathBuf {
        self.mount_root.join("strays")
    }

    /// Where the built-in plugin listens.
    pub fn local_socket(&self) -> PathBuf {
        self.mount_root.join("local.sock")
    }
}

/// As [`Layout::data_sibling`], for a `data_dir` that may not be made yet.
pub fn default_disk(data_dir: &Path) -> PathBuf {
    sibling(data_dir, "-volumes")
}

fn sibling(data_dir: &Path, suffix: &str) -> PathBuf {
    let mut path = data_dir.components().as_path().as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// A file name that starts with the allocation's id.
pub(crate) fn claim_name(claim: &ClaimId) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    match claim.label.len() <= MAX_PLAIN_LABEL && claim.label.bytes().all(is_plain) {
        true => claim.to_string(),
        false => format!("{}.+{}", claim.alloc, digest(claim.label.as_bytes(), 16)),
    }
}

/// Up to 32 hex digits that stand for `text`. They name what is on hosts, so they cannot change.
pub(crate) fn digest(text: &[u8], digits: usize) -> String {
    let mut hex = Uuid::new_v5(&Uuid::NAMESPACE_URL, text).simple().to_string();
    hex.truncate(digits);
    hex
}

fn is_writable(path: &Path) -> bool {
    path.is_absolute() && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}
