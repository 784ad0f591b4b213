//! Whether a plugin counts a claim among a volume's users.
//!
//! Docker's plugins may refuse a repeated call, in the same way as one that they cannot carry out.
//! Only what became of the earlier calls tells the two apart.

use std::time::Duration;

use model::Uptime;

use super::Level;
use crate::StepResult;

/// A plugin that refuses an unpublish for this long may have answered with an error after its effect.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tally {
    Uncounted,
    Counted { refused_since: Option<Uptime> },
    Unknown,
}

impl Tally {
    /// For a level that was found on the host, and not reached by a call.
    pub fn of(level: Level) -> Self {
        match level {
            Level::Down => Self::Uncounted,
            Level::Up => Self::Counted { refused_since: None },
            Level::Rising | Level::Falling => Self::Unknown,
        }
    }

    pub fn published(&mut self, result: &StepResult) {
        *self = match result {
            StepResult::Done => Self::of(Level::Up),
            _ if *self == Self::Uncounted && is_refusal(result) => Self::Uncounted,
            _ => Self::Unknown,
        };
    }

    pub fn unpublished(&mut self, result: &StepResult, now: Uptime) {
        *self = match (*self, result) {
            (_, StepResult::Done) => Self::Uncounted,
            (Self::Counted { refused_since }, _) if is_refusal(result) => {
                match refused_since.unwrap_or(now) {
                    since if now < since + REFUSAL_PATIENCE => {
                        Self::Counted { refused_since: Some(since) }
                    }
                    _ => Self::Unknown,
                }
            }
            _ => Self::Unknown,
        };
    }

    pub fn is_surely_counted(self) -> bool {
        matches!(self, Self::Counted { .. })
    }
}

fn is_refusal(result: &StepResult) -> bool {
    matches!(result, StepResult::Faulted(fault) if !fault.code.leaves_doubt())
}

#[cfg(test)]
mod tests {
    use model::controller::{Code, Fault};

    use super::*;

    fn fault(code: Code) -> StepResult {
        StepResult::Faulted(Fault::new(code, "no"))
    }

    #[test]
    fn a_refused_publish_neither_raises_a_doubt_nor_clears_one() {
        let mut tally = Tally::Uncounted;
        for (code, expected) in [
            (Code::FailedPrecondition, Tally::Uncounted),
            (Code::TimedOut, Tally::Unknown),
            (Code::FailedPrecondition, Tally::Unknown),
        ] {
            tally.published(&fault(code));
            assert_eq!(tally, expected);
        }
    }

    #[test]
    fn a_refused_unpublish_is_believed_but_not_for_ever() {
        let (mut tally, start) = (Tally::of(Level::Up), Uptime::default());
        for (seconds, is_counted) in [(0, true), (59, true), (60, false)] {
            tally.unpublished(
                &fault(Code::FailedPrecondition),
                start + Duration::from_secs(seconds),
            );
            assert_eq!(tally.is_surely_counted(), is_counted);
        }
    }
}
