//! Making, finding and removing mounts. A symlink at a mount point's place is not followed.

mod other_namespace;
mod table;
mod watch;

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, fstatvfs, open, openat, openat2};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_string, fsmount, fsopen,
    mount_change, mount_remount, move_mount, open_tree,
};

pub use self::other_namespace::path_from_here;
pub use self::table::{Mount, MountTable};
pub use self::watch::MountWatch;
use crate::error::last_errno;
use crate::{Context, Result};

/// Names a file without opening it, so that its file system is asked nothing.
pub const PLACE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Whether something is mounted at `path`. Nothing is mounted at a path that is absent.
///
/// It looks only at the directory that holds `path`, and never enters the mount, so it answers at
/// once for a file system that is hung, dead or shut down. (`statx` fails on XFS once shut down.)
pub fn is_mount_point(path: &Path) -> Result<bool> {
    let found = match path.parent().zip(path.file_name()) {
        Some((parent, name)) => open(Path::new(".").join(parent), PLACE, Mode::empty())
            .and_then(|parent| is_mounted_on(parent, name)),
        None if path == Path::new("/") => Ok(true),
        None => Err(Errno::INVAL),
    };
    match found {
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(false),
        found => found.context("look for a mount at", path),
    }
}

pub(crate) fn is_mounted_on(
    parent: impl AsFd,
    name: impl rustix::path::Arg,
) -> Result<bool, Errno> {
    match openat2(parent, name, PLACE | OFlags::NOFOLLOW, Mode::empty(), ResolveFlags::NO_XDEV) {
        Ok(_) => Ok(false),
        Err(Errno::XDEV) => Ok(true),
        Err(errno) => Err(errno),
    }
}

/// The mount points at and under `path`, which has no symlink in it, each after those above it. It
/// reads the whole mount table, and enters no mount.
pub fn mounts_under(path: &Path) -> Result<Vec<PathBuf>> {
    let table = MountTable::own()?;
    let points = table.mounts.into_iter().map(|mount| mount.point);
    let mut under: Vec<_> = points.filter(|point| point.starts_with(path)).collect();
    under.sort();
    Ok(under)
}

/// Shows `source`, and the mounts under it, at `target`, which must exist and be a directory if and
/// only if `source` is. Each call adds a mount.
pub fn bind(source: &Path, target: &Path) -> Result<()> {
    bind_paths(source, target, false)
}

/// As [`bind`], but nothing can be written through it. A device can still be opened for writing.
pub fn bind_read_only(source: &Path, target: &Path) -> Result<()> {
    bind_paths(source, target, true)
}

fn bind_paths(source: &Path, target: &Path, read_only: bool) -> Result<()> {
    let from = open(source, PLACE, Mode::empty()).context("bind", source)?;
    open(target, PLACE | OFlags::NOFOLLOW, Mode::empty())
        .and_then(|onto| Tree::copy(from.as_fd(), read_only)?.attach(onto.as_fd()).map(drop))
        .context("mount on", target)
}

/// Removes the top mount at `path`, and fails with `EBUSY` if it is in use. It may wait for ever on
/// the file system. A path with no mount is already unmounted.
pub fn unmount(path: &Path) -> Result<()> {
    unmount_with(path, UnmountFlags::empty())
}

/// Takes the top mount at `path`, and all under it, out of sight even if it is in use. Its users
/// keep it, so this is no proof that the file system is released.
pub fn detach(path: &Path) -> Result<()> {
    unmount_with(path, UnmountFlags::DETACH)
}

/// Detaches every mount that is stacked at `path`, if there is any. Unlike the others it follows a
/// symlink there, and it is async-signal-safe.
pub fn detach_all(directory: BorrowedFd<'_>, path: &CStr) -> Result<(), Errno> {
    let detach = |top: &CStr| rustix::mount::unmount(top, UnmountFlags::DETACH);
    loop {
        let top = openat(directory, path, PLACE, Mode::empty());
        match top.and_then(|top| with_path_of(top.as_fd(), detach)) {
            Ok(()) => {}
            Err(Errno::INVAL | Errno::NOENT) => return Ok(()),
            Err(errno) => return Err(errno),
        }
    }
}

fn unmount_with(path: &Path, flags: UnmountFlags) -> Result<()> {
    match rustix::mount::unmount(path, flags | UnmountFlags::NOFOLLOW) {
        Err(Errno::INVAL | Errno::NOENT) if !is_mount_point(path)? => Ok(()),
        result => result.context("unmount", path),
    }
}

/// Makes an existing directory a mount of its own, whose mounts and unmounts reach every namespace
/// that is later copied from this one. It reads the whole mount table.
pub fn make_shared(directory: &Path) -> Result<()> {
    let directory = &directory.canonicalize().context("find", directory)?;
    if !is_mount_point(directory)? {
        bind(directory, directory)?;
    }
    let change = |to| mount_change(directory, to).context("share the mount at", directory);
    // Under a shared parent a bind starts as that parent's peer. Each mount made in it would get a
    // twin hidden beneath it, which a namespace that detached the directory would still hold.
    if MountTable::own()?.is_peer_of_parent(directory) {
        change(MountPropagationFlags::PRIVATE)?;
    }
    change(MountPropagationFlags::SHARED)
}

/// A mount that is not attached anywhere yet. Its methods are async-signal-safe.
pub struct Tree {
    root: OwnedFd,
    /// The kernel can make it read-only only once it is attached.
    remount: bool,
}

impl Tree {
    pub fn copy(source: BorrowedFd<'_>, read_only: bool) -> Result<Self, Errno> {
        let alone = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH;
        let root = open_tree(source, c"", alone | OpenTreeFlags::AT_RECURSIVE)?;
        match read_only.then(|| forbid_writes(root.as_fd())) {
            None | Some(Ok(())) => Ok(Self { root, remount: false }),
            // Before Linux 5.12 the mounts under it would stay writable, so they are left out.
            Some(Err(Errno::NOSYS)) => {
                Ok(Self { root: open_tree(source, c"", alone)?, remount: true })
            }
            Some(Err(errno)) => Err(errno),
        }
    }

    /// An empty one, which only root can enter.
    pub fn tmpfs() -> Result<Self, Errno> {
        let context = fsopen(c"tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_set_string(&context, c"mode", c"700")?;
        fsconfig_create(&context)?;
        let root = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
        Ok(Self { root, remount: false })
    }

    /// Another handle on the same mount, which can still be attached only once.
    pub fn try_clone(&self) -> Result<Self, Errno> {
        Ok(Self { root: fcntl_dupfd_cloexec(&self.root, 0)?, remount: self.remount })
    }

    /// Returns the root of the new mount.
    pub fn attach(self, target: BorrowedFd<'_>) -> Result<OwnedFd, Errno> {
        let by_descriptor =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&self.root, c"", target, c"", by_descriptor)?;
        if self.remount {
            // A remount clears what it does not repeat. These three have the same bits in both sets.
            let kept = MountFlags::from_bits_retain(fstatvfs(&self.root)?.f_flag.bits() as u32)
                & (MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC);
            let flags = MountFlags::BIND | MountFlags::RDONLY | kept;
            with_path_of(self.root.as_fd(), |path| mount_remount(path, flags, c""))?;
        }
        Ok(self.root)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }
}

fn forbid_writes(tree: BorrowedFd<'_>) -> Result<(), Errno> {
    // `struct mount_attr`: what to set, what to clear, a propagation and a user namespace.
    let attributes: [u64; 4] = [libc::MOUNT_ATTR_RDONLY, 0, 0, 0];
    let (tree, flags) = (tree.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    let (pointer, size) = (attributes.as_ptr(), size_of_val(&attributes));
    // SAFETY: the kernel reads the empty string and `size` bytes of `attributes`, and writes nothing.
    match unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, pointer, size)
    } {
        0 => Ok(()),
        _ => Err(last_errno()),
    }
}

/// [`crate::files::path_of`] with no allocation, for the calls that take no descriptor.
pub(crate) fn with_path_of<T>(
    descriptor: BorrowedFd<'_>,
    call: impl FnOnce(&CStr) -> Result<T, Errno>,
) -> Result<T, Errno> {
    let mut path = [0; 40];
    write!(&mut path[..], "/proc/thread-self/fd/{}", descriptor.as_raw_fd())
        .map_err(|_| Errno::NAMETOOLONG)?;
    call(CStr::from_bytes_until_nul(&path).map_err(|_| Errno::NAMETOOLONG)?)
}
