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

/// Whether the kernel has been told that the wall clock is right, as a time service tells it.
pub fn is_clock_synchronised() -> io::Result<bool> {
    // SAFETY: all its fields are numbers, and with no mode set the call only fills them.
    match unsafe { libc::adjtimex(&mut std::mem::zeroed()) } {
        -1 => Err(io::Error::last_os_error()),
        state => Ok(state != libc::TIME_ERROR),
    }
}

/// The time since boot, suspension included. Readings compare only within one boot.
pub fn uptime() -> Uptime {
    Uptime(0) + Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
