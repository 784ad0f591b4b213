//! Waiting out a registry's faults.

use std::time::Duration;

use crate::error::{PullError, Result};
use crate::patience::Patience;

/// How many more times a fault that may pass is waited out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retries {
    left: u32,
    pause: Duration,
}

impl Retries {
    pub const NONE: Self = Self { left: 0, pause: Duration::ZERO };
    /// A longer `Retry-After` is left to the task's restart policy.
    const LONGEST_PAUSE: Duration = Duration::from_secs(30);

    /// Pauses if there is to be another try, and otherwise gives the error back.
    pub(super) fn after(&mut self, error: PullError, patience: &Patience) -> Result<()> {
        let pause = match &error {
            PullError::Status { wait: Some(wait), .. } => self.pause.max(*wait),
            _ => self.pause,
        };
        if self.left == 0 || !error.is_passing_fault() || pause > Self::LONGEST_PAUSE {
            return Err(error);
        }
        tracing::debug!(%error, "asking a registry again");
        *self = Self { left: self.left - 1, pause: self.pause * 2 };
        patience.pause(pause)
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self { left: 3, pause: Duration::from_millis(250) }
    }
}
