//! Locks on single bytes of one file, which so serves for any number of locks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::io::{Errno, retry_on_intr};

use crate::error::last_errno;
use crate::{Context, Result};

/// Excludes every other holder, in this process or another, until it is dropped or its process dies.
#[derive(Debug)]
pub struct ByteLock {
    file: File,
    offset: i64,
}

impl ByteLock {
    /// Waits for the lock. The file is made if need be, and stays empty.
    pub fn take(path: &Path, offset: i64) -> Result<Self> {
        Self::request(path, offset, libc::F_OFD_SETLKW)
    }

    /// `None` if another has the lock.
    pub fn try_take(path: &Path, offset: i64) -> Result<Option<Self>> {
        match Self::request(path, offset, libc::F_OFD_SETLK) {
            Err(error) if error.is(Errno::AGAIN) => Ok(None),
            result => result.map(Some),
        }
    }

    fn request(path: &Path, offset: i64, command: i32) -> Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        let lock = Self { file: file.context("open", path)?, offset };
        retry_on_intr(|| lock.set(command, libc::F_WRLCK)).context("lock", path)?;
        Ok(lock)
    }

    fn set(&self, command: i32, kind: i32) -> Result<(), Errno> {
        let range = libc::flock {
            l_type: kind as _,
            l_whence: libc::SEEK_SET as _,
            l_start: self.offset,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: both commands read one `flock`.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw const range) } {
            0 => Ok(()),
            _ => Err(last_errno()),
        }
    }
}

impl Drop for ByteLock {
    fn drop(&mut self) {
        // Closing would not do while a child that another thread has just forked shares the file.
        let _ = self.set(libc::F_OFD_SETLK, libc::F_UNLCK);
    }
}
