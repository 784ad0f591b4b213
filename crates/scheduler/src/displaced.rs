//! What a drain, a hold or a preemption leaves for the instance's next allocation.

use model::{
    Allocation, Group, Index, NodeId, Probation, StopReason, VolumeGrant, VolumeRequest,
    VolumeSource,
};

use crate::change::tasks_changed;
use crate::{Position, Seat, Snapshot, source_name};

impl Snapshot<'_> {
    /// Whether an operator keeps the seat's instance down.
    pub fn is_held(&self, seat: &Seat) -> bool {
        self.predecessor(seat).is_some_and(|alloc| alloc.hold.is_some())
    }

    /// Whether the seat is to get no allocation, although its last one was stopped. Work that a
    /// drain cut short runs again if its tasks change, as work that is done does.
    pub fn stays_vacant(&self, seat: &Seat) -> bool {
        let Some((alloc, job)) = self.predecessor(seat).zip(self.job) else { return false };
        let is_same_work = || {
            let own = self.versions.version(alloc.job_index);
            own.is_some_and(|own| !tasks_changed(&own.spec, &job.spec, &seat.group))
        };
        alloc.keeps_its_seat() && (alloc.hold.is_some() || is_same_work())
    }

    /// The node that the instance has to go back to, and the host volume that it wrote there.
    /// Another node may have a volume of that name, but not what is in it.
    pub fn tether(&self, seat: &Seat) -> Option<(NodeId, String)> {
        let Position::Instance(index) = seat.position else { return None };
        let previous = self.predecessor(seat)?;
        let home = &self.fleet.host(previous.node)?.node;
        if !(previous.was_displaced() || (previous.stop.is_none() && home.is_ineligible)) {
            return None;
        }
        let (_, group) = self.group_asking_for(seat)?;
        let is_written = |request: &&VolumeRequest| {
            matches!(request.source, VolumeSource::Host { .. }) && writes_to(group, request)
        };
        group.volumes.iter().filter(is_written).find_map(|request| {
            let had = match previous.grant.volumes.get(&request.label)? {
                VolumeGrant::Configured(name) => name,
                VolumeGrant::Claimed(key) => &self.depot.stock(key)?.volume.spec.name,
            };
            (*had == source_name(&request.source, index)).then(|| (previous.node, had.clone()))
        })
    }
}

/// Whether a task of the group mounts the volume for writing.
pub fn writes_to(group: &Group, request: &VolumeRequest) -> bool {
    let mut mounts = group.tasks.iter().flat_map(|task| &task.volume_mounts);
    !request.read_only && mounts.any(|mount| mount.volume == request.label && !mount.read_only)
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
