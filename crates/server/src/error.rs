//! Why a server does not start, and why a command fails.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use control::{LoadError, Rejection};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "{reason}\nRestore {directory} from a backup, or move it away to start a new, empty \
         cluster. Tasks on nodes keep running either way."
    )]
    Damaged { directory: PathBuf, reason: String },
    #[error("cannot read {path}: {cause}")]
    Newer { path: PathBuf, cause: LoadError },
    #[error(transparent)]
    Store(store::Error),
    #[error("cannot start a thread: {cause}")]
    Thread { cause: io::Error },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// It can be tried again.
    #[error("the server could not save the change: {cause}")]
    NotSaved { cause: Arc<store::Error> },
    #[error("the server is stopping")]
    Stopping,
}
