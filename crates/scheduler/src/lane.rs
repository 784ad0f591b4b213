//! The allocations that take turns on a node: those of one slot and one [lineage].
//!
//! [lineage]: model::Grant::lineage

use std::sync::Arc;

use model::{Allocation, Index, NodeId, Slot};

use crate::{Position, Roster, Seat};

pub(crate) struct Lane<'a> {
    pub lineage: Index,
    /// Those of the slot's instance and of its canary that hold resources.
    holders: Vec<&'a Allocation>,
    /// A job that runs on every node has all of a group's allocations in the first slot.
    on_every_node: Option<(&'a Roster, &'a Slot)>,
}

impl<'a> Lane<'a> {
    pub fn new(roster: &'a Roster, slot: &'a Slot, lineage: Index) -> Self {
        let positions = [Position::Instance(slot.index), Position::Canary(slot.index)];
        let holders = positions.into_iter().flat_map(|at| holders(roster, slot, at, lineage));
        let is_shared = slot.index == 0 && roster.on_nodes(&slot.group).next().is_some();
        let on_every_node = is_shared.then_some((roster, slot));
        Self { lineage, holders: holders.collect(), on_every_node }
    }

    /// If so, it has no holder on any node.
    pub fn is_empty(&self) -> bool {
        self.holders.is_empty() && self.on_every_node.is_none()
    }

    pub fn holders_on(&self, node: NodeId) -> Vec<&'a Allocation> {
        let mut here = Vec::from_iter(self.holders.iter().copied().filter(|it| it.node == node));
        if let Some((roster, slot)) = self.on_every_node {
            here.extend(holders(roster, slot, Position::Node(node), self.lineage));
        }
        here
    }
}

fn holders<'a>(
    roster: &'a Roster,
    slot: &Slot,
    position: Position,
    lineage: Index,
) -> impl Iterator<Item = &'a Allocation> + use<'a> {
    let occupants = roster.of_seat(&Seat { group: slot.group.clone(), position });
    occupants.map(Arc::as_ref).filter(move |it| it.holds_resources() && it.grant.lineage == lineage)
}
