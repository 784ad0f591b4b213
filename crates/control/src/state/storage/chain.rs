//! The server's half of what an allocation holds: its claims, and their attachments.

use model::chain::{Link, LinkKind, LinkState};
use model::{AllocId, AttachmentStage, Claim, ClaimPhase};

use crate::state::State;

impl State {
    pub fn chain(&self, alloc: AllocId) -> Vec<Link> {
        let links = |claim| [Some(self.claim_link(claim)), self.attachment_link(claim)];
        self.allocation_claims(alloc).flat_map(|claim| links(claim)).flatten().collect()
    }

    fn claim_link(&self, claim: &Claim) -> Link {
        let release = self.stock(&claim.volume).and_then(|stock| self.unmount_of(stock, claim));
        let state = match release {
            Some(_) if !self.is_held(claim) => LinkState::Releasing,
            _ if claim.is_granted => LinkState::Held,
            _ => LinkState::Acquiring,
        };
        let is_stuck = match release {
            Some(release) => release.is_stuck,
            None if claim.is_granted => {
                !self.is_ready(claim.node) || claim.status.trouble.is_some()
            }
            None => self.withheld_for(claim).is_some(),
        };
        let mut link = link_of(claim, LinkKind::Claim, state);
        // A claim that is held and only waits for a mount leaves the telling to the node's links.
        let is_mounting = state == LinkState::Held && claim.status.phase == ClaimPhase::Pending;
        if let Some(wait) = self.claim_wait(claim).filter(|_| is_stuck || !is_mounting) {
            link.wait_for(wait, is_stuck);
        }
        link
    }

    /// `None` for a volume that no controller attaches.
    fn attachment_link(&self, claim: &Claim) -> Option<Link> {
        let stock = self.stock(&claim.volume)?;
        let attachment = stock.attachment(claim.node)?;
        if !attachment.needs_detach && self.needs_attach(stock, claim.node) != Some(true) {
            return None;
        }
        let state = match attachment.stage {
            AttachmentStage::Queued => LinkState::Absent,
            AttachmentStage::Attaching => LinkState::Acquiring,
            AttachmentStage::Attached { .. } => LinkState::Held,
            AttachmentStage::Detaching => LinkState::Releasing,
        };
        let mut link = link_of(claim, LinkKind::Attachment, state);
        if let Some(wait) = self.attachment_wait(attachment).filter(|_| state != LinkState::Absent)
        {
            link.wait_for(wait, self.controller_wait(attachment).1);
        }
        Some(link)
    }
}

fn link_of(claim: &Claim, kind: LinkKind, state: LinkState) -> Link {
    let (name, detail) = (claim.id.label.to_string(), claim.volume.id.to_string());
    Link { name, detail, ..Link::new(kind, state) }
}
