//! Whose fault a failure is: the source's, the archive's or the disk's.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::limits::Limit;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The error of the caller's reader, unchanged.
    #[error("cannot read the archive: {0}")]
    Source(io::Error),
    #[error("the archive is corrupt: {0}")]
    Corrupt(String),
    #[error("the archive's entry {entry:?} is refused: {why}")]
    Refused { entry: PathBuf, why: String },
    #[error("the archive is too large: {0}")]
    TooLarge(String),
    #[error("the disk is full: cannot write {path:?}: {cause}")]
    DiskFull { path: PathBuf, cause: io::Error },
    #[error("cannot write {path:?}: {cause}")]
    Disk { path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether the same archive could succeed another time.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Source(_) | Self::DiskFull { .. } | Self::Disk { .. })
    }

    /// For an error from the readers that are stacked on a [`Source`].
    pub(crate) fn reading(error: io::Error) -> Self {
        match error.downcast::<SourceFailed>().map_err(io::Error::downcast::<Limit>) {
            Ok(SourceFailed(cause)) => Self::Source(cause),
            Err(Ok(limit)) => Self::TooLarge(limit.to_string()),
            Err(Err(error)) => Self::Corrupt(error.to_string()),
        }
    }

    pub(crate) fn writing(path: PathBuf, cause: io::Error) -> Self {
        match Errno::from_io_error(&cause) {
            Some(Errno::NOSPC | Errno::DQUOT) => Self::DiskFull { path, cause },
            _ => Self::Disk { path, cause },
        }
    }
}

/// An [`Error`] that does not yet know its entry.
pub(super) enum Failure {
    Read(io::Error),
    Write(io::Error),
    Refused(String),
}

impl Failure {
    pub fn refused<T>(why: impl Into<String>) -> Result<T, Self> {
        Err(Self::Refused(why.into()))
    }

    pub fn at(self, layer: &Path, entry: &Path) -> Error {
        let refused = |why| Error::Refused { entry: entry.to_owned(), why };
        match self {
            Self::Read(error) => Error::reading(error),
            Self::Refused(why) => refused(why),
            Self::Write(cause) if no_disk_would_take(&cause) => refused(cause.to_string()),
            Self::Write(cause) => {
                Error::writing(layer.join(entry.strip_prefix("/").unwrap_or(entry)), cause)
            }
        }
    }
}

fn no_disk_would_take(cause: &io::Error) -> bool {
    use Errno as E;
    matches!(
        Errno::from_io_error(cause),
        Some(
            E::NAMETOOLONG
                | E::NOTDIR
                | E::LOOP
                | E::INVAL
                | E::TOOBIG
                | E::RANGE
                | E::MLINK
                | E::FBIG
        )
    )
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Self::Write(errno.into())
    }
}

impl From<linux::Error> for Failure {
    fn from(error: linux::Error) -> Self {
        Self::Write(error.into())
    }
}

/// Marks a reader's errors, to tell them from those of a decompressor that passes them on.
pub(crate) struct Source<R>(pub R);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct SourceFailed(io::Error);

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map_err(|error| io::Error::other(SourceFailed(error))),
            }
        }
    }
}
