//! A file's owner, mode, time and extended attributes.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;

use linux::files::path_of;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::{Errno, Result};

const CAPABILITY: &[u8] = b"security.capability";
/// The kernel's limit on a value, and on a list of names.
const XATTR_BYTES: usize = 64 << 10;
/// With this much free, a disk is not what refused an attribute.
const ROOMY_BYTES: u64 = 64 << 20;

pub struct Attributes {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    pub modified: Timespec,
    pub extended: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Attributes {
    /// For a directory that nothing describes.
    pub const IMPLIED: Self = Self {
        uid: 0,
        gid: 0,
        mode: 0o755,
        modified: Timespec { tv_sec: 0, tv_nsec: 0 },
        extended: BTreeMap::new(),
    };

    pub fn of(handle: &OwnedFd) -> Result<Self> {
        let stat = fs::fstat(handle)?;
        Ok(Self {
            uid: stat.st_uid,
            gid: stat.st_gid,
            mode: stat.st_mode,
            modified: Timespec { tv_sec: stat.st_mtime as _, tv_nsec: stat.st_mtime_nsec as _ },
            extended: read_extended(&path_of(handle))?,
        })
    }

    /// A `PATH` handle will do, and one on a symlink changes the symlink.
    pub fn apply(&self, handle: &OwnedFd, kind: FileType) -> Result<()> {
        // The owner goes first, since changing it clears set-id bits and capabilities.
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        fs::chownat(handle, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)?;
        let path = path_of(handle);
        if kind != FileType::Symlink {
            fs::chmod(&path, Mode::from_raw_mode(self.mode & 0o7777))?;
        }
        if matches!(kind, FileType::RegularFile | FileType::Directory) {
            self.write_extended(&path)?;
        }
        let times = Timestamps { last_access: self.modified, last_modification: self.modified };
        fs::utimensat(fs::CWD, &path, &times, AtFlags::empty())
    }

    fn write_extended(&self, path: &Path) -> Result<()> {
        for (name, value) in self.extended.iter().filter(|(name, _)| is_an_images_own(name)) {
            match fs::setxattr(path, &name[..], value, XattrFlags::empty()) {
                // A file system may lack the others, and a default ACL suits only a directory. But
                // a program would fail strangely without its capabilities.
                Err(Errno::NOTSUP | Errno::ACCESS) if name != CAPABILITY => {}
                // This is how ext4 refuses a value that is larger than a block.
                Err(Errno::NOSPC) if has_room(path) => return Err(Errno::TOOBIG),
                result => result?,
            }
        }
        Ok(())
    }
}

/// The rest steer overlayfs or the host's security modules, or belong to another system.
fn is_an_images_own(name: &[u8]) -> bool {
    matches!(name, CAPABILITY | b"system.posix_acl_access" | b"system.posix_acl_default")
        || name.starts_with(b"user.") && !name.starts_with(b"user.overlay.")
}

fn has_room(path: &Path) -> bool {
    fs::statvfs(path).is_ok_and(|room| room.f_bavail.saturating_mul(room.f_frsize) > ROOMY_BYTES)
}

fn read_extended(path: &Path) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut names = vec![0; XATTR_BYTES];
    let length = match fs::listxattr(path, &mut names[..]) {
        Err(Errno::NOTSUP) => 0,
        result => result?,
    };
    let read = |name: &[u8]| {
        let mut value = vec![0; XATTR_BYTES];
        let length = fs::getxattr(path, name, &mut value[..])?;
        Ok((name.to_vec(), value[..length].to_vec()))
    };
    names[..length]
        .split(|byte| *byte == 0)
        .filter(|name| is_an_images_own(name))
        .map(read)
        .collect()
}
