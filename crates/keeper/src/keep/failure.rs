//! Why a task did not start, and whether its job or the node is to blame.

use std::fmt::Display;
use std::io;
use std::path::Path;

use linux::process::SpawnError;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Ending;

/// A reason quotes the job's own text, and must fit a packet, and its room in the record.
const MAX_REASON_BYTES: usize = 512;

/// What a host says when it is short of something, or unwell, whatever it was asked.
const TROUBLES: [Errno; 8] = [
    Errno::AGAIN,
    Errno::NOMEM,
    Errno::NFILE,
    Errno::MFILE,
    Errno::NOSPC,
    Errno::DQUOT,
    Errno::IO,
    Errno::TXTBSY,
];

/// What a host says of a cgroup or a directory that has been removed.
const LOSSES: [Errno; 2] = [Errno::NOENT, Errno::NODEV];

#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
    /// With the keeper's own files, or the log directory.
    #[error(transparent)]
    Prepare(#[from] linux::Error),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A failure whose blame is settled.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{reason}")]
pub(super) struct Refusal {
    pub reason: String,
    pub is_nodes_fault: bool,
}

impl Refusal {
    pub fn of_node(reason: &dyn Display) -> Self {
        Self { reason: reason.to_string(), is_nodes_fault: true }
    }

    /// For what the runtime says, where an error's number survives only as words.
    pub fn from_message(reason: String, home: &Path) -> Self {
        let lowercase = reason.to_lowercase();
        let is_named = |errno: &Errno| {
            let words = errno.to_string().to_lowercase();
            lowercase.contains(words.split(" (").next().unwrap_or(&words))
        };
        Self { is_nodes_fault: TROUBLES.iter().any(is_named) || is_missing(home), reason }
    }
}

impl StartError {
    pub fn into_refusal(self, home: &Path) -> Refusal {
        Refusal { is_nodes_fault: self.is_nodes_fault(home), reason: reason_for(&self) }
    }

    pub fn into_ending(self, home: &Path) -> Ending {
        let Refusal { reason, is_nodes_fault } = self.into_refusal(home);
        Ending::FailedToStart { reason, is_nodes_fault }
    }

    fn is_nodes_fault(&self, home: &Path) -> bool {
        use SpawnError::*;
        let is_homeless = || is_missing(home);
        match self {
            Self::Refused(refusal) => refusal.is_nodes_fault,
            Self::Spawn(
                Nul { .. }
                | VariableName { .. }
                | TooManyMounts
                | Misplaced { .. }
                | Subpath { .. },
            ) => false,
            Self::Spawn(Cgroup(_) | Network(_) | NotMounted { .. }) => true,
            Self::Spawn(Source { is_claimed, cause, .. }) => {
                *is_claimed || is_among(cause, &TROUBLES)
            }
            Self::Prepare(linux::Error { cause, .. }) | Self::Spawn(Setup { cause, .. }) => {
                is_among(cause, &TROUBLES) || is_among(cause, &LOSSES)
            }
            // The job names these paths, so a missing one is its own, unless its home took it along.
            Self::Spawn(
                Destination { cause, .. } | Directory { cause, .. } | Exec { cause, .. },
            ) => is_among(cause, &TROUBLES) || (is_among(cause, &LOSSES) && is_homeless()),
            Self::Spawn(NotFound { .. }) => is_homeless(),
        }
    }
}

fn is_missing(home: &Path) -> bool {
    matches!(home.try_exists(), Ok(false))
}

fn is_among(cause: &io::Error, errnos: &[Errno]) -> bool {
    Errno::from_io_error(cause).is_some_and(|errno| errnos.contains(&errno))
}

pub(super) fn reason_for(error: &dyn Display) -> String {
    let mut reason = error.to_string();
    if reason.len() > MAX_REASON_BYTES {
        // The start says what was tried, and the end says why it failed.
        let half = MAX_REASON_BYTES / 2;
        let middle =
            reason.floor_char_boundary(half)..reason.ceil_char_boundary(reason.len() - half);
        reason.replace_range(middle, "...");
    }
    reason
}
