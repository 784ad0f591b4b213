//! Words of memory that several processes read and change with no system call.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicI64;

/// They stay shared across a fork, and hold no descriptor.
#[derive(Debug)]
pub struct SharedWords<const N: usize>(NonNull<[AtomicI64; N]>);

impl<const N: usize> SharedWords<N> {
    const BYTES: usize = size_of::<[AtomicI64; N]>();

    /// Zeros, for this process and those that it forks.
    pub fn anonymous() -> io::Result<Self> {
        Self::map(libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1)
    }

    /// The start of a file that is open for reading and writing. If a stranger empties the file,
    /// the next access ends this process.
    pub fn of(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() < Self::BYTES as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Self::map(libc::MAP_SHARED, file.as_raw_fd())
    }

    fn map(flags: i32, descriptor: i32) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no memory that is in use is replaced.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), Self::BYTES, access, flags, descriptor, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED);
        start.map(|start| Self(start.cast())).ok_or_else(io::Error::last_os_error)
    }
}

impl<const N: usize> Deref for SharedWords<N> {
    type Target = [AtomicI64; N];

    fn deref(&self) -> &Self::Target {
        // SAFETY: the mapping is aligned to a page and lasts until the drop, and any bits are valid.
        unsafe { self.0.as_ref() }
    }
}

impl<const N: usize> Drop for SharedWords<N> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it is left.
        unsafe { libc::munmap(self.0.as_ptr().cast(), Self::BYTES) };
    }
}
