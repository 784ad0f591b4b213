//! Drains, holds and preemption.
//!
//! Each of them only stops allocations. What then becomes of a vacant seat is the scheduler's affair.

mod drains;
mod holds;
mod nodes;
mod preemption;

use model::{Allocation, Stop, StopReason, Tie, Trigger};

pub(super) use self::drains::Drains;
use super::Core;
use crate::{Maintenance, Rejection, Reply};

impl Core {
    pub(super) fn maintain(&mut self, command: Maintenance) -> Result<Reply, Rejection> {
        match command {
            Maintenance::Drain { node, spec, note } => self.drain_node(node, spec, note)?,
            Maintenance::CancelDrain { node, mark_eligible, note } => {
                self.cancel_drain(node, mark_eligible, note)?;
            }
            Maintenance::SetEligibility { node, is_eligible } => {
                self.set_eligibility(node, is_eligible)?;
            }
            Maintenance::Hold { alloc, message } => self.hold(alloc, message)?,
            Maintenance::Release { alloc } => return self.release(alloc),
            Maintenance::ConfigureScheduler { config, expected } => {
                self.configure_scheduler(config, expected)?;
            }
        }
        Ok(Reply::default())
    }

    pub(super) fn resume_maintenance(&mut self) {
        let state = self.state().clone();
        state.nodes(..).for_each(|node| self.drains.follow(node));
        state.jobs_with_holds().for_each(|job| self.lapse_holds(job));
        self.resume_preemption();
    }

    /// The allocation has ended, been given up or been forgotten, so those that it was in the way
    /// of may start.
    pub(super) fn make_way(&mut self, alloc: &Allocation) {
        let state = self.state();
        let mates = state.is_sole_copy(alloc).then(|| state.seat_mates(alloc));
        let successors = mates.into_iter().flatten().filter(|mate| mate.is_wanted());
        let waiters = Vec::from_iter(state.winners_over(alloc.id).chain(successors).cloned());
        waiters.iter().for_each(|waiter| self.announce(waiter));
    }

    /// An operator's stop frees the instance of an allocation that was already stopped: it may then
    /// start anywhere, and run again if it was cut short. Returns whether there was anything to free.
    pub(super) fn cut_loose(&mut self, alloc: &Allocation, is_hurried: bool) -> bool {
        let is_bound = alloc.was_displaced()
            || alloc.keeps_its_seat()
            || self.state().tether_of(alloc).is_some();
        let Some(stop) = alloc.stop.filter(|_| is_bound && alloc.hold.is_none()) else {
            return false;
        };
        let reason = if stop.is_forfeit() { stop.reason } else { StopReason::Operator };
        let skip_shutdown_delay = stop.skip_shutdown_delay || is_hurried;
        let loose = Allocation { tie: Tie::Cut, ..alloc.clone() };
        self.order_stop(&loose, Stop { reason, skip_shutdown_delay });
        true
    }

    /// The evaluation comes first, or the job could look dead for a moment.
    fn displace(&mut self, alloc: &Allocation, reason: StopReason, trigger: Trigger) {
        // A seat orders its allocations by their commits, so a successor needs a later one.
        if alloc.stamps.create_index == self.state().index() {
            self.journal.seal();
        }
        if !self.agenda.is_being_evaluated(&alloc.slot.job) {
            self.request_evaluation(&alloc.slot.job, trigger, None);
        }
        let tie = if reason.is_displacement() { Tie::Firm } else { alloc.tie };
        let displaced = Allocation { tie, ..alloc.clone() };
        self.order_stop(&displaced, Stop { reason, skip_shutdown_delay: false });
        self.agenda.review_allocation(self.journal.state(), alloc, Some(alloc.node));
    }
}
