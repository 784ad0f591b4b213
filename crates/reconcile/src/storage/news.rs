//! What the server has yet to confirm that it has heard of plugins, claims and errands.

use std::collections::BTreeMap;

use model::protocol::StorageNews;
use model::{ClaimId, ClaimPhase, ClaimStatus, NodePlugin, PluginId};

use super::Storage;

/// These keep a report small. An answer can be a whole page of a listing.
const MAX_CLAIMS: usize = 256;
const MAX_ANSWERS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct News {
    plugins: BTreeMap<PluginId, NodePlugin>,
    are_plugins_confirmed: bool,
    pub claims: BTreeMap<ClaimId, ClaimStatus>,
}

impl News {
    /// A new session knows nothing of what the last one was sent.
    pub fn start_over(&mut self) {
        self.are_plugins_confirmed = false;
        self.claims.clear();
    }

    pub fn set_plugins(&mut self, plugins: BTreeMap<PluginId, NodePlugin>) {
        self.are_plugins_confirmed &= self.plugins == plugins;
        self.plugins = plugins;
    }
}

impl Storage {
    pub fn has_news(&self) -> bool {
        !(self.news.are_plugins_confirmed
            && self.news.claims.is_empty()
            && self.errands.answers.is_empty())
    }

    pub fn news(&self) -> StorageNews {
        let claims = self.news.claims.iter().take(MAX_CLAIMS);
        let answers = self.errands.answers.iter().take(MAX_ANSWERS);
        StorageNews {
            plugins: (!self.news.are_plugins_confirmed).then(|| self.news.plugins.clone()),
            claims: claims.map(|(id, status)| (id.clone(), status.clone())).collect(),
            errands: answers.map(|(id, answer)| (*id, answer.clone())).collect(),
        }
    }

    pub fn confirmed(&mut self, heard: StorageNews) {
        self.news.are_plugins_confirmed |= heard.plugins.is_some_and(|it| it == self.news.plugins);
        for (id, _) in heard.errands {
            self.errands.answers.remove(&id);
        }
        for (id, status) in heard.claims {
            if self.news.claims.get(&id) == Some(&status) {
                self.news.claims.remove(&id);
            }
            if status.phase == ClaimPhase::Released {
                self.news.claims.remove(&id);
                self.change(&id, |claim| claim.permit = None);
            }
        }
    }
}
