//! Which mounts a new process sees.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use model::Propagation;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use super::{Forker, Subpath};
use crate::files::path_of;

#[derive(Clone, Copy)]
pub enum View<'a> {
    /// Its parent's.
    Inherited,
    /// A namespace of its own, which is a slave of its parent's. Without root there is none, and
    /// each destination becomes a symlink to its source.
    New(&'a Mounts),
    Joined(&'a Namespace),
    /// A copy of its parent's, which the function arranges from within the new process. It may
    /// allocate, since the parent has one thread.
    Arranged(&'a Forker, &'a dyn Fn() -> Result<(), Errno>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mounts {
    /// What destinations are relative to. No symlink under it is followed, and its own entries are
    /// never created.
    pub base: PathBuf,
    /// In any order.
    pub binds: Vec<Bind>,
    /// Where all the agent's volumes are mounted. It is detached, so that none is held by mistake.
    pub mount_root: PathBuf,
    /// Keeps the mount root after all, with propagation both ways.
    pub is_plugin: bool,
    /// A file to show in place of `/etc/resolv.conf`, until the host replaces its own. It needs root.
    pub resolver: Option<PathBuf>,
    /// Mounts `/proc` afresh, for a process in a pid namespace of its own. It needs root.
    pub has_own_proc: bool,
    /// It is mounted before the binds. It needs root.
    pub secrets: Option<crate::vault::CompartmentMount>,
}

impl Mounts {
    /// A namespace is handed over in one message, which has room for 253 descriptors.
    pub const MAX_BINDS: usize = 128;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    pub source: PathBuf,
    #[serde(default)]
    pub subpath: Option<Subpath>,
    /// Plain names only. What is missing of it is created.
    pub destination: PathBuf,
    pub read_only: bool,
    pub propagation: Propagation,
    /// The source is a plugin's, and not the operator's. It must be a mount point, and the process's
    /// user is given it if it is new, or a device.
    pub is_claimed: bool,
}

/// A process's own mount namespace. While this lasts, so does that, with every volume in it.
#[derive(Debug)]
pub struct Namespace {
    handle: OwnedFd,
    table: OwnedFd,
    /// The root of each bind.
    binds: Vec<OwnedFd>,
}

const MESSAGE_SPACE: usize = rustix::cmsg_space!(ScmRights(Mounts::MAX_BINDS + 2));

impl Namespace {
    /// Wakes a poll once after any change to the namespace's mounts.
    pub fn changes(&self) -> PollFd<'_> {
        PollFd::new(&self.table, PollFlags::PRI)
    }

    /// Whether a bind has been detached, as it is when its mount point is removed from outside.
    /// This touches no file system, and costs the same however many other mounts there are.
    pub fn has_lost_a_bind(&self) -> bool {
        // A mount that hangs from nothing is its own root.
        let is_adrift = |path: PathBuf| ["/", "/ (deleted)"].map(Path::new).contains(&&*path);
        self.binds.iter().any(|root| path_of(root).read_link().is_ok_and(is_adrift))
    }

    pub(super) fn join(&self) -> Result<(), Errno> {
        move_into_link_name_space(self.handle.as_fd(), Some(LinkNameSpaceType::Mount))
    }

    /// Sends the caller's own, with no allocation. Its parent could not safely open these through
    /// `/proc`: by then the program may have moved to another namespace, or ended.
    pub(super) fn send<'a>(
        socket: BorrowedFd<'_>,
        binds: impl Iterator<Item = BorrowedFd<'a>>,
    ) -> Result<(), Errno> {
        let own = |path| open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        let (handle, table) = (own(c"/proc/self/ns/mnt")?, own(c"/proc/self/mountinfo")?);
        let mut all = [handle.as_fd(); Mounts::MAX_BINDS + 2];
        all[1] = table.as_fd();
        let count = 2 + all[2..].iter_mut().zip(binds).map(|(slot, bind)| *slot = bind).count();
        let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !control.push(SendAncillaryMessage::ScmRights(&all[..count])) {
            return Err(Errno::TOOMANYREFS);
        }
        sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL).map(drop)
    }

    pub(super) fn receive(socket: BorrowedFd<'_>) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); MESSAGE_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let message = recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
        let Some(RecvAncillaryMessage::ScmRights(mut all)) = control.drain().next() else {
            return Err(Errno::NOMSG.into());
        };
        match (all.next(), all.next()) {
            (Some(handle), Some(table)) if !message.flags.contains(ReturnFlags::CTRUNC) => {
                Ok(Self { handle, table, binds: all.collect() })
            }
            _ => Err(Errno::MFILE.into()),
        }
    }
}
