//! The time, as the core is told it.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use model::{Now, Uptime};

/// The core stores no uptime, so any origin will do. This clock stands still during a suspend,
/// which is right for heartbeats: a server that was asleep could not have heard them.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Now {
    Now { wall: SystemTime::now().into(), uptime: Uptime(0) + ORIGIN.elapsed() }
}

pub(crate) fn fresh_seed() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    // Each half has a few fixed bits, in places where the other has none.
    high ^ low
}
