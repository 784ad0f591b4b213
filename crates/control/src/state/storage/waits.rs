//! What a claim or an attachment waits for, in words for people.

use model::{
    AllocId, Attachment, AttachmentStage, Claim, ClaimPhase, Feature, NodeId, Operation,
    OperationStatus, PluginFacts,
};
use scheduler::{Stock, Use};

use crate::state::State;

/// What keeps a claim from the volume, wherever its own attachment stands.
pub(crate) enum Obstacle<'a> {
    Claim(&'a Claim),
    Stray(NodeId, AllocId),
    Unheard(NodeId),
}

impl State {
    /// What the claim's grant, mount or release waits for. `None` if it is simply in use.
    pub fn claim_wait(&self, claim: &Claim) -> Option<String> {
        let is_wanted = self.allocation(claim.id.alloc).is_some_and(|alloc| alloc.is_wanted());
        if let Some(volume) = self.held_back_by(claim.id.alloc).filter(|_| is_wanted) {
            let key = &volume.spec.key;
            let trouble = self.next_operation(key).and_then(|create| trouble_of(create));
            let what = format!("volume {:?} to be created", key.id);
            return Some(waiting(&with_trouble(what, trouble.map(String::as_str))));
        }
        if !claim.is_granted && is_wanted && self.is_ready(claim.node) {
            let moment = || format!("the volume to be attached to {}", self.name_node(claim.node));
            return Some(self.withheld_for(claim).unwrap_or_else(|| waiting(&moment())));
        }
        let doubt = self.doubt_of(claim).filter(|_| is_wanted && self.is_ready(claim.node));
        doubt.or_else(|| self.holder_wait(claim).as_deref().map(waiting))
    }

    /// What the attachment's attach or detach waits for. `None` if neither is under way.
    pub fn attachment_wait(&self, attachment: &Attachment) -> Option<String> {
        let stock = self.stock(&attachment.volume)?;
        match attachment.stage {
            AttachmentStage::Attached { .. } => None,
            AttachmentStage::Queued => self.claim_wait(stock.claims_on(attachment.node).next()?),
            _ => Some(waiting(&self.controller_wait(attachment).0)),
        }
    }

    /// Why a claim is not granted, if that is more than a moment's wait.
    pub(crate) fn withheld_for(&self, claim: &Claim) -> Option<String> {
        let stock = self.stock(&claim.volume)?;
        let what = match self.obstacle(stock, claim) {
            Some(Obstacle::Claim(holder)) => {
                let release = format!("{} to release the volume", self.name_holder(holder));
                let cause = self.holder_wait(holder).map(|wait| format!(", and so for {wait}"));
                release + &cause.unwrap_or_default()
            }
            Some(Obstacle::Stray(node, stray)) => self.stray_release(node, stray),
            Some(Obstacle::Unheard(node)) => self.name_unheard(node),
            None => self.attach_trouble(stock, claim)?,
        };
        Some(waiting(&what))
    }

    pub(crate) fn obstacle<'a>(&self, stock: &'a Stock, claim: &Claim) -> Option<Obstacle<'a>> {
        if let Some(node) = self.possible_holder(&stock.volume).filter(|_| !claim.is_granted) {
            return Some(Obstacle::Unheard(node));
        }
        stock.claim_ahead_of(claim).map(|holder| Obstacle::Claim(holder)).or_else(|| {
            let wanted = Use::of(&claim.usage, claim.node);
            let (node, stray) = self.depot().conflicting_stray(&stock.volume, wanted)?;
            Some(Obstacle::Stray(node, stray))
        })
    }

    /// Whether the volume has to be attached to the node by a controller. `None` until facts say.
    pub(crate) fn needs_attach(&self, stock: &Stock, node: NodeId) -> Option<bool> {
        if stock.volume.host().is_some() {
            return Some(false);
        }
        let plugin = &stock.volume.spec.plugin;
        let has_id = !self.node_facts(plugin, node)?.node_id.is_empty();
        // A detach that names no node would detach them all.
        self.plugin(plugin)?.controller_can(Feature::Attach).filter(|attaches| has_id || !attaches)
    }

    pub(crate) fn node_facts(&self, plugin: &str, node: NodeId) -> Option<&PluginFacts> {
        self.plugin(plugin)?.node_on(node)?.instance.facts.as_deref()
    }

    /// Whether the claim's allocation may still have processes.
    pub(crate) fn is_held(&self, claim: &Claim) -> bool {
        self.allocation(claim.id.alloc).is_some_and(|alloc| alloc.holds_resources())
    }

    pub(crate) fn name_holder(&self, claim: &Claim) -> String {
        let (alloc, job) = (claim.id.alloc.short(), &claim.slot.job.id);
        format!("allocation {alloc} of job {job:?} on {}", self.name_node(claim.node))
    }

    pub(crate) fn name_stray(&self, node: NodeId, stray: AllocId) -> String {
        format!("unknown allocation {} on {}", stray.short(), self.name_node(node))
    }

    pub(crate) fn stray_release(&self, node: NodeId, stray: AllocId) -> String {
        let stop = format!("tentpeg node rejoin -stop {}", node.short());
        format!("{} to release the volume, or be stopped (`{stop}`)", self.name_stray(node, stray))
    }

    /// What has to happen on a claim's node.
    fn holder_wait(&self, claim: &Claim) -> Option<String> {
        let node = self.name_node(claim.node);
        if !self.is_ready(claim.node) {
            if self.wait_to_move(&claim.volume, claim.node).is_some() {
                return Some(format!("{node}, which is down, to return or its lease to run out"));
            }
            let fence = format!("tentpeg node fence {}", claim.node.short());
            return Some(format!("{node}, which is down, to return or be fenced (`{fence}`)"));
        }
        let alloc = self.allocation(claim.id.alloc).filter(|alloc| alloc.holds_resources());
        let what = match alloc {
            Some(alloc) if alloc.silent => format!("{node} to report after its silence"),
            Some(alloc) if alloc.stop.is_some() => "its processes to end".into(),
            Some(_) if claim.status.phase != ClaimPhase::Mounted => {
                format!("{node} to mount the volume")
            }
            Some(_) => claim.status.trouble.as_ref().map(|_| node)?,
            None => format!("{node} to unmount the volume"),
        };
        Some(with_trouble(what, claim.status.trouble.as_deref()))
    }

    fn attach_trouble(&self, stock: &Stock, claim: &Claim) -> Option<String> {
        let attachment = stock.attachment_ahead_of(claim).or(stock.attachment(claim.node))?;
        if attachment.stage == AttachmentStage::Queued {
            let plugin = &stock.volume.spec.plugin;
            let is_unknown = self.needs_attach(stock, claim.node).is_none();
            return is_unknown
                .then(|| format!("plugin {plugin:?} and its controller to be running"));
        }
        let (what, is_troubled) = self.controller_wait(attachment);
        is_troubled.then_some(what)
    }

    /// Also says whether anything has gone wrong, with this or with an operation ahead of it.
    pub(super) fn controller_wait(&self, attachment: &Attachment) -> (String, bool) {
        let node = self.name_node(attachment.node);
        let what = match attachment.stage {
            AttachmentStage::Attaching => format!("the controller to attach the volume to {node}"),
            _ => format!("the controller to detach the volume from {node}"),
        };
        let trouble =
            self.next_operation(&attachment.volume).and_then(|next| {
                let ahead = trouble_of(next)?;
                let own = self.operation_on(attachment).and_then(|own| trouble_of(own)).cloned();
                Some(own.unwrap_or_else(|| {
                    format!("an earlier {} is held up: {ahead}", next.kind.name())
                }))
            });
        (with_trouble(what, trouble.as_deref()), trouble.is_some())
    }
}

pub(in crate::state) fn trouble_of(operation: &Operation) -> Option<&String> {
    match &operation.status {
        OperationStatus::Pending { trouble } => trouble.as_ref(),
        _ => None,
    }
}

fn waiting(what: &str) -> String {
    format!("waiting for {what}")
}

fn with_trouble(what: String, trouble: Option<&str>) -> String {
    match trouble {
        Some(trouble) => format!("{what}: {trouble}"),
        None => what,
    }
}
