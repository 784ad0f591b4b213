//! The tmpfs that one run of the runtime works in. It is attached only in that run's stage, and the
//! keeper reaches it by descriptor, so it goes with the keeper however that ends.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use linux::files::{names_in, path_of};
use linux::mount::Tree;
use linux::{Context, Result};
use model::AttemptId;
use rustix::io::Errno;

pub(super) const SPECIFICATION: &str = "config.json";
pub(super) const PROCESS: &str = "process.json";
/// The runtime's own directory. It holds one for the container, named by its id.
pub(super) const STATE: &str = "state";
pub(super) const LOG: &str = "log";
pub(super) const PID: &str = "pid";
pub(super) const CONSOLE: &str = "console";
/// Why the stage could not be set.
pub(super) const REFUSAL: &str = "refusal";

pub(super) struct Bundle {
    tree: Tree,
    /// The container's. It must be unique on the host, though the runtime's state is private: runc
    /// gives all containers of one id the same session keyring.
    pub id: String,
}

impl Bundle {
    pub fn new(attempt: &AttemptId) -> Result<Self> {
        // A task's name may hold what an id may not.
        Self::with_id(format!("tentpeg-{}-{}", attempt.alloc, linux::uptime().0))
    }

    fn with_id(id: String) -> Result<Self> {
        Ok(Self { tree: Tree::tmpfs().context("make a tmpfs for", SPECIFICATION)?, id })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        path_of(&self.tree).join(name)
    }

    /// Where the runtime keeps what it knows of the container.
    pub fn state(&self) -> PathBuf {
        self.path(STATE).join(&self.id)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.path(name)).context("read", name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(&name);
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o644)))
            .context("write", name)
    }

    /// Writes a file that the container is to see.
    pub fn add_file(&self, name: &str, content: &str) -> Result<()> {
        if name.contains('/') {
            return Err(Errno::INVAL).context("write", name);
        }
        fs::create_dir_all(self.path("files")).context("create", "files")?;
        self.write(Path::new("files").join(name), content)
    }

    /// A new one, for another run on the same container. A mount can be attached only once.
    pub fn sequel(&self) -> Result<Self> {
        let sequel = Self::with_id(self.id.clone())?;
        let (from, to) = (self.state(), sequel.state());
        fs::create_dir_all(&to).context("create", STATE)?;
        for name in names_in(&from)?.into_iter().filter(|name| from.join(name).is_file()) {
            fs::copy(from.join(&name), to.join(&name)).context("copy", name)?;
        }
        Ok(sequel)
    }
}
