//! What a small single-threaded supervisor needs of its own process.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::{fs, io, ptr};

use rustix::io::{Errno, FdFlags, fcntl_getfd};
use rustix::process::Pid;

use super::fork::{Forker, Reaper, leave_children_to};
use super::stat::{parent_of, stat_fields};
use crate::files::{if_present, names_in};
use crate::{Context, Result};

/// Makes the calling thread deaf to every signal that can be blocked.
pub fn block_all_signals() {
    let mut all = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before it is read. Neither call can fail.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), ptr::null_mut());
    }
}

/// Returns the heap's free pages to the kernel. glibc otherwise keeps all but those at its end.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Closes what this process's parent leaked into it: all but stdio that survived `exec`.
pub fn close_inherited_descriptors() -> Result<()> {
    let names = names_in(Path::new("/proc/self/fd"))?;
    for number in names.iter().filter_map(|name| name.parse::<RawFd>().ok()).filter(|n| *n > 2) {
        // SAFETY: the borrow lasts for one `fcntl`, which is harmless on a closed descriptor.
        let flags = fcntl_getfd(unsafe { BorrowedFd::borrow_raw(number) });
        if flags.is_ok_and(|flags| !flags.contains(FdFlags::CLOEXEC)) {
            // SAFETY: all that Tentpeg opens is close-on-exec, so nothing here owns this one.
            drop(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }
    Ok(())
}

/// Becomes readable when a child of this process exits, or one other signal comes. Both must be
/// blocked.
pub struct Signals(OwnedFd);

impl Signals {
    /// From now on, children stay until they are waited for.
    pub fn new(other: model::Signal) -> io::Result<Self> {
        leave_children_to(Reaper::Parent);
        let mut set = MaybeUninit::uninit();
        // SAFETY: `sigemptyset` initialises the set before it is read.
        let descriptor = unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), libc::SIGCHLD);
            libc::sigaddset(set.as_mut_ptr(), crate::kernel_signal(other).as_raw());
            libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor) }))
    }

    /// Takes one signal, and returns whether it was the other one. Call this before reaping, so that
    /// an exit after the reaping makes it readable again.
    pub fn take(&self) -> bool {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        // The signal's number is the first field.
        rustix::io::read(&self.0, &mut info).is_ok()
            && !info.starts_with(&libc::SIGCHLD.to_ne_bytes())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The children of this single-threaded process. Their pids are safe to signal until it reaps them.
pub fn children() -> Result<Vec<Pid>> {
    const PATH: &str = "/proc/thread-self/children";
    let pid = |text: &str| text.parse().ok().and_then(Pid::from_raw);
    if let Some(list) = if_present(fs::read_to_string(PATH).context("read", PATH))? {
        return Ok(list.split_whitespace().filter_map(pid).collect());
    }
    // That file is an option of the kernel's build.
    let me = std::process::id();
    let is_child = |name: &&String| {
        name.parse().is_ok_and(|other| parent_of(other).is_ok_and(|parent| parent == Some(me)))
    };
    let names = names_in(Path::new("/proc"))?;
    Ok(names.iter().filter(is_child).filter_map(|name| pid(name)).collect())
}

/// The memory that `ps` reads this process's command line from. It is the same after a fork.
pub struct Title {
    start: *mut u8,
    size: usize,
}

impl Title {
    /// The title can never be longer than the arguments that the process was started with.
    pub fn locate(_single_threaded: &Forker) -> Result<Self> {
        let fields = stat_fields(std::process::id())?.unwrap_or_default();
        // proc(5) numbers these 48 and 49.
        let address = |index: usize| fields.get(index)?.parse::<usize>().ok();
        let area = address(45).zip(address(46)).filter(|(start, end)| 0 < *start && start < end);
        let (start, end) = area.ok_or(Errno::INVAL).context("parse", "/proc/self/stat")?;
        Ok(Self { start: ptr::with_exposed_provenance_mut(start), size: end - start })
    }

    /// Shows the process as `NAME DETAIL`, and as `NAME` where only 15 bytes fit.
    pub fn set(&self, name: &str, detail: &str) {
        if let Ok(name) = CString::new(name) {
            let _ = rustix::thread::set_name(&name);
        }
        // SAFETY: the kernel put this area on our stack, where it stays writable. Nothing holds a
        // reference into it: `std::env::args` copies from it, and there is no other thread.
        let area = unsafe { std::slice::from_raw_parts_mut(self.start, self.size) };
        area.fill(0);
        // The last byte stays zero, so that every argument is still terminated.
        let text = name.bytes().chain([0]).chain(detail.bytes());
        area[..self.size - 1].iter_mut().zip(text).for_each(|(slot, byte)| *slot = byte);
    }
}
