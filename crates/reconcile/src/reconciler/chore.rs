//! A step of the whole node's, of which one is under way at a time.

use std::time::Duration;

use model::Uptime;

use crate::StepResult;

/// How long it rests after it has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Chore {
    Due,
    UnderWay,
    Failed { retry_at: Uptime, error: String },
    Done,
}

impl Chore {
    pub(super) fn begin(&mut self, now: Uptime) -> bool {
        let is_due = *self == Self::Due || self.wake_at().is_some_and(|retry_at| retry_at <= now);
        if is_due {
            *self = Self::UnderWay;
        }
        is_due
    }

    pub(super) fn after(result: &StepResult, now: Uptime) -> Self {
        match result {
            StepResult::Failed(error) => {
                Self::Failed { retry_at: now + RETRY_PAUSE, error: error.clone() }
            }
            _ => Self::Done,
        }
    }

    pub(super) fn wake_at(&self) -> Option<Uptime> {
        match self {
            Self::Failed { retry_at, .. } => Some(*retry_at),
            _ => None,
        }
    }
}
