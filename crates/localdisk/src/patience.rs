//! Waiting out those who hold something only for a moment: udev as it probes a device, a child
//! between fork and exec, or the kernel as it closes a file.

use std::thread;
use std::time::Duration;

use crate::error::Result;

/// The pauses double from a millisecond, and add up to about a second.
const PAUSES: u32 = 10;

/// Tries until `attempt` says yes. Past a moment, waiting is left to the caller's own retries.
pub fn patiently(mut attempt: impl FnMut() -> Result<bool>) -> Result<bool> {
    for round in 0..PAUSES {
        if attempt()? {
            return Ok(true);
        }
        thread::sleep(Duration::from_millis(1 << round));
    }
    attempt()
}
