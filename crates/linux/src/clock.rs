//! The clocks, and the identity of this boot.

use std::time::{Duration, SystemTime};
use std::{fs, io};

use model::{BootId, Timestamp, Uptime};
use rustix::time::{ClockId, clock_gettime};

use crate::{Context, Result};

pub fn boot_id() -> Result<BootId> {
    const PATH: &str = "/proc/sys/kernel/random/boot_id";
    let text = fs::read_to_string(PATH).context("read", PATH)?;
    text.trim().parse().map_err(io::Error::other).context("parse", PATH)
}

/// The wall clock, which can jump.
pub fn now() -> Timestamp {
    SystemTime::now().into()
}

/// The time since boot, suspension included. Readings compare only within one boot.
pub fn uptime() -> Uptime {
    Uptime(0) + Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
