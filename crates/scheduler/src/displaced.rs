//! What a drain, a hold or a preemption leaves for the instance's next allocation.

use model::{Allocation, Group, Index, Probation, StopReason};

use crate::{Seat, Snapshot};

impl Snapshot<'_> {
    /// Whether an operator keeps the seat's instance down.
    pub fn is_held(&self, seat: &Seat) -> bool {
        self.predecessor(seat).is_some_and(|alloc| alloc.hold.is_some())
    }

    /// Whether the seat is to get no allocation, although its last one was stopped. Work that a
    /// drain cut short runs again if its tasks change, as work that is done does.
    pub fn stays_vacant(&self, seat: &Seat) -> bool {
        let Some((alloc, job)) = self.predecessor(seat).zip(self.job) else { return false };
        alloc.keeps_its_seat() && (alloc.hold.is_some() || !self.tasks_changed(alloc, job))
    }
}

/// The probation of the allocation that follows `previous`, if that is still part of a migration.
pub fn migration_probation(group: &Group, previous: &Allocation, id: Index) -> Option<Probation> {
    let reason = previous.stop?.reason;
    let never_passed =
        previous.probation.is_some() && previous.verdict().is_none_or(|it| !it.is_healthy);
    let is_migrating =
        reason == StopReason::Drained || (reason == StopReason::Rescheduled && never_passed);
    // A group with no reschedule policy runs on every node, and so never moves.
    (is_migrating && group.reschedule.is_some())
        .then_some(Probation { id, health: group.migrate.health })
}
