//! What a keeper is given to run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use linux::Credentials;
use linux::cgroup::Cgroup;
use linux::process::Mounts;
use model::{AttemptId, Signal};
use serde::{Deserialize, Serialize};

use crate::Container;

/// One attempt at a task, fully resolved. It is not `Debug`, since `env` holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: AttemptId,
    /// Without a slash, it is looked up in the `PATH` of `env`.
    pub program: String,
    /// Paths to try before `program`, as the task sees them.
    pub tried_first: Vec<PathBuf>,
    pub args: Vec<String>,
    /// The task's whole environment. It is never written to a file.
    pub env: BTreeMap<String, String>,
    /// Entered as the task's user.
    pub cwd: PathBuf,
    /// The directory that the node made for the task. A start that fails without it is not the job's
    /// fault.
    pub home: PathBuf,
    /// `None` keeps the agent's user.
    pub credentials: Option<Credentials>,
    pub oom_score_adj: i16,
    /// It must exist already. With `None` the keeper still kills every descendant, but if it dies
    /// itself, only the main process dies with it.
    pub cgroup: Option<Cgroup>,
    /// `None` leaves it in the host's mount namespace.
    pub mounts: Option<Mounts>,
    /// A pinned network namespace for a program of the host to join.
    pub network: Option<PathBuf>,
    /// With this, `program`, `args`, `env`, `cwd`, `credentials` and `mounts` are not used: its
    /// specification has them.
    pub container: Option<Container>,
    /// `None` discards the output.
    pub logs: Option<Logs>,
    pub kill_signal: Signal,
    pub kill_timeout: Duration,
    /// The page of a [`linux::Lease`]. When it runs out the task is stopped, whatever has become of
    /// the agent or the keeper. With root, the task is in a pid namespace, and is not its first
    /// process; a program of the host then needs [`Mounts::has_own_proc`].
    pub lease: Option<PathBuf>,
    /// Comes back as [`crate::Record::note`].
    pub note: serde_json::Value,
}

/// The files `STEM.stdout.N` and `STEM.stderr.N`, where the highest `N` is the newest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Logs {
    /// It must exist, and not itself be a symlink.
    pub directory: PathBuf,
    pub stem: String,
    /// For each of the two streams.
    pub max_files: u32,
    pub max_file_bytes: u64,
}

/// What all keepers of one spawner have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub run_dir: crate::RunDir,
    pub exits_dir: crate::ExitsDir,
    pub keepers: Option<Cgroup>,
    pub boot_id: model::BootId,
    /// The soft limit that tasks get.
    pub open_files: u64,
}
