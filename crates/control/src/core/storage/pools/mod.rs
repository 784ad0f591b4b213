//! Storage pools: the rounds that measure them, and the operations that draw on them.
//!
//! A provider's record says what its last round found, less what it has made since. The rest of
//! what may be gone is the sum of its pending operations' charges. A round measures only while no
//! such operation is under way, so the two never count the same bytes, unless one is overdue.

mod accounts;
mod import;
mod instances;
mod plans;
mod profiles;
mod reservations;
mod round;
mod rounds;
mod watches;

use std::collections::BTreeSet;
use std::sync::Arc;

use model::{Feature, NodeId, PoolVersion, Provider, ProviderKey};

pub(super) use self::accounts::charge_at;
pub(super) use self::watches::Watches;
use crate::State;
use crate::core::Core;
use crate::stored::{Key, Record};

impl Core {
    /// Each of the node's providers that works is measured afresh, and the others no longer.
    pub(in crate::core) fn review_providers(&mut self, node: NodeId) {
        let state = self.state();
        let plugins = state.node(node).into_iter().flat_map(|node| node.plugins.keys());
        let recorded = state.pools().providers_on(node).map(|provider| &provider.key.plugin);
        for plugin in plugins.chain(recorded).cloned().collect::<BTreeSet<_>>() {
            self.review_provider(&ProviderKey { node, plugin });
        }
    }

    pub(super) fn review_provider(&mut self, key: &ProviderKey) {
        // Its answers may be those of a plugin, or through an agent, that has since been replaced.
        self.abandon_round(key);
        let state = self.state();
        let can_tell = state.provider_facts(key).ok().map(|(controller, _)| {
            controller.has(Feature::GetCapacity) || controller.has(Feature::ListVolumes)
        });
        let is_gone = state.node(key.node).is_none_or(|it| !it.plugins.contains_key(&key.plugin));
        if can_tell == Some(true) {
            return self.docket.watches.start(key);
        }
        self.docket.watches.stop(key).for_each(|lane| self.docket.add(lane));
        if can_tell == Some(false) || is_gone {
            self.retire_provider(key);
        }
    }

    /// What a snapshot says is free may have been taken since, so only a new round may offer it.
    pub(in crate::core) fn forget_measurements(&mut self, node: NodeId) {
        for provider in self.state().clone().pools().providers_on(node) {
            self.retire_provider(&provider.key);
        }
    }

    /// A node is removed only after these.
    pub(in crate::core) fn remove_providers(&mut self, node: NodeId) {
        for provider in self.state().clone().pools().providers_on(node) {
            self.step(1).delete(&Key::Provider(provider.key.clone()));
        }
    }

    /// Only its reservations are worth keeping.
    fn retire_provider(&mut self, key: &ProviderKey) {
        match self.state().pools().provider(key) {
            Some(provider) if provider.reservations.is_empty() => {
                self.step(1).delete(&Key::Provider(key.clone()));
            }
            _ => self.revise_provider(key, |provider| {
                (provider.pools, provider.listing) = Default::default();
            }),
        }
    }

    /// Like [`Self::edit_provider`], and what was planned before a change must be planned again.
    fn revise_provider(&mut self, key: &ProviderKey, edit: impl FnOnce(&mut Provider)) {
        if let Some(provider) = edited(self.state(), key, edit) {
            let version = self.new_version();
            self.put_provider(Provider { version, ..provider });
        }
    }

    /// Writes only if the provider has a record, and that changes.
    fn edit_provider(&mut self, key: &ProviderKey, edit: impl FnOnce(&mut Provider)) {
        if let Some(provider) = edited(self.state(), key, edit) {
            self.put_provider(provider);
        }
    }

    fn put_provider(&mut self, provider: Provider) {
        self.agenda.room_on(provider.key.node);
        self.docket.watches.room_changed(&provider.key);
        self.step(1).put_provider(provider);
    }

    fn new_version(&mut self) -> PoolVersion {
        PoolVersion::from_u128(self.new_id())
    }
}

impl crate::journal::Step<'_> {
    fn put_provider(&mut self, provider: Provider) {
        let old = self.state().pools().provider(&provider.key).map(|old| old.stamps);
        let stamps = self.stamps(old);
        self.put(Record::Provider(Arc::new(Provider { stamps, ..provider })));
    }
}

fn edited(state: &State, key: &ProviderKey, edit: impl FnOnce(&mut Provider)) -> Option<Provider> {
    let old = state.pools().provider(key)?;
    let mut provider = Provider::clone(old);
    edit(&mut provider);
    (provider != **old).then_some(provider)
}
