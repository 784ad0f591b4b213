//! Paths inside a root that is not the process's own. The empty path is that root.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

type Result<T, E = Errno> = std::result::Result<T, E>;

/// As in the kernel.
const MAX_SYMLINKS: usize = 40;
/// The names that one resolution may look up, those in symlinks included.
const MAX_LOOKUPS: usize = 1024;

/// With no `.`, `..` or leading slash. `None` if it climbs above the root.
pub fn confined(path: &Path) -> Option<PathBuf> {
    let mut confined = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => confined.push(name),
            Component::ParentDir if !confined.pop() => return None,
            _ => {}
        }
    }
    Some(confined)
}

/// The parent and the last name of a confined path. `None` for the root.
pub fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    path.parent().zip(path.file_name())
}

/// Where a path leads for a process that is shut in the root. `None` if it takes too many steps.
///
/// `read_link` is asked about each step, after it was asked about that step's parent. It answers
/// `None` for what is no symlink or is absent.
pub fn resolve<E>(
    path: &Path,
    mut read_link: impl FnMut(&Path) -> Result<Option<PathBuf>, E>,
) -> Result<Option<PathBuf>, E> {
    let mut reached = PathBuf::new();
    let mut ahead = path.to_owned();
    let mut lookups = 0;
    'symlinks: for _ in 0..=MAX_SYMLINKS {
        let mut components = ahead.components();
        while let Some(component) = components.next() {
            match component {
                Component::RootDir => reached.clear(),
                Component::ParentDir => _ = reached.pop(),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(_) if lookups == MAX_LOOKUPS => return Ok(None),
                Component::Normal(name) => {
                    lookups += 1;
                    reached.push(name);
                    if let Some(target) = read_link(&reached)? {
                        reached.pop();
                        ahead = target.join(components.as_path());
                        continue 'symlinks;
                    }
                }
            }
        }
        return Ok(Some(reached));
    }
    Ok(None)
}

pub fn open_root(path: &Path) -> Result<OwnedFd> {
    fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

/// The kernel follows no symlink and does not leave `root`. With `PATH`, a symlink itself is opened.
pub fn open(root: &OwnedFd, path: impl AsRef<Path>, flags: OFlags) -> Result<OwnedFd> {
    let path = Some(path.as_ref()).filter(|path| *path != Path::new("")).unwrap_or(Path::new("."));
    let mode = if flags.contains(OFlags::CREATE) { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    fs::openat2(root, path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, mode, resolve)
}

pub fn open_directory(root: &OwnedFd, path: impl AsRef<Path>) -> Result<OwnedFd> {
    open(root, path, OFlags::PATH | OFlags::DIRECTORY)
}

/// A handle on whatever is there, and its type. It never opens a device.
pub fn look(root: &OwnedFd, path: impl AsRef<Path>) -> Result<Option<(OwnedFd, FileType)>> {
    match open(root, path, OFlags::PATH) {
        Ok(handle) => {
            let kind = FileType::from_raw_mode(fs::fstat(&handle)?.st_mode);
            Ok(Some((handle, kind)))
        }
        Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => Ok(None),
        Err(errno) => Err(errno),
    }
}

pub fn link_target(symlink: &OwnedFd) -> Result<PathBuf> {
    let target = fs::readlinkat(symlink, "", Vec::new())?;
    Ok(OsStr::from_bytes(target.as_bytes()).into())
}

/// The name must be free.
pub fn create_file(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd> {
    open(parent, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)
}
