//! Which allocations the node holds on lease, and which it has forfeited and must clear away.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use model::{AllocId, Epoch, Lease, Stop, Uptime};

use super::Reconciler;
use crate::alloc::{Alloc, Leave, Wanted};
use crate::{Leases, Term, Wait};

/// So that several requests in a row can be lost, or a leader replaced, at no cost.
const RENEWALS_PER_PERIOD: u32 = 5;

#[derive(Debug, Default)]
pub(super) struct Tenancy {
    /// When this agent did.
    began_at: Uptime,
    /// When the latest request that a server has answered was sent. It serves for all that the
    /// session lists, since the server counts from the last that it heard of the node.
    renewed_at: Option<Uptime>,
    /// The leader that is obeyed, and a time since when no earlier one has renewed anything.
    leader: Option<(Epoch, Uptime)>,
    leased: BTreeMap<AllocId, Lease>,
    /// The shortest period of any lease, on an allocation or on a claim.
    shortest: Option<Duration>,
    has_changed: bool,
    /// Allocations whose work has moved on, and that still hold something here.
    forfeited: BTreeSet<AllocId>,
    /// Those that may have a process, and of which nothing says whose copy it is.
    nameless: BTreeSet<AllocId>,
}

impl Tenancy {
    pub fn new(now: Uptime) -> Self {
        Self { began_at: now, ..Self::default() }
    }

    pub fn follow(&mut self, epoch: Epoch, now: Uptime) {
        self.leader = self.leader.filter(|(known, _)| *known == epoch).or(Some((epoch, now)));
    }

    fn has_outlasted_earlier_leaders(&self, lease: Lease, now: Uptime) -> bool {
        self.leader.is_some_and(|(_, since)| since + lease.until_given_up() <= now)
    }

    /// Only an earlier agent can have renewed their leases, whose periods are lost with their names.
    fn has_outlasted_the_nameless(&self, lease: Lease, now: Uptime) -> bool {
        self.nameless.is_empty() || self.began_at + lease.until_given_up() <= now
    }
}

impl Reconciler {
    pub(super) fn renewed(&mut self, sent_at: Uptime) {
        let tenancy = &mut self.tenancy;
        if tenancy.renewed_at < Some(sent_at) {
            (tenancy.renewed_at, tenancy.has_changed) = (Some(sent_at), true);
            self.wake_those_awaiting_leave();
        }
    }

    fn wake_those_awaiting_leave(&mut self) {
        let waits = |it: &Alloc| it.tasks.values().any(|task| task.wait == Some(Wait::Lease));
        let is_waiting = |id: &&AllocId| self.allocs.get(id).is_some_and(waits);
        self.dirty.extend(self.tenancy.leased.keys().filter(is_waiting));
    }

    pub(super) fn leave_of(&self, id: AllocId, now: Uptime) -> Leave {
        let Some(alloc) = self.allocs.get(&id) else { return Leave::Given };
        if alloc.is_forfeited() {
            return Leave::Forfeited;
        }
        let Some(lease) = alloc.lease() else { return Leave::Given };
        let is_live = |sent_at| now < Term::of(lease, sent_at).stop_at;
        let is_alone = (!alloc.may_have_twin
            || self.tenancy.has_outlasted_earlier_leaders(lease, now))
            && (alloc.is_supervised() || self.tenancy.has_outlasted_the_nameless(lease, now));
        match alloc.wanted {
            Wanted::Assigned if !is_alone => Leave::Awaited,
            Wanted::Assigned if self.tenancy.renewed_at.is_some_and(is_live) => Leave::Given,
            Wanted::Assigned | Wanted::NotHeard => Leave::Awaited,
            Wanted::Unlisted | Wanted::Ended => Leave::Unlisted,
        }
    }

    /// A forfeited allocation that must be gone before this one starts. A plugin may be needed for that.
    pub(super) fn cleanup_ahead_of(&self, id: AllocId) -> Option<AllocId> {
        let ahead = *self.tenancy.forfeited.first()?;
        let alloc = self.allocs.get(&id)?;
        let is_plugin = alloc.known.as_ref()?.work.tasks().iter().any(|it| it.plugin.is_some());
        (!is_plugin && !alloc.is_forfeited()).then_some(ahead)
    }

    pub(super) fn note_tenancy(&mut self, id: AllocId) {
        let alloc = self.allocs.get(&id);
        let is_renewable = |it: &&Alloc| it.wanted == Wanted::Assigned && !it.is_forfeited();
        let lease = alloc.filter(is_renewable).and_then(Alloc::lease);
        let old = match lease {
            Some(lease) => self.tenancy.leased.insert(id, lease),
            None => self.tenancy.leased.remove(&id),
        };
        self.tenancy.has_changed |= old != lease;

        match alloc.map(|alloc| (alloc.wanted, alloc.stop())) {
            Some((Wanted::Assigned, Some(_))) => self.storage.revoke_unlisted(id, false),
            Some((Wanted::Ended, _)) => self.storage.revoke_unlisted(id, true),
            _ => {}
        }
        let is_left = |it: &Alloc| !it.holds_nothing() || self.storage.has_release_ahead(id);
        if alloc.is_some_and(|alloc| alloc.is_forfeited() && is_left(alloc)) {
            self.tenancy.forfeited.insert(id);
        } else if self.tenancy.forfeited.remove(&id) && self.tenancy.forfeited.is_empty() {
            self.plan_everything();
        }
        if self.allocs.get(&id).is_some_and(|it| it.slot().is_none() && !it.holds_nothing()) {
            self.tenancy.nameless.insert(id);
        } else if self.tenancy.nameless.remove(&id) && self.tenancy.nameless.is_empty() {
            self.wake_those_awaiting_leave();
        }
    }

    /// Asks for a renewal if one is due, and returns the deadlines if they have changed.
    pub(super) fn plan_leases(&mut self, now: Uptime) -> Option<Leases> {
        let Self { tenancy, storage, session, .. } = self;
        let has_changed = take(&mut tenancy.has_changed) | take(&mut storage.holds.has_changed);
        if has_changed {
            let leases = tenancy.leased.values().copied().chain(storage.holds.leases());
            tenancy.shortest = leases.map(|lease| lease.period).min();
        }
        session.renew_every(tenancy.shortest.map(|period| period / RENEWALS_PER_PERIOD), now);
        let term =
            |(id, lease): (&AllocId, &Lease)| Some((*id, Term::of(*lease, tenancy.renewed_at?)));
        has_changed.then(|| Leases {
            allocs: tenancy.leased.iter().filter_map(term).collect(),
            volumes: storage.holds.tenures(tenancy.renewed_at),
        })
    }
}

impl Alloc {
    fn lease(&self) -> Option<Lease> {
        self.known.as_ref()?.work.lease()
    }

    fn stop(&self) -> Option<Stop> {
        self.put_off_stop.or(self.record()?.stop)
    }

    fn is_forfeited(&self) -> bool {
        self.stop().is_some_and(Stop::is_forfeit)
    }
}
