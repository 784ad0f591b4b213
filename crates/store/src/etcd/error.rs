//! How the shared store fails.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("etcd's {setting} {problem}")]
    Config { setting: &'static str, problem: String },
    #[error("etcd is unavailable: {0}")]
    Unavailable(String),
    #[error(
        "etcd denies access ({0}); check the user and password, and that the user may read and \
         write every key under the prefix"
    )]
    Denied(String),
    #[error(
        "etcd is over its space quota (NOSPACE) and takes no writes; run `etcdctl compact` and \
         `etcdctl defrag --cluster`, or raise --quota-backend-bytes, then `etcdctl alarm disarm`"
    )]
    NoSpace,
    #[error("etcd refuses a request: {0}")]
    Refused(String),
    #[error("etcd no longer has the revision that was being read")]
    Compacted,
    #[error("this server no longer leads")]
    Deposed,
    #[error("the change may have been saved, whole or in part, before this: {0}")]
    Uncertain(Box<Error>),
    #[error(
        "the keys under {prefix:?} in etcd are damaged: {reason}. To go on from a snapshot, stop \
         the servers, choose an empty prefix, remove {witness} on each, start them, and run \
         `tentpeg operator snapshot restore`"
    )]
    Damaged { prefix: String, witness: PathBuf, reason: String },
    #[error(
        "the keys under {prefix:?} in etcd have format {found}, from a newer Tentpeg; this one \
         reads format {supported}"
    )]
    NewerFormat { prefix: String, found: u32, supported: u32 },
}

impl Error {
    /// Whether waiting will not help.
    pub(crate) fn needs_operator(&self) -> bool {
        matches!(
            self,
            Self::Config { .. } | Self::Denied(_) | Self::Damaged { .. } | Self::NewerFormat { .. }
        )
    }

    pub(super) fn uncertain(self) -> Self {
        match self {
            Self::Uncertain(_) => self,
            cause => Self::Uncertain(Box::new(cause)),
        }
    }
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;
