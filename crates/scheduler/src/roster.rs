//! The allocations of one job, by the seat that each fills.

use std::collections::BTreeSet;
use std::slice;
use std::sync::Arc;

use imbl::OrdMap;
use model::{AllocId, Allocation, GroupName, JobKey, JobKind, NodeId, Slot, Stop, StopReason};

use crate::{Counts, Swap, Tallies};

/// A place in a job that at most one wanted allocation fills: the latest that was put there,
/// unless that gave way to one which came back. Others may [stand by](Allocation::is_standing_by).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub group: GroupName,
    pub position: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// Beside the instance with this index, whose seat it takes when it is promoted.
    Canary(u32),
    /// One of a group's `count`.
    Instance(u32),
    /// For a job that runs on every node.
    Node(NodeId),
}

impl Seat {
    /// `kind` is that of the version that the allocation runs.
    pub fn of(alloc: &Allocation, kind: JobKind) -> Self {
        let position = if kind.runs_on_every_node() {
            Position::Node(alloc.node)
        } else if alloc.is_canary() {
            Position::Canary(alloc.slot.index)
        } else {
            Position::Instance(alloc.slot.index)
        };
        Self { group: alloc.slot.group.clone(), position }
    }

    pub fn slot(&self, job: &JobKey) -> Slot {
        let index = match self.position {
            Position::Instance(index) | Position::Canary(index) => index,
            Position::Node(_) => 0,
        };
        Slot { job: job.clone(), group: self.group.clone(), index }
    }
}

/// Whether the allocation has been neither stopped nor replaced. It may have ended.
pub fn is_seated(alloc: &Allocation) -> bool {
    alloc.stop.is_none() && alloc.next.is_none()
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Roster {
    seats: OrdMap<Seat, Occupants>,
    /// How many wanted allocations each group has on each node.
    pub(crate) wanted: Counts<(NodeId, GroupName)>,
    pub tallies: Tallies,
}

/// All the allocations of a seat, oldest first. Most seats have one, which then takes no list.
#[derive(Debug, Clone, PartialEq)]
enum Occupants {
    One(Arc<Allocation>),
    Many(Arc<[Arc<Allocation>]>),
}

impl Occupants {
    fn all(&self) -> &[Arc<Allocation>] {
        match self {
            Self::One(alloc) => slice::from_ref(alloc),
            Self::Many(allocs) => allocs,
        }
    }
}

impl Roster {
    pub fn latest(&self, seat: &Seat) -> Option<&Arc<Allocation>> {
        let gave_way = |stop: Stop| stop.reason == StopReason::OriginalKept;
        self.of_seat(seat).rfind(|alloc| !alloc.stop.is_some_and(gave_way))
    }

    /// Oldest first.
    pub fn of_seat<'a>(&'a self, seat: &Seat) -> slice::Iter<'a, Arc<Allocation>> {
        self.seats.get(seat).map_or(&[][..], Occupants::all).iter()
    }

    /// The group's allocations in seats that are bound to nodes.
    pub(crate) fn on_nodes<'a>(
        &'a self,
        group: &GroupName,
    ) -> impl Iterator<Item = &'a Arc<Allocation>> + use<'a> {
        let on = |node| Seat { group: group.clone(), position: Position::Node(node) };
        self.seats.range(on(NodeId::MIN)..=on(NodeId::MAX)).flat_map(|(_, it)| it.all())
    }

    /// The nodes on which allocations of the seat's slot hold room that its next one can have.
    pub fn homes(&self, seat: &Seat) -> BTreeSet<NodeId> {
        // Those of a purged job that ran on every node are in the first slot too.
        let purged = (seat.position == Position::Instance(0)).then(|| self.on_nodes(&seat.group));
        let all = self.of_seat(seat).chain(purged.into_iter().flatten());
        all.filter(|alloc| alloc.holds_resources()).map(|alloc| alloc.node).collect()
    }

    /// By seat, and within a seat oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&Seat, &Arc<Allocation>)> {
        self.seats.iter().flat_map(|(seat, it)| it.all().iter().map(move |alloc| (seat, alloc)))
    }

    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn has_wanted(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Of any group.
    pub(crate) fn wanted_on(&self, node: NodeId) -> u32 {
        let onward = self.wanted.starting_at((node, "".into()));
        onward.take_while(|((home, _), _)| *home == node).map(|(_, count)| count).sum()
    }

    /// Each allocation comes with its seat.
    pub fn swap(&mut self, swap: Swap<(&Seat, &Arc<Allocation>)>) {
        self.tallies.count(swap);
        let wanted = swap.moves(|(seat, it)| it.is_wanted().then_some((it.node, &seat.group)));
        for ((node, group), sign) in wanted {
            self.wanted.count((node, group.clone()), sign);
        }
        if let Some((seat, old)) = swap.old
            && swap.new.is_none_or(|(new_seat, _)| new_seat != seat)
        {
            self.reseat(seat, old.id, None);
        }
        if let Some((seat, new)) = swap.new {
            self.reseat(seat, new.id, Some(new));
        }
    }

    /// Puts `alloc` in place of whatever the seat has under `id`.
    fn reseat(&mut self, seat: &Seat, id: AllocId, alloc: Option<&Arc<Allocation>>) {
        let others = self.of_seat(seat).filter(|other| other.id != id);
        let mut all = Vec::from_iter(others.chain(alloc).cloned());
        all.sort_by_key(|alloc| (alloc.seated_at(), alloc.id));
        match <[_; 1]>::try_from(all) {
            Ok([one]) => self.seats.insert(seat.clone(), Occupants::One(one)),
            Err(none) if none.is_empty() => self.seats.remove(seat),
            Err(many) => self.seats.insert(seat.clone(), Occupants::Many(many.into())),
        };
    }
}
