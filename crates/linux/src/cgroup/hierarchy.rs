//! Finding the host's cgroup hierarchies, and making an instance's tree in each.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount_remount};
use serde::{Deserialize, Serialize};

use super::{Unavailable, files, limits};
use crate::mount::MountTable;
use crate::{Context, Result};

pub(super) const KEEPERS: &str = "keepers";
pub(super) const SHARED: &str = "shared";

/// Where the processes found in a container's root cgroup go; Docker's and LXC's tools use the same.
const EVACUEES: &str = "init";

/// Processes can fork while they are moved, but not for ever faster than we move them.
const EVACUATION_ROUNDS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Controller {
    Cpu,
    Cpuset,
    Memory,
    Pids,
    Cpuacct,
    Freezer,
    Devices,
}

impl Controller {
    /// Those that enforce a limit. v2 has the others built in.
    pub(super) const LIMITING: [Self; 4] = [Self::Cpu, Self::Cpuset, Self::Memory, Self::Pids];
    const ALL: [Self; 7] = [
        Self::Cpu,
        Self::Cpuset,
        Self::Memory,
        Self::Pids,
        Self::Cpuacct,
        Self::Freezer,
        Self::Devices,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cpuset => "cpuset",
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpuacct => "cpuacct",
            Self::Freezer => "freezer",
            Self::Devices => "devices",
        }
    }

    fn among<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Self> {
        names.filter_map(|name| Self::ALL.into_iter().find(|known| known.name() == name)).collect()
    }
}

impl Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Version {
    V1,
    V2,
}

/// An instance's tree in one hierarchy.
#[derive(Debug, Clone)]
pub(super) struct Hierarchy {
    pub version: Version,
    pub controllers: Vec<Controller>,
    pub mount_point: PathBuf,
    pub tree: PathBuf,
}

impl Hierarchy {
    /// The writable hierarchies that matter to us, v2 first. Those of v2 have no controllers until
    /// [`Self::prepare`].
    pub fn discover(mountinfo: &Path, tree_name: &str) -> Result<Vec<Self>> {
        let table = MountTable::read(mountinfo)?;
        let mut mounts: Vec<_> = (table.mounts.iter())
            .filter(|mount| matches!(&*mount.filesystem, "cgroup" | "cgroup2"))
            .filter(|mount| !mount.options.iter().any(|option| option == "ro"))
            // Its files have other names, such as `cpus`.
            .filter(|mount| !mount.options.iter().any(|option| option == "noprefix"))
            .filter(|mount| table.is_visible(mount))
            .collect();
        // A hierarchy may be mounted twice, the second time inside some container's root.
        mounts.sort_by_key(|mount| {
            (mount.filesystem != "cgroup2", !mount.point.starts_with("/sys/fs/cgroup"))
        });
        let mut found: Vec<Self> = Vec::new();
        for mount in mounts {
            let version = if mount.filesystem == "cgroup2" { Version::V2 } else { Version::V1 };
            let options = || mount.options.iter().map(String::as_str);
            let controllers = Controller::among(options());
            let matters = version == Version::V2
                || !controllers.is_empty()
                || options().any(|option| option == "name=systemd");
            let same = |other: &Self| other.version == version && other.controllers == controllers;
            if matters && !found.iter().any(same) {
                let (mount_point, tree) = (mount.point.clone(), mount.point.join(tree_name));
                found.push(Self { version, controllers, mount_point, tree });
            }
        }
        Ok(found)
    }

    /// Those in which an instance has a tree.
    pub fn usable(mountinfo: &Path, tree_name: &str) -> Result<Vec<Self>, Unavailable> {
        let mut hierarchies = Self::discover(mountinfo, tree_name)?;
        if hierarchies.iter().any(Self::is_v2) {
            // v2 counts CPU time with no controller, which saves each task a cgroup.
            hierarchies.retain(|hierarchy| hierarchy.controllers != [Controller::Cpuacct]);
        }
        if hierarchies.iter().all(Self::is_only_for_tracking) {
            return Err(Unavailable::NotMounted);
        }
        Ok(hierarchies)
    }

    pub fn are_unified(all: &[Self]) -> bool {
        all.iter().all(|one| one.is_v2() || one.is_only_for_tracking())
    }

    pub fn unenforced_by(all: &[Self]) -> Vec<Controller> {
        let lacked = |controller: &Controller| !all.iter().any(|one| one.has(*controller));
        Controller::LIMITING.into_iter().filter(lacked).collect()
    }

    pub fn is_v2(&self) -> bool {
        self.version == Version::V2
    }

    pub fn has(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }

    /// Whether this is systemd's own v1 hierarchy. It controls nothing, but systemd stops all that
    /// it finds there under the agent's unit.
    pub fn is_only_for_tracking(&self) -> bool {
        self.version == Version::V1 && self.controllers.is_empty()
    }

    /// Whether all that [`Self::prepare`] makes is there.
    pub fn is_whole(&self) -> bool {
        let has = |name| self.tree.join(name).exists();
        has(KEEPERS) && (!self.has(Controller::Cpuset) || has(SHARED))
    }

    /// Makes the tree, or whatever of it is missing.
    pub fn prepare(&mut self) -> Result<()> {
        self.make(&self.tree)?;
        if self.is_v2() {
            delegate(&self.mount_point)?;
            self.controllers = delegate(&self.tree)?;
        } else {
            // A new cgroup inherits this. Set, it has the host's release agent run as each task ends,
            // and remove the cgroup with its count of OOM kills.
            files::write_if_present(&self.tree, "notify_on_release", 0)?;
        }
        self.make(&self.tree.join(KEEPERS))?;
        if self.has(Controller::Cpuset) {
            let shared = self.tree.join(SHARED);
            self.make(&shared)?;
            if self.is_v2() {
                delegate(&shared)?;
            }
        }
        Ok(())
    }

    /// Makes a cgroup that processes can enter.
    pub fn make(&self, directory: &Path) -> Result<()> {
        files::make(directory)?;
        if self.version == Version::V1 && self.has(Controller::Cpuset) {
            limits::inherit_cpuset(directory)?;
        }
        Ok(())
    }
}

/// Keeps all in this mount namespace, and in no other, from making or changing a cgroup.
pub fn make_hierarchies_read_only() -> Result<()> {
    let table = MountTable::own()?;
    let inert = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let mounts = table.mounts.iter().filter(|it| matches!(&*it.filesystem, "cgroup" | "cgroup2"));
    mounts.filter(|mount| table.is_visible(mount)).try_for_each(|mount| {
        mount_remount(&mount.point, MountFlags::BIND | MountFlags::RDONLY | inert, c"")
            .context("forbid writes to", &mount.point)
    })
}

/// The controllers that a file of a v2 cgroup names.
pub(super) fn listed(directory: &Path, file: &str) -> Result<Vec<Controller>> {
    Ok(Controller::among(files::read(directory, file)?.unwrap_or_default().split_whitespace()))
}

/// Hands a v2 cgroup's controllers down to its children, and returns those that they now have.
fn delegate(directory: &Path) -> Result<Vec<Controller>> {
    let mut enabled = listed(directory, "cgroup.subtree_control")?;
    let mut missing = listed(directory, "cgroup.controllers")?;
    missing.retain(|controller| !enabled.contains(controller));
    if missing.is_empty() || !evacuate(directory)? {
        return Ok(enabled);
    }
    let enable = |controllers: &[Controller]| {
        let words: Vec<_> = controllers.iter().map(|name| format!("+{name}")).collect();
        files::write(directory, "cgroup.subtree_control", words.join(" ")).is_ok()
    };
    // One refusal fails the whole write, as `cpu`'s does when there are real-time processes. What
    // stays off is reported as unenforced.
    if !enable(&missing) {
        missing.retain(|controller| enable(&[*controller]));
    }
    enabled.extend(missing);
    Ok(enabled)
}

/// Only the true root of v2 can both hold processes and hand controllers down, and a container's
/// root is not that. Moves its processes to a child, and returns whether it can now delegate.
fn evacuate(directory: &Path) -> Result<bool> {
    let is_true_root = !files::exists(&directory.join("cgroup.type"))?;
    if is_true_root {
        return Ok(true);
    }
    let refuge = directory.join(EVACUEES);
    for _ in 0..EVACUATION_ROUNDS {
        let pids = files::read_pids(directory)?;
        if pids.is_empty() {
            return Ok(true);
        }
        files::make(&refuge)?;
        for pid in pids.into_iter().filter(|pid| *pid != 0) {
            match files::write(&refuge, "cgroup.procs", pid) {
                Err(error) if error.is(Errno::SRCH) => {}
                result => result?,
            }
        }
    }
    Ok(false)
}
