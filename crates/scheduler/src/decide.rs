//! What one seat needs, from how things stand and never from how they came to.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::{Allocation, Group, Index, Job, JobKind, Phase, StopReason, Timestamp};

use crate::change::tasks_changed;
use crate::{Gate, Host, Position, Scheduler, Seat, Snapshot, is_seated, reschedule};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Keep,
    /// Stop the seat's latest allocation, then ask again.
    Stop(StopReason),
    /// Move the latest allocation to the current version, where it runs.
    Update,
    /// No wanted allocation is in the seat, and one should be.
    Place,
    /// Stop the latest allocation, but only together with placing its successor.
    Replace(StopReason),
    /// The latest allocation failed. Replace it once its follow-up is due, or else at this time.
    Reschedule(Timestamp),
    /// The seat needs the current version, and the deployment does not let it have that yet.
    Wait(Gate),
    /// The latest allocation is a canary, and is to be one no longer.
    Promote,
}

impl<'a> Snapshot<'a> {
    /// Every seat that may need something: those that the job asks for, and those still filled.
    pub fn seats(&self) -> BTreeSet<Seat> {
        let filled = self.roster.iter().filter(|(_, it)| is_seated(it) || it.is_standing_by());
        let mut seats: BTreeSet<_> = filled.map(|(seat, _)| seat.clone()).collect();
        let groups = self.job.into_iter().flat_map(|job| &job.spec.groups);
        seats.extend(groups.flat_map(|group| self.seats_of(group)));
        seats
    }

    /// The seats that a group of the current version asks for.
    pub fn seats_of(&self, group: &Group) -> Vec<Seat> {
        let seat = |position| Seat { group: group.name.clone(), position };
        if self.job.is_some_and(|job| job.spec.kind.runs_on_every_node()) {
            return self.fleet.hosts(..).map(|host| seat(Position::Node(host.id()))).collect();
        }
        let canaries = (0..self.canary_seats(&group.name)).map(Position::Canary);
        canaries.chain((0..group.count).map(Position::Instance)).map(seat).collect()
    }

    /// The seat's latest allocation, unless it is from before the job was last stopped, or is
    /// the canary of another version.
    pub fn predecessor(&self, seat: &Seat) -> Option<&'a Arc<Allocation>> {
        self.roster.latest(seat).filter(|alloc| match seat.position {
            Position::Canary(_) => self.job.is_some_and(|job| job.index == alloc.job_index),
            _ => self.is_of_this_run(alloc),
        })
    }

    /// The [`lineage`](model::Grant::lineage) of the seat's next allocation.
    pub(crate) fn lineage(&self, seat: &Seat) -> Index {
        let lineage = match seat.position {
            Position::Canary(_) => self.job.map(|job| job.index),
            _ => self.roster.latest(seat).map(|alloc| alloc.grant.lineage),
        };
        lineage.unwrap_or_default()
    }

    pub fn asks_for(&self, seat: &Seat) -> bool {
        self.group_asking_for(seat).is_some()
    }

    /// Whether the seat holds nothing that the job has a use for. Such seats are cleared first.
    pub fn is_surplus(&self, seat: &Seat) -> bool {
        let outstays = |alloc: &Arc<Allocation>| alloc.is_wanted() && !self.is_of_this_run(alloc);
        !self.asks_for(seat) || self.roster.latest(seat).is_some_and(outstays)
    }

    /// Whether an ended allocation is what stops its instance from running again, or holds its
    /// count of reschedules. If so, it must not be collected.
    pub fn relies_on(&self, alloc: &Allocation) -> bool {
        self.is_of_this_run(alloc)
            && alloc.next.is_none()
            && alloc.stop.is_none_or(|stop| stop.reason == StopReason::Rescheduled)
    }

    pub(crate) fn is_of_this_run(&self, alloc: &Allocation) -> bool {
        self.job.is_some() && alloc.job_index >= self.run_index
    }

    pub(crate) fn group_asking_for(&self, seat: &Seat) -> Option<(&'a Job, &'a Group)> {
        let job = self.job?;
        let group = job.spec.group(&seat.group)?;
        let asked = match (seat.position, job.spec.kind.runs_on_every_node()) {
            (Position::Instance(index), false) => index < group.count,
            (Position::Canary(index), false) => index < self.canary_seats(&seat.group),
            (Position::Node(node), true) => group.count > 0 && self.fleet.host(node).is_some(),
            _ => false,
        };
        asked.then_some((job, group))
    }

    /// The group in the version that the allocation runs.
    pub(crate) fn group_of(&self, alloc: &Allocation) -> Option<&'a Group> {
        self.versions.version(alloc.job_index)?.spec.group(&alloc.slot.group)
    }

    pub fn tasks_changed(&self, alloc: &Allocation, job: &Job) -> bool {
        alloc.job_index != job.index
            && (self.versions.version(alloc.job_index))
                .is_none_or(|old| tasks_changed(&old.spec, &job.spec, &alloc.slot.group))
    }

    fn after_end(&self, alloc: &Allocation, job: &Job, group: &Group) -> Decision {
        let kind = job.spec.kind;
        match (alloc.status.phase, &group.reschedule) {
            _ if self.tasks_changed(alloc, job) => Decision::Place,
            (Phase::Complete, _) if kind.runs_to_completion() => Decision::Keep,
            (Phase::Complete, _) => Decision::Place,
            (_, Some(policy)) => reschedule::delay(policy, alloc).map_or(Decision::Keep, |delay| {
                Decision::Reschedule(reschedule::failed_at(alloc) + delay)
            }),
            _ if kind == JobKind::System && alloc.job_index != job.index => Decision::Place,
            _ => Decision::Keep,
        }
    }
}

impl Scheduler {
    /// What the seat needs, whatever its deployment allows.
    pub fn decide(&mut self, snapshot: &Snapshot, seat: &Seat) -> Decision {
        if snapshot.stays_vacant(seat) {
            return Decision::Keep;
        }
        let latest = snapshot.roster.latest(seat);
        if latest.is_some_and(|alloc| alloc.is_wanted() && !snapshot.is_of_this_run(alloc)) {
            return Decision::Stop(StopReason::JobStopped);
        }
        let seated = snapshot.predecessor(seat).filter(|alloc| is_seated(alloc));
        let Some((job, group)) = snapshot.group_asking_for(seat) else {
            // What a batch instance did still counts if its seat is asked for again.
            let remembers = snapshot.job.is_some_and(|job| job.spec.kind.runs_to_completion());
            return match seated {
                Some(alloc) if alloc.holds_resources() || !remembers => {
                    Decision::Stop(StopReason::NotNeeded)
                }
                _ => Decision::Keep,
            };
        };
        let decision = match seated {
            Some(alloc) if alloc.holds_resources() => {
                return self.decide_running(snapshot, seat, alloc, job, group);
            }
            Some(alloc) => snapshot.after_end(alloc, job, group),
            None => Decision::Place,
        };
        match seat.position {
            Position::Node(node) if decision != Decision::Keep => {
                let rules = self.rules(snapshot, job, group);
                let open =
                    |host: &Host| rules.is_candidate(host) && rules.filter(snapshot, host).is_ok();
                if snapshot.fleet.host(node).is_some_and(open) { decision } else { Decision::Keep }
            }
            _ => decision,
        }
    }

    /// The rule of its job's current version that its node breaks.
    pub fn misfit(&mut self, snapshot: &Snapshot, alloc: &Allocation) -> Option<&str> {
        let (job, host) = (snapshot.job?, snapshot.fleet.host(alloc.node)?);
        self.rules(snapshot, job, job.spec.group(&alloc.slot.group)?).fit(snapshot, host).err()
    }

    fn decide_running(
        &mut self,
        snapshot: &Snapshot,
        seat: &Seat,
        alloc: &Allocation,
        job: &Job,
        group: &Group,
    ) -> Decision {
        let bound_to_node = matches!(seat.position, Position::Node(_));
        let Some(host) = snapshot.fleet.host(alloc.node).filter(|host| host.is_ready()) else {
            // One that is leased is told to stop once its lease has run out.
            let waits = |own: &Group| own.lease().is_some() || !own.disconnect.replace;
            return if bound_to_node || snapshot.group_of(alloc).is_some_and(waits) {
                Decision::Keep
            } else {
                Decision::Replace(StopReason::NodeDown)
            };
        };
        let is_current = alloc.job_index == job.index;
        // A change to the node's configuration stops nothing by itself.
        let may_be_misfit = is_current && !self.removes_misfits;
        let mut suits = || match self.rules(snapshot, job, group) {
            rules if may_be_misfit => rules.are_understood_by(host),
            rules => rules.still_suits(snapshot, host),
        };
        if bound_to_node && !suits() {
            Decision::Stop(StopReason::NodeUnsuitable)
        } else if is_current {
            Decision::Keep
        } else if snapshot.tasks_changed(alloc, job) {
            Decision::Replace(StopReason::JobUpdated)
        } else if suits() {
            Decision::Update
        } else {
            Decision::Replace(StopReason::NodeUnsuitable)
        }
    }
}
