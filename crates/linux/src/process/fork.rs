//! Forking, and the few calls by which a new process parts from its parent. All but [`Forker::new`]
//! are async-signal-safe.

use std::io;
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Signal, getrlimit, set_parent_process_death_signal};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::files::names_in;
use crate::{Context, Result};

/// Proof that this process had one thread when it was made, so that it can fork and carry on in
/// the child. Its holder starts no thread afterwards.
pub struct Forker(PhantomData<*const ()>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forked {
    /// With the child's pid.
    Parent(Pid),
    Child,
}

impl Forker {
    /// Also has the kernel reap this process's children, so that none lingers as a zombie.
    pub fn new() -> Result<Self> {
        let threads = Path::new("/proc/self/task");
        if names_in(threads)?.len() != 1 {
            return Err(io::Error::other("it has other threads")).context("fork", "/proc/self");
        }
        leave_children_to(Reaper::Kernel);
        Ok(Self(PhantomData))
    }

    pub fn fork(&self) -> io::Result<Forked> {
        // SAFETY: there is one thread.
        unsafe { fork() }
    }
}

impl Forked {
    /// Reads what `fork` or `clone3` has just returned.
    pub(super) fn from_result(result: libc::c_long) -> io::Result<Self> {
        match i32::try_from(result) {
            Ok(pid @ 0..) => Ok(Pid::from_raw(pid).map_or(Self::Child, Self::Parent)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// # Safety
///
/// If there are other threads, the child must do only what is async-signal-safe, since it inherits
/// the locks that they hold.
pub(crate) unsafe fn fork() -> io::Result<Forked> {
    // SAFETY: the caller vouches for what the child does.
    Forked::from_result(unsafe { libc::fork() }.into())
}

/// Ends a fork, with none of its parent's exit handlers.
pub(crate) fn exit_at_once(code: i32) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(code) }
}

/// Keeps a fork from holding its parent's sockets and locks open.
///
/// # Safety
///
/// This process must never again use or drop whatever owns one of the other descriptors.
pub(crate) unsafe fn close_all_but<const N: usize>(mut kept: [RawFd; N]) {
    kept.sort_unstable();
    let starts = [0].into_iter().chain(kept.map(|descriptor| descriptor + 1));
    let ends = kept.into_iter().chain([RawFd::MAX]);
    for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
        // SAFETY: the caller has given these up.
        if unsafe { libc::syscall(libc::SYS_close_range, start, end - 1, 0) } < 0 {
            // Linux before 5.9.
            let limit = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok());
            for descriptor in start..end.min(limit.unwrap_or(end)) {
                // SAFETY: the same.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

/// Gives the calling thread new namespaces, or a root and a working directory of its own. It refuses
/// a table of descriptors of its own: [`crate::apart()`] is for that.
pub fn unshare(what: UnshareFlags) -> Result<(), Errno> {
    if what.contains(UnshareFlags::FILES) {
        return Err(Errno::INVAL);
    }
    // SAFETY: the threads go on sharing their descriptors.
    unsafe { unshare_unsafe(what) }
}

/// Asks for SIGKILL when the parent's thread ends. A change of credentials clears the request.
pub(super) fn die_with_parent() -> Result<(), Errno> {
    set_parent_process_death_signal(Some(Signal::KILL))
}

#[derive(Clone, Copy)]
pub(super) enum Reaper {
    Kernel,
    /// A child that has ended stays until it is waited for.
    Parent,
}

pub(super) fn leave_children_to(reaper: Reaper) {
    let action = match reaper {
        Reaper::Kernel => libc::SIG_IGN,
        Reaper::Parent => libc::SIG_DFL,
    };
    // SAFETY: neither is a handler, so no code comes to run in a signal's context.
    unsafe { libc::signal(libc::SIGCHLD, action) };
}
