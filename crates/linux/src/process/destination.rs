//! Readying the place where a volume appears, among files that a task controls, and making the
//! volume its user's. It runs between fork and `exec`, under the rules of [`super::child`].

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, Dev, FileType, Gid, Mode, OFlags, RawDir, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};

use crate::mount::{PLACE, Tree, with_path_of};

pub(super) type Owner = (Uid, Gid);

const DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o755);

/// A relative path. It is walked one name at a time, by descriptor, and a symlink is `ELOOP`.
pub(super) struct Destination {
    directories: Vec<CString>,
    name: CString,
}

impl Destination {
    pub fn new(mut names: Vec<CString>) -> Option<Self> {
        names.pop().map(|name| Self { directories: names, name })
    }

    /// Returns the mount point. The directories made on the way to it are `owner`'s.
    pub fn make(
        &self,
        base: OwnedFd,
        is_directory: bool,
        owner: Option<Owner>,
    ) -> Result<OwnedFd, Errno> {
        let parent = self.parent(base, owner)?;
        let place = match step(&parent, &self.name) {
            Err(Errno::NOENT) if !self.directories.is_empty() => {
                create(&parent, &self.name, is_directory)?
            }
            found => found?,
        };
        match FileType::from_raw_mode(fs::fstat(&place)?.st_mode).is_dir() {
            true if !is_directory => Err(Errno::ISDIR),
            false if is_directory => Err(Errno::NOTDIR),
            _ => Ok(place),
        }
    }

    /// Puts a symlink there, in place of another or of an empty directory.
    pub fn link(&self, base: OwnedFd, source: &CStr) -> Result<(), Errno> {
        let (parent, name) = (self.parent(base, None)?, self.name.as_c_str());
        match step(&parent, name) {
            Ok(_) => fs::unlinkat(&parent, name, AtFlags::REMOVEDIR)?,
            Err(Errno::LOOP) => fs::unlinkat(&parent, name, AtFlags::empty())?,
            Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno),
        }
        fs::symlinkat(source, &parent, name)
    }

    fn parent(&self, base: OwnedFd, owner: Option<Owner>) -> Result<OwnedFd, Errno> {
        self.directories.iter().enumerate().try_fold(base, |parent, (depth, name)| {
            match step(&parent, name) {
                Err(Errno::NOENT) if depth > 0 => {
                    let made = create(&parent, name, true)?;
                    owner.map_or(Ok(()), |owner| give_if_new(made.as_fd(), owner))?;
                    Ok(made)
                }
                found => found,
            }
        })
    }
}

fn step(parent: &OwnedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    fs::openat2(parent, name, PLACE, Mode::empty(), resolve)
}

fn create(parent: &OwnedFd, name: &CStr, is_directory: bool) -> Result<OwnedFd, Errno> {
    let made = match is_directory {
        true => fs::mkdirat(parent, name, DIRECTORY_MODE),
        false => fs::mknodat(parent, name, FileType::RegularFile, Mode::empty(), 0),
    };
    match made {
        Ok(()) | Err(Errno::EXIST) => step(parent, name),
        Err(errno) => Err(errno),
    }
}

/// Gives away a directory that is root's and holds no data.
pub fn give_if_new(directory: BorrowedFd<'_>, (uid, gid): (Uid, Gid)) -> Result<(), Errno> {
    let give = || {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = fs::openat(directory, c".", flags, Mode::empty())?;
        if fs::fstat(&directory)?.st_uid != 0 {
            return Ok(());
        }
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut entries = RawDir::new(&directory, &mut buffer);
        while let Some(entry) = entries.next() {
            if ![c".", c"..", c"lost+found"].contains(&entry?.file_name()) {
                return Ok(());
            }
        }
        fs::fchown(&directory, Some(uid), Some(gid))
    };
    match give() {
        // Many remote file systems have no owners, or let no client choose one.
        Err(Errno::PERM | Errno::ACCESS | Errno::ROFS | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        result => result,
    }
}

/// A node of its own for a block device. The plugin's is usually the one in `/dev`, where a change
/// of owner would outlast the claim and open the device's next volume to this user.
///
/// It is made in a tmpfs that is laid over `scratch` for a moment.
pub(super) fn private_device(
    scratch: BorrowedFd<'_>,
    device: Dev,
    (uid, gid): Owner,
    read_only: bool,
) -> Result<Tree, Errno> {
    const NAME: &CStr = c"device";
    let tmpfs = Tree::tmpfs()?.attach(scratch)?;
    let mode = if read_only { Mode::RUSR } else { Mode::RUSR | Mode::WUSR };
    fs::mknodat(&tmpfs, NAME, FileType::BlockDevice, mode, device)?;
    fs::chownat(&tmpfs, NAME, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    let node = Tree::copy(step(&tmpfs, NAME)?.as_fd(), read_only)?;
    with_path_of(tmpfs.as_fd(), |path| unmount(path, UnmountFlags::DETACH))?;
    Ok(node)
}
