//! A snapshot's attachment may have been undone since, so it is made again before anything is
//! mounted on it. To a plugin that still has it, that is a repeat.

use model::{Attachment, AttachmentStage, ClaimPhase, OperationKind, VolumeKey};

use super::claims::next_user;
use crate::core::Core;

impl Core {
    pub(super) fn prove_attachments(&mut self, key: &VolumeKey) {
        if self.state().restored_at.is_none() {
            return;
        }
        let state = self.state().clone();
        let stock = state.stock(key).filter(|it| state.possible_holder(&it.volume).is_none());
        let Some(stock) = stock else { return };
        for old in stock.active_attachments().filter(|it| state.is_unproven(it)) {
            let (node, attachment) = (old.node, Attachment::clone(old));
            if stock.claims_on(node).any(|claim| claim.status.phase == ClaimPhase::Mounted) {
                // The mount is proof enough, and the new stamp records that.
                self.step(1).put_attachment(attachment);
            } else if next_user(&state, stock, node).is_some() {
                let mut step = self.open_step(2);
                step.add_operation(key, OperationKind::Attach { node });
                step.put_attachment(Attachment { stage: AttachmentStage::Attaching, ..attachment });
            }
        }
    }
}
