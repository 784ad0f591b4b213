//! Turns an `exec`, `docker` or `podman` task into a container for its keeper to start.
//!
//! `exec` and `docker` each say what is their own, in a `Draft`. What they have in common is here.
//! A path that a task can write to is never given to the kernel whole, since the task may have
//! planted symlinks in it: it is resolved beneath a directory that no task can replace.

mod chroot;
mod consent;
mod devices;
mod docker;
mod draft;
mod error;
mod exec;
mod layer;
mod mounts;
mod network;
mod security;

use std::path::{Path, PathBuf};

use linux::Context;
use model::{AttemptId, Signal, Task};
use reconcile::Work;

pub(crate) use self::error::Error;
pub(super) use self::layer::remove_writable_layers;
pub(super) use self::network::Network;
use super::Host;
use crate::environment::Environment;
use crate::programs;

/// A task that is about to start.
pub(super) struct Starting<'a> {
    pub host: &'a Host,
    pub attempt: &'a AttemptId,
    pub work: &'a Work,
    pub task: &'a Task,
    pub environment: Environment<'a>,
    pub network: Network,
}

/// What a driver has settled.
pub(super) struct Built {
    pub container: keeper::Container,
    /// Its image's.
    pub stop_signal: Option<Signal>,
}

impl Starting<'_> {
    pub fn alloc_dir(&self) -> PathBuf {
        self.host.layout.alloc(self.attempt.alloc)
    }

    fn task_dir(&self) -> PathBuf {
        self.alloc_dir().join(self.task.name.as_str())
    }

    /// It is looked for at each start, as its package may have been removed or replaced.
    fn default_runtime(&self) -> Result<PathBuf, programs::Missing> {
        programs::default_runtime(
            self.host.cgroups.as_ref().is_some_and(|cgroups| cgroups.is_unified()),
        )
    }
}

/// A file of the host's that it can do without, as text.
fn read_optional(path: impl AsRef<Path>) -> linux::Result<String> {
    let bytes = linux::files::if_present(std::fs::read(&path).context("read", &path))?;
    Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}
