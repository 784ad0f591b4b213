//! Holds, preemptions and the scheduler's settings, and what each makes an allocation wait for.

use std::sync::Arc;

use model::{
    AllocId, Allocation, GroupName, JobKey, NodeId, Phase, SchedulerRecord, StopReason, VolumeKey,
};
use scheduler::{Counts, LocalVolume, Scheduler, Sets, Swap};

use super::State;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Indexes {
    scheduler: Option<SchedulerRecord>,
    held: Sets<JobKey, AllocId>,
    /// For each victim, the allocations that were given its room and have yet to run.
    winners: Sets<AllocId, AllocId>,
    /// The allocations that [have settled](Allocation::has_settled).
    pub settled: Counts<(JobKey, GroupName)>,
}

impl State {
    pub(super) fn set_scheduler(&mut self, record: Option<SchedulerRecord>) {
        self.fleet.config = record.map(|record| record.config).unwrap_or_default();
        self.maintenance.scheduler = record;
    }

    /// `alloc` is either side of `swap`.
    pub(super) fn count_maintenance(&mut self, swap: Swap<&Allocation>, alloc: &Allocation) {
        let (Indexes { held, winners, settled, .. }, job) =
            (&mut self.maintenance, &alloc.slot.job);
        for ((), sign) in swap.moves(|it| it.has_settled().then_some(())) {
            settled.count((job.clone(), alloc.slot.group.clone()), sign);
        }
        let is_waiting = |it: &Allocation| it.is_wanted() && it.status.phase == Phase::Pending;
        for (victims, sign) in swap.moves(|it| is_waiting(it).then_some(&it.preempted)) {
            victims.iter().for_each(|victim| winners.count(*victim, alloc.id, sign));
        }
        for ((), sign) in swap.moves(|it| it.hold.is_some().then_some(())) {
            held.count(job.clone(), alloc.id, sign);
            for (_, volume) in alloc.grant.claims() {
                self.storage.depot.kept.count(volume.clone(), alloc.id, sign);
            }
        }
    }

    /// `None` until a server first takes the lead.
    pub fn scheduler_record(&self) -> Option<SchedulerRecord> {
        self.maintenance.scheduler
    }

    /// The job's allocations that are on hold.
    pub fn held(&self, job: &JobKey) -> impl Iterator<Item = &Arc<Allocation>> {
        self.maintenance.held.get(job).filter_map(|id| self.allocation(*id))
    }

    pub(crate) fn jobs_with_holds(&self) -> impl Iterator<Item = &JobKey> {
        self.maintenance.held.keys(..)
    }

    /// An allocation on hold that the volume is kept for.
    pub fn kept_for(&self, volume: &VolumeKey) -> Option<&Arc<Allocation>> {
        self.allocation(*self.depot().kept.get(volume).next()?)
    }

    /// The allocations that wait for this one's room.
    pub(crate) fn winners_over(&self, victim: AllocId) -> impl Iterator<Item = &Arc<Allocation>> {
        self.maintenance.winners.get(&victim).filter_map(|id| self.allocation(*id))
    }

    pub(crate) fn awaited_victims(&self) -> impl Iterator<Item = AllocId> {
        self.maintenance.winners.keys(..).copied()
    }

    /// An allocation that must be seen to be gone before this one's node hears of it: one that it
    /// preempted, or a displaced predecessor whose group allows no second copy.
    pub(crate) fn in_the_way_of(&self, alloc: &Allocation) -> Option<&Arc<Allocation>> {
        let may_run = |id: &AllocId| self.allocation(*id).filter(|it| it.holds_resources());
        let is_sole_copy = |it: &&Arc<Allocation>| {
            it.holds_resources()
                && it.node != alloc.node
                && it.was_displaced()
                && self.is_sole_copy(it)
        };
        // A canary that has taken its instance's seat was meant to run beside it.
        let is_earlier = |it: &&Arc<Allocation>| it.id != alloc.id && alloc.promoted_at.is_none();
        let victim = alloc.preempted.iter().find_map(may_run);
        let ahead =
            victim.or_else(|| self.seat_mates(alloc).take_while(is_earlier).find(is_sole_copy));
        ahead.filter(|_| alloc.is_wanted())
    }

    pub(crate) fn is_sole_copy(&self, alloc: &Allocation) -> bool {
        self.group_of(alloc).is_some_and(|group| !group.disconnect.replace)
    }

    /// Whether it is the latest of a seat that its job still asks for.
    pub(crate) fn has_seat(&self, alloc: &Allocation) -> bool {
        self.snapshot(&alloc.slot.job).zip(self.seat(alloc)).is_some_and(|(snapshot, seat)| {
            snapshot.asks_for(&seat)
                && snapshot.predecessor(&seat).is_some_and(|it| it.id == alloc.id)
        })
    }

    /// Whether it is work that runs to completion, and did.
    pub(crate) fn is_done(&self, alloc: &Allocation) -> bool {
        alloc.status.phase == Phase::Complete
            && alloc.stop.is_none()
            && self.kind_of(alloc).runs_to_completion()
    }

    /// The volume that its instance has to go back to its node for.
    pub(crate) fn tether_of(&self, alloc: &Allocation) -> Option<LocalVolume> {
        let (node, volume) = self.snapshot(&alloc.slot.job)?.tether(&self.seat(alloc)?)?;
        (node == alloc.node && self.has_seat(alloc) && !self.is_done(alloc)).then_some(volume)
    }

    /// Whether collecting an ended allocation would lose a hold, the way back to its instance's
    /// data, or files that its successor has yet to take over.
    pub(crate) fn is_still_needed(&self, alloc: &Allocation) -> bool {
        match alloc.next.and_then(|id| self.allocation(id)) {
            _ if self.is_disk_awaited(alloc) => true,
            Some(_) => false,
            None if alloc.keeps_its_seat() => self.has_seat(alloc),
            None => self.tether_of(alloc).is_some(),
        }
    }

    /// Whether an instance that is down counts on the node's record to find its data again.
    pub(crate) fn is_awaited(&self, node: NodeId) -> bool {
        self.node_allocations(node)
            .any(|it| it.hold.is_some() || self.tether_of(it).is_some() || self.is_disk_awaited(it))
    }

    /// What drains, holds, preemption and changes to its node have to do with how it stands, in
    /// words for people.
    pub fn maintenance_waits(&self, alloc: &Allocation) -> Vec<String> {
        let ahead = self.in_the_way_of(alloc).map(|ahead| {
            let what = match alloc.preempted.contains(&ahead.id) {
                true => "which it preempted",
                false => "which has replace = false",
            };
            let (id, node) = (ahead.id.short(), self.name_node(ahead.node));
            format!("waiting for allocation {id} on {node}, {what}, to end")
        });
        let winner = alloc.preempted_by.map(|it| format!("preempted by allocation {}", it.short()));
        let waits =
            [ahead, winner, self.drain_wait(alloc), self.vacancy(alloc), self.misfit(alloc)];
        waits.into_iter().flatten().collect()
    }

    /// Why a system job's allocation is on a node that would not be given it now.
    fn misfit(&self, alloc: &Allocation) -> Option<String> {
        let stays = alloc.is_wanted() && self.kind_of(alloc).runs_on_every_node();
        let snapshot = self.snapshot(&alloc.slot.job).filter(|_| stays)?;
        let rule = Scheduler::default().misfit(&snapshot, alloc)?.to_owned();
        Some(format!(
            "{} no longer suits its job ({rule}), but a change to a node stops no task; it stays \
             until the job is run again, or `tentpeg job eval`, or `tentpeg alloc stop {}`",
            self.name_node(alloc.node),
            alloc.id.short()
        ))
    }

    /// Why an allocation that was stopped, or has failed, has no successor.
    fn vacancy(&self, alloc: &Allocation) -> Option<String> {
        let (id, node) = (alloc.id.short(), self.name_node(alloc.node));
        if let Some(hold) = &alloc.hold {
            let note = if hold.message.is_empty() { "" } else { ": " };
            let release = format!("`tentpeg alloc release {id}`");
            return Some(format!("it is on hold until {release}{note}{}", hold.message));
        }
        let reason = alloc.stop.map(|stop| stop.reason);
        if alloc.is_wanted() || !self.has_seat(alloc) {
            return None;
        } else if reason == Some(StopReason::CutShort) {
            return Some(format!("it is not run again, unless by `tentpeg alloc stop {id}`"));
        }
        if let Some(volume) = self.tether_of(alloc) {
            return Some(format!(
                "its instance waits for {node}, as its data is in {volume} there; \
                 `tentpeg alloc stop {id}` lets it start elsewhere without that"
            ));
        }
        let volume =
            self.immovable_volume(alloc).filter(|_| reason == Some(StopReason::Stranded))?;
        Some(format!("its instance waits for {node} to be eligible, as its data is in {volume}"))
    }
}
