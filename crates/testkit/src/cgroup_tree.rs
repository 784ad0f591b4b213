//! One test's own cgroup in each of the host's hierarchies.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::host::{cgroup_mounts, subtree};

/// The v2 controllers that tests limit tasks with.
const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

pub(crate) struct CgroupTree {
    roots: Vec<PathBuf>,
}

impl CgroupTree {
    /// The cgroups share the scratch directory's unique name.
    pub(crate) fn named_after(scratch: &Path) -> Result<Self> {
        let name = scratch.file_name().context("the scratch directory has no name")?;
        Ok(Self { roots: cgroup_mounts().iter().map(|mount| mount.path.join(name)).collect() })
    }

    pub(crate) fn create(&self) -> Result<()> {
        for root in &self.roots {
            let parent = root.parent().context("a cgroup has no parent")?;
            fs::create_dir_all(root).with_context(|| format!("create {root:?}"))?;
            if parent.join("cgroup.controllers").exists() {
                hand_down_controllers(parent)?;
            } else if parent.join("cpuset.cpus").exists() {
                // A v1 cpuset starts out empty, and takes no process until it is filled.
                for name in ["cpuset.cpus", "cpuset.mems"] {
                    write(&root.join(name), &fs::read_to_string(parent.join(name))?)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn join(&self) -> Result<()> {
        self.roots.iter().try_for_each(|root| join(root))
    }

    pub(crate) fn thaw(&self) {
        thaw(self.roots.iter().map(PathBuf::as_path));
    }

    pub(crate) fn remove(&self) -> Result<()> {
        for cgroup in self.roots.iter().flat_map(|root| subtree(root).into_iter().rev()) {
            fs::remove_dir(&cgroup).with_context(|| format!("remove {cgroup:?}"))?;
        }
        Ok(())
    }
}

pub(crate) fn thaw<'a>(roots: impl Iterator<Item = &'a Path>) {
    for cgroup in roots.filter(|root| root.join("freezer.state").exists()).flat_map(subtree) {
        // A cgroup that has gone meanwhile needs no thaw.
        let _ = write(&cgroup.join("freezer.state"), "THAWED");
    }
}

pub(crate) fn join(cgroup: &Path) -> Result<()> {
    write(&cgroup.join("cgroup.procs"), "0")
}

/// Gives the children of a v2 cgroup those of [`CONTROLLERS`] that it has and they lack.
pub(crate) fn hand_down_controllers(cgroup: &Path) -> Result<()> {
    let control = cgroup.join("cgroup.subtree_control");
    let available = fs::read_to_string(cgroup.join("cgroup.controllers"))?;
    let enabled = fs::read_to_string(&control)?;
    available
        .split_whitespace()
        .filter(|name| CONTROLLERS.contains(name))
        .filter(|name| !enabled.split_whitespace().any(|enabled| enabled == *name))
        .try_for_each(|name| write(&control, &format!("+{name}")))
}

fn write(file: &Path, value: &str) -> Result<()> {
    fs::write(file, value).with_context(|| format!("write {value:?} to {file:?}"))
}
