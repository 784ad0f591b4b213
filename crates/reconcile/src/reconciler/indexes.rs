//! What is known across allocations, kept up as each is planned so that nothing scans them all.

use std::collections::{BTreeMap, BTreeSet};

use model::{AllocId, CoreSet, Index, Slot, Timestamp, Uptime};

use crate::alloc::{Alloc, Removal, Wanted};
use crate::ranking::Ranking;

#[derive(Debug, Default)]
pub(super) struct Indexes {
    wakes: Ranking<Uptime>,
    /// Allocations that have ended and keep their directories, by when they ended.
    kept: Ranking<Timestamp>,
    /// Allocations that still hold their slots. A canary's lineage sets it beside its instance.
    slots: Ranking<(Slot, Index)>,
    /// Those of `slots` that were active when last planned.
    active: BTreeSet<AllocId>,
    /// Found with no record and not yet looked at, so they could be of any slot.
    unidentified: BTreeSet<AllocId>,
    cores: BTreeMap<AllocId, CoreSet>,
}

impl Indexes {
    pub fn set_wake(&mut self, id: AllocId, time: Option<Uptime>) {
        self.wakes.set(id, time);
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.wakes.first().copied()
    }

    pub fn take_due(&mut self, now: Uptime) -> Vec<AllocId> {
        self.wakes.take_up_to(&now)
    }

    pub fn take_oldest_beyond(&mut self, limit: usize) -> Option<AllocId> {
        (self.kept.order.len() > limit).then(|| self.kept.pop()).flatten()
    }

    pub fn reserved_cores(&self) -> CoreSet {
        self.cores.values().flatten().copied().collect()
    }

    pub fn enter_slot(&mut self, id: AllocId, alloc: &Alloc) {
        if let Some(slot) = alloc.slot().filter(|_| !alloc.has_left_slot()) {
            let lineage = alloc.grant().map(|grant| grant.lineage).unwrap_or_default();
            if self.slots.keys.get(&id).is_none_or(|key| (&key.0, key.1) != (slot, lineage)) {
                self.slots.set(id, Some((slot.clone(), lineage)));
            }
        }
    }

    /// Returns the allocations that may have been waiting for this one.
    pub fn update(&mut self, id: AllocId, alloc: &Alloc) -> Vec<AllocId> {
        let has_left = alloc.has_left_slot();
        let is_kept =
            alloc.is_collectable() && alloc.is_reported() && alloc.removal == Removal::NotAsked;
        self.kept.set(id, (is_kept && !alloc.keeps_disk()).then(|| ended_at(alloc)));

        let cores: CoreSet = alloc.grant().iter().flat_map(|grant| grant.cores()).collect();
        if alloc.is_collectable() || cores.is_empty() {
            self.cores.remove(&id);
        } else {
            self.cores.insert(id, cores);
        }

        if alloc.known.is_none() && !alloc.is_observed() {
            self.unidentified.insert(id);
        } else {
            self.unidentified.remove(&id);
        }
        self.enter_slot(id, alloc);
        let went_quiet = if alloc.is_active() {
            self.active.insert(id);
            false
        } else {
            self.active.remove(&id)
        };
        let waiters = if has_left || went_quiet { self.rivals(id).collect() } else { Vec::new() };
        if has_left {
            self.slots.set(id, None);
        }
        waiters
    }

    pub fn any_unidentified(&self) -> Option<AllocId> {
        self.unidentified.first().copied()
    }

    pub fn remove(&mut self, id: AllocId) {
        self.slots.set(id, None);
        self.wakes.set(id, None);
        self.kept.set(id, None);
    }

    fn rivals(&self, id: AllocId) -> impl Iterator<Item = AllocId> {
        let same_slot = self.slots.keys.get(&id).into_iter().flat_map(|slot| {
            self.slots.order.range((slot.clone(), AllocId::MIN)..=(slot.clone(), AllocId::MAX))
        });
        same_slot.map(|(_, other)| *other).filter(move |other| *other != id)
    }

    /// Another allocation of the same slot that runs.
    pub fn active_rival(&self, id: AllocId, allocs: &BTreeMap<AllocId, Alloc>) -> Option<AllocId> {
        self.rivals(id).find(|other| allocs.get(other).is_some_and(Alloc::is_active))
    }

    /// Another allocation of the same slot that runs, or that came earlier and may yet run.
    pub fn predecessor(&self, id: AllocId, allocs: &BTreeMap<AllocId, Alloc>) -> Option<AllocId> {
        let age = |alloc: &Alloc| alloc.record().map(|record| record.create_index);
        let ours = age(allocs.get(&id)?);
        self.rivals(id).find(|other| {
            allocs.get(other).is_some_and(|other| {
                let may_run = other.wanted != Wanted::Unlisted && !other.has_left_slot();
                other.is_active() || (may_run && age(other) < ours)
            })
        })
    }
}

fn ended_at(alloc: &Alloc) -> Timestamp {
    let tasks = alloc.record().into_iter().flat_map(|record| record.status.tasks.values());
    tasks.filter_map(|task| task.finished_at).max().unwrap_or_default()
}
