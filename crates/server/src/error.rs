//! Why a server does not start or go on, and why a command fails.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use control::{LoadError, Rejection};

use crate::KeyError;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "{reason}\nMove the files state.db* out of {directory}, keep the key, start the server, and \
         run `tentpeg operator snapshot restore`. Or put the whole directory back from a backup, \
         and save and restore a snapshot before any node can reach it. Tasks on nodes keep running \
         either way."
    )]
    Damaged { directory: PathBuf, reason: String },
    #[error(
        "the state under {prefix:?} in etcd is damaged: {cause}\nSet another prefix, remove \
         server/etcd-commits from each server's data_dir, and restore a snapshot. Tasks on nodes keep running meanwhile."
    )]
    DamagedInEtcd { prefix: String, cause: String },
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("the server stopped on an internal error")]
    Panicked,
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
    /// A later leader has either the change or a valid first part of it, or nothing.
    #[error("the change may or may not have been made: {cause}")]
    InDoubt { cause: Arc<store::Error> },
    /// It can be tried again.
    #[error("No cluster leader: this server has lost the lead, and changed nothing")]
    NotLeader,
    #[error("the server is stopping")]
    Stopping,
}
