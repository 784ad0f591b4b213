//! Finding a part of a volume, among files that tasks control. [`Way::open`] may run between fork and
//! `exec`, under the rules of [`super::child`].

use std::ffi::{CStr, CString, NulError};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::process::umask;
use serde::{Deserialize, Serialize};

use super::SpawnError;
use crate::mount::PLACE;

const DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o755);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subpath {
    /// Plain names only.
    pub names: Vec<String>,
    /// As directories. It is false for a volume that is read-only.
    pub is_made_if_missing: bool,
}

impl Subpath {
    pub fn under(&self, volume: &Path) -> PathBuf {
        volume.join(self.names.join("/"))
    }

    pub fn way(&self) -> Result<Way, SpawnError> {
        let names = self.names.iter().map(|name| CString::new(name.as_str()));
        let nul = |_: NulError| SpawnError::Nul { place: "a volume's subpath".to_owned() };
        let names = names.collect::<Result<_, _>>().map_err(nul)?;
        Ok(Way { names, is_made_if_missing: self.is_made_if_missing })
    }

    /// Puts an error of [`Way::open`] into words.
    pub fn failure(&self, volume: &Path, errno: Errno) -> SpawnError {
        let why = match errno {
            Errno::LOOP => "a symlink is in the way",
            Errno::XDEV => "a mount is in the way",
            Errno::NOTDIR => "a file is in the way",
            Errno::NODEV => "it is neither a directory nor a regular file",
            Errno::NOENT if !self.is_made_if_missing => {
                "it is not in the volume, which is read-only"
            }
            _ => {
                let (path, cause) = (self.under(volume), errno.into());
                return SpawnError::Source { action: "use", path, is_claimed: false, cause };
            }
        };
        SpawnError::Subpath { subpath: self.names.join("/"), why }
    }
}

pub struct Way {
    names: Vec<CString>,
    is_made_if_missing: bool,
}

impl Way {
    /// Walks one name at a time, by descriptor, through no symlink and no mount. A directory that it
    /// makes is `owner`'s, or else has the owner of its parent.
    pub fn open(&self, volume: OwnedFd, owner: Option<(Uid, Gid)>) -> Result<OwnedFd, Errno> {
        let place =
            self.names.iter().try_fold(volume, |parent, name| match step(&parent, name) {
                Err(Errno::NOENT) if self.is_made_if_missing => make(&parent, name, owner),
                found => found,
            })?;
        match FileType::from_raw_mode(fs::fstat(&place)?.st_mode) {
            FileType::Directory | FileType::RegularFile => Ok(place),
            _ => Err(Errno::NODEV),
        }
    }
}

fn step(parent: &OwnedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
    fs::openat2(parent, name, PLACE, Mode::empty(), resolve)
}

fn make(parent: &OwnedFd, name: &CStr, owner: Option<(Uid, Gid)>) -> Result<OwnedFd, Errno> {
    let inherited = umask(Mode::empty());
    let made = fs::mkdirat(parent, name, DIRECTORY_MODE);
    umask(inherited);
    match made {
        Ok(()) => {}
        // Another task is starting too.
        Err(Errno::EXIST) => return step(parent, name),
        Err(errno) => return Err(errno),
    }
    let (place, above) = (step(parent, name)?, fs::fstat(parent)?);
    if !FileType::from_raw_mode(fs::fstat(&place)?.st_mode).is_dir() {
        return Err(Errno::NOTDIR);
    }
    let (uid, gid) = owner.unwrap_or((Uid::from_raw(above.st_uid), Gid::from_raw(above.st_gid)));
    match fs::chownat(&place, c"", Some(uid), Some(gid), AtFlags::EMPTY_PATH) {
        // Many remote file systems have no owners, or let no client choose one.
        Ok(()) | Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP | Errno::NOSYS) => Ok(place),
        Err(errno) => Err(errno),
    }
}
