//! An operator keeps an instance down. The hold is on its last allocation, which keeps the seat.

use model::{AllocId, Allocation, Hold, JobKey, NodeId, Stop, StopReason, Tie, Trigger};

use crate::core::Core;
use crate::limits::{self, MAX_NOTE_BYTES};
use crate::{Rejection, Reply};

impl Core {
    pub(super) fn hold(&mut self, id: AllocId, message: String) -> Result<(), Rejection> {
        let alloc = self.find_allocation(id)?;
        limits::check("the hold's message", limits::size(&message), MAX_NOTE_BYTES)?;
        let state = self.state().clone();
        if let Some(next) = alloc.next {
            return Err(conflict(id, format!("has been replaced: hold {} instead", next.short())));
        } else if alloc.is_canary() {
            return Err(conflict(id, "is a canary: promote or fail its deployment".into()));
        } else if state.is_done(&alloc) || !state.has_seat(&alloc) {
            return Err(conflict(id, "is of an instance that its job does not run now".into()));
        }
        // One that stands by could otherwise come back, and take the seat.
        for original in state.seat_mates(&alloc).filter(|it| it.is_standing_by()) {
            let stop = Stop { reason: StopReason::ReplacementKept, skip_shutdown_delay: false };
            self.order_stop(original, stop);
        }
        let stop = match alloc.stop {
            Some(stop) if stop.is_forfeit() => stop,
            Some(stop) => Stop { reason: StopReason::Held, ..stop },
            None => Stop { reason: StopReason::Held, skip_shutdown_delay: false },
        };
        let since = alloc.hold.as_ref().map_or(self.now.wall, |hold| hold.since);
        let held = Allocation { hold: Some(Hold { since, message }), tie: Tie::Firm, ..alloc };
        self.order_stop(&held, stop);
        self.agenda.review_allocation(self.journal.state(), &held, None);
        Ok(())
    }

    pub(super) fn release(&mut self, id: AllocId) -> Result<Reply, Rejection> {
        let alloc = self.find_allocation(id)?;
        if alloc.hold.is_none() {
            return Err(conflict(id, "is not on hold".into()));
        }
        let eval = self.request_evaluation(&alloc.slot.job, Trigger::AllocStop, None);
        self.end_hold(alloc);
        Ok(Reply { eval: Some(eval), ..Reply::default() })
    }

    /// A hold ends with its seat: when the job is stopped, or no longer has the instance.
    pub(in crate::core) fn lapse_holds(&mut self, job: &JobKey) {
        let state = self.state().clone();
        for alloc in state.held(job).filter(|alloc| !state.has_seat(alloc)) {
            self.end_hold(Allocation::clone(alloc));
        }
    }

    /// A node's allocations go with it, and their holds would too.
    pub(in crate::core) fn check_no_holds(&self, node: NodeId) -> Result<(), Rejection> {
        let state = self.state();
        state.node_allocations(node).find(|alloc| alloc.hold.is_some()).map_or(Ok(()), |alloc| {
            let reason = format!("has allocation {} on hold: release that first", alloc.id.short());
            Err(Rejection::Conflict { what: state.name_node(node), reason })
        })
    }

    fn end_hold(&mut self, alloc: Allocation) {
        let alloc = self.step(1).put_allocation(Allocation { hold: None, ..alloc });
        self.agenda.review_allocation(self.journal.state(), &alloc, None);
        self.holder_changed(&alloc);
    }

    fn find_allocation(&self, id: AllocId) -> Result<Allocation, Rejection> {
        let alloc =
            self.state().allocation(id).ok_or(Rejection::AllocationNotFound { alloc: id })?;
        Ok(Allocation::clone(alloc))
    }
}

fn conflict(alloc: AllocId, reason: String) -> Rejection {
    Rejection::Conflict { what: format!("allocation {}", alloc.short()), reason }
}
