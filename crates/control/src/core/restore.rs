//! Lifts what a restore holds back, as nodes report or are written off.

use model::{ClusterId, NodeId, VolumeKey};

use super::Core;
use crate::stored::{Key, Record, Unheard};

impl Core {
    /// Whether a node that registers has obeyed orders that the state cannot know of: another
    /// cluster's, or those given to a node that joined after the snapshot was made.
    pub(super) fn has_hidden_past(&self, node: NodeId, cluster: Option<ClusterId>) -> bool {
        let state = self.state();
        let is_forgotten = state.restored_at.is_some() && state.node(node).is_none();
        state.foreign(node).is_some() || (is_forgotten && cluster.is_some())
    }

    /// It shares a batch with the node's record, which must just have been written.
    pub(super) fn await_report(&mut self, node: NodeId) {
        self.journal.continue_step(self.now.wall).put(Record::Unheard(Unheard { node }));
    }

    /// The state now says all that the node holds.
    pub(super) fn account_for(&mut self, node: NodeId) {
        if !self.state().is_unheard(node) {
            return;
        }
        self.step(1).delete(&Key::Unheard(node));
        let state = self.state().clone();
        self.agenda.node_changed(&state, node);
        self.node_status_changed(node);
        if state.fleet().unheard.is_empty() {
            state.volumes(..).for_each(|volume| self.docket.look_at(&volume.spec.key));
        }
    }

    /// Tells nodes anew of the grants that were in doubt when they last heard.
    pub(super) fn review_doubts(&mut self, volume: &VolumeKey) {
        let state = self.journal.state();
        if state.restored_at.is_some() {
            for claim in state.volume_claims(volume) {
                if claim.is_granted && self.sessions.is_withheld(claim) {
                    self.sessions.claim_changed(claim);
                }
            }
        }
    }
}
