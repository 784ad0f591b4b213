//! Why a call fails, and the status code by which its caller decides what to do next.

use std::path::PathBuf;

use rustix::io::Errno;
use tonic::{Code, Status};

use crate::id::Id;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is required")]
    Missing(&'static str),
    #[error("{field} {problem}")]
    Invalid { field: &'static str, problem: String },
    #[error("{0}")]
    BadSize(String),
    #[error("{0:?} is no token that this plugin gave")]
    BadToken(String),

    #[error("{0:?} does not exist")]
    NotFound(String),
    #[error("{id} is not at {}", path.display())]
    NotAt { id: Id, path: PathBuf },
    #[error("{id} is on a disk that node {node:?} does not have")]
    OutOfReach { id: Id, node: String },
    #[error("{id} {difference}")]
    Differs { id: Id, difference: String },

    #[error("this node has no disk {0:?}")]
    NoSuchDisk(String),
    #[error("disk {0:?} is outside the topology that is asked for")]
    WrongTopology(String),
    #[error("disk {disk:?} has {free} bytes free, and {needed} are needed")]
    NoRoom { disk: String, free: u64, needed: u64 },

    #[error("disk {disk:?} is not available: {} is missing. Is it mounted?", missing.display())]
    DiskAway { disk: String, missing: PathBuf },
    #[error("{0} is on a disk that this node does not have, or that is not mounted")]
    UnknownDisk(Id),
    #[error("{} {problem}. Nothing was changed", path.display())]
    Damaged { path: PathBuf, problem: String },
    #[error("{program} is not installed. It is in the package {package}")]
    NoProgram { program: &'static str, package: &'static str },

    #[error("another call is at work on {0:?}")]
    Busy(String),
    #[error("{0} is not finished. Create it again, or delete it")]
    Unfinished(Id),
    #[error("{id} is attached to node {node:?}")]
    Attached { id: Id, node: String },
    #[error("{0} is not attached to this node")]
    NotAttached(Id),
    #[error("{id} is not staged at {}", path.display())]
    NotStaged { id: Id, path: PathBuf },
    #[error("a staging path is required. Stage the volume first")]
    NoStagingPath,
    #[error("{id} is still published at {}", path.display())]
    Published { id: Id, path: PathBuf },
    #[error("{0} is still held by a mount, in some namespace or on some node, or by a process")]
    Held(Id),
    #[error("{0} cannot be mounted under a lease that has run out")]
    LeaseRanOut(Id),
    #[error("{0} is attached for reading only")]
    ReadOnly(Id),
    #[error(
        "the file system of {0} cannot grow while it is mounted here. It grows at its next mount"
    )]
    GrowsLater(Id),
    #[error("{id} cannot be copied consistently while {reason}")]
    CannotCopy { id: Id, reason: String },
    #[error("{id} is an image, which {lacking}")]
    CannotAttach { id: Id, lacking: &'static str },

    #[error("the copy of {id} is discarded, since {reason}")]
    Spoiled { id: Id, reason: String },
    #[error("{program} failed on {}: {output}", path.display())]
    Program { program: &'static str, path: PathBuf, output: String },
    #[error(transparent)]
    Io(#[from] linux::Error),
    #[error(transparent)]
    RemoveTree(#[from] linux::RemoveTreeError),

    /// One of the above, for which CSI gives this call a code of its own.
    #[error("{error}")]
    Recoded { code: Code, error: Box<Error> },
}

impl Error {
    pub fn invalid(field: &'static str, problem: impl Into<String>) -> Self {
        Self::Invalid { field, problem: problem.into() }
    }

    pub fn with_code(self, code: Code) -> Self {
        Self::Recoded { code, error: Box::new(self) }
    }

    /// For a call that makes a volume, a disk that is out of reach means "try another node".
    pub fn or_elsewhere(self) -> Self {
        match self {
            Self::DiskAway { .. } | Self::UnknownDisk(_) => self.with_code(Code::ResourceExhausted),
            other => other,
        }
    }

    /// For a call to which NOT_FOUND is a failure, and no proof that the volume is gone.
    pub fn or_not_found(self) -> Self {
        match self {
            Self::UnknownDisk(_) => self.with_code(Code::NotFound),
            other => other,
        }
    }

    fn code(&self) -> Code {
        use Error::*;
        match self {
            Missing(_) | Invalid { .. } => Code::InvalidArgument,
            BadSize(_) => Code::OutOfRange,
            NotFound(_) | NotAt { .. } | OutOfReach { .. } => Code::NotFound,
            Differs { .. } => Code::AlreadyExists,
            NoSuchDisk(_) | WrongTopology(_) | NoRoom { .. } => Code::ResourceExhausted,
            Io(error) if error.is(Errno::NOSPC) || error.is(Errno::DQUOT) => {
                Code::ResourceExhausted
            }
            Io(error) if error.is(Errno::FBIG) => Code::OutOfRange,
            Busy(_) | BadToken(_) => Code::Aborted,
            DiskAway { .. } | UnknownDisk(_) | Damaged { .. } | NoProgram { .. } => {
                Code::FailedPrecondition
            }
            Unfinished(_) | Attached { .. } | NotAttached(_) | NotStaged { .. } => {
                Code::FailedPrecondition
            }
            LeaseRanOut(_) | NoStagingPath => Code::FailedPrecondition,
            Published { .. } | Held(_) | ReadOnly(_) | GrowsLater(_) => Code::FailedPrecondition,
            // A repeat of a spoiled copy would freeze the volume again, most likely to the same end.
            CannotCopy { .. } | CannotAttach { .. } | Spoiled { .. } => Code::FailedPrecondition,
            Program { .. } | Io(_) | RemoveTree(_) => Code::Internal,
            Recoded { code, .. } => *code,
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
