//! Removing a directory tree that an untrusted task has filled.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::files::{if_present, path_of};
use crate::{Context, Error};

#[derive(Debug, thiserror::Error)]
pub enum RemoveTreeError {
    #[error("{} is a mount point, so it and what is under it stay", path.display())]
    Mount { path: PathBuf },
    #[error(transparent)]
    Io(#[from] Error),
}

/// Removes `path` and all under it; a path that is absent is already removed.
///
/// It stops at the first mount, bind mounts included, and follows no symlink at or under `path`.
/// Two descriptors and no recursion serve for any depth.
pub fn remove_tree(path: &Path) -> Result<(), RemoveTreeError> {
    let name = path.file_name().and_then(|name| CString::new(name.as_bytes()).ok());
    let (parent, name) = path.parent().zip(name).ok_or(Errno::INVAL).context("remove", path)?;
    let parent = Path::new(".").join(parent);
    let opened = fs::open(&parent, HANDLE, Mode::empty()).context("open", &parent);
    let Some(current) = if_present(opened)? else { return Ok(()) };

    let mut walk = Walk { current, levels: Vec::new(), failed_at: None };
    walk.remove(name).map_err(|errno| {
        let names = walk.levels.iter().map(|level| &level.name).chain(&walk.failed_at);
        let mut path = path.with_file_name("");
        path.extend(names.map(|name| OsStr::from_bytes(name.as_bytes())));
        match errno {
            Errno::XDEV | Errno::BUSY => RemoveTreeError::Mount { path },
            _ => Error { action: "remove", path, cause: errno.into() }.into(),
        }
    })
}

/// Opens a directory whatever its mode.
const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

struct Walk {
    /// The directory of the last level or, with no level, the tree's parent.
    current: OwnedFd,
    levels: Vec<Level>,
    /// The entry of `current` that an error is about.
    failed_at: Option<CString>,
}

struct Level {
    name: CString,
    /// The device and inode that `..` must have, unless someone has moved this directory.
    parent: (u64, u64),
    subdirectories: Vec<CString>,
}

impl Walk {
    fn remove(&mut self, top: CString) -> Result<(), Errno> {
        if !self.unlink(&top, AtFlags::empty())? {
            self.descend(top)?;
        }
        while let Some(level) = self.levels.last_mut() {
            match level.subdirectories.pop() {
                Some(name) => self.descend(name)?,
                None => self.ascend()?,
            }
        }
        Ok(())
    }

    /// Enters a directory and removes all in it but its subdirectories.
    fn descend(&mut self, name: CString) -> Result<(), Errno> {
        let parent = identity(&self.current)?;
        self.current = match open_on_same_mount(&self.current, &name, HANDLE) {
            Ok(directory) => directory,
            Err(Errno::NOENT) => return Ok(()),
            Err(errno) => return self.fail(&name, errno),
        };
        self.levels.push(Level { name, parent, subdirectories: Vec::new() });
        if !Mode::from_raw_mode(fs::fstat(&self.current)?.st_mode).contains(Mode::RWXU) {
            // If this fails and it matters, so does the next step, with a better error.
            let _ = fs::chmod(path_of(&self.current), Mode::RWXU);
        }
        let listing = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut subdirectories = Vec::new();
        for entry in Dir::new(open_on_same_mount(&self.current, c".", listing)?)? {
            let entry = entry?;
            let name = entry.file_name();
            if name != c"." && name != c".." && !self.unlink(name, AtFlags::empty())? {
                subdirectories.push(name.to_owned());
            }
        }
        if let Some(level) = self.levels.last_mut() {
            level.subdirectories = subdirectories;
        }
        Ok(())
    }

    /// Leaves the emptied directory and removes it.
    fn ascend(&mut self) -> Result<(), Errno> {
        let parent = open_on_same_mount(&self.current, c"..", HANDLE)?;
        let found = identity(&parent)?;
        let level = self.levels.pop_if(|level| level.parent == found).ok_or(Errno::STALE)?;
        self.current = parent;
        self.unlink(&level.name, AtFlags::REMOVEDIR).map(drop)
    }

    /// Whether the entry is gone. If not, it is a directory.
    fn unlink(&mut self, name: &CStr, flags: AtFlags) -> Result<bool, Errno> {
        match fs::unlinkat(&self.current, name, flags) {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            Err(Errno::ISDIR) => Ok(false),
            Err(errno) => self.fail(name, errno),
        }
    }

    fn fail<T>(&mut self, name: &CStr, errno: Errno) -> Result<T, Errno> {
        self.failed_at = Some(name.to_owned());
        Err(errno)
    }
}

/// The kernel refuses before it enters another mount, so a dead NFS server cannot hang this.
fn open_on_same_mount(parent: impl AsFd, name: &CStr, flags: OFlags) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::NO_XDEV | ResolveFlags::NO_SYMLINKS;
    fs::openat2(parent, name, flags, Mode::empty(), resolve)
}

fn identity(directory: impl AsFd) -> Result<(u64, u64), Errno> {
    fs::fstat(directory).map(|stat| (stat.st_dev, stat.st_ino))
}
