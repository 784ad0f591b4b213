//! How overlayfs marks what a layer removes from those below.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use linux::files::path_of;
use rustix::fs::{self, FileType, Mode, Stat, XattrFlags};
use rustix::io::{Errno, Result};

use super::paths;

const OPAQUE: &str = "trusted.overlay.opaque";

/// Hides what lower layers have under a name, and keeps what this one has.
pub fn hide(parent: &OwnedFd, name: &OsStr) -> Result<()> {
    match paths::look(parent, name)? {
        None => fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0),
        Some((directory, FileType::Directory)) => make_opaque(&directory),
        Some(_) => Ok(()),
    }
}

pub fn make_opaque(directory: &OwnedFd) -> Result<()> {
    fs::setxattr(path_of(directory), OPAQUE, b"y", XattrFlags::empty())
}

pub fn is_opaque(directory: &OwnedFd) -> Result<bool> {
    let mut value = [0];
    match fs::getxattr(path_of(directory), OPAQUE, &mut value[..]) {
        Ok(_) => Ok(value == *b"y"),
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(false),
        Err(errno) => Err(errno),
    }
}

pub fn is_whiteout(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice && stat.st_rdev == 0
}
