//! Freezing a file system, so that it cannot stay frozen. A writer that waits on one is unkillable.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::ioctl::opcode;
use rustix::process::{Pid, WaitOptions, setsid, waitpid};

use crate::ioctl::ioctl;
use crate::process::block_all_signals;
use crate::process::fork::{Forked, close_all_but, exit_at_once, fork};
use crate::{Context, Result};

const FIFREEZE: u32 = opcode::read_write::<i32>(b'X', 119) as _;
const FITHAW: u32 = opcode::read_write::<i32>(b'X', 120) as _;

/// Thaws the file system that the directory `path` is on. One that is not frozen is no error.
///
/// It is for file systems that Tentpeg made: any other may have been frozen on purpose.
pub fn thaw_file_system(path: &Path) -> Result<()> {
    let directory = File::open(path).context("open", path)?;
    match thaw(&directory) {
        Err(Errno::INVAL) => Ok(()),
        result => result.context("thaw the file system at", path),
    }
}

/// A frozen file system. A guard process freezes it, and thaws it when this is ended or dropped,
/// when this process dies, or at the deadline.
#[derive(Debug)]
pub struct Freeze {
    path: PathBuf,
    directory: File,
    line: Arc<UnixStream>,
    guard: Option<Pid>,
}

/// How a freeze ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thawed {
    /// It lasted until its holder ended it.
    ByHolder,
    AtDeadline,
    /// Someone else thawed the file system, at an unknown time.
    ByAnother,
}

impl Freeze {
    /// Returns once all that the file system held in memory is written. `limit` counts from then.
    pub fn begin(path: &Path, limit: Duration) -> Result<Self> {
        let directory = File::open(path).context("open", path)?;
        let (line, guards_end) = UnixStream::pair().context("guard a freeze of", path)?;
        let limit = Timespec::try_from(limit).unwrap_or(Timespec { tv_sec: i64::MAX, tv_nsec: 0 });
        // SAFETY: the child only runs `guard`, which is async-signal-safe and does not return.
        let guard = match unsafe { fork() }.context("guard a freeze of", path)? {
            Forked::Child => guard(&directory, &guards_end, limit),
            Forked::Parent(pid) => Some(pid),
        };
        drop(guards_end);
        let mut freeze = Self { path: path.to_owned(), directory, line: Arc::new(line), guard };
        let frozen = freeze.hear().inspect(|frozen| {
            if frozen.is_err() {
                freeze.reap();
            }
        });
        frozen.and_then(|frozen| Ok(frozen?)).context("freeze the file system at", path)?;
        Ok(freeze)
    }

    /// Returns a function by which another thread can have it thawed at once.
    pub fn interrupter(&self) -> impl FnOnce() + Send + use<> {
        let line = Arc::clone(&self.line);
        move || drop(line.shutdown(Shutdown::Write))
    }

    pub fn end(mut self) -> Result<Thawed> {
        self.release()
    }

    fn release(&mut self) -> Result<Thawed> {
        let _ = self.line.shutdown(Shutdown::Write);
        // A guard that says nothing was killed.
        let thawed = self.hear().unwrap_or_else(|_| thaw(&self.directory));
        self.reap();
        match thawed {
            Ok(()) => Ok(Thawed::ByHolder),
            Err(Errno::TIMEDOUT) => Ok(Thawed::AtDeadline),
            Err(Errno::INVAL) => Ok(Thawed::ByAnother),
            Err(errno) => Err(errno).context("thaw the file system at", &self.path),
        }
    }

    fn hear(&self) -> io::Result<Result<(), Errno>> {
        let mut bytes = [0; 4];
        (&*self.line).read_exact(&mut bytes)?;
        Ok(match i32::from_ne_bytes(bytes) {
            0 => Ok(()),
            errno => Err(Errno::from_raw_os_error(errno)),
        })
    }

    fn reap(&mut self) {
        if let Some(guard) = self.guard.take() {
            let _ = retry_on_intr(|| waitpid(Some(guard), WaitOptions::empty()));
        }
    }
}

impl Drop for Freeze {
    fn drop(&mut self) {
        if self.guard.is_some() {
            let _ = self.release();
        }
    }
}

/// The guard's whole life. It tells how the freeze went, and then how the thaw did.
fn guard(directory: &File, line: &UnixStream, limit: Timespec) -> ! {
    block_all_signals();
    let _ = setsid();
    // SAFETY: this never returns, and uses only these two.
    unsafe { close_all_but([directory.as_raw_fd(), line.as_raw_fd()]) };
    let tell = |outcome: Result<(), Errno>| {
        let code = outcome.err().map_or(0, Errno::raw_os_error);
        let _ = rustix::io::write(line, &code.to_ne_bytes());
    };
    // SAFETY: the request ignores its argument.
    let frozen = unsafe { ioctl(directory, FIFREEZE, 0) }.map(drop);
    tell(frozen);
    if frozen.is_ok() {
        let woken = retry_on_intr(|| poll(&mut [PollFd::new(line, PollFlags::IN)], Some(&limit)));
        let in_time =
            if woken.is_ok_and(|ready| ready > 0) { Ok(()) } else { Err(Errno::TIMEDOUT) };
        tell(thaw(directory).and(in_time));
    }
    exit_at_once(0)
}

fn thaw(directory: &File) -> Result<(), Errno> {
    // SAFETY: the request ignores its argument.
    unsafe { ioctl(directory, FITHAW, 0) }.map(drop)
}
