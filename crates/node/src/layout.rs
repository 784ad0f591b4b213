//! Where one agent keeps things on its host.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use linux::Context;
use model::AllocId;
use uuid::Uuid;

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    data_dir: PathBuf,
    /// Names this agent's cgroups and run directory. It comes from the path of `data_dir` alone, so
    /// that an agent whose state is wiped still finds them, and two agents never share them.
    pub instance: String,
    pub run_dir: PathBuf,
}

impl Layout {
    pub fn open(data_dir: &Path) -> linux::Result<Self> {
        let data_dir = data_dir.canonicalize().context("resolve", data_dir)?;
        let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, data_dir.as_os_str().as_encoded_bytes());
        let instance = format!("{:016x}", hash.as_u64_pair().0);
        let session_dir = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let runtime_root = match linux::is_root() {
            true => Some(PathBuf::from("/run")),
            // After `su` the variable still names another user's directory.
            false => session_dir.filter(|path| is_writable(path)),
        };
        let run_dir = match runtime_root {
            Some(root) => root.join("tentpeg").join(&instance),
            None => data_dir.join("run"),
        };
        let layout = Self { data_dir, instance, run_dir };
        layout.make_directories()?;
        Ok(layout)
    }

    /// An operator may remove any of them at any time, so this is also done before each launch.
    pub fn make_directories(&self) -> linux::Result<()> {
        // Tasks of any user pass through the first, to their own directories.
        let modes = [(self.allocs(), 0o711), (self.exits(), 0o700), (self.run_dir.clone(), 0o700)];
        modes.iter().try_for_each(|(path, mode)| make_directory(path, *mode))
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

    pub fn allocs(&self) -> PathBuf {
        self.data_dir.join("alloc")
    }

    pub fn alloc(&self, id: AllocId) -> PathBuf {
        self.allocs().join(id.to_string())
    }
}

pub(crate) fn make_directory(path: &Path, mode: u32) -> linux::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path).context("create", path)
}

fn is_writable(path: &Path) -> bool {
    path.is_absolute() && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}
