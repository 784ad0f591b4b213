//! Changes the set of storage profiles.

use std::sync::Arc;

use model::{PluginId, Profile, ProfileName, Profiles};

use crate::core::Core;
use crate::stored::Record;
use crate::{Rejection, admit};

impl Core {
    /// The set is written last, and in one record. A crash before that leaves the old one in force,
    /// and the next leader's rounds give back whatever pools it has lost.
    pub(in crate::core) fn apply_profiles(&mut self, set: Vec<Profile>) -> Result<(), Rejection> {
        let state = self.state().clone();
        let (old, new) = (&*state.pools().profiles, admit::profile::check_set(&state, set)?);
        if state.has_applied_profiles() {
            if *old == new {
                return Ok(());
            }
            for profile in old.values().filter(|profile| !new.contains_key(&profile.name)) {
                self.step(1).put(Record::Meaning(profile.clone()));
            }
        }
        for provider in state.pools().providers(..) {
            let stays = |name: &ProfileName| carries_over(old, &new, name, &provider.key.plugin);
            self.revise_provider(&provider.key, |it| it.pools.retain(|name, _| stays(name)));
        }
        for key in self.docket.watches.keys() {
            let mut names = old.keys().chain(new.keys());
            if !names.all(|name| carries_over(old, &new, name, &key.plugin)) {
                self.docket.watches.queue_round(&key);
            }
        }
        self.step(1).put(Record::Profiles(Arc::new(new)));
        // The reasons of waiting jobs name the profiles that exist.
        state.nodes(..).for_each(|node| self.agenda.room_on(node.info.id));
        Ok(())
    }

    /// A volume is about to be made or imported under the profile.
    pub(super) fn fix_meaning(&mut self, profile: &Arc<Profile>) {
        if self.state().meaning_of(&profile.name).is_none() {
            self.step(1).put(Record::Meaning(profile.clone()));
        }
    }
}

/// Whether the name is to the plugin what it was. Only the built-in profile can change its meaning.
fn carries_over(old: &Profiles, new: &Profiles, name: &ProfileName, plugin: &PluginId) -> bool {
    match [old, new].map(|set| set.get(name).filter(|profile| profile.selector.selects(plugin))) {
        [Some(old), Some(new)] => old.difference(new).is_none(),
        [old, new] => old.is_none() && new.is_none(),
    }
}
