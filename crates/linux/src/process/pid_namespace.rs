//! A pid namespace with an init of our own. When that ends, for whatever reason, the kernel kills
//! every other process in the namespace.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use rustix::process::{self, DumpableBehavior, Pid};
use rustix::thread::{self, CapabilitySet, CapabilitySets, LinkNameSpaceType, UnshareFlags};

use super::fork::{Reaper, close_all_but, die_with_parent, exit_at_once, leave_children_to};
use super::{Forked, Forker, unshare};
use crate::mount::Tree;

#[derive(Debug)]
pub struct PidNamespace(File);

impl PidNamespace {
    /// Forks the init, which is the caller's child and dies with it. It reaps the namespace's orphans,
    /// and lasts while `life` runs. `life` must use no descriptor from before but `line`: the rest are
    /// closed. The caller's signals must be blocked.
    pub fn create(forker: &Forker, line: BorrowedFd<'_>, life: impl FnOnce()) -> io::Result<Self> {
        let own = File::open("/proc/self/ns/pid")?;
        unshare(UnshareFlags::NEWPID)?;
        let made = forker.fork().and_then(|forked| match forked {
            Forked::Child => be_init(line, life),
            Forked::Parent(_) => File::open("/proc/self/ns/pid_for_children").map(Self),
        });
        Self(own).take_children()?;
        made
    }

    /// Has the caller's later children be born in it. They stay the caller's, to signal and to reap.
    pub fn take_children(&self) -> io::Result<()> {
        Ok(thread::move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::ProcessID))?)
    }

    /// By which another program can join it, for as long as this lasts.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }
}

fn be_init(line: BorrowedFd<'_>, life: impl FnOnce()) -> ! {
    // SAFETY: this never returns, and `life` is bound to use no other descriptor from before.
    unsafe { close_all_but([line.as_raw_fd()]) };
    leave_children_to(Reaper::Kernel);
    // So that it seldom waits for a disk to give back its own code. It can do without.
    // SAFETY: locking memory changes none of it.
    unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_ONFAULT) };
    // With a session of its own, it is not stopped along with its parent's process group.
    if process::setsid().is_ok() && die_with_parent().is_ok() {
        let _ = catch_unwind(AssertUnwindSafe(life));
    }
    exit_at_once(0)
}

/// For an init that a container can see. It keeps nothing of the host for `/proc/1` to show: no file,
/// no network, and no power but to send signals.
pub fn withdraw_from_host() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET | UnshareFlags::NEWIPC)?;
    process::fchdir(Tree::tmpfs()?)?;
    process::chroot(c".")?;
    let (kill, inheritable) = (CapabilitySet::KILL, CapabilitySet::empty());
    thread::set_capabilities(
        None,
        CapabilitySets { effective: kill, permitted: kill, inheritable },
    )?;
    thread::set_no_new_privs(true)?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // A change of credentials can clear the request.
    Ok(die_with_parent()?)
}

/// Whether `parent` is still this process's parent. From inside a pid namespace that cannot be seen,
/// and there the init takes this process along if the parent has died.
pub(super) fn may_be_child_of(parent: Pid) -> bool {
    process::getppid().is_none_or(|seen| seen == parent)
}
