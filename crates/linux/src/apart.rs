//! Running I/O that may hang where it cannot keep the process's descriptors open.
//!
//! A thread in uninterruptible I/O outlives SIGKILL, and so does its descriptor table. If that is
//! the process's table, its locks and listening ports stay taken, and no successor can start.

use std::ops::Range;
use std::os::fd::{IntoRawFd, RawFd};
use std::path::Path;
use std::{panic, thread};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::dup;
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::files::names_in;
use crate::{Context, Error, Result};

const TABLE: &str = "/proc/thread-self/fd";

/// Where a descriptor that the work left open would be, since each takes the lowest free number.
/// Listing the table would cost a third as much as the whole thread.
const CHECKED: Range<RawFd> = 3..64;

/// Runs `work` on a new thread that has none of the process's descriptors, and waits for it. The
/// wait ends with SIGKILL, whatever becomes of that thread.
///
/// `work` starts from paths and returns plain data: **no descriptor may cross**, since its number
/// means something else on the other side. So it cannot log, or wake an async task, and its standard
/// streams are `/dev/null`. It must be `Clone + 'static`, which refuses a captured file or socket,
/// owned or borrowed; do not get round that with an `Arc` or a static.
///
/// # Panics
///
/// If `work` does, or leaves a descriptor open, as it does by returning one.
pub fn apart<T, E>(work: impl FnOnce() -> Result<T, E> + Clone + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let thread = thread::Builder::new().name("apart".into()).spawn(move || {
        leave_table()?;
        let result = work();
        // Failing here drops the result on the one thread where its descriptors mean anything.
        assert!(!CHECKED.into_iter().any(is_open), "a descriptor was left open");
        result
    });
    thread.context("start a thread in", "/proc/self")?.join().unwrap_or_else(|payload| {
        // The thread's own report went to /dev/null.
        let text = payload.downcast_ref::<String>().map(String::as_str);
        match text.or(payload.downcast_ref::<&str>().copied()) {
            Some(text) => panic!("in work done apart: {text}"),
            None => panic::resume_unwind(payload),
        }
    })
}

fn leave_table() -> Result<()> {
    // SAFETY: this thread is new and owns no descriptor, and those of the others stay open.
    let emptied =
        unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
    // Before Linux 5.9 the table must be copied, and then emptied.
    if emptied != 0 {
        // SAFETY: as above, and no descriptor crosses to or from this thread.
        unsafe { unshare_unsafe(UnshareFlags::FILES) }.context("leave", TABLE)?;
        let names = names_in(Path::new(TABLE))?;
        // The listing includes the descriptor that it was read through, which is closed by now.
        for number in names.iter().filter_map(|name| name.parse().ok()).filter(|it| is_open(*it)) {
            // SAFETY: it is this thread's copy, which nothing owns.
            unsafe { rustix::io::close(number) };
        }
    }
    // Or a stray print would go into the first file that the work opens. They close with the thread.
    let null = open("/dev/null", OFlags::RDWR, Mode::empty()).context("open", "/dev/null")?;
    for stream in [dup(&null), dup(&null), Ok(null)] {
        let _ = stream.context("open", "/dev/null")?.into_raw_fd();
    }
    Ok(())
}

fn is_open(number: RawFd) -> bool {
    // SAFETY: it changes nothing, and only fails for a number that is not in use.
    unsafe { libc::fcntl(number, libc::F_GETFD) >= 0 }
}
