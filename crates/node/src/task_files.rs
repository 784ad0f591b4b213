//! The one way in which the agent writes and reads a task's files.
//!
//! The task may be rearranging its directory at that very moment. So a path is resolved beneath a
//! descriptor of a directory that no task can replace, and only regular files are ever opened.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use linux::files::{names_in, path_of};
use linux::mount::PLACE;
use linux::vault::Compartment;
use model::{AllocId, Driver, Task, TaskName, TaskPath};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;

use crate::host::Host;
use crate::layout::digest;
use crate::task_dirs::{SECRETS, SHARED};

const DIRECTORY: OFlags = PLACE.union(OFlags::DIRECTORY);
const DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o755);
/// The kernel's own limit. It also bounds the making of parents.
const MAX_PATH_BYTES: usize = 4096;
/// The kernel gives up on `..` in a symlink if a rename or a mount comes at the same moment.
const OPEN_TRIES: usize = 32;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{path:?} leads out of the task's directory")]
    Outside { path: String },
    #[error("{path:?} is not a regular file")]
    NotRegular { path: String },
    #[error("{path:?} is larger than {max_bytes} bytes")]
    TooLarge { path: String, max_bytes: usize },
    #[error("there is no room for {path:?} in secrets/; raise `secrets` in the task's resources")]
    SecretsFull { path: String },
    #[error("secrets/ is not in memory, and will be again once the task restarts")]
    SecretsGone,
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: String, cause: io::Error },
    #[error(transparent)]
    System(#[from] linux::Error),
}

impl Error {
    /// Whether the job is at fault, and not the state that the node happens to be in.
    pub fn is_of_job(&self) -> bool {
        match self {
            Self::Io { cause, .. } => matches!(
                Errno::from_io_error(cause),
                Some(Errno::NOTDIR | Errno::ISDIR | Errno::LOOP | Errno::NAMETOOLONG)
                    | Some(Errno::INVAL | Errno::PERM)
            ),
            Self::SecretsGone | Self::System(_) => false,
            _ => true,
        }
    }
}

/// A file's mode and owner. `None` is the agent's own user or group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Access {
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// A path is as a job gives it, once its references are resolved: relative to the task's directory,
/// or under one of the task's `NOMAD_*_DIR`. Any other absolute path starts at the task's directory.
#[derive(Debug, Clone)]
pub(crate) struct TaskFiles {
    alloc_dir: PathBuf,
    task: TaskName,
    /// How the task spells the shared directory, besides by its path on the host.
    shared_names: &'static [&'static str],
    secrets: Option<Compartment>,
}

/// A directory that no task can replace, and plain names under it.
struct Place {
    root: OwnedFd,
    rest: PathBuf,
    is_in_memory: bool,
}

impl Host {
    pub fn task_files(&self, alloc: AllocId, task: &Task) -> TaskFiles {
        TaskFiles {
            alloc_dir: self.layout.alloc(alloc),
            task: task.name.clone(),
            shared_names: match task.driver {
                Driver::RawExec(_) => &[],
                Driver::Exec(_) => &["/alloc", "alloc"],
                Driver::Docker(_) | Driver::Podman(_) => &["/alloc"],
            },
            secrets: self.secrets.compartment(alloc, task),
        }
    }
}

impl TaskFiles {
    /// A reader sees the old file or the new one, whole. Missing parents are made, a symlink in the
    /// file's place is replaced, and a file that is already as asked is left alone.
    pub fn write(&self, path: &str, bytes: &[u8], access: Access) -> Result<(), Error> {
        self.put(path, bytes, access, false)
    }

    /// As [`Self::write`], for a file that is mounted by itself in a container, which would never
    /// see a new one. So the old one is written over, and a reader may see a part of each.
    pub fn write_through(&self, path: &str, bytes: &[u8], access: Access) -> Result<(), Error> {
        self.put(path, bytes, access, true)
    }

    /// `None` if there is no such file.
    pub fn read(&self, path: &str, max_bytes: usize) -> Result<Option<Vec<u8>>, Error> {
        let (files, path) = (self.clone(), path.to_owned());
        linux::apart(move || {
            let Place { root, rest, .. } = files.place(&path)?;
            let found = match beneath(&root, &rest, PLACE) {
                Err(Errno::NOENT) => return Ok(None),
                found => File::from(found.map_err(failed("read", &path))?),
            };
            if !found.metadata().map_err(failed("read", &path))?.is_file() {
                return Err(Error::NotRegular { path });
            }
            let bytes = read_past(&found, max_bytes).map_err(failed("read", &path))?;
            if bytes.len() > max_bytes {
                Err(Error::TooLarge { path, max_bytes })
            } else {
                Ok(Some(bytes))
            }
        })
    }

    /// Names a directory, which is made if it is missing. Unlike the others it does not go
    /// apart by itself, so call it within [`linux::apart`], unless a descriptor has to be kept.
    pub fn open_directory(&self, path: &str) -> Result<OwnedFd, Error> {
        let Place { root, rest, .. } = self.place(path)?;
        make_directories(&root, &rest).map_err(failed("make the directory", path))
    }

    /// Where a path is, by its text alone.
    pub fn resolve(&self, path: &str) -> Result<TaskPath, Error> {
        let given = Path::new(path);
        let shared = self.shared_names.iter().find_map(|name| given.strip_prefix(name).ok());
        let relative = match (given.strip_prefix(&self.alloc_dir), shared) {
            (Ok(rest), _) => Path::new("..").join(rest),
            (_, Some(rest)) => Path::new("..").join(SHARED).join(rest),
            _ => given.to_owned(),
        };
        TaskPath::resolve(&self.task, &relative).ok_or_else(|| Error::Outside { path: path.into() })
    }

    fn place(&self, path: &str) -> Result<Place, Error> {
        if path.len() > MAX_PATH_BYTES {
            return Err(failed("use", path)(Errno::NAMETOOLONG));
        }
        let (top, rest) = match self.resolve(path)? {
            TaskPath::Shared(rest) => (SHARED, rest),
            TaskPath::Own(rest) => (self.task.as_str(), rest),
        };
        let compartment = self.secrets.as_ref().filter(|_| top != SHARED);
        let secret = compartment.zip(rest.strip_prefix(SECRETS).ok());
        if let Some((compartment, rest)) = secret.filter(|(it, _)| it.path().exists()) {
            return Ok(Place { root: compartment.open()?, rest: rest.into(), is_in_memory: true });
        }
        let root = fs::open(self.alloc_dir.join(top), DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
        let root = root.map_err(failed("reach", path))?;
        if secret.is_some() && !has_secrets_on_disk(&root) {
            return Err(Error::SecretsGone);
        }
        Ok(Place { root, rest, is_in_memory: false })
    }

    fn put(&self, path: &str, bytes: &[u8], access: Access, in_place: bool) -> Result<(), Error> {
        let (files, path, bytes) = (self.clone(), path.to_owned(), bytes.to_vec());
        linux::apart(move || {
            let Place { root, rest, is_in_memory } = files.place(&path)?;
            let Some((parent, name)) = rest.parent().zip(rest.file_name()) else {
                return Err(Error::NotRegular { path });
            };
            let written =
                make_directories(&root, parent).map_err(io::Error::from).and_then(|parent| {
                    match existing(&parent, name)? {
                        Some(file) if is_as_asked(&file, &bytes, access)? => Ok(()),
                        Some(file) if in_place => overwrite(&file, &bytes, access),
                        _ => replace(&parent, name, &bytes, access),
                    }
                });
            written.map_err(|cause| match cause.kind() {
                io::ErrorKind::StorageFull if is_in_memory => Error::SecretsFull { path },
                _ => failed("write", &path)(cause),
            })
        })
    }
}

/// A plain `secrets/` stays in use only while it holds something. A first file written there would
/// be out of a container's sight, and would keep all later secrets on disk.
fn has_secrets_on_disk(task_dir: &OwnedFd) -> bool {
    let plain = beneath(task_dir, SECRETS.as_ref(), DIRECTORY | OFlags::NOFOLLOW);
    plain.is_ok_and(|plain| names_in(&path_of(&plain)).is_ok_and(|names| !names.is_empty()))
}

fn failed<E: Into<io::Error>>(action: &'static str, path: &str) -> impl Fn(E) -> Error {
    move |cause| {
        let (path, cause) = (path.to_owned(), cause.into());
        match Errno::from_io_error(&cause) {
            Some(Errno::XDEV) => Error::Outside { path },
            _ => Error::Io { action, path, cause },
        }
    }
}

/// It follows a symlink only as far as that stays under `root`, and enters no other mount.
fn beneath(root: &OwnedFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS | ResolveFlags::NO_XDEV;
    let path = Path::new(".").join(path);
    let mut tries =
        (0..OPEN_TRIES).map(|_| fs::openat2(root, &path, flags, Mode::empty(), resolve));
    tries.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
}

/// A new directory has the owner of the one that it is in, so that the task can use it.
fn make_directories(root: &OwnedFd, path: &Path) -> Result<OwnedFd, Errno> {
    let (mut directory, mut walked) = (beneath(root, Path::new(""), DIRECTORY)?, PathBuf::new());
    for name in path {
        walked.push(name);
        match fs::mkdirat(&directory, name, Mode::RWXU) {
            Ok(()) => {
                let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let (made, outer) =
                    (beneath(&directory, name.as_ref(), flags)?, fs::fstat(&directory)?);
                let (uid, gid) = (Uid::from_raw(outer.st_uid), Gid::from_raw(outer.st_gid));
                if linux::is_root() {
                    fs::fchown(&made, Some(uid), Some(gid))?;
                }
                fs::fchmod(&made, DIRECTORY_MODE)?;
            }
            Err(Errno::EXIST) => {}
            Err(errno) => return Err(errno),
        }
        directory = beneath(root, &walked, DIRECTORY)?;
    }
    Ok(directory)
}

/// The regular file by that name, not yet open. One with a second name may be a stranger's.
fn existing(directory: &OwnedFd, name: &OsStr) -> io::Result<Option<File>> {
    let found = match beneath(directory, name.as_ref(), PLACE | OFlags::NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(None),
        found => File::from(found?),
    };
    let metadata = found.metadata()?;
    Ok((metadata.is_file() && metadata.nlink() == 1).then_some(found))
}

/// Without `NONBLOCK`, a task that holds a lease on the file could stall the open.
fn reopen(found: &File, access: OFlags) -> io::Result<File> {
    Ok(fs::open(path_of(found), access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Up to one byte more than `max_bytes`.
fn read_past(found: &File, max_bytes: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, most) = (Vec::new(), (max_bytes as u64).saturating_add(1));
    reopen(found, OFlags::RDONLY)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

fn is_as_asked(found: &File, bytes: &[u8], Access { mode, uid, gid }: Access) -> io::Result<bool> {
    let metadata = found.metadata()?;
    Ok(metadata.mode() & 0o7777 == mode
        && uid.is_none_or(|uid| uid == metadata.uid())
        && gid.is_none_or(|gid| gid == metadata.gid())
        && read_past(found, bytes.len()).is_ok_and(|held| held == bytes))
}

fn overwrite(found: &File, bytes: &[u8], access: Access) -> io::Result<()> {
    let file = reopen(found, OFlags::WRONLY)?;
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)?;
    grant(&file, access)
}

fn replace(directory: &OwnedFd, name: &OsStr, bytes: &[u8], access: Access) -> io::Result<()> {
    // Always the same name, so that what a crash leaves is cleared away by the next write.
    let draft = format!(".tentpeg-{}", digest(name.as_encoded_bytes(), 16));
    let discard = || fs::unlinkat(directory, &draft, AtFlags::empty());
    let write = || {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(directory, &draft, flags, Mode::RUSR)?);
        file.write_all(bytes)?;
        grant(&file, access)?;
        Ok(fs::renameat(directory, &draft, directory, name)?)
    };
    let _ = discard();
    write().inspect_err(|_| _ = discard())
}

/// The mode comes last, since a change of owner clears some of its bits.
fn grant(file: &File, Access { mode, uid, gid }: Access) -> io::Result<()> {
    if uid.is_some() || gid.is_some() {
        std::os::unix::fs::fchown(file, uid, gid)?;
    }
    Ok(fs::fchmod(file, Mode::from_raw_mode(mode))?)
}

#[cfg(test)]
mod tests;
