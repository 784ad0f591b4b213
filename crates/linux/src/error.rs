//! The error of a system call, with what it was for.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct Error {
    /// Completes "cannot ... PATH".
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

impl Error {
    pub fn is(&self, errno: rustix::io::Errno) -> bool {
        self.cause.raw_os_error() == Some(errno.raw_os_error())
    }
}

/// For a call that went through `libc`.
pub(crate) fn last_errno() -> rustix::io::Errno {
    rustix::io::Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(rustix::io::Errno::IO)
}

/// Turns the result of a system call into one that names its action and path.
pub trait Context<T> {
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error { action, path: path.as_ref().to_owned(), cause: cause.into() })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.cause.kind(), error)
    }
}
