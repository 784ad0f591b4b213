//! Memory for tasks' secrets, with no mount on the host for each task.
//!
//! Every new mount namespace copies all of the host's mounts, so one for each task would make each
//! start slower than the last. A vault is two mounts, however many tasks it serves: a tmpfs, and the
//! pin of a namespace whose root is that tmpfs. A *compartment* is a directory there, which in that
//! namespace alone may be covered by a tmpfs of its own. Removing the directory releases both.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags as Flags, mount, mount_bind, mount_change};
use rustix::process::{chroot, fchdir};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use crate::files::path_of;
use crate::mount::{PLACE, Tree, detach, is_mount_point, is_mounted_on, mounts_under};
use crate::process::unshare;
use crate::{Context, Result};

const PIN: &str = ".namespace";
const OWN_NAMESPACE: &str = "/proc/thread-self/ns/mnt";
const DIRECTORY: OFlags = PLACE.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW);

/// All of its methods need root. It outlasts the process that made it, but not a reboot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vault {
    pub root: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compartment {
    pub vault: Vault,
    /// Relative to the vault's root.
    pub name: PathBuf,
}

/// A compartment, and the directory at which a new process is to see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompartmentMount {
    pub compartment: Compartment,
    /// Its last name may be in a task's hands, and is not followed.
    pub target: PathBuf,
}

impl Vault {
    pub fn is_made(&self) -> Result<bool> {
        is_mount_point(&self.pin())
    }

    /// Makes whatever is missing of it. Its root must exist.
    pub fn make(&self) -> Result<()> {
        if !is_mount_point(&self.root)? {
            mount_tmpfs(&self.root, "mode=711").context("mount a tmpfs on", &self.root)?;
        }
        if !self.is_made()? {
            // The kernel lets no pin of a mount namespace propagate.
            mount_change(&self.root, Flags::PRIVATE).context("stop sharing", &self.root)?;
            let (namespace, pin) = (self.new_namespace()?, self.pin());
            File::create(&pin).context("create", &pin)?;
            mount_bind(path_of(&namespace), &pin).context("pin a mount namespace at", &pin)?;
        }
        let probe = || open(Path::new("/").join(PIN), PLACE, Mode::empty());
        self.within(probe).map(drop).context("enter the mount namespace at", self.pin())
    }

    /// Tasks keep the compartments that they have mounted.
    pub fn unmake(&self) -> Result<()> {
        detach(&self.root)
    }

    fn pin(&self) -> PathBuf {
        self.root.join(PIN)
    }

    fn new_namespace(&self) -> Result<OwnedFd> {
        let way_back = WayBack::note().context("open", OWN_NAMESPACE)?;
        let made = self.move_into_new_namespace();
        way_back.take().context("come back from the namespace of", &self.root).and(made)
    }

    fn move_into_new_namespace(&self) -> Result<OwnedFd> {
        let enter = || {
            unshare(UnshareFlags::NEWNS)?;
            mount_change("/", Flags::PRIVATE | Flags::REC)?;
            let tree = Tree::copy(open(&self.root, DIRECTORY, Mode::empty())?.as_fd(), false)?;
            Ok::<_, Errno>((open_namespace(Path::new(OWN_NAMESPACE))?, tree))
        };
        let (namespace, tree) = enter().context("make a mount namespace for", &self.root)?;
        // It must keep no volume busy. Each mount takes those under it along, so a later one is gone
        // already, and no path leads into a file system that might hang.
        for point in mounts_under(Path::new("/"))?.iter().filter(|it| it.parent().is_some()) {
            let _ = detach(point);
        }
        let root = open("/", DIRECTORY, Mode::empty());
        root.and_then(|root| tree.attach(root.as_fd())).context("make a root of", &self.root)?;
        Ok(namespace)
    }

    /// Runs `work` with this thread in the namespace.
    fn within<T>(&self, work: impl FnOnce() -> Result<T, Errno>) -> Result<T, Errno> {
        let (namespace, way_back) = (open_namespace(&self.pin())?, WayBack::note()?);
        join(&namespace)?;
        let result = work();
        way_back.take().and(result)
    }
}

impl Compartment {
    /// Where the host sees its directory. A tmpfs of its own is not in sight there.
    pub fn path(&self) -> PathBuf {
        self.vault.root.join(&self.name)
    }

    /// Gives its directory a tmpfs of its own, unless it has one.
    pub fn wall_in(&self, bytes: u64, mode: u32, (uid, gid): (u32, u32)) -> Result<()> {
        let (path, options) =
            (self.inner_path(), format!("size={bytes},mode={mode:o},uid={uid},gid={gid}"));
        let cover = || {
            let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
            match is_mounted_on(open(parent, DIRECTORY, Mode::empty())?, name)? {
                true => Ok(()),
                false => mount_tmpfs(&path, &options),
            }
        };
        self.vault.within(cover).context("mount a tmpfs for", self.path())
    }

    /// The directory that its task sees.
    pub fn open(&self) -> Result<OwnedFd> {
        let opened = self.vault.within(|| open(self.inner_path(), DIRECTORY, Mode::empty()));
        opened.context("open", self.path())
    }

    /// A mount of it, for another namespace.
    pub fn copy(&self) -> Result<Tree> {
        let copy = || Tree::copy(open(self.inner_path(), DIRECTORY, Mode::empty())?.as_fd(), false);
        self.vault.within(copy).context("mount", self.path())
    }

    fn inner_path(&self) -> PathBuf {
        Path::new("/").join(&self.name)
    }
}

/// Attaches what [`Compartment::copy`] gave. With a C string it is async-signal-safe.
pub fn attach_compartment(tree: &Tree, target: impl rustix::path::Arg) -> Result<(), Errno> {
    tree.try_clone()?.attach(open(target, DIRECTORY, Mode::empty())?.as_fd()).map(drop)
}

fn mount_tmpfs(path: &Path, options: &str) -> Result<(), Errno> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let with = |options: &str| {
        let options = std::ffi::CString::new(options).map_err(|_| Errno::INVAL)?;
        mount("tmpfs", path, "tmpfs", flags, options.as_c_str())
    };
    match with(&format!("{options},noswap")) {
        // Before Linux 6.4, and in a user namespace, it cannot be kept out of swap.
        Err(Errno::INVAL) => with(options),
        result => result,
    }
}

/// Where a thread was. Joining a mount namespace also moves its root and its working directory.
struct WayBack {
    namespace: OwnedFd,
    root: OwnedFd,
    directory: OwnedFd,
}

impl WayBack {
    fn note() -> Result<Self, Errno> {
        // A thread may move only once it shares its root with no other.
        unshare(UnshareFlags::FS)?;
        Ok(Self {
            namespace: open_namespace(Path::new(OWN_NAMESPACE))?,
            root: open("/", DIRECTORY, Mode::empty())?,
            directory: open(".", DIRECTORY, Mode::empty())?,
        })
    }

    fn take(self) -> Result<(), Errno> {
        join(&self.namespace)?;
        fchdir(&self.root)?;
        chroot(".")?;
        fchdir(&self.directory)
    }
}

fn open_namespace(path: &Path) -> Result<OwnedFd, Errno> {
    open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

fn join(namespace: &OwnedFd) -> Result<(), Errno> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))
}
