//! Where each task's `secrets/` is: a compartment of the agent's [`Vault`].
//!
//! | Task | Its `secrets/` is |
//! |---|---|
//! | In a container, or with `resources { secrets }` | a tmpfs of its own, mounted only in its namespace |
//! | Any other `raw_exec` task, which shares the host's mounts | a symlink to its compartment |
//! | One that an older release gave files there, and any without root | a plain directory |

use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use linux::Context;
use linux::files::{if_present, names_in};
use linux::vault::{Compartment, CompartmentMount, Vault};
use model::{AllocId, Driver, ResourceRequest, Task};

use crate::files::{make_directory, make_exactly};
use crate::layout::Layout;
use crate::lock;
use crate::task_dirs::{self, Occupant, SECRETS, SecretsEntry};

/// Tasks of any user pass through, to their own compartments.
const PASSABLE: u32 = 0o711;
const OWN: u32 = 0o700;
/// A task that runs from an image may take on any of its image's users.
const OPEN: u32 = 0o777;

pub(crate) struct Secrets {
    layout: Layout,
    /// Or why this host can have none.
    vault: Result<Vault, String>,
    making: Mutex<()>,
}

impl Secrets {
    pub fn open(layout: &Layout) -> Self {
        let vault = Vault { root: layout.secrets_root.clone() };
        let made = match linux::is_root() {
            true => make(&vault).map_err(|error| error.to_string()),
            false => Err("not root".to_owned()),
        };
        Self { layout: layout.clone(), vault: made.map(|()| vault), making: Mutex::default() }
    }

    pub fn limitation(&self) -> Option<String> {
        let why = self.vault.as_ref().err()?;
        Some(format!("secrets/ is a plain directory, on disk and of any size ({why})"))
    }

    /// The task's, with its vault made.
    pub fn room_for(&self, alloc: AllocId, task: &Task) -> linux::Result<Option<Room>> {
        let Some(compartment) = self.compartment(alloc, task) else { return Ok(None) };
        // An operator may unmount it at any time.
        if !compartment.vault.is_made()? {
            let _alone = lock(&self.making);
            make(&compartment.vault)?;
        }
        let (task_dir, own_bytes) = (self.task_dir(alloc, task), own_bytes(task));
        Ok(Some(Room { compartment, task_dir, own_bytes }))
    }

    /// It exists once [`Room::furnish`] has made it. Until then, a plain one that has files counts.
    pub fn compartment(&self, alloc: AllocId, task: &Task) -> Option<Compartment> {
        let name = Path::new(&alloc.to_string()).join(task.name.as_str());
        Some(Compartment { vault: self.vault.clone().ok()?, name })
    }

    /// What the task's namespace is to be given.
    pub fn mount(&self, alloc: AllocId, task: &Task) -> Option<CompartmentMount> {
        own_bytes(task)?;
        let compartment = self.compartment(alloc, task).filter(|it| it.path().exists())?;
        Some(CompartmentMount { compartment, target: self.task_dir(alloc, task).join(SECRETS) })
    }

    pub fn allocs(&self) -> linux::Result<Vec<AllocId>> {
        let names = names_in(&self.layout.secrets_root)?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub fn of_alloc(&self, alloc: AllocId) -> PathBuf {
        self.layout.secrets_root.join(alloc.to_string())
    }

    pub fn remove_alloc(&self, alloc: AllocId) -> Result<(), linux::RemoveTreeError> {
        let directory = self.of_alloc(alloc);
        linux::apart(move || linux::remove_tree(&directory))
    }

    /// No task may be left.
    pub fn vacate(&self) -> linux::Result<()> {
        if !linux::is_root() {
            return Ok(());
        }
        let root = &self.layout.secrets_root;
        Vault { root: root.clone() }.unmake()?;
        if_present(fs::remove_dir(root).context("remove", root))?;
        // It stays for as long as another agent uses it.
        let _ = root.parent().map(fs::remove_dir);
        Ok(())
    }

    fn task_dir(&self, alloc: AllocId, task: &Task) -> PathBuf {
        self.layout.alloc(alloc).join(task.name.as_str())
    }
}

/// The size of the task's own tmpfs, if it has one.
fn own_bytes(task: &Task) -> Option<u64> {
    let is_contained = !matches!(task.driver, Driver::RawExec(_));
    let usual = is_contained.then_some(ResourceRequest::DEFAULT_SECRETS_MB);
    task.resources.secrets_mb.or(usual).map(|megabytes| u64::from(megabytes) << 20)
}

fn make(vault: &Vault) -> linux::Result<()> {
    let vault = vault.clone();
    linux::apart(move || {
        vault.root.parent().into_iter().try_for_each(|it| make_exactly(it, PASSABLE))?;
        make_directory(&vault.root, PASSABLE)?;
        vault.make()
    })
}

/// Where one task's secrets are to be.
#[derive(Clone)]
pub(crate) struct Room {
    compartment: Compartment,
    task_dir: PathBuf,
    own_bytes: Option<u64>,
}

impl Room {
    pub fn entry(&self) -> SecretsEntry {
        self.own_bytes.map_or(SecretsEntry::Link, |_| SecretsEntry::Directory)
    }

    /// Call it within [`linux::apart`], once the task's directories are made. What an earlier attempt
    /// left there stays.
    pub fn furnish(&self, occupant: Occupant) -> Result<(), task_dirs::Error> {
        let path = self.compartment.path();
        let is_new = !path.exists();
        if is_new && !names_in(&self.task_dir.join(SECRETS))?.is_empty() {
            return Ok(());
        }
        path.parent().into_iter().try_for_each(|it| make_exactly(it, PASSABLE))?;
        make_directory(&path, OWN)?;
        let (mode, (uid, gid)) = match occupant {
            Occupant::HostUser(owner) => (OWN, owner.unwrap_or_default()),
            Occupant::Image => (OPEN, (0, 0)),
        };
        if let Some(bytes) = self.own_bytes {
            return Ok(self.compartment.wall_in(bytes, mode, (uid, gid))?);
        }
        chown(&path, Some(uid), Some(gid)).context("give away", &path)?;
        task_dirs::furnish_root(&self.task_dir, &[], &[(SECRETS.into(), path)])
    }
}
