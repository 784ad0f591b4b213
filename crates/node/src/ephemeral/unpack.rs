//! Builds a copy of a disk from parcels. The other node is trusted with nothing outside the copy.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path};

use linux::Context;
use model::disk::{Parcel, Piece};
use rustix::fs::{self as at, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::{BOOKMARK, Error, Estate, INCOMING, RECEIVED, beneath, invalid, open_root, path_from};
use crate::files::make_directory;

const NANOSECONDS: i64 = 1_000_000_000;

impl Estate {
    /// With `syncs`, a crash loses nothing up to here. The last parcel is always synced.
    pub fn receive(&self, parcel: &Parcel, syncs: bool) -> Result<(), Error> {
        let incoming = self.make_notes()?.join(INCOMING);
        make_directory(&incoming, 0o700)?;
        let root = open_root(&incoming).context("open", &incoming)?;
        for (path, piece) in &parcel.pieces {
            if let Err(cause) = apply(&root, path_from(path), piece) {
                // The copy is not as its bookmark says, so going on from there would fail again.
                if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
                {
                    self.discard_copy()?;
                }
                return Ok(Err(cause).context("write", path_from(path))?);
            }
        }
        if parcel.next.is_some() && !syncs {
            return Ok(());
        }
        at::syncfs(&root).context("sync", &incoming)?;
        match &parcel.next {
            Some(bookmark) => {
                let text = serde_json::to_string(bookmark).context("write", BOOKMARK)?;
                self.write_note(BOOKMARK, &text)
            }
            None => {
                Ok(fs::rename(&incoming, self.notes().join(RECEIVED)).context("move", &incoming)?)
            }
        }
    }
}

fn apply(root: &OwnedFd, path: &Path, piece: &Piece) -> io::Result<()> {
    let (parent, name) = locate(root, path)?;
    let kind = || {
        at::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)
            .map(|it| FileType::from_raw_mode(it.st_mode))
    };
    let vacate = || match at::unlinkat(&parent, name, AtFlags::empty()) {
        Err(Errno::NOENT) => Ok(()),
        removed => removed,
    };
    let make =
        |kind| vacate().and_then(|()| at::mknodat(&parent, name, kind, Mode::RUSR | Mode::WUSR, 0));
    let open =
        || beneath(&parent, name.as_ref(), OFlags::WRONLY | OFlags::NONBLOCK).map(File::from);
    match piece {
        Piece::Directory if kind() == Ok(FileType::Directory) => {
            at::chmodat(&parent, name, Mode::RWXU, AtFlags::empty())?;
        }
        Piece::Directory => vacate().and_then(|()| at::mkdirat(&parent, name, Mode::RWXU))?,
        Piece::File { size } => {
            make(FileType::RegularFile).and_then(|()| open())?.set_len(*size)?
        }
        Piece::Bytes { offset, data } => open()?.write_all_at(&data.0, *offset)?,
        Piece::Symlink { target } => {
            vacate().and_then(|()| at::symlinkat(path_from(target), &parent, name))?
        }
        Piece::HardLink { original } => {
            let (its_parent, its_name) = locate(root, path_from(original))?;
            vacate()
                .and_then(|()| at::linkat(its_parent, its_name, &parent, name, AtFlags::empty()))?;
        }
        Piece::Fifo => make(FileType::Fifo)?,
        &Piece::Attributes { uid, gid, mode, modified_at } => {
            if linux::is_root() && uid != u32::MAX && gid != u32::MAX {
                let (uid, gid) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
                at::chownat(&parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
            }
            // It comes second, since a change of owner clears some of its bits.
            if kind()? != FileType::Symlink {
                at::chmodat(&parent, name, Mode::from_raw_mode(mode & 0o7777), AtFlags::empty())?;
            }
            let (tv_sec, tv_nsec) =
                (modified_at.0.div_euclid(NANOSECONDS), modified_at.0.rem_euclid(NANOSECONDS));
            let time = Timespec { tv_sec, tv_nsec };
            let times = Timestamps { last_access: time, last_modification: time };
            at::utimensat(&parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
    }
    Ok(())
}

fn locate<'a>(root: &OwnedFd, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
    let is_plain = path.components().all(|it| matches!(it, Component::Normal(_)));
    let both = path.parent().zip(path.file_name()).filter(|_| is_plain);
    let (parent, name) = both.ok_or_else(|| invalid("it is not a path in the disk"))?;
    Ok((beneath(root, &Path::new(".").join(parent), OFlags::PATH | OFlags::DIRECTORY)?, name))
}
