//! When a step that failed may be tried again.

use std::time::Duration;

use model::Uptime;
use model::controller::{Code, Retry};

use super::VolumeWait;
use crate::{StepKind, StepResult};

/// A file system that was busy a moment ago is usually free by then.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A file system that cannot grow while it is mounted will say so until its next mount.
const LONGEST_PAUSE_OF_GROWTH: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Backoff(Option<Failure>);

#[derive(Debug)]
struct Failure {
    step: StepKind,
    error: String,
    pause: Duration,
    /// `None` until something changes.
    retry_at: Option<Uptime>,
}

impl Backoff {
    /// Returns whether the step succeeded.
    pub fn finished(&mut self, step: StepKind, result: &StepResult, now: Uptime) -> bool {
        let earlier = self.0.take().filter(|failure| failure.step == step);
        let (code, error) = match result {
            StepResult::Faulted(fault) => (fault.code, fault.message.clone()),
            StepResult::Failed(error) | StepResult::Unfit(error) => (Code::Internal, error.clone()),
            _ => return true,
        };
        let is_release = matches!(step, StepKind::Unpublish | StepKind::Unstage);
        let longest = match (step, code) {
            (StepKind::Grow, Code::FailedPrecondition) => LONGEST_PAUSE_OF_GROWTH,
            _ => LONGEST_PAUSE,
        };
        let pause = match code.retry() {
            Retry::Never => LONGEST_PAUSE,
            _ => earlier.map_or(FIRST_PAUSE, |earlier| (earlier.pause * 2).min(longest)),
        };
        // A release is a debt, and what a plugin objects to may be put right behind its back.
        let retries = code.retry() != Retry::Never || (is_release && code != Code::Unimplemented);
        self.0 = Some(Failure { step, error, pause, retry_at: retries.then_some(now + pause) });
        false
    }

    /// Something has changed that may make the step succeed.
    pub fn hurry(&mut self) {
        if let Some(failure) = &mut self.0 {
            (failure.retry_at, failure.pause) = (Some(Uptime::default()), FIRST_PAUSE);
        }
    }

    pub fn is_clear(&self) -> bool {
        self.0.is_none()
    }

    fn of(&self, step: StepKind) -> Option<&Failure> {
        self.0.as_ref().filter(|failure| failure.step == step)
    }

    /// `Err` if the step must rest, with the time until which, if there is one.
    pub fn check(&self, step: StepKind, now: Uptime) -> Result<(), Option<Uptime>> {
        match self.of(step) {
            Some(failure) if failure.retry_at.is_none_or(|at| now < at) => Err(failure.retry_at),
            _ => Ok(()),
        }
    }

    /// It stays the same through the next try, so that the reason on show does not flap.
    pub fn wait(&self, step: StepKind) -> Option<VolumeWait> {
        let Failure { error, retry_at, .. } = self.of(step)?;
        Some(match retry_at {
            Some(_) => VolumeWait::Retry { step, error: error.clone() },
            None => VolumeWait::Refused { step, error: error.clone() },
        })
    }
}
