//! The claims and attachments that nothing needs any more, and that are not yet let go.

use model::{Attachment, AttachmentStage, Claim, NodeId, Timestamp, Volume};
use scheduler::Stock;

use crate::state::State;

/// A volume that a node has yet to unmount for a claim, or a controller to detach from the node.
#[derive(Debug, Clone, Copy)]
pub struct Release<'a> {
    pub volume: &'a Volume,
    pub node: NodeId,
    /// `None` for a detach.
    pub claim: Option<&'a Claim>,
    /// When it became due, as nearly as the records say.
    pub since: Timestamp,
    /// Its node is down, or a step has failed or has had no answer for long.
    pub is_stuck: bool,
}

impl State {
    /// By volume. It walks every claim.
    pub fn releases(&self) -> impl Iterator<Item = Release<'_>> {
        self.depot().stocks(..).flat_map(|stock| {
            let unmounts = stock.claims().filter_map(|claim| self.unmount_of(stock, claim));
            unmounts.chain(stock.attachments().filter_map(|it| self.detach_of(stock, it)))
        })
    }

    /// In words for people.
    pub fn release_wait(&self, release: &Release) -> Option<String> {
        match release.claim {
            Some(claim) => self.claim_wait(claim),
            None => self.attachment_wait(self.attachment(&release.volume.spec.key, release.node)?),
        }
    }

    pub(super) fn unmount_of<'a>(&self, stock: &'a Stock, claim: &'a Claim) -> Option<Release<'a>> {
        let since = match self.allocation(claim.id.alloc) {
            Some(alloc) if alloc.is_wanted() => return None,
            Some(alloc) => {
                let ends = alloc.status.tasks.values().filter_map(|task| task.finished_at);
                ends.max().filter(|_| !alloc.holds_resources()).unwrap_or(alloc.stamps.modified_at)
            }
            None => claim.stamps.modified_at,
        };
        let is_stuck = !self.is_ready(claim.node) || claim.status.trouble.is_some();
        Some(Release {
            volume: &stock.volume,
            node: claim.node,
            claim: Some(claim),
            since,
            is_stuck,
        })
    }

    fn detach_of<'a>(&self, stock: &'a Stock, attachment: &Attachment) -> Option<Release<'a>> {
        (attachment.stage == AttachmentStage::Detaching).then(|| Release {
            volume: &stock.volume,
            node: attachment.node,
            claim: None,
            since: attachment.stamps.modified_at,
            is_stuck: self.controller_wait(attachment).1,
        })
    }
}
