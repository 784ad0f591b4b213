//! Takes in what nodes say of their plugins, claims and errands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::protocol::StorageNews;
use model::{
    Claim, ClaimPhase, ClaimStatus, Node, NodeId, NodePlugin, PluginId, PluginInstance, ProviderKey,
};

use crate::core::Core;
use crate::core::sessions::Topic;
use crate::limits;
use crate::state::UNPROBED;
use crate::stored::Record;

impl Core {
    pub(in crate::core) fn record_storage(&mut self, node: NodeId, report: u64, news: StorageNews) {
        if let Some(plugins) = news.plugins
            && self.sessions.is_newest(node, Topic::Plugins, report)
        {
            self.record_plugins(node, plugins);
        }
        for (id, status) in news.claims {
            let claim = self.state().claim(&id).filter(|claim| claim.node == node).cloned();
            let Some(claim) = claim else { continue };
            if status.phase == ClaimPhase::Released {
                if !self.state().is_held(&claim) {
                    self.drop_claim(&claim);
                }
            } else if self.sessions.is_newest(node, Topic::Claim(id), report) {
                self.record_claim_status(&claim, status);
            }
        }
        for (errand, result) in news.errands {
            self.take_answer(node, errand, result);
        }
    }

    /// Comes before the node's record changes, so that no crash loses a detach that is owed.
    pub(in crate::core) fn strays_changing(&mut self, old: &Node, new: &Node) {
        let [before, after] = [old, new].map(|node| self.state().held_by_strays(node));
        before.difference(&after).for_each(|key| self.detach_unrecorded(key, new.info.id));
        before.union(&after).for_each(|key| self.volume_changed(key));
        // A stray also bars a pool volume of the same id from being made, on any node.
        let grants = old.strays.values().chain(new.strays.values());
        for (_, key) in grants.flat_map(|grant| grant.claims()) {
            if self.state().volume(key).is_none() {
                self.agenda.volume_changed(key, None);
            }
        }
    }

    fn record_claim_status(&mut self, claim: &Claim, status: ClaimStatus) {
        let status = ClaimStatus { trouble: status.trouble.map(limits::fit_message), ..status };
        if status != claim.status {
            self.put_claim(Claim { status, ..claim.clone() });
            self.docket.look_at(&claim.volume);
        }
    }

    fn record_plugins(&mut self, id: NodeId, mut plugins: BTreeMap<PluginId, NodePlugin>) {
        let Some(node) = self.state().node(id).cloned() else { return };
        for (id, plugin) in &mut plugins {
            let old = node.plugins.get(id);
            complete(&mut plugin.node, old.and_then(|old| old.node.as_ref()));
            complete(&mut plugin.controller, old.and_then(|old| old.controller.as_ref()));
        }
        limits::fit_plugins(&mut plugins);
        let ids = plugins.keys().chain(node.plugins.keys());
        let changed = ids.filter(|id| plugins.get(*id) != node.plugins.get(*id));
        let changed: BTreeSet<_> = changed.cloned().collect();
        if changed.is_empty() {
            return;
        }
        let mut step = self.step(1);
        let stamps = step.modified(node.stamps);
        step.put(Record::Node(Arc::new(Node { plugins, stamps, ..Node::clone(&node) })));
        self.agenda.room_on(id);
        for plugin in &changed {
            self.review_provider(&ProviderKey { node: id, plugin: plugin.clone() });
        }
        let state = self.journal.state();
        for plugin in &changed {
            self.docket.look_at_plugin(plugin);
            let controller = state.plugin(plugin).and_then(|plugin| plugin.controller_on(id));
            if controller.is_some_and(|controller| controller.is_healthy()) {
                state.pending_at(plugin).for_each(|operation| self.docket.hurry(operation));
            }
        }
    }
}

/// An agent that has just started knows nothing of a plugin yet, which is no reason to forget it.
fn complete(instance: &mut Option<PluginInstance>, old: Option<&PluginInstance>) {
    let Some(instance) = instance else { return };
    instance.trouble = instance.trouble.take().map(limits::fit_message);
    if instance.facts.is_none() {
        instance.facts = old.and_then(|old| old.facts.clone());
        instance.trouble.get_or_insert_with(|| UNPROBED.into());
    }
}
