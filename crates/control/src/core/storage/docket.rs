//! Which volumes have yet to be tended, and how each pending operation has fared. None is stored.

use std::collections::{BTreeMap, BTreeSet};

use model::controller::Fault;
use model::{ErrandId, NodeId, Operation, OperationId, PluginId, Topology, Uptime, VolumeKey};

use super::pools::Watches;

/// What runs one operation at a time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Volume(VolumeKey),
    /// An operation on no volume.
    Alone(OperationId),
}

impl Lane {
    pub fn of(operation: &Operation) -> Self {
        operation.volume.clone().map_or(Self::Alone(operation.id), Self::Volume)
    }
}

#[derive(Default)]
pub(in crate::core) struct Docket {
    due: BTreeSet<Lane>,
    /// The lanes that have anything unfinished, by their plugins.
    open: BTreeMap<PluginId, BTreeSet<Lane>>,
    plugins: BTreeMap<Lane, PluginId>,
    timers: BTreeSet<(Uptime, Lane)>,
    tries: BTreeMap<OperationId, Tries>,
    /// What each unanswered errand is for.
    errands: BTreeMap<ErrandId, OperationId>,
    pub(super) watches: Watches,
}

/// What this leader knows of a pending operation. The defaults assume the worst.
#[derive(Default)]
pub(super) struct Tries {
    /// The one that is unanswered, and its node.
    pub errand: Option<(ErrandId, NodeId)>,
    /// No earlier call is in doubt, so the errand's answer tells the whole story.
    pub is_fresh: bool,
    /// For an attach: no earlier call could have attached the volume, either.
    pub was_detached: bool,
    pub last_fault: Option<Fault>,
    pub failures: u32,
    /// How many calls the plugin has begun and has botched, or not finished in time.
    pub attempts: u32,
    /// Whatever its last call did, that call is over.
    pub is_at_rest: bool,
    pub not_before: Uptime,
    /// When this leader first made the call that may have happened.
    pub begun_at: Option<Uptime>,
    /// While the controller's node is down: when no call can still be under way there.
    pub lapses_at: Option<Uptime>,
    /// The monoliths that would not create the volume, or do not have it.
    pub refusers: BTreeSet<NodeId>,
    /// The places from which a snapshot has been deleted.
    pub swept: BTreeSet<Topology>,
}

impl Docket {
    pub fn has_work(&self) -> bool {
        !self.due.is_empty() || self.watches.has_work()
    }

    pub fn next_timer(&self) -> Option<Uptime> {
        self.timers.first().map(|(due, _)| *due).into_iter().chain(self.watches.next_timer()).min()
    }

    pub fn look_at(&mut self, volume: &VolumeKey) {
        self.add(Lane::Volume(volume.clone()));
    }

    pub fn look_at_plugin(&mut self, plugin: &PluginId) {
        self.due.extend(self.open.get(plugin).into_iter().flatten().cloned());
    }

    pub fn look_at_all(&mut self) {
        self.due.extend(self.plugins.keys().cloned());
    }

    /// An agent that has restarted makes the call again, so its answer is only of the second call.
    pub fn sent_again(&mut self, errand: ErrandId) {
        if let Some(tries) = self.errands.get(&errand).and_then(|id| self.tries.get_mut(id)) {
            tries.is_fresh = false;
        }
    }

    pub(super) fn add(&mut self, lane: Lane) {
        self.due.insert(lane);
    }

    pub(super) fn is_due(&self, lane: &Lane) -> bool {
        self.due.contains(lane)
    }

    pub(super) fn set_timer(&mut self, due: Uptime, lane: Lane) {
        self.timers.insert((due, lane));
    }

    pub(super) fn wake(&mut self, now: Uptime) {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            self.due.extend(self.timers.pop_first().map(|(_, lane)| lane));
        }
    }

    pub(super) fn take_next(&mut self) -> Option<Lane> {
        self.due.pop_first()
    }

    /// `waits_on` is the lane's plugin, unless nothing of it is unfinished.
    pub(super) fn put_back(&mut self, lane: &Lane, waits_on: Option<PluginId>) {
        if let Some(old) = self.plugins.remove(lane)
            && let Some(lanes) = self.open.get_mut(&old)
            && lanes.remove(lane)
            && lanes.is_empty()
        {
            self.open.remove(&old);
        }
        if let Some(plugin) = waits_on {
            self.open.entry(plugin.clone()).or_default().insert(lane.clone());
            self.plugins.insert(lane.clone(), plugin);
        }
    }

    pub(super) fn tries(&mut self, id: OperationId) -> &mut Tries {
        self.tries.entry(id).or_default()
    }

    /// Cuts short the pause before the operation's next try.
    pub(super) fn hurry(&mut self, operation: &Operation) {
        self.tries(operation.id).not_before = Uptime::default();
        self.add(Lane::of(operation));
    }

    pub(super) fn await_errand(&mut self, id: OperationId, errand: ErrandId, node: NodeId) {
        self.tries(id).errand = Some((errand, node));
        self.errands.insert(errand, id);
    }

    pub(super) fn purpose_of(&self, errand: ErrandId) -> Option<OperationId> {
        self.errands.get(&errand).copied()
    }

    pub(super) fn take_errand(&mut self, id: OperationId) -> Option<(ErrandId, NodeId)> {
        let (errand, node) = self.tries.get_mut(&id)?.errand.take()?;
        self.errands.remove(&errand);
        Some((errand, node))
    }

    pub(super) fn forget(&mut self, id: OperationId) {
        self.tries.remove(&id);
    }
}
