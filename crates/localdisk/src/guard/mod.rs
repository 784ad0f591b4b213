//! The guard of a shared volume's mount: a process that lives from stage to unstage, apart from the
//! plugin and the agent. When the mount's lease has ended or its node is fenced, it silences the
//! mount and then lets go of the image's lock, so that another node can have the volume.
//!
//! ```text
//! STAGING.guard/lock    locked by the guard while it lives
//! STAGING.guard/lease   a symlink to the mount's lease, if it has one
//! ```

mod post;
mod watch;

use std::path::PathBuf;

use linux::cgroup::Cgroup;
use serde::{Deserialize, Serialize};

pub(crate) use self::post::{Post, Terms};
pub use self::watch::run_guard;

/// A guard's third argument, as JSON. Its standard input is the image, with the lock.
#[derive(Serialize, Deserialize)]
struct Orders {
    post: Post,
    manifest: PathBuf,
    device: PathBuf,
    label: String,
    cgroup: Option<Cgroup>,
}

/// All that a guard prints, unless it fails to start.
const READY: &str = "ready";
