//! Files that a node fetches for a task.

mod address;
mod checksum;
mod origin;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

pub use checksum::{Checksum, HashAlgorithm};
pub use origin::{Archive, Codec, Download, Packing, Provenance, Repository, Retrieval};
use serde::{Deserialize, Serialize};

/// An `artifact` block. Its text may hold `${...}` references, which the node resolves.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub source: String,
    /// As if they were in the source's query.
    pub options: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub mode: ArtifactMode,
    /// Relative to the task's directory.
    pub destination: String,
    /// Gives the files to the task's user.
    pub chown: bool,
    /// Takes any server's certificate.
    pub insecure: bool,
}

impl Artifact {
    pub const MAX_PER_TASK: usize = 64;
    pub const DEFAULT_DESTINATION: &str = "local/";
}

/// Its source, options and headers may hold credentials.
impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Artifact").field("destination", &self.destination).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArtifactMode {
    /// The destination is a directory, for whatever the source turns out to be.
    #[default]
    Any,
    File,
    Dir,
}

impl ArtifactMode {
    pub const ALL: [Self; 3] = [Self::Any, Self::File, Self::Dir];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::File => "file",
            Self::Dir => "dir",
        }
    }
}

/// It quotes nothing of the block, which may hold credentials.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadArtifact {
    #[error("{0} sources are not supported: use http, https or git")]
    Unsupported(&'static str),
    #[error("{0}")]
    Malformed(&'static str),
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), BadArtifact> {
    if holds { Ok(()) } else { Err(BadArtifact::Malformed(otherwise)) }
}
