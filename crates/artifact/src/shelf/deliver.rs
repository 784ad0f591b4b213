//! Moves an artifact among files that tasks control, and may be changing. No link of theirs is followed.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use linux::files::path_of;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use super::{enter, names};

const TMPFS_MAGIC: i64 = 0x0102_1994;

pub(super) fn is_in_memory(directory: &OwnedFd) -> io::Result<bool> {
    #[allow(clippy::useless_conversion, reason = "its type differs between architectures")]
    Ok(i64::try_from(fs::fstatfs(directory)?.f_type) == Ok(TMPFS_MAGIC))
}

pub(super) fn merge(source: &OwnedFd, target: &OwnedFd, new_name: Option<&CStr>) -> io::Result<()> {
    names(source)?.iter().try_for_each(|name| {
        let (from, to) = (Entry(source, name), Entry(target, new_name.unwrap_or(name)));
        place(from, to)
            .map_err(|cause| io::Error::new(cause.kind(), format!("{:?}: {cause}", to.1)))
    })?;
    Ok(fs::fsync(target)?)
}

#[derive(Clone, Copy)]
struct Entry<'a>(&'a OwnedFd, &'a CStr);

impl Entry<'_> {
    fn status(self) -> Result<Stat, Errno> {
        fs::statat(self.0, self.1, AtFlags::SYMLINK_NOFOLLOW)
    }

    fn enter(self) -> Result<OwnedFd, Errno> {
        enter(self.0, self.1)
    }
}

fn kind(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

/// A directory that is there already keeps its owner, its mode and its other files.
fn place(from: Entry<'_>, to: Entry<'_>) -> io::Result<()> {
    let status = from.status()?;
    match to.status().map(|found| kind(&found).is_dir()) {
        Ok(true) if kind(&status).is_dir() => return merge(&from.enter()?, &to.enter()?, None),
        Ok(true) => return Err(io::Error::other("a directory is in the way")),
        Ok(false) => fs::unlinkat(to.0, to.1, AtFlags::empty())?,
        Err(Errno::NOENT) => {}
        Err(errno) => return Err(errno.into()),
    }
    match fs::renameat(from.0, from.1, to.0, to.1) {
        Err(Errno::XDEV) => copy(from, to, &status),
        moved => Ok(moved?),
    }
}

/// The original stays, so a copy that is cut short is made again.
fn copy(from: Entry<'_>, to: Entry<'_>, status: &Stat) -> io::Result<()> {
    let (uid, gid) = (Some(Uid::from_raw(status.st_uid)), Some(Gid::from_raw(status.st_gid)));
    let finish = |made: &OwnedFd| {
        fs::fchown(made, uid, gid)
            .and_then(|()| fs::fchmod(made, Mode::from_raw_mode(status.st_mode)))
    };
    match kind(status) {
        FileType::Directory => {
            fs::mkdirat(to.0, to.1, Mode::RWXU)?;
            let made = to.enter()?;
            finish(&made)?;
            merge(&from.enter()?, &made, None)
        }
        FileType::Symlink => Ok(fs::symlinkat(fs::readlinkat(from.0, from.1, [])?, to.0, to.1)?),
        _ => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut made = File::from(fs::openat(to.0, to.1, flags, Mode::RUSR)?);
            let mut original =
                File::open(path_of(from.0).join(OsStr::from_bytes(from.1.to_bytes())))?;
            io::copy(&mut original, &mut made)?;
            made.sync_all()?;
            Ok(finish(&made.into())?)
        }
    }
}
