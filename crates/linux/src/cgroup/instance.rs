//! The cgroups of one agent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use model::{AttemptId, CoreSet, CpuLimit, Limits};
use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::io::Errno;

use super::group::Branch;
use super::hierarchy::{Hierarchy, KEEPERS, SHARED};
use super::protection::{Protection, Reservation};
use super::{Cgroup, Controller, Removal, limits};
use crate::files::names_in;
use crate::{Context, Error, Result, lock_patiently};

/// A label holds a secret, and only root can read `trusted.` attributes. They need a capability
/// that containers lack; cgroups take `user.` ones from Linux 5.7.
const LABEL_ATTRIBUTES: [&str; 2] = ["trusted.tentpeg", "user.tentpeg"];

/// Ample for a few ids.
const MAX_LABEL_BYTES: usize = 1024;

/// Tasks of any user may read their own limits. None may open the tree, and so take its lock.
const CLAIMED_MODE: u32 = 0o711;

#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("no cgroup hierarchy is mounted writable")]
    NotMounted,
    #[error("making the cgroup {} needs root", path.display())]
    NotPermitted { path: PathBuf },
    /// Cgroups may well exist, with tasks in them: this is no reason to go on without.
    #[error(transparent)]
    Failed(#[from] Error),
}

#[derive(Debug, Clone)]
pub struct Cgroups {
    hierarchies: Vec<Hierarchy>,
    upkeep: Arc<Mutex<Upkeep>>,
}

/// What it takes to make the tree again as it was. Anyone may remove a cgroup that is empty.
#[derive(Debug, Default)]
struct Upkeep {
    label: Option<String>,
    reserved: Option<CoreSet>,
    /// It is read from the tree when it first changes, and so not at an agent's start.
    protection: Option<Protection>,
    /// Each locked tree. `None` unless the instance was claimed.
    locks: Option<BTreeMap<PathBuf, File>>,
    is_half_restored: bool,
    /// By [`Cgroups::remove`], and so for good.
    is_removed: bool,
}

impl Cgroups {
    /// Makes, or finds, `tentpeg.INSTANCE/` in each hierarchy that this process can see.
    pub fn open(instance: &str) -> Result<Self, Unavailable> {
        Self::open_from(Path::new("/proc/self/mountinfo"), instance)
    }

    /// [`Self::open`], with another mount table.
    pub fn open_from(mountinfo: &Path, instance: &str) -> Result<Self, Unavailable> {
        let name = format!("tentpeg.{instance}");
        if instance.contains(['/', '\n']) {
            return Err(Errno::INVAL).context("name a cgroup", name).map_err(Into::into);
        }
        let mut hierarchies = Hierarchy::usable(mountinfo, &name)?;
        for hierarchy in &mut hierarchies {
            let writable = rustix::fs::access(&hierarchy.mount_point, rustix::fs::Access::WRITE_OK);
            if matches!(writable, Err(Errno::ACCESS | Errno::PERM)) {
                return Err(Unavailable::NotPermitted { path: hierarchy.tree.clone() });
            }
            hierarchy.prepare()?;
        }
        Ok(Self { hierarchies, upkeep: Arc::default() })
    }

    /// Locks the instance until this and all its clones are dropped. No child keeps the lock past
    /// its `exec`. Fails with `EWOULDBLOCK` if another has it.
    pub fn claim(&self) -> Result<()> {
        self.lock_trees(self.upkeep().locks.get_or_insert_default())
    }

    fn lock_trees(&self, locks: &mut BTreeMap<PathBuf, File>) -> Result<()> {
        for Hierarchy { tree, .. } in &self.hierarchies {
            let inode = |file: &File| file.metadata().map(|it| it.ino()).context("look at", tree);
            let opened = File::open(tree).context("open", tree)?;
            if locks.get(tree).map(inode).transpose()? != Some(inode(&opened)?) {
                let mode = Permissions::from_mode(CLAIMED_MODE);
                opened.set_permissions(mode).context("set the mode of", tree)?;
                lock_patiently(&opened).context("lock", tree)?;
                locks.insert(tree.clone(), opened);
            }
        }
        Ok(())
    }

    /// Makes again whatever of the tree was removed from outside, with its lock, its label and its
    /// reserved cores.
    pub fn restore(&self) -> Result<()> {
        let mut upkeep = self.upkeep();
        let is_whole = !upkeep.is_half_restored && self.hierarchies.iter().all(Hierarchy::is_whole);
        if is_whole || upkeep.is_removed {
            return Ok(());
        }
        upkeep.is_half_restored = true;
        upkeep.protection = None;
        self.hierarchies.iter().try_for_each(|hierarchy| hierarchy.clone().prepare())?;
        upkeep.locks.iter_mut().try_for_each(|locks| self.lock_trees(locks))?;
        upkeep.label.iter().try_for_each(|label| self.write_label(label))?;
        upkeep.reserved.iter().try_for_each(|reserved| self.share_cores(reserved))?;
        upkeep.is_half_restored = false;
        Ok(())
    }

    /// The controllers that this host lacks, whose limits [`Self::create`] therefore skips.
    pub fn unenforced(&self) -> Vec<Controller> {
        Hierarchy::unenforced_by(&self.hierarchies)
    }

    /// Whether the limits are those of cgroup v2.
    pub fn is_unified(&self) -> bool {
        Hierarchy::are_unified(&self.hierarchies)
    }

    /// Where the spawner and keepers live: outside the agent's cgroup, and outside every task's.
    pub fn keepers(&self) -> Cgroup {
        let branch = |hierarchy| Branch::new(hierarchy, KEEPERS);
        Cgroup { branches: self.hierarchies.iter().map(branch).collect() }
    }

    /// Names an attempt's cgroup, whether or not it exists. This does no I/O.
    pub fn attempt(&self, attempt: &AttemptId) -> Cgroup {
        let name = attempt.to_string();
        let branch = |hierarchy| Branch::of_attempt(hierarchy, &name);
        Cgroup { branches: self.hierarchies.iter().map(branch).collect() }
    }

    /// Every attempt that has a cgroup in any hierarchy, half-made and half-removed ones too.
    pub fn attempts(&self) -> Result<BTreeSet<AttemptId>> {
        let mut attempts = BTreeSet::new();
        for hierarchy in &self.hierarchies {
            for directory in [&hierarchy.tree, &hierarchy.tree.join(SHARED)] {
                attempts.extend(names_in(directory)?.iter().filter_map(|name| name.parse().ok()));
            }
        }
        Ok(attempts)
    }

    /// Makes an attempt's cgroup, or finishes making it, and sets its limits.
    pub fn create(&self, attempt: &AttemptId, limits: &Limits) -> Result<Cgroup> {
        self.restore()?;
        let cgroup = self.attempt(attempt);
        let has_cores = matches!(limits.cpu, CpuLimit::Cores(_));
        for (hierarchy, branch) in self.hierarchies.iter().zip(&cgroup.branches) {
            if let Some(directory) = branch.directory_to_make(has_cores) {
                hierarchy.make(directory)?;
                limits::apply(hierarchy, directory, limits)?;
            }
        }
        let is_shared = !has_cores && self.with(Controller::Cpuset).is_some_and(Hierarchy::is_v2);
        let bytes = limits::bytes(limits.memory_mb);
        self.protect(attempt, Some(Reservation { bytes, is_shared }))?;
        Ok(cgroup)
    }

    /// Stops protecting the memory of an attempt whose cgroup is gone, whoever removed it.
    pub fn release(&self, attempt: &AttemptId) -> Result<()> {
        self.protect(attempt, None)
    }

    fn protect(&self, attempt: &AttemptId, reservation: Option<Reservation>) -> Result<()> {
        let Some(Hierarchy { tree, .. }) = self.with(Controller::Memory).filter(|it| it.is_v2())
        else {
            return Ok(());
        };
        let mut upkeep = self.upkeep();
        let known = upkeep.protection.take().map_or_else(|| Protection::read(tree), Ok)?;
        let protection = upkeep.protection.insert(known);
        protection.set(attempt, reservation);
        protection.write(tree)
    }

    /// Keeps all tasks without cores of their own, running and future, off the `reserved` ones.
    /// If that leaves none they may use any, since the kernel has no empty set.
    pub fn set_reserved_cores(&self, reserved: &CoreSet) -> Result<()> {
        self.restore()?;
        let mut upkeep = self.upkeep();
        self.share_cores(reserved)?;
        upkeep.reserved = Some(reserved.clone());
        Ok(())
    }

    fn share_cores(&self, reserved: &CoreSet) -> Result<()> {
        self.with(Controller::Cpuset).map_or(Ok(()), |cpuset| limits::share_cores(cpuset, reserved))
    }

    /// The text last given to [`Self::set_label`]. It lasts until a reboot or [`Self::remove`].
    pub fn label(&self) -> Result<Option<String>> {
        let mut buffer = [0; MAX_LABEL_BYTES];
        for Hierarchy { tree, .. } in &self.hierarchies {
            for attribute in LABEL_ATTRIBUTES {
                match getxattr(tree, attribute, &mut buffer) {
                    Ok(size) => return Ok(Some(String::from_utf8_lossy(&buffer[..size]).into())),
                    Err(Errno::NODATA | Errno::OPNOTSUPP | Errno::NOENT) => {}
                    Err(errno) => return Err(errno).context("read the label of", tree),
                }
            }
        }
        Ok(None)
    }

    /// Replaces the label, atomically. It holds up to 1 KiB.
    pub fn set_label(&self, label: &str) -> Result<()> {
        self.restore()?;
        let mut upkeep = self.upkeep();
        self.write_label(label)?;
        upkeep.label = Some(label.to_owned());
        Ok(())
    }

    fn write_label(&self, label: &str) -> Result<()> {
        for Hierarchy { tree, .. } in &self.hierarchies {
            let set = |attribute| setxattr(tree, attribute, label.as_bytes(), XattrFlags::empty());
            let [preferred, fallback] = LABEL_ATTRIBUTES;
            let result = match label.len() {
                ..=MAX_LABEL_BYTES => set(preferred),
                _ => Err(Errno::TOOBIG),
            };
            let is_barred = matches!(result, Err(Errno::OPNOTSUPP | Errno::PERM));
            let result = if is_barred { set(fallback) } else { result };
            result.context("label", tree)?;
        }
        Ok(())
    }

    /// Removes the instance's tree, unless an attempt's cgroup, a keeper or the spawner is left.
    pub fn remove(&self) -> Result<Removal> {
        if !self.attempts()?.is_empty() {
            return Ok(Removal::Busy);
        }
        let branch = |hierarchy| Branch::new(hierarchy, "");
        let whole = Cgroup { branches: self.hierarchies.iter().map(branch).collect() };
        let mut upkeep = self.upkeep();
        let removal = whole.remove()?;
        upkeep.is_removed = removal == Removal::Removed;
        Ok(removal)
    }

    /// It is whole after any one change, so a panic elsewhere does not spoil it.
    fn upkeep(&self) -> MutexGuard<'_, Upkeep> {
        self.upkeep.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with(&self, controller: Controller) -> Option<&Hierarchy> {
        self.hierarchies.iter().find(|hierarchy| hierarchy.has(controller))
    }
}
