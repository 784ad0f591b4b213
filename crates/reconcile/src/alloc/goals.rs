//! Says what each attempt of an allocation is for.

use std::time::Duration;

use model::{Signal, TaskName};

use super::{Circumstances, Known, Wanted};
use crate::attempt::{Attempt, Goal};
use crate::journal::Durability;
use crate::{OpenAttempt, Record, StopCause, StopTerms};

pub(crate) struct Goals<'a> {
    pub known: Option<&'a Known>,
    pub wanted: Wanted,
    pub around: &'a Circumstances<'a>,
}

impl<'a> Goals<'a> {
    pub fn goal(
        &self,
        task: &TaskName,
        number: u32,
        attempt: &mut Attempt,
        may_forget: bool,
    ) -> Goal<'a> {
        let spec = self.known.and_then(|known| known.work.task(task));
        let has_volumes = match spec {
            Some(spec) => !spec.volume_mounts.is_empty(),
            None => attempt.note().is_some_and(|note| !note.grant.volumes.is_empty()),
        };
        attempt.is_on_claim = has_volumes && self.around.may_have_claims;
        let terms = match has_volumes && attempt.seen().is_some_and(|seen| seen.directory_lost) {
            // Its volumes went with its directory, so its next write could go to the root disk.
            true => Some(StopTerms { signal: Some(Signal::Kill), timeout: Duration::ZERO }),
            false => spec.map(|spec| StopTerms::of(spec, self.around.settings.max_kill_timeout)),
        };
        let is_wanted = match self.known {
            _ if self.wanted == Wanted::Ended => false,
            None => {
                !(self.around.is_winding_down() || self.around.is_unwanted || is_broken(attempt))
            }
            Some(Known { record, work }) => match record.open.get(task) {
                Some(open) if open.number == number => {
                    let is_due = open.stopping.is_some_and(|stop| stop.delayed_until.is_none());
                    let lets_go = (is_due && !self.puts_off_restart(record, open, attempt))
                        || attempt.is_spent();
                    return if lets_go { Goal::Release(terms) } else { Goal::Run(work) };
                }
                // An attempt that the record has not caught up with is left alone until it has.
                Some(open) if open.number < number => return Goal::Hold,
                _ if record.status.tasks.get(task).is_some_and(|task| task.attempt < number)
                    && !record.open.contains_key(task) =>
                {
                    return Goal::Hold;
                }
                _ => false,
            },
        };
        if is_wanted && !attempt.is_spent() {
            return Goal::Hold;
        }
        attempt.cancel_launch();
        if may_forget && attempt.is_released() { Goal::Forget } else { Goal::Release(terms) }
    }

    /// A task is not stopped for a restart while its next attempt could not be recorded.
    fn puts_off_restart(&self, record: &Record, open: &OpenAttempt, attempt: &Attempt) -> bool {
        matches!(self.around.durability, Durability::Failing(_))
            && open
                .stopping
                .is_some_and(|stop| matches!(stop.cause, StopCause::Restart | StopCause::Unhealthy))
            && record.stop.is_none()
            && !self.around.is_winding_down()
            && !is_broken(attempt)
    }
}

/// Whether it must be stopped whoever wants it: its directory is gone, or its stop has begun.
fn is_broken(attempt: &Attempt) -> bool {
    attempt.asked_to_stop_at.is_some()
        || attempt.running().is_some_and(|running| {
            running.stopping || attempt.seen().is_some_and(|seen| seen.directory_lost)
        })
}
