//! What a keeper does for a task that is a container. See [`crate::Container`].

mod bundle;
mod enter;
mod overlay;
mod runtime;
mod source;
mod specification;
mod stage;
mod start;

use linux::MountWatch;
use linux::cgroup::{Need, Room};

use self::bundle::Bundle;
pub(super) use self::enter::{Entering, Streams};
use self::runtime::Runtime;
pub(super) use self::specification::uid;
pub(super) use self::start::{Progress, Starting};

/// runc 1.1.5 peaks at 5 MiB and a dozen threads. Some later versions also copy their own program.
const RUNTIME_NEED: Need = Need { memory_bytes: 24 << 20, pids: 20 };

/// A container whose program runs.
pub(super) struct Contained {
    runtime: Runtime,
    /// That of its start, with the runtime's state.
    bundle: Bundle,
    /// What the runtime was lent, where the task's limits were too tight for it.
    pub room: Room,
    pub mounts: MountWatch,
}
