//! Keeps one port from leading to two networks.
//!
//! The server gives no port out twice. But a restored one brings back allocations whose ports went to
//! others that it has forgotten, and those may still be wired here.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use model::{AllocId, NodeInfo, Port};

use crate::alloc::{Alloc, Wanted};

#[derive(Debug, Default)]
pub(super) struct Ports {
    /// Allocations that have a network or are about to, and that the server has not listed. For each,
    /// whether its ports are known.
    strangers: BTreeMap<AllocId, bool>,
    waiters: BTreeSet<AllocId>,
}

impl Ports {
    /// Returns the allocations that may have been waiting for this one.
    pub fn update(&mut self, id: AllocId, alloc: &Alloc) -> BTreeSet<AllocId> {
        let is_unlisted = alloc.known.is_none() || alloc.wanted == Wanted::Unlisted;
        let is_wiring = || !alloc.holds_nothing() && alloc.ports_to_wire().is_some();
        let new = (is_unlisted && (alloc.fixtures.has_network() || is_wiring()))
            .then(|| alloc.grant().is_some());
        let old = match new {
            Some(is_known) => self.strangers.insert(id, is_known),
            None => self.strangers.remove(&id),
        };
        if old == new { BTreeSet::new() } else { take(&mut self.waiters) }
    }

    /// A stranger whose network has, or may have, a port that this allocation has yet to wire.
    pub fn await_holder(
        &mut self,
        id: AllocId,
        allocs: &BTreeMap<AllocId, Alloc>,
        node: &NodeInfo,
    ) -> Option<AllocId> {
        let wanted = allocs.get(&id).filter(|_| !self.strangers.is_empty())?.ports_to_wire()?;
        let is_wanted = |held: &Port| {
            let mut rivals = wanted.iter().filter(|it| it.number == held.number);
            rivals.any(|it| !node.keeps_apart(held.address, it.address))
        };
        let may_clash = |stranger: &Alloc| {
            stranger.grant().is_none_or(|grant| grant.ports.iter().any(is_wanted))
        };
        let mut others = self.strangers.keys().filter(|it| **it != id);
        let holder = *others.find(|it| allocs.get(it).is_some_and(may_clash))?;
        self.waiters.insert(id);
        Some(holder)
    }
}
