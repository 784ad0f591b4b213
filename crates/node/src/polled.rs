//! Descriptors that the runtime waits on.

use std::io;
use std::os::fd::AsRawFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// `owner` must hold one descriptor, open and unchanged, for as long as it lives.
#[expect(deprecated, reason = "its successor is `unsafe` only to make callers promise the above")]
pub(crate) fn polled<T: AsRawFd>(owner: T) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owner, Interest::READABLE | Interest::WRITABLE)
}
