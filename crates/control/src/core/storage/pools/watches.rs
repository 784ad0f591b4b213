//! What this leader remembers of each working provider's rounds. None is stored.

use std::collections::{BTreeMap, BTreeSet};

use model::{ErrandId, ProviderKey, Uptime};

use super::round::{Question, Round};
use crate::core::storage::Lane;
use crate::core::timers::Timers;

#[derive(Default)]
pub(in crate::core::storage) struct Watches {
    all: BTreeMap<ProviderKey, Watch>,
    /// Those that have to be looked at now.
    due: BTreeSet<ProviderKey>,
    timers: Timers<ProviderKey, Uptime>,
    /// Whose round each unanswered errand is of.
    pub(super) errands: BTreeMap<ErrandId, ProviderKey>,
}

#[derive(Default)]
pub(super) struct Watch {
    pub running: Option<Round>,
    /// A round begins as soon as the operations in flight let it, and no new one begins before.
    pub is_queued: bool,
    pub periodic_at: Option<Uptime>,
    /// The first change of capacity that no round has begun since.
    pub changed_at: Option<Uptime>,
    /// What the last rounds have no good answer to, and when that is asked again.
    pub unanswered: BTreeSet<Question>,
    pub retry_at: Option<Uptime>,
    pub failed_rounds: u32,
    /// When sizes that the plugin has refused are offered again, and how often they have been.
    pub forgive_at: Option<Uptime>,
    pub times_forgiven: u32,
    /// Operations that wait for the round's end.
    pub held: BTreeSet<Lane>,
    /// Those that the last round held, until they have had their turn.
    pub released: BTreeSet<Lane>,
    /// Volumes that wait for room to grow, and whether there may be more since they looked.
    pub cramped: BTreeSet<Lane>,
    pub has_new_room: bool,
}

impl Watches {
    pub fn has_work(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn next_timer(&self) -> Option<Uptime> {
        self.timers.next()
    }

    /// Something that its next round may wait for has changed.
    pub fn look_at(&mut self, key: &ProviderKey) {
        self.edit(key, |_| ());
    }

    pub fn room_changed(&mut self, key: &ProviderKey) {
        self.edit(key, |watch| watch.has_new_room = true);
    }

    pub fn capacity_changed(&mut self, key: &ProviderKey, now: Uptime) {
        self.edit(key, |watch| watch.changed_at = watch.changed_at.or(Some(now)));
    }

    /// One that is already queued serves. One that is running began too early to.
    pub(super) fn queue_round(&mut self, key: &ProviderKey) {
        self.edit(key, |watch| watch.is_queued = true);
    }

    pub(super) fn has_round(&self, key: &ProviderKey) -> bool {
        self.all.get(key).is_some_and(|watch| watch.is_queued || watch.running.is_some())
    }

    pub(super) fn start(&mut self, key: &ProviderKey) {
        self.all.entry(key.clone()).or_default();
        self.queue_round(key);
    }

    /// Returns the lanes that waited on it.
    pub(super) fn stop(&mut self, key: &ProviderKey) -> impl Iterator<Item = Lane> + use<> {
        self.set_timer(key, None);
        let Watch { held, cramped, .. } = self.all.remove(key).unwrap_or_default();
        held.into_iter().chain(cramped)
    }

    pub(super) fn keys(&self) -> Vec<ProviderKey> {
        self.all.keys().cloned().collect()
    }

    pub(super) fn get(&mut self, key: &ProviderKey) -> Option<&mut Watch> {
        self.all.get_mut(key)
    }

    /// Does nothing for a provider that is not watched.
    pub(super) fn edit(&mut self, key: &ProviderKey, edit: impl FnOnce(&mut Watch)) {
        if let Some(watch) = self.all.get_mut(key) {
            edit(watch);
            self.due.insert(key.clone());
        }
    }

    pub(super) fn set_timer(&mut self, key: &ProviderKey, due: Option<Uptime>) {
        self.timers.set(key, due.filter(|_| self.all.contains_key(key)));
    }

    pub(super) fn take_due(&mut self, now: Uptime, limit: usize) -> Vec<ProviderKey> {
        while let Some((_, key)) = self.timers.pop_due(now) {
            self.due.insert(key);
        }
        std::iter::from_fn(|| self.due.pop_first()).take(limit).collect()
    }
}
