//! Which instances wait for a turn to restart in, and which of their fellows are unavailable.
//!
//! It is all derived from the allocations, so a new leader has nothing to recover.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{AllocId, Allocation, GroupName, Index, JobKey, Phase};
use scheduler::Sign;

use super::State;

/// How many of those that it waits for an instance's explanation names.
const NAMED: usize = 3;

type GroupKey = (JobKey, GroupName);

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Queues {
    groups: OrdMap<GroupKey, Queue>,
    /// The groups in which [`State::next_in`] finds a turn to give.
    ready: OrdSet<GroupKey>,
    /// They were replaced during their turns, which pass to their successors.
    replaced: OrdSet<AllocId>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Queue {
    /// Those that are unavailable anyway come first, as their restarts cost the group nothing. The
    /// rest go by their last turns, so that none is passed over for ever.
    waiting: OrdSet<(Standing, Index, AllocId)>,
    away: OrdSet<AllocId>,
    /// Those that failed during their turns and have no successor yet, by their job's version.
    fallen: OrdSet<(Index, AllocId)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Away,
    Serving,
}

/// Why an instance does not count as available, in words for people.
pub(super) fn absence(alloc: &Allocation) -> Option<&'static str> {
    if !alloc.holds_resources() || alloc.next.is_some() {
        None
    } else if alloc.stop.is_some() {
        (!alloc.silent).then_some("is being stopped")
    } else if alloc.silent {
        Some("is on a node that is down")
    } else if alloc.holds_turn() {
        Some("has its turn, and is not yet healthy again")
    } else if alloc.status.phase == Phase::Pending {
        Some("is not running")
    } else {
        (alloc.probation.is_some() && alloc.verdict().is_none()).then_some("is not yet healthy")
    }
}

fn group_key(alloc: &Allocation) -> GroupKey {
    (alloc.slot.job.clone(), alloc.slot.group.clone())
}

impl State {
    pub(super) fn count_in_turns(&mut self, alloc: &Allocation, sign: Sign) {
        let is_away = absence(alloc).is_some();
        if !(is_away || alloc.holds_turn() || alloc.awaits_turn()) {
            return;
        }
        let key = group_key(alloc);
        let queue = self.turns.groups.entry(key.clone()).or_default();
        if is_away {
            sign.apply(&mut queue.away, alloc.id);
        }
        if alloc.awaits_turn() && alloc.next.is_none() {
            let standing = if is_away { Standing::Away } else { Standing::Serving };
            sign.apply(&mut queue.waiting, (standing, alloc.status.turns.ended, alloc.id));
        }
        if alloc.holds_turn() && alloc.next.is_some() {
            sign.apply(&mut self.turns.replaced, alloc.id);
        } else if alloc.holds_turn() && !alloc.holds_resources() && alloc.stop.is_none() {
            sign.apply(&mut queue.fallen, (alloc.job_index, alloc.id));
        }
        if queue.waiting.is_empty() && queue.away.is_empty() && queue.fallen.is_empty() {
            self.turns.groups.remove(&key);
        }
        let sign = Sign::plus_if(self.next_in(&key).is_some());
        sign.apply(&mut self.turns.ready, key);
    }

    /// The instance that may have a turn now, if any may.
    fn next_in(&self, key: &GroupKey) -> Option<&Arc<Allocation>> {
        let queue = self.turns.groups.get(key)?;
        let &(standing, _, id) = queue.waiting.get_min()?;
        let alloc = self.allocations.get(&id)?;
        let unavailable = queue.away.len() + queue.fallen_beside(alloc).count();
        (standing == Standing::Away || unavailable < self.turns_at_once(alloc)).then_some(alloc)
    }

    fn turns_at_once(&self, alloc: &Allocation) -> usize {
        self.group_of(alloc).map_or(1, |group| group.turns_at_once())
    }

    /// Of every group, the instances that have an [`absence`].
    pub(super) fn away(&self) -> impl Iterator<Item = AllocId> {
        self.turns.groups.values().flat_map(|queue| &queue.away).copied()
    }

    pub(crate) fn next_to_get_turn(&self) -> Option<&Arc<Allocation>> {
        self.next_in(self.turns.ready.get_min()?)
    }

    pub(crate) fn next_to_pass_turn_on(&self) -> Option<&Arc<Allocation>> {
        self.allocations.get(self.turns.replaced.get_min()?)
    }

    /// What an allocation has to do with turns, in words for people.
    pub fn turn_wait(&self, alloc: &Allocation) -> Option<String> {
        if alloc.holds_turn() && alloc.is_wanted() {
            return Some("it has a turn to restart for a template, until it is healthy".to_owned());
        }
        let queue = self.turns.groups.get(&group_key(alloc)).filter(|_| alloc.awaits_turn())?;
        let away = queue.away.iter().filter_map(|id| {
            Some(format!("allocation {} {}", id.short(), absence(self.allocations.get(id)?)?))
        });
        let fallen = queue.fallen_beside(alloc).map(|id| {
            format!("allocation {} failed during its turn, and is not yet replaced", id.short())
        });
        Some(format!(
            "a template or a token has changed, and its restart waits for a turn (max_parallel is {}): {}",
            self.turns_at_once(alloc),
            Vec::from_iter(fallen.chain(away).take(NAMED)).join("; ")
        ))
    }
}

impl Queue {
    /// One that is never replaced holds up only its own version, so that a new one frees the group.
    fn fallen_beside(&self, alloc: &Allocation) -> impl Iterator<Item = AllocId> {
        let version = (alloc.job_index, AllocId::MIN)..=(alloc.job_index, AllocId::MAX);
        self.fallen.range(version).map(|(_, id)| *id)
    }
}
