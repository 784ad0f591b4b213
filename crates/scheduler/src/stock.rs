//! One volume, with its claims and attachments.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{
    AccessMode, AllocId, Attachment, AttachmentStage, Claim, ClaimId, Index, NodeId, Volume,
};

use crate::{Sets, Sign, Use};

/// A claim's place in line. One that is granted is ahead of all that are not, whatever their ages.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_waiting: bool,
    made: Index,
    id: ClaimId,
}

impl Rank {
    fn of(claim: &Claim) -> Self {
        Self {
            is_waiting: !claim.is_granted,
            made: claim.stamps.create_index,
            id: claim.id.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stock {
    pub volume: Arc<Volume>,
    line: OrdMap<Rank, Arc<Claim>>,
    by_use: Sets<Use, Rank>,
    by_node: Sets<NodeId, Rank>,
    attachments: OrdMap<NodeId, Arc<Attachment>>,
    /// The nodes whose attachments are past being queued. These all have one capability.
    active: OrdSet<NodeId>,
    /// The nodes whose attachments serve no granted claim.
    unsettled: OrdSet<NodeId>,
}

impl Stock {
    pub(crate) fn new(volume: Arc<Volume>) -> Self {
        let (line, by_use, by_node, attachments, active, unsettled) = Default::default();
        Self { volume, line, by_use, by_node, attachments, active, unsettled }
    }

    /// The granted ones first, and then oldest first.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.line.values()
    }

    /// Oldest first.
    pub fn waiting_claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        let id = ClaimId { alloc: AllocId::MIN, label: "".into() };
        self.line.range(Rank { is_waiting: true, made: Index(0), id }..).map(|(_, claim)| claim)
    }

    /// In the order of [`Self::claims`].
    pub fn claims_on(&self, node: NodeId) -> impl Iterator<Item = &Arc<Claim>> {
        self.by_node.get(&node).filter_map(|rank| self.line.get(rank))
    }

    pub fn attachment(&self, node: NodeId) -> Option<&Arc<Attachment>> {
        self.attachments.get(&node)
    }

    pub fn attachments(&self) -> impl Iterator<Item = &Arc<Attachment>> {
        self.attachments.values()
    }

    /// The attachments that are past being queued.
    pub fn active_attachments(&self) -> impl Iterator<Item = &Arc<Attachment>> {
        self.active.iter().filter_map(|node| self.attachment(*node))
    }

    /// The attachments that serve no granted claim: they are on their way up or down.
    pub fn unsettled_attachments(&self) -> impl Iterator<Item = &Arc<Attachment>> {
        self.unsettled.iter().filter_map(|node| self.attachment(*node))
    }

    pub fn conflicting_claims(&self, wanted: Use) -> impl Iterator<Item = &Arc<Claim>> {
        let ranks = self.conflicting_uses(wanted).flat_map(|other| self.by_use.get(other));
        ranks.filter_map(|rank| self.line.get(rank))
    }

    /// The first in line of the claims that must be gone before this one is granted.
    pub fn claim_ahead_of(&self, claim: &Claim) -> Option<&Arc<Claim>> {
        let uses = self.conflicting_uses(Use::of(&claim.usage, claim.node));
        let first = uses.filter_map(|other| self.by_use.get(other).next()).min();
        self.line.get(first.filter(|first| **first < Rank::of(claim))?)
    }

    /// An attachment on another node that must be gone before this claim is granted.
    pub fn attachment_ahead_of(&self, claim: &Claim) -> Option<&Arc<Attachment>> {
        let elsewhere = |attachment: &&Arc<Attachment>| attachment.node != claim.node;
        let other = self.active_attachments().find(elsewhere)?;
        let capability = claim.usage.capability;
        if other.usage.capability != capability || !capability.access.spans_nodes() {
            return Some(other);
        }
        if capability.access != AccessMode::MultiNodeSingleWriter || claim.usage.read_only {
            return None;
        }
        // It may have been the last writer's, and its detach is what shuts a fenced node out.
        let mut leaving = self.unsettled_attachments().filter(elsewhere);
        leaving.find(|other| other.stage == AttachmentStage::Detaching)
    }

    fn conflicting_uses(&self, wanted: Use) -> impl Iterator<Item = &Use> {
        let kind = &self.volume.spec.kind;
        self.by_use.keys(..).filter(move |other| wanted.conflicts_with(**other, kind))
    }

    pub(crate) fn count_claim(&mut self, claim: &Arc<Claim>, sign: Sign) {
        let rank = Rank::of(claim);
        self.by_use.count(Use::of(&claim.usage, claim.node), rank.clone(), sign);
        self.by_node.count(claim.node, rank.clone(), sign);
        sign.assign(&mut self.line, rank, claim.clone());
        self.classify(claim.node);
    }

    pub(crate) fn count_attachment(&mut self, attachment: &Arc<Attachment>, sign: Sign) {
        sign.assign(&mut self.attachments, attachment.node, attachment.clone());
        self.classify(attachment.node);
    }

    fn classify(&mut self, node: NodeId) {
        let stage = self.attachment(node).map(|attachment| &attachment.stage);
        let is_active = stage.is_some_and(|stage| *stage != AttachmentStage::Queued);
        let is_used = self.claims_on(node).next().is_some_and(|claim| claim.is_granted);
        Sign::plus_if(stage.is_some() && !is_used).apply(&mut self.unsettled, node);
        Sign::plus_if(is_active).apply(&mut self.active, node);
    }
}
