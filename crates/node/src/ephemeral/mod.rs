//! An ephemeral disk on its way to a successor: `alloc/data`, and each task's `local`.
//!
//! | In an allocation's `.tentpeg/disk/` | Means |
//! |---|---|
//! | `incoming/` | A copy from another node, as far as it has come. |
//! | `bookmark.v1` | How much of that is synced. |
//! | `received/` | The whole copy, less the parts that have been moved into place. |
//! | `settled` | The allocation has its disk, or does without. |
//! | `heir` | The allocation on this node that its parts were moved to. If another asks for them, that one never started, or a restored server has forgotten it. |
//!
//! No task of either allocation runs meanwhile, but they were a task's files: no link is followed, and
//! no mount is entered. Everything here starts from paths, so that it can run [`linux::apart`].

mod pack;
#[cfg(test)]
mod tests;
mod unpack;

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use linux::Context;
use linux::files::{if_present, names_in};
use model::call::Data;
use model::disk::Bookmark;
use model::{AllocId, TaskName};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;

pub(crate) use self::pack::Packer;
use crate::files::{make_directory, replace};
use crate::task_dirs::{HIDDEN, LOCAL, SHARED};

const DATA: &str = "data";
const INCOMING: &str = "incoming";
const BOOKMARK: &str = "bookmark.v1";
const RECEIVED: &str = "received";
const SETTLED: &str = "settled";
const HEIR: &str = "heir";

const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the files of allocation {} are no longer on its node", .0.short())]
    Gone(AllocId),
    #[error("allocation {} has taken it over, and has yet to end", .0.short())]
    InUse(AllocId),
    #[error(transparent)]
    System(#[from] linux::Error),
    #[error(transparent)]
    Remove(#[from] linux::RemoveTreeError),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stage {
    Awaited(Option<Bookmark>),
    Received,
    Settled,
}

/// One allocation's disk.
#[derive(Debug, Clone)]
pub(crate) struct Estate {
    /// Where all allocations' directories are.
    pub allocs: PathBuf,
    pub alloc: AllocId,
}

impl Estate {
    fn of(&self, alloc: AllocId) -> Self {
        Self { alloc, ..self.clone() }
    }

    fn directory(&self) -> PathBuf {
        self.allocs.join(self.alloc.to_string())
    }

    fn notes(&self) -> PathBuf {
        self.directory().join(HIDDEN).join("disk")
    }

    fn make_notes(&self) -> Result<PathBuf, Error> {
        make_directory(&self.directory().join(HIDDEN), 0o700)?;
        make_directory(&self.notes(), 0o700)?;
        Ok(self.notes())
    }

    fn note(&self, name: &str) -> Result<Option<String>, Error> {
        let path = self.notes().join(name);
        Ok(if_present(fs::read_to_string(&path).context("read", &path))?)
    }

    fn write_note(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.make_notes()?.join(name);
        Ok(replace(&path, text, true).context("write", &path)?)
    }

    pub fn stage(&self) -> Result<Stage, Error> {
        let has = |name| fs::exists(self.notes().join(name)).context("look into", self.notes());
        if has(SETTLED)? {
            return Ok(Stage::Settled);
        }
        if has(RECEIVED)? {
            return Ok(Stage::Received);
        }
        let (bookmark, has_copy) = (self.note(BOOKMARK)?, has(INCOMING)?);
        Ok(Stage::Awaited(
            bookmark.filter(|_| has_copy).and_then(|it| serde_json::from_str(&it).ok()),
        ))
    }

    pub fn heir(&self) -> Result<Option<AllocId>, Error> {
        Ok(self.note(HEIR)?.and_then(|heir| heir.parse().ok()))
    }

    /// Takes the disk of an allocation that ended on this node. The tasks' directories must be there.
    pub fn take_from(&self, earlier: AllocId, tasks: &[TaskName]) -> Result<(), Error> {
        let earlier = self.of(earlier);
        if earlier.heir()? != Some(self.alloc) {
            earlier.gather()?;
            earlier.write_note(HEIR, &self.alloc.to_string())?;
        }
        self.move_in(&earlier.directory(), tasks)
    }

    /// Puts a copy that is whole in its place.
    pub fn install(&self, tasks: &[TaskName]) -> Result<(), Error> {
        self.move_in(&self.notes().join(RECEIVED), tasks)
    }

    fn move_in(&self, from: &Path, tasks: &[TaskName]) -> Result<(), Error> {
        for top in [SHARED].into_iter().chain(tasks.iter().map(TaskName::as_str)) {
            move_part(from, &self.directory(), top)?;
        }
        self.settle()
    }

    pub fn settle(&self) -> Result<(), Error> {
        self.write_note(SETTLED, "")?;
        self.discard_copy()?;
        Ok(linux::remove_tree(&self.notes().join(RECEIVED))?)
    }

    pub fn discard_copy(&self) -> Result<(), Error> {
        linux::files::remove_file(&self.notes().join(BOOKMARK))?;
        Ok(linux::remove_tree(&self.notes().join(INCOMING))?)
    }

    /// Takes back the parts that went to an heir, which must have ended. Returns all the parts, in order.
    fn gather(&self) -> Result<Vec<PathBuf>, Error> {
        let own = self.directory();
        let mut tops = names_in(&own)?;
        tops.retain(|top| top != HIDDEN);
        tops.sort();
        let is_there =
            |top: &&String| own.join(part(top)).symlink_metadata().is_ok_and(|it| it.is_dir());
        if let Some(heir) = self.heir()? {
            for top in tops.iter().filter(|top| !is_there(top)) {
                move_part(&self.of(heir).directory(), &own, top)?;
            }
            linux::files::remove_file(&self.notes().join(HEIR))?;
        }
        let parts: Vec<_> = tops.iter().filter(is_there).map(|top| part(top)).collect();
        if parts.contains(&part(SHARED)) { Ok(parts) } else { Err(Error::Gone(self.alloc)) }
    }
}

fn leaf(top: &str) -> &'static str {
    if top == SHARED { DATA } else { LOCAL }
}

/// What is carried of an entry of an allocation's directory.
fn part(top: &str) -> PathBuf {
    Path::new(top).join(leaf(top))
}

/// Renames a part, if it is there, over an empty one. A task whose user has changed keeps its `local`.
fn move_part(from: &Path, to: &Path, top: &str) -> Result<(), Error> {
    let open = |root: &Path, path: &Path| beneath(&open_root(root)?, path, DIRECTORY);
    let rename = || {
        let moved = match open(from, &part(top)) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::XDEV) => return Ok(()),
            moved => moved?,
        };
        let (old_parent, parent) = (open(from, top.as_ref())?, open(to, top.as_ref())?);
        if let Ok(fresh) = rustix::fs::statat(&parent, leaf(top), AtFlags::SYMLINK_NOFOLLOW)
            && fresh.st_uid != 0
            && fresh.st_uid != rustix::fs::fstat(&moved)?.st_uid
        {
            rustix::fs::fchown(
                &moved,
                Some(Uid::from_raw(fresh.st_uid)),
                Some(Gid::from_raw(fresh.st_gid)),
            )?;
        }
        rustix::fs::renameat(&old_parent, leaf(top), &parent, leaf(top))?;
        rustix::fs::fsync(old_parent).and_then(|()| rustix::fs::fsync(parent))
    };
    Ok(rename().context("move", from.join(part(top)))?)
}

fn open_root(path: &Path) -> Result<OwnedFd, Errno> {
    rustix::fs::open(path, DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

/// With `PATH`, a symlink itself is opened.
fn beneath(root: &OwnedFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(root, path, flags, Mode::empty(), resolve)
}

fn path_from(bytes: &Data) -> &Path {
    OsStr::from_bytes(&bytes.0).as_ref()
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
