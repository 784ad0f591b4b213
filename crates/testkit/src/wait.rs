//! Waiting on conditions.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// How long a wait lasts. Only a failing test waits it out, so it allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

static LONGER_PATIENCE: OnceLock<Duration> = OnceLock::new();

/// Polls start quick and slow down to this, so that a long wait costs little CPU.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Sets how long every later wait of this process lasts. It is for an isolated test, which has a
/// process to itself.
pub fn lengthen_waits(patience: Duration) {
    LONGER_PATIENCE.set(patience).expect("a test lengthens its waits once");
}

fn patience() -> Duration {
    LONGER_PATIENCE.get().copied().unwrap_or(PATIENCE)
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(description: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    wait_for_ok(description, || probe().ok_or("not yet"))
}

/// Polls until `probe` succeeds. A timeout shows the last error.
#[track_caller]
pub fn wait_for_ok<T, E: Display>(description: &str, probe: impl FnMut() -> Result<T, E>) -> T {
    match retry(probe) {
        Ok(value) => value,
        Err(last) => {
            panic!("waited {:?} in vain for: {description}\nlast seen: {last}", patience())
        }
    }
}

pub(crate) fn retry<T, E>(mut probe: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        let asked = Instant::now();
        match probe() {
            Err(_) if start.elapsed() < patience() => {
                std::thread::sleep(pause.max(rest(asked.elapsed(), start.elapsed())));
            }
            outcome => return outcome,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// A probe that runs a program takes CPU from what it waits for, most of all in an emulated guest.
/// So it rests for longer than it ran, as long as that adds little to the whole wait.
fn rest(probe_took: Duration, waited: Duration) -> Duration {
    (3 * probe_took).min(waited / 4).min(Duration::from_secs(1))
}
