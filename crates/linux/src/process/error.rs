//! Why a process did not get as far as its program.

use std::io;
use std::path::PathBuf;

use super::Mounts;

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("{place} holds a NUL byte, which no program can be given")]
    Nul { place: String },
    #[error("{name:?} cannot be the name of an environment variable")]
    VariableName { name: String },
    #[error("cannot enter the cgroup: {0}")]
    Cgroup(crate::Error),
    #[error("cannot join the network: {0}")]
    Network(io::Error),
    #[error("cannot {action}: {cause}")]
    Setup { action: &'static str, cause: io::Error },
    #[error("a task can mount at most {} volumes", Mounts::MAX_BINDS)]
    TooManyMounts,
    #[error("cannot mount a volume at {}: {why}", destination.display())]
    Misplaced { destination: PathBuf, why: &'static str },
    #[error("cannot mount a volume at {}: {cause}", path.display())]
    Destination { path: PathBuf, cause: io::Error },
    #[error("cannot mount the subpath {subpath:?}: {why}")]
    Subpath { subpath: String, why: &'static str },
    #[error("no volume is mounted at {}", path.display())]
    NotMounted { path: PathBuf },
    #[error("cannot {action} the volume at {}: {cause}", path.display())]
    Source { action: &'static str, path: PathBuf, is_claimed: bool, cause: io::Error },
    #[error("cannot change to the directory {}: {cause}", path.display())]
    Directory { path: PathBuf, cause: io::Error },
    #[error("cannot find {program:?} in the PATH")]
    NotFound { program: String },
    #[error("cannot run {program:?}: {cause}")]
    Exec { program: String, cause: io::Error },
}
