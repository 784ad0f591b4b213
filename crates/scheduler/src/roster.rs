//! The allocations of one job, by the seat that each fills.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use model::{Allocation, GroupName, Index, JobKey, JobKind, NodeId, Slot, Stop, StopReason};

use crate::{Counts, Sign, Tallies};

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

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Roster {
    members: OrdMap<(Seat, Index), Arc<Allocation>>,
    /// Wanted allocations.
    pub(crate) by_node: Counts<NodeId>,
    pub(crate) by_group_and_node: Counts<(GroupName, NodeId)>,
    pub tallies: Tallies,
}

impl Roster {
    pub fn latest(&self, seat: &Seat) -> Option<&Arc<Allocation>> {
        let gave_way = |stop: Stop| stop.reason == StopReason::OriginalKept;
        self.of_seat(seat).rfind(|alloc| !alloc.stop.is_some_and(gave_way))
    }

    /// Oldest first.
    pub fn of_seat<'a>(
        &'a self,
        seat: &Seat,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Allocation>> + use<'a> {
        let seat = (seat.clone(), Index(0))..=(seat.clone(), Index(u64::MAX));
        self.members.range(seat).map(|(_, alloc)| alloc)
    }

    /// The nodes on which allocations of the seat's slot hold room that its next one can have.
    pub fn homes(&self, seat: &Seat) -> BTreeSet<NodeId> {
        let at = |position, index| (Seat { group: seat.group.clone(), position }, Index(index));
        let between = |first, last| self.members.range(at(first, 0)..=at(last, u64::MAX));
        // Those of a purged job that ran on every node are in the first slot too.
        let on_every_node = (seat.position == Position::Instance(0))
            .then(|| between(Position::Node(NodeId::MIN), Position::Node(NodeId::MAX)));
        let all = between(seat.position, seat.position).chain(on_every_node.into_iter().flatten());
        all.filter(|(_, alloc)| alloc.holds_resources()).map(|(_, alloc)| alloc.node).collect()
    }

    /// By seat, and within a seat oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&Seat, &Arc<Allocation>)> {
        self.members.iter().map(|((seat, _), alloc)| (seat, alloc))
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn has_wanted(&self) -> bool {
        !self.by_node.is_empty()
    }

    pub fn count(&mut self, alloc: &Arc<Allocation>, kind: JobKind, sign: Sign) {
        let key = (Seat::of(alloc, kind), alloc.seated_at());
        self.tallies.count(alloc, &key.0, sign);
        match sign {
            Sign::Plus => self.members.insert(key, alloc.clone()),
            Sign::Minus => self.members.remove(&key),
        };
        if alloc.is_wanted() {
            self.by_node.count(alloc.node, sign);
            self.by_group_and_node.count((alloc.slot.group.clone(), alloc.node), sign);
        }
    }
}
