//! Holds a stop that the node began until the server has taken the task's services out of the catalog.
//!
//! Nothing here is stored. An agent that starts during such a stop asks again, and waits again.

use std::time::Duration;

use model::Uptime;

use super::{Decision, TaskPlanner, Watch};
use crate::alloc::{Leave, Plan, Wanted};
use crate::{StopCause, Wait};

/// With no server in reach nobody reads the catalog either, so the stop goes ahead.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Withdrawal {
    attempt: u32,
    began: Uptime,
    /// The first revision of the status without the services. It is known once the plan is over.
    revision: Option<u64>,
    is_over: bool,
}

impl Watch {
    pub fn note_revision(&mut self, revision: u64, confirmed: Option<u64>, plan: &mut Plan) {
        let Some(withdrawal) = self.withdrawal.as_mut().filter(|it| it.revision.is_none()) else {
            return;
        };
        withdrawal.revision = Some(revision);
        if confirmed >= Some(revision) {
            plan.wake_by(withdrawal.began);
        }
    }
}

impl TaskPlanner<'_> {
    /// Whether the server may still be sending traffic to the task. It does not once it has ordered
    /// a stop, or given the allocation up.
    pub(super) fn must_withdraw(&self) -> bool {
        let is_known = self.record.stop.is_some()
            || self.around.is_unwanted
            || self.around.leave == Leave::Forfeited;
        let has_no_server = self.around.cleaning_up && self.wanted != Wanted::Assigned;
        !is_known && !has_no_server && self.work.has_service_of(&self.task.name)
    }

    /// `None` once the stop may go on. Its shutdown delay, which was to end at `until`, begins only then.
    pub(super) fn await_withdrawal(
        &mut self,
        attempt: u32,
        cause: StopCause,
        until: Uptime,
    ) -> Option<Decision> {
        let (now, earlier) = (self.around.now.uptime, self.watch.withdrawal);
        let earlier = earlier.filter(|it| it.attempt == attempt);
        if earlier.map_or(!self.must_withdraw(), |it| it.is_over) {
            return None;
        }
        let mut withdrawal =
            earlier.unwrap_or(Withdrawal { attempt, began: now, revision: None, is_over: false });
        let give_up_at = withdrawal.began + PATIENCE;
        let is_confirmed = withdrawal.revision.is_some() && self.confirmed >= withdrawal.revision;
        withdrawal.is_over = is_confirmed || now >= give_up_at || !self.must_withdraw();
        self.watch.withdrawal = Some(withdrawal);
        if !withdrawal.is_over {
            return Some(Decision::WaitUntil(give_up_at, Wait::Withdrawal));
        }
        let until = match cause {
            StopCause::End => until + now.since(withdrawal.began),
            _ => now + self.delay_of_group_services() + self.task.shutdown_delay,
        };
        Some(self.record_stop(cause, Some(until)))
    }

    fn delay_of_group_services(&self) -> Duration {
        let group = self.work.group().filter(|group| {
            let mut behind = group.services.iter().flat_map(|it| group.tasks_behind(None, it));
            behind.any(|task| task.name == self.task.name)
        });
        group.map_or(Duration::ZERO, |group| group.shutdown_delay)
    }
}
