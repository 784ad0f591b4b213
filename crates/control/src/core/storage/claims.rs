//! A claim's life, from its allocation's placement to its release, and its attachment's with it.

use std::sync::Arc;

use model::{
    Allocation, Attachment, AttachmentStage, Claim, ClaimId, ClaimStatus, Group, JobKind,
    MountOptions, NodeId, Operation, OperationKind, OperationStatus, Properties, Usage, VolumeKey,
    VolumeSource,
};
use scheduler::{Stock, source_name};

use crate::State;
use crate::core::Core;
use crate::journal::Step;
use crate::stored::{Key, Pin, Record};

/// Writes at most three keys for each volume of the group.
pub(in crate::core) fn record_claims(
    step: &mut Step,
    alloc: &Allocation,
    group: &Group,
    kind: JobKind,
) {
    for (label, volume) in alloc.grant.claims() {
        let Some(request) = group.volume(label) else { continue };
        let Some(capability) = step.state().volume(volume).map(|it| request.capability_of(it))
        else {
            continue;
        };
        let mount_options = request.mount_options.clone();
        let read_only = request.read_only || capability.access.is_read_only();
        let usage = Usage { capability, read_only, mount_options };
        let (node, stamps) = (alloc.node, step.created());
        if step.state().attachment(volume, node).is_none() {
            step.put_attachment(Attachment {
                volume: volume.clone(),
                node,
                external_node_id: String::new(),
                usage: Usage { mount_options: MountOptions::default(), ..usage },
                stage: AttachmentStage::Queued,
                needs_detach: false,
                stamps,
            });
        }
        step.put(Record::Claim(Arc::new(Claim {
            id: ClaimId { alloc: alloc.id, label: label.clone() },
            volume: volume.clone(),
            node,
            slot: alloc.slot.clone(),
            usage,
            is_granted: false,
            status: ClaimStatus::default(),
            stamps,
        })));
        if matches!(request.source, VolumeSource::Host { sticky: true, .. })
            && !kind.runs_on_every_node()
        {
            let name = source_name(&request.source, alloc.slot.index);
            step.put(Record::Pin(Pin { slot: alloc.slot.clone(), name, volume: volume.clone() }));
        }
    }
}

impl Core {
    /// Looks only at what is unfinished, and returns how much of that there was.
    pub(super) fn tend_claims(&mut self, key: &VolumeKey) -> usize {
        let waiting = |core: &Self| -> Vec<_> {
            core.state().stock(key).into_iter().flat_map(Stock::waiting_claims).cloned().collect()
        };
        let unsettled = |core: &Self| -> Vec<_> {
            let stock = core.state().stock(key);
            stock.into_iter().flat_map(Stock::unsettled_attachments).cloned().collect()
        };
        // Its node was never told how to mount the volume, and so has nothing to confirm.
        for claim in waiting(self) {
            if !self.state().is_held(&claim) {
                self.drop_claim(&claim);
            }
        }
        unsettled(self).iter().for_each(|attachment| self.wind_down(attachment));
        self.prove_attachments(key);
        let attachments = unsettled(self);
        let is_made = self.state().volume(key).is_some_and(|volume| volume.backing.is_some());
        if is_made && !awaits_offline_expansion(self.state(), key) {
            attachments.iter().for_each(|attachment| self.bring_up(attachment));
        }
        let claims = waiting(self);
        claims.iter().for_each(|claim| self.grant(claim));
        self.review_doubts(key);
        attachments.len() + claims.len()
    }

    pub(super) fn drop_claim(&mut self, claim: &Claim) {
        self.step(1).delete(&Key::Claim(claim.id.clone()));
        self.sessions.claim_dropped(claim);
        self.volume_changed(&claim.volume);
    }

    pub(super) fn put_claim(&mut self, claim: Claim) {
        let mut step = self.step(1);
        step.put(Record::Claim(Arc::new(Claim { stamps: step.modified(claim.stamps), ..claim })));
    }

    /// Takes an attachment down, unless a claim that is next in line can use it as it is.
    fn wind_down(&mut self, attachment: &Attachment) {
        let (state, node) = (self.state(), attachment.node);
        let Some(stock) = state.stock(&attachment.volume) else { return };
        let is_wanted = match attachment.stage {
            AttachmentStage::Detaching => return,
            AttachmentStage::Queued => stock.claims_on(node).next().is_some(),
            // Only the node can say whether it has put the attachment to use since the snapshot.
            _ if state.is_unheard(node) => return,
            _ => {
                next_user(state, stock, node).is_some_and(|claim| suits(stock, attachment, claim))
                    || state.depot().strays(&attachment.volume).any(|(home, _)| home == node)
            }
        };
        if is_wanted {
            return;
        }
        let attach = state.operation_on(attachment).cloned();
        // A detach must not overtake a call that may still be under way.
        if attach.as_ref().is_some_and(|attach| self.docket.tries(attach.id).errand.is_some()) {
            return;
        }
        let dropped = OperationStatus::Dropped("no claim needs the volume there now".into());
        let mut step = self.open_step(3);
        if let Some(attach) = attach {
            step.end_operation(&attach, dropped);
        }
        if attachment.needs_detach {
            let stage = AttachmentStage::Detaching;
            step.put_attachment(Attachment { stage, ..attachment.clone() });
            step.add_operation(&attachment.volume, OperationKind::Detach { node });
        } else {
            step.detached(attachment);
        }
    }

    fn bring_up(&mut self, attachment: &Attachment) {
        let (state, node) = (self.state(), attachment.node);
        let stock = state.stock(&attachment.volume);
        let Some(stock) = stock.filter(|_| attachment.stage == AttachmentStage::Queued) else {
            return;
        };
        let claim = next_user(state, stock, node);
        let Some(claim) = claim.filter(|claim| stock.attachment_ahead_of(claim).is_none()) else {
            return;
        };
        let Some(needs_attach) = state.needs_attach(stock, node) else { return };
        // It serves every later claim in its mode, so only the mode can make it read-only.
        let read_only = claim.usage.capability.access.is_read_only();
        let facts = state.node_facts(&stock.volume.spec.plugin, node);
        let attachment = Attachment {
            usage: Usage { read_only, ..claim.usage.clone() },
            external_node_id: facts.map(|facts| facts.node_id.clone()).unwrap_or_default(),
            stage: AttachmentStage::Attaching,
            ..attachment.clone()
        };
        let mut step = self.open_step(2);
        if needs_attach {
            step.add_operation(&attachment.volume, OperationKind::Attach { node });
            step.put_attachment(attachment);
        } else {
            let stage = AttachmentStage::Attached { publish_context: Properties::new() };
            step.put_attachment(Attachment { stage, ..attachment });
        }
    }

    fn grant(&mut self, claim: &Claim) {
        let state = self.state();
        let Some(stock) = state.stock(&claim.volume) else { return };
        let is_attached = stock.attachment(claim.node).is_some_and(|attachment| {
            matches!(attachment.stage, AttachmentStage::Attached { .. })
                && suits(stock, attachment, claim)
        });
        if is_attached
            && !state.is_claim_held_back(&claim.id)
            && state.obstacle(stock, claim).is_none()
            && stock.attachment_ahead_of(claim).is_none()
        {
            self.put_claim(Claim { is_granted: true, ..claim.clone() });
        }
        // If it is still withheld, the reason may be a new one.
        self.sessions.claim_changed(claim);
    }
}

/// The first claim on the node that no other keeps from the volume.
pub(super) fn next_user<'a>(
    state: &State,
    stock: &'a Stock,
    node: NodeId,
) -> Option<&'a Arc<Claim>> {
    stock.claims_on(node).find(|claim| state.obstacle(stock, claim).is_none())
}

fn suits(stock: &Stock, attachment: &Attachment, claim: &Claim) -> bool {
    stock.volume.host().is_some() || attachment.usage.capability == claim.usage.capability
}

fn awaits_offline_expansion(state: &State, key: &VolumeKey) -> bool {
    let plugin = state.volume(key).and_then(|volume| state.plugin(&volume.spec.plugin));
    let lacks_room = |it: &Operation| state.is_growth(it) && it.charge.is_none();
    let expands =
        |it: &Operation| matches!(it.kind, OperationKind::Expand { .. }) && !lacks_room(it);
    plugin.is_some_and(|plugin| plugin.expands_only_offline())
        && state.pending_operations(key).any(|it| expands(it))
}
