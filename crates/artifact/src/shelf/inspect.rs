//! Makes what a fetcher left fit to hand to a task. No process can be changing it.

use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Uid};

use super::{Owner, enter, names};
use crate::MAX_DEPTH;
use crate::order::RESULT;

/// No set-id bit, no sticky bit, and no writing but by the owner.
const KEPT_BITS: u32 = 0o755;

pub(super) fn take_over(fetchers: &OwnedFd, owner: Option<Owner>) -> io::Result<()> {
    let owner = owner.map(|(uid, gid)| (Uid::from_raw(uid), Gid::from_raw(gid)));
    take_over_entries(&enter(fetchers, &CString::new(RESULT)?)?, owner, 0)
}

fn take_over_entries(
    directory: &OwnedFd,
    owner: Option<(Uid, Gid)>,
    depth: usize,
) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::other(format!("it is more than {MAX_DEPTH} directories deep")));
    }
    for name in names(directory)? {
        let mode = fs::statat(directory, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        let set_mode = |added| {
            let mode = Mode::from_raw_mode(mode & KEPT_BITS | added);
            fs::chmodat(directory, &name, mode, AtFlags::empty())
        };
        match FileType::from_raw_mode(mode) {
            FileType::Symlink => {}
            FileType::RegularFile => set_mode(0o400)?,
            FileType::Directory => {
                set_mode(0o700)?;
                take_over_entries(&enter(directory, &name)?, owner, depth + 1)?;
            }
            _ => return Err(io::Error::other(format!("{name:?} is a special file"))),
        }
        if let Some((uid, gid)) = owner {
            fs::chownat(directory, &name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
        }
    }
    Ok(())
}
