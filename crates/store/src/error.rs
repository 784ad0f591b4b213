//! How a store fails, sorted by what its user can do about it.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::{MAX_BATCH_BYTES, MAX_BATCH_KEYS, etcd};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes are not those that were written. Trying again will not help.
    #[error("{path} is damaged: {reason}")]
    Damaged { path: PathBuf, reason: String },
    #[error("{path} has format {found}, from a newer Tentpeg; this one reads format {supported}")]
    NewerFormat { path: PathBuf, found: i32, supported: i32 },
    #[error("{path} is in use by another process")]
    InUse { path: PathBuf },
    #[error("cannot write {path}: the disk is full")]
    Full { path: PathBuf },
    #[error("cannot read or write {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "a change of {keys} keys and {bytes} bytes is over the store's limit of \
         {MAX_BATCH_KEYS} keys and {MAX_BATCH_BYTES} bytes"
    )]
    TooLarge { keys: usize, bytes: usize },
    #[error(transparent)]
    Etcd(#[from] etcd::Error),
}

impl Error {
    /// Whether some or all of a failed commit may be in the store, or may yet get there.
    pub fn may_be_saved(&self) -> bool {
        matches!(self, Self::Etcd(etcd::Error::Uncertain(_)))
    }

    /// Whether waiting will not help.
    pub fn needs_operator(&self) -> bool {
        match self {
            Self::Damaged { .. } | Self::NewerFormat { .. } => true,
            Self::Etcd(error) => error.needs_operator(),
            _ => false,
        }
    }

    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Turns another library's failure into an [`Error`] about the file at `path`.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::Full { path: path.to_owned() }
            }
            _ => Error::Io { path: path.to_owned(), cause },
        })
    }
}

impl<T> At<T> for rusqlite::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Error::Full { path: path.to_owned() },
            Some(ErrorCode::DatabaseBusy) => Error::InUse { path: path.to_owned() },
            // The statements are fixed, so a missing table, row or column, or a value of the wrong
            // type, can only come from the file.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Error::damaged(path, error),
            Some(_) => Error::Io { path: path.to_owned(), cause: io::Error::other(error) },
        })
    }
}
