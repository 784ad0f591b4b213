//! True time, and the clocks by which machines misread it.

use std::time::Duration;

use fastrand::Rng;
use model::{Now, Timestamp, Uptime};

/// True time, since the run began.
pub type Time = Duration;

/// Far from 0, so that a clock set back stays positive.
const WALL_AT_START: Timestamp = Timestamp(1_700_000_000_000_000_000);
const MILLION: u128 = 1_000_000;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Clock {
    booted_at: Time,
    wall_at_start: Timestamp,
    /// Millionths of the true rate.
    rate: u128,
}

impl Clock {
    /// With drift, it runs up to 5% fast or slow.
    pub fn new(drifts: bool, rng: &mut Rng) -> Self {
        let rate = if drifts { rng.u128(950_000..=1_050_000) } else { MILLION };
        Self { booted_at: Time::ZERO, wall_at_start: WALL_AT_START, rate }
    }

    fn measure(&self, span: Duration) -> Duration {
        nanoseconds(span.as_nanos() * self.rate / MILLION)
    }

    pub fn read(&self, time: Time) -> Now {
        let uptime = Uptime(0) + self.measure(time - self.booted_at);
        Now { wall: self.wall_at_start + self.measure(time), uptime }
    }

    /// The first true time at which it reads `uptime`.
    pub fn when(&self, uptime: Uptime) -> Time {
        let reading = uptime.since(Uptime(0)).as_nanos();
        self.booted_at + nanoseconds((reading * MILLION).div_ceil(self.rate))
    }

    pub fn reboot(&mut self, time: Time) {
        self.booted_at = time;
    }

    /// Sets the wall clock to within two minutes of where it would be without any jump.
    pub fn jump(&mut self, rng: &mut Rng) {
        let step = between(rng, 1, 120_000);
        self.wall_at_start = if rng.bool() { WALL_AT_START + step } else { WALL_AT_START - step };
    }
}

fn nanoseconds(count: u128) -> Duration {
    Duration::from_nanos(count.try_into().unwrap_or(u64::MAX))
}

/// A span between two numbers of milliseconds.
pub(crate) fn between(rng: &mut Rng, least: u64, most: u64) -> Duration {
    Duration::from_micros(rng.u64(least * 1000..=most * 1000))
}

pub(crate) fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}
