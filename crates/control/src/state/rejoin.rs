//! What there is to settle on a node, and what an operator has said of it.

use std::collections::BTreeMap;

use model::{AllocId, Fate, Foreign, NodeId, Rejoin};

use super::State;

impl State {
    /// `None` unless the node, when last heard, belonged to another cluster.
    pub fn foreign(&self, node: NodeId) -> Option<&Foreign> {
        self.rejoins.get(&node)?.foreign.as_ref()
    }

    /// The node's allocations that the server does not know, each with any order about it.
    pub fn unknown_work(&self, node: NodeId) -> BTreeMap<AllocId, Option<Fate>> {
        let ids: Vec<_> = match self.foreign(node) {
            Some(foreign) => foreign.work.iter().collect(),
            None => self.node(node).into_iter().flat_map(|node| node.strays.keys()).collect(),
        };
        let fate = |id| self.rejoins.get(&node)?.fates.get(id).copied();
        let unknown = ids.into_iter().filter(|id| !self.is_counted_on(node, **id));
        unknown.map(|id| (*id, fate(id))).collect()
    }

    /// The strays that the node is to stop.
    pub(crate) fn unwanted(&self, node: NodeId) -> Vec<AllocId> {
        let fates = self.rejoins.get(&node).into_iter().flat_map(|rejoin| &rejoin.fates);
        fates.filter(|(_, fate)| **fate == Fate::Stop).map(|(id, _)| *id).collect()
    }

    pub(crate) fn is_counted_on(&self, node: NodeId, alloc: AllocId) -> bool {
        self.allocation(alloc).is_some_and(|alloc| alloc.node == node && alloc.holds_resources())
    }

    /// A copy to change, which is blank if none is stored.
    pub(crate) fn rejoin(&self, node: NodeId) -> Rejoin {
        let blank = || Rejoin { node, foreign: None, fates: BTreeMap::new() };
        self.rejoins.get(&node).map_or_else(blank, |rejoin| Rejoin::clone(rejoin))
    }
}
