//! One cgroup across all hierarchies: naming it, observing it and entering it.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::hierarchy::{Hierarchy, SHARED, Version};
use super::{Controller, files};
use crate::{Context, Result};

/// The name of a cgroup, which need not exist. Its operations cover all cgroups nested in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    pub(super) branches: Vec<Branch>,
}

/// A cgroup's place in one hierarchy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Branch {
    version: Version,
    controllers: Vec<Controller>,
    directory: PathBuf,
    /// Where a task without cores of its own goes instead.
    sharing: Option<Sharing>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sharing {
    /// A cgroup of its own, under the shared one.
    Under(PathBuf),
    /// The shared cgroup itself, which it enters but does not own.
    Within(PathBuf),
}

impl Branch {
    pub fn new(hierarchy: &Hierarchy, name: &str) -> Self {
        Self {
            version: hierarchy.version,
            controllers: hierarchy.controllers.clone(),
            directory: hierarchy.tree.join(name),
            sharing: None,
        }
    }

    pub fn of_attempt(hierarchy: &Hierarchy, name: &str) -> Self {
        let shared = hierarchy.tree.join(SHARED);
        let sharing = match hierarchy.version {
            Version::V2 if hierarchy.has(Controller::Cpuset) => {
                Some(Sharing::Under(shared.join(name)))
            }
            Version::V1 if hierarchy.controllers == [Controller::Cpuset] => {
                Some(Sharing::Within(shared))
            }
            _ => None,
        };
        Self { sharing, ..Self::new(hierarchy, name) }
    }

    pub fn directory_to_make(&self, has_cores: bool) -> Option<&Path> {
        match self.sharing.as_ref().filter(|_| !has_cores) {
            None => Some(&self.directory),
            Some(Sharing::Under(directory)) => Some(directory),
            Some(Sharing::Within(_)) => None,
        }
    }

    fn directory_to_enter(&self) -> Result<&Path> {
        Ok(match &self.sharing {
            Some(Sharing::Under(shared) | Sharing::Within(shared))
                if !files::exists(&self.directory)? =>
            {
                shared
            }
            _ => &self.directory,
        })
    }

    fn has_freezer(&self) -> bool {
        self.version == Version::V2 || self.controllers.contains(&Controller::Freezer)
    }

    /// The directories that are this cgroup's alone, if they exist.
    fn owned(&self) -> impl Iterator<Item = &Path> {
        [true, false]
            .into_iter()
            .take(if self.sharing.is_some() { 2 } else { 1 })
            .filter_map(|has_cores| self.directory_to_make(has_cores))
    }
}

/// A cgroup that exists in at least one hierarchy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Observed {
    /// Whether any live process is in it. Zombies do not count.
    pub populated: bool,
    pub freezer: Freezer,
}

/// The furthest that either freezer, v1's or v2's, has got. All but `Thawed` need a thaw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freezer {
    Thawed,
    /// Only some nested cgroup is frozen or freezing.
    Nested,
    /// The whole was told to freeze, and some process has not yet.
    Freezing,
    Frozen,
}

/// The open files through which a process enters a cgroup.
#[derive(Debug)]
pub struct Entrance {
    /// The v2 directory.
    pub(crate) unified: Option<OwnedFd>,
    /// Each v1 `tasks` file. A thread that moves itself this way skips the host-wide lock, and its
    /// wait of several milliseconds, that `cgroup.procs` takes.
    pub(crate) legacy: Vec<OwnedFd>,
}

impl Cgroup {
    /// `None` if it is in no hierarchy.
    pub fn observe(&self) -> Result<Option<Observed>> {
        let mut observed: Option<Observed> = None;
        for branch in &self.branches {
            // Once one hierarchy has shown a process, only a freezer has more to tell.
            let is_populated = observed.is_some_and(|whole| whole.populated);
            if is_populated && !branch.has_freezer() {
                continue;
            }
            for top in branch.owned() {
                for (index, directory) in files::nested(top)?.iter().enumerate() {
                    let here = observe_one(branch, directory, is_populated)?;
                    let whole = observed
                        .get_or_insert(Observed { populated: false, freezer: Freezer::Thawed });
                    let furthest = if index == 0 { Freezer::Frozen } else { Freezer::Nested };
                    whole.populated |= here.populated;
                    whole.freezer = whole.freezer.max(here.freezer.min(furthest));
                }
            }
        }
        Ok(observed)
    }

    /// The processes in it now. They are for showing: to signal them, use [`Self::signal_all`].
    pub fn pids(&self) -> Result<BTreeSet<u32>> {
        let mut pids = BTreeSet::new();
        for directory in nested_in(self.owned())? {
            pids.extend(files::read_pids(&directory)?.into_iter().filter(|pid| *pid != 0));
        }
        Ok(pids)
    }

    /// Its directories that exist, for showing.
    pub fn directories(&self) -> Result<Vec<PathBuf>> {
        let mut present = Vec::new();
        for directory in self.owned() {
            present.extend(files::exists(directory)?.then(|| directory.to_owned()));
        }
        Ok(present)
    }

    /// Fails unless the cgroup exists in every hierarchy.
    pub fn entrance(&self) -> Result<Entrance> {
        let open = |path: &Path, flags| {
            rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty()).context("open", path)
        };
        let mut entrance = Entrance { unified: None, legacy: Vec::new() };
        for branch in &self.branches {
            let directory = branch.directory_to_enter()?;
            match branch.version {
                Version::V1 => {
                    entrance.legacy.push(open(&directory.join("tasks"), OFlags::WRONLY)?);
                }
                Version::V2 => entrance.unified = Some(open(directory, OFlags::DIRECTORY)?),
            }
        }
        Ok(entrance)
    }

    /// Moves the calling process in.
    pub fn enter(&self) -> Result<()> {
        let enter = |branch: &Branch| files::write(branch.directory_to_enter()?, "cgroup.procs", 0);
        self.branches.iter().try_for_each(enter)
    }

    /// Where its processes are, in the hierarchy that has `controller`.
    pub(super) fn place_of(&self, controller: Controller) -> Result<Option<(Version, &Path)>> {
        let branch = self.branches.iter().find(|branch| branch.controllers.contains(&controller));
        branch.map(|branch| Ok((branch.version, branch.directory_to_enter()?))).transpose()
    }

    pub(super) fn owned(&self) -> impl Iterator<Item = &Path> {
        self.branches.iter().flat_map(Branch::owned)
    }

    pub(super) fn owned_in_v2(&self) -> impl Iterator<Item = &Path> {
        self.branches.iter().filter(|branch| branch.version == Version::V2).flat_map(Branch::owned)
    }

    pub(super) fn owned_in_v1(&self, controller: Controller) -> impl Iterator<Item = &Path> {
        let has = move |branch: &&Branch| {
            branch.version == Version::V1 && branch.controllers.contains(&controller)
        };
        self.branches.iter().filter(has).flat_map(Branch::owned)
    }
}

/// Those of the directories that exist, and all cgroups under them, parents first.
pub(super) fn nested_in<'a>(tops: impl Iterator<Item = &'a Path>) -> Result<Vec<PathBuf>> {
    Ok(tops.map(files::nested).collect::<Result<Vec<_>>>()?.concat())
}

fn observe_one(branch: &Branch, directory: &Path, is_populated: bool) -> Result<Observed> {
    if branch.version == Version::V2 {
        let [populated, frozen] =
            files::read_fields(directory, "cgroup.events", ["populated", "frozen"])?;
        let freezer = match (frozen, files::read_number(directory, "cgroup.freeze")?) {
            (Some(1), _) => Freezer::Frozen,
            (_, Some(1)) => Freezer::Freezing,
            _ => Freezer::Thawed,
        };
        return Ok(Observed { populated: populated == Some(1), freezer });
    }
    let state = match branch.has_freezer() {
        true => files::read(directory, "freezer.state")?,
        false => None,
    };
    let freezer = match state.as_deref().map(str::trim) {
        None | Some("THAWED") => Freezer::Thawed,
        Some("FROZEN") => Freezer::Frozen,
        Some(_) => Freezer::Freezing,
    };
    Ok(Observed { populated: is_populated || !files::read_pids(directory)?.is_empty(), freezer })
}
