//! The `ioctl` requests that rustix does not wrap.

use std::os::fd::{AsFd, AsRawFd};

use rustix::io::Errno;

use crate::error::last_errno;

/// Makes a request, and returns its result. It is async-signal-safe.
///
/// # Safety
/// `argument` must be what `request` takes: a number, or the address of its own kind of value.
pub(crate) unsafe fn ioctl(file: impl AsFd, request: u32, argument: usize) -> Result<u32, Errno> {
    // SAFETY: the caller vouches for the argument.
    let result = unsafe { libc::ioctl(file.as_fd().as_raw_fd(), request as _, argument) };
    u32::try_from(result).map_err(|_| last_errno())
}

pub(crate) fn address_of<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value).expose_provenance()
}
