//! Bringing a file or directory of the host into the stage.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use linux::Context;
use linux::files::path_of;
use linux::mount::{PLACE, Tree, detach_all, is_mount_point};
use linux::process::{SpawnError, give_if_new};
use model::Propagation;
use rustix::fs::{self, CWD, Dev, FileType, Gid, Mode, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{MountPropagationFlags as Flags, mount_change};
use rustix::process::umask;

use super::stage::{attach, c_path, make_directory};
use crate::keep::failure::StartError;
use crate::{Source, Stage};

const DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o755);

/// The kernel gives up on `..` under a directory if a rename or a mount comes at the same moment.
const OPEN_TRIES: usize = 32;

/// A copy of a source's mounts, which is still a peer of them.
pub(super) struct Taken<'a> {
    source: &'a Source,
    tree: Tree,
    /// With no symlink in it.
    real_path: PathBuf,
}

impl<'a> Taken<'a> {
    pub fn new(source: &'a Source) -> Result<Self, StartError> {
        require_mount(source)?;
        let place = descend(open(source).map_err(failed(source, "use"))?, source)?;
        let take = || -> io::Result<_> {
            let tree = Tree::copy(place.as_fd(), source.read_only)?;
            Ok(Self { source, tree, real_path: path_of(&place).read_link()? })
        };
        let taken = take().map_err(failed(source, "use"))?;
        // Or an unmount just before the copy would have left us the bare mount point.
        require_mount(source)?;
        Ok(taken)
    }

    pub fn attach(self, place: &Path, stage: &Stage) -> Result<(), StartError> {
        let Self { source, tree, real_path } = self;
        let status = fs::fstat(&tree).map_err(failed(source, "use"))?;
        let kind = FileType::from_raw_mode(status.st_mode);
        let heir = source.heir.filter(|(uid, _)| source.is_claimed && *uid != 0);
        let heir = heir.map(|(uid, gid)| (Uid::from_raw(uid), Gid::from_raw(gid)));
        make_directory(place.parent().filter(|_| !kind.is_dir()).unwrap_or(place))?;
        if let Some(heir) = heir.filter(|_| kind == FileType::BlockDevice) {
            let made = make_device(place, status.st_rdev, heir, source.read_only);
            return made.map_err(failed(source, "give the task's user"));
        }
        if !kind.is_dir() {
            File::create(place).context("create", place)?;
        }
        let root = attach(tree, place)?;
        confine(&root, &real_path, source.propagation, stage)?;
        if let Some(heir) = heir.filter(|_| kind.is_dir() && !source.read_only) {
            give_if_new(root.as_fd(), heir).map_err(failed(source, "give the task's user"))?;
        }
        Ok(())
    }
}

fn require_mount(source: &Source) -> Result<(), StartError> {
    if source.is_claimed && !is_mount_point(&source.path)? {
        return Err(SpawnError::NotMounted { path: source.path.clone() }.into());
    }
    Ok(())
}

fn open(source: &Source) -> io::Result<OwnedFd> {
    let make = source.is_made_if_missing;
    let Some(limit) = &source.beneath else {
        return Ok(open_under(&open_root()?, &source.path, ResolveFlags::empty(), make)?);
    };
    let leaves = || io::Error::other(format!("it leads out of {}", limit.display()));
    let rest = Path::new(".").join(source.path.strip_prefix(limit).map_err(|_| leaves())?);
    let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
    match open_under(&fs::open(limit, PLACE, Mode::empty())?, &rest, resolve, make) {
        Err(Errno::XDEV) => Err(leaves()),
        result => Ok(result?),
    }
}

fn descend(volume: OwnedFd, source: &Source) -> Result<OwnedFd, SpawnError> {
    let Some(subpath) = &source.subpath else { return Ok(volume) };
    let writer = source.heir.filter(|(uid, _)| *uid != 0 && !source.read_only);
    let writer = writer.map(|(uid, gid)| (Uid::from_raw(uid), Gid::from_raw(gid)));
    subpath.way()?.open(volume, writer).map_err(|errno| subpath.failure(&source.path, errno))
}

fn open_root() -> Result<OwnedFd, Errno> {
    fs::open("/", PLACE, Mode::empty())
}

/// With `make`, what is missing of `path` is made, each directory in one that `resolve` allowed.
fn open_under(
    base: &OwnedFd,
    path: &Path,
    resolve: ResolveFlags,
    make: bool,
) -> Result<OwnedFd, Errno> {
    let open = || {
        let mut tries =
            (0..OPEN_TRIES).map(|_| fs::openat2(base, path, PLACE, Mode::empty(), resolve));
        tries.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
    };
    match (open(), path.parent().zip(path.file_name())) {
        (Err(Errno::NOENT), Some((parent, name))) if make => {
            let parent = open_under(base, parent, resolve, make)?;
            let inherited = umask(Mode::empty());
            let made = fs::mkdirat(parent, name, DIRECTORY_MODE);
            umask(inherited);
            made.or_else(|errno| if errno == Errno::EXIST { Ok(()) } else { Err(errno) })?;
            open()
        }
        (opened, _) => opened,
    }
}

/// A node of its own. The plugin's is usually the one in `/dev`, where a change of owner would
/// outlast the claim and open the device's next volume to this user.
fn make_device(place: &Path, device: Dev, heir: (Uid, Gid), read_only: bool) -> Result<(), Errno> {
    let mode = if read_only { Mode::RUSR } else { Mode::RUSR | Mode::WUSR };
    fs::mknodat(CWD, place, FileType::BlockDevice, mode, device)?;
    fs::chown(place, Some(heir.0), Some(heir.1))
}

/// Cuts the ties to the host that a bind should not have.
fn confine(
    root: &OwnedFd,
    real_path: &Path,
    propagation: Propagation,
    stage: &Stage,
) -> linux::Result<()> {
    let flags = match propagation {
        Propagation::Private => Flags::PRIVATE,
        Propagation::HostToTask => Flags::DOWNSTREAM,
        Propagation::Bidirectional => return Ok(()),
    };
    mount_change(path_of(root), flags | Flags::REC).context("set the propagation of", real_path)?;
    // A source such as `/` has brought a second copy of the mount root along.
    let mount_root = stage.bundle().canonicalize().context("find", stage.bundle())?;
    match mount_root.strip_prefix(real_path).ok().filter(|below| !below.as_os_str().is_empty()) {
        Some(below) => detach_all(root.as_fd(), &c_path(below)?).context("detach", &mount_root),
        None => Ok(()),
    }
}

fn failed<E: Into<io::Error>>(source: &Source, action: &'static str) -> impl Fn(E) -> StartError {
    move |cause| {
        let (path, is_claimed) = (source.path.clone(), source.is_claimed);
        SpawnError::Source { action, path, is_claimed, cause: cause.into() }.into()
    }
}
