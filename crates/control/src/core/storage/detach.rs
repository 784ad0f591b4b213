//! The detaches that no claim's release leads to: an operator's, and those that strays leave owing.

use model::{
    Attachment, AttachmentStage, MountOptions, NodeId, OperationKind, Origin, Usage, VolumeKey,
};

use super::{Lane, conflict, title};
use crate::core::Core;
use crate::{Rejection, Reply};

impl Core {
    pub(in crate::core) fn detach_volume(
        &mut self,
        key: &VolumeKey,
        node: NodeId,
    ) -> Result<Reply, Rejection> {
        self.find_volume(key)?;
        self.state().node(node).ok_or(Rejection::NodeNotFound { node })?;
        let is_ready = self.state().is_ready(node);
        if let Some(user) = self.user_of(key, |home| is_ready && home == node) {
            return Err(Rejection::InUse { what: title(key), user });
        }
        if let Some(wait) = self.detach_wait(key, node) {
            return Err(conflict(key, format!("cannot be detached yet: {wait}")));
        }
        if !is_ready {
            self.evict(node, Some(key));
        }
        self.detach_unrecorded(key, node);
        self.journal.state().pending_operations(key).for_each(|it| self.docket.hurry(it));
        self.tend(&Lane::Volume(key.clone()));
        let attachment = self.state().attachment(key, node);
        let operation = attachment.and_then(|attachment| self.state().operation_on(attachment));
        let operation = operation.filter(|it| matches!(it.kind, OperationKind::Detach { .. }));
        let operation = operation.map(|it| it.id);
        Ok(Reply { volume: Some(key.clone()), operation, ..Reply::default() })
    }

    /// What keeps a detach from beginning now.
    fn detach_wait(&mut self, key: &VolumeKey, node: NodeId) -> Option<String> {
        let state = self.journal.state();
        let stock = state.stock(key)?;
        let Some(attachment) = stock.attachment(node) else {
            if self.is_in_doubt(key) {
                return Some("waiting for its create, validation or delete to end".into());
            }
            // On a down node, a stray's hold must still be able to go.
            let has_stray = state.depot().strays(key).any(|(home, _)| home == node);
            let (plugin, name) = (&stock.volume.spec.plugin, state.name_node(node));
            return (state.needs_attach(stock, node).is_none() && !has_stray)
                .then(|| format!("waiting for plugin {plugin:?} on {name}, and its controller"));
        };
        if let Some(claim) = stock.claims_on(node).next().filter(|_| state.is_ready(node)) {
            return state.claim_wait(claim);
        }
        let attach = state.operation_on(attachment);
        let attach = attach.filter(|_| attachment.stage == AttachmentStage::Attaching)?;
        let (_, controller) = self.docket.tries(attach.id).errand?;
        (controller != node || state.is_ready(node)).then(|| "an attach is under way".into())
    }

    /// A server that is now gone may have attached the volume, and only a detach lets it move on.
    pub(super) fn detach_unrecorded(&mut self, key: &VolumeKey, node: NodeId) {
        let state = self.state();
        let Some(stock) = state.stock(key) else { return };
        let (spec, queued) = (&stock.volume.spec, stock.attachment(node));
        let Some(facts) = state.node_facts(&spec.plugin, node) else { return };
        if queued.is_some_and(|it| it.stage != AttachmentStage::Queued)
            || state.needs_attach(stock, node) != Some(true)
            || !stock
                .volume
                .backing
                .as_ref()
                .is_some_and(|it| it.is_reachable_from(&facts.topology))
            || self.is_in_doubt(key)
        {
            return;
        }
        // A detach names no capability, but the attachments of a volume must agree on one.
        let in_use = stock.active_attachments().next().map(|it| it.usage.capability);
        let Some(capability) = in_use.or(spec.capabilities.first().copied()) else { return };
        let (external_node_id, stamps) = (facts.node_id.clone(), queued.map(|it| it.stamps));
        let mut step = self.open_step(2);
        let stamps = stamps.unwrap_or(step.created());
        step.put_attachment(Attachment {
            volume: key.clone(),
            node,
            external_node_id,
            usage: Usage { capability, read_only: false, mount_options: MountOptions::default() },
            stage: AttachmentStage::Detaching,
            needs_detach: true,
            stamps,
        });
        step.add_operation(key, OperationKind::Detach { node });
    }

    /// Whether an answer could yet take the volume's record away, from under an attachment.
    fn is_in_doubt(&self, key: &VolumeKey) -> bool {
        let state = self.state();
        let next = state.next_operation(key);
        state.volume(key).is_none_or(|it| it.backing.is_none() || it.origin == Origin::Unvalidated)
            || next.is_some_and(|it| it.kind.removes_volume() && it.controller.is_some())
    }
}
