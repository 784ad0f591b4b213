//! What the rest of the planner, and operators, can ask about the node's storage.

use model::controller::{Code, Fault};
use model::protocol::Permit;
use model::{AllocId, ClaimId, Grant, PluginId, PluginRole, VolumeHandle, VolumeKey, VolumeLabel};

use super::claim::Claim;
use super::{Endpoint, Level, Plugin, Storage, VolumeWait, first_of};
use crate::{Reconciler, StepKind};

/// A volume that the node has, or may have, or has a claim on.
#[derive(Debug, Clone, PartialEq)]
pub struct VolumeView {
    pub handle: VolumeHandle,
    pub stage: Level,
    /// What a first look at it, or its unstaging, waits for.
    pub wait: Option<VolumeWait>,
    pub claims: Vec<ClaimView>,
}

impl VolumeView {
    /// Whether no allocation needs it any more.
    pub(crate) fn is_unwanted(&self) -> bool {
        self.claims.iter().all(|claim| claim.is_over)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClaimView {
    pub id: ClaimId,
    pub volume: VolumeKey,
    pub level: Level,
    /// Its allocation has ended, so it is being released.
    pub is_over: bool,
    /// The node may mount it.
    pub is_granted: bool,
    /// Nothing is left for it on the node.
    pub is_released: bool,
    /// `None` if all is as it should be.
    pub wait: Option<VolumeWait>,
}

impl Storage {
    pub(super) fn claims_of(&self, alloc: AllocId) -> impl Iterator<Item = (&ClaimId, &Claim)> {
        let claims = self.claims.range(ClaimId { alloc, label: "".into() }..);
        let claims = claims.take_while(move |(id, _)| id.alloc == alloc);
        claims.filter_map(|(id, handle)| Some((id, self.volumes.get(handle)?.claims.get(id)?)))
    }

    pub fn claimants(&self) -> impl Iterator<Item = AllocId> {
        self.claims.keys().map(|id| id.alloc)
    }

    pub fn volumes_of(&self, alloc: AllocId) -> impl Iterator<Item = &VolumeHandle> {
        self.claims_of(alloc).filter_map(|(id, _)| self.claims.get(id))
    }

    pub fn view(&self, handle: &VolumeHandle) -> Option<VolumeView> {
        let volume = self.volumes.get(handle)?;
        let claims = volume.claims.iter().map(|(id, claim)| claim_view(id, claim)).collect();
        let (handle, wait) = (handle.clone(), volume.wait.clone());
        Some(VolumeView { handle, stage: volume.stage, wait, claims })
    }

    /// Each of the allocation's claims, with its volume's stage and what that waits for.
    pub fn claim_views(
        &self,
        alloc: AllocId,
    ) -> impl Iterator<Item = (ClaimView, Level, Option<&VolumeWait>)> {
        self.claims_of(alloc).filter_map(|(id, claim)| {
            let volume = self.volumes.get(self.claims.get(id)?)?;
            Some((claim_view(id, claim), volume.stage, volume.wait.as_ref()))
        })
    }

    /// The volumes that are about to be planned, since something of theirs has changed.
    pub fn changed_volumes(&self) -> impl Iterator<Item = &VolumeHandle> {
        self.dirty.iter()
    }

    /// Whether any part of the volume may be on the host.
    pub fn holds(&self, handle: &VolumeHandle) -> bool {
        self.volumes.get(handle).is_some_and(|volume| !volume.holds_nothing())
    }

    pub fn has_unread_marks(&self) -> bool {
        !self.unseen.is_empty()
    }

    pub fn has_claims(&self, alloc: AllocId) -> bool {
        self.claims_of(alloc).next().is_some()
    }

    /// A mark that has yet to be read may be any allocation's, unless its grant rules that out.
    pub fn may_have_claims(&self, alloc: AllocId, grant: Option<&Grant>) -> bool {
        self.has_claims(alloc)
            || (self.has_unread_marks() && grant.is_none_or(|grant| !grant.volumes.is_empty()))
    }

    /// Those of the allocation's claims that the server does not keep, and that are not released.
    pub fn unlisted_claims(
        &self,
        alloc: AllocId,
    ) -> impl Iterator<Item = (&ClaimId, &VolumeHandle, &VolumeKey)> {
        let claims = self.claims_of(alloc).filter(|(_, it)| it.permit.is_none() && !it.is_released);
        claims.filter_map(|(id, claim)| Some((id, self.claims.get(id)?, &claim.tag.volume)))
    }

    /// Whether the node may have the volume for a claim that it cannot name. Unless the ledger says
    /// whose it is, only its marks can, and a claim that was never granted accounts for nothing.
    pub fn is_untraced(&self, handle: &VolumeHandle) -> bool {
        let is_ungranted = |claim: &Claim| match claim.permit {
            Some(Permit::Withheld(_)) => true,
            Some(_) => false,
            None => claim.level == Level::Down && !claim.is_owed,
        };
        let Some(volume) = self.volumes.get(handle) else { return false };
        match volume.was_on_ledger {
            true => volume.claims.is_empty(),
            false => {
                volume.is_unseen
                    || (!volume.holds_nothing() && volume.claims.values().all(is_ungranted))
            }
        }
    }

    /// The allocation's claims that no task can start on yet, those with a lasting reason first.
    pub fn waits_of(
        &self,
        alloc: AllocId,
        grant: &Grant,
        is_assigned: bool,
    ) -> Vec<(VolumeLabel, VolumeWait)> {
        let waits = grant.claims().filter_map(|(label, _)| {
            let id = ClaimId { alloc, label: label.clone() };
            let claim = self.claims.get(&id).and_then(|it| self.volumes.get(it)?.claims.get(&id));
            let wait = match claim {
                _ if is_assigned && claim.is_none_or(|it| it.permit.is_none()) => {
                    VolumeWait::Revoked
                }
                None => VolumeWait::Server,
                Some(claim) => wait_of(claim)?,
            };
            Some((id.label, wait))
        });
        let named = self.claims_of(alloc).filter(|(_, claim)| claim.own_terms.is_some());
        let named = named.filter_map(|(id, claim)| Some((id.label.clone(), wait_of(claim)?)));
        let mut waits: Vec<_> = waits.chain(named).collect();
        waits.sort_by_key(|(_, wait)| (*wait != VolumeWait::Revoked, !wait.is_lasting()));
        waits
    }

    /// What on this node still needs the plugin at `endpoint`, in words for people.
    pub fn user_of(&self, endpoint: &Endpoint) -> Option<String> {
        let own = endpoint.task.as_ref().map(|(alloc, _)| *alloc);
        let volumes = self.volumes.range(first_of(&endpoint.plugin)..);
        let mut volumes = volumes.take_while(|(handle, _)| handle.plugin == endpoint.plugin);
        let user = volumes.find_map(|(handle, volume)| {
            let mut claims = volume.claims.iter().filter(|(_, claim)| !claim.is_released);
            match claims.clone().find(|(id, _)| Some(id.alloc) != own) {
                Some((id, claim)) => Some(format!(
                    "allocation {} has a claim on volume {:?}",
                    id.alloc.short(),
                    claim.tag.volume.id
                )),
                None if claims.next().is_some() || volume.holds_nothing() => None,
                None => Some(format!("{handle} is still staged")),
            }
        });
        user.filter(|_| endpoint.role.serves_node())
    }

    pub fn peers(&self, endpoint: &Endpoint) -> impl Iterator<Item = AllocId> {
        self.plugins.peers(endpoint)
    }

    pub fn holds_nothing(&self) -> bool {
        self.volumes.values().all(|volume| volume.holds_nothing())
    }
}

fn claim_view(id: &ClaimId, claim: &Claim) -> ClaimView {
    ClaimView {
        id: id.clone(),
        volume: claim.tag.volume.clone(),
        level: claim.level,
        is_over: claim.is_over(),
        is_granted: claim.terms().is_some(),
        is_released: claim.is_released,
        wait: claim.wait.clone(),
    }
}

/// `None` if a task can start on it.
fn wait_of(claim: &Claim) -> Option<VolumeWait> {
    (!claim.is_ready()).then(|| claim.wait.clone().unwrap_or(VolumeWait::Step(StepKind::Publish)))
}

impl Reconciler {
    pub fn volumes(&self) -> impl Iterator<Item = VolumeView> {
        self.storage.volumes.keys().filter_map(|handle| self.storage.view(handle))
    }

    /// The healthy instance that is this node's controller for the plugin.
    pub fn controller(&self, plugin: &PluginId) -> Result<Plugin, Fault> {
        let serving = self.storage.plugins.serving(plugin, PluginRole::serves_controller);
        serving.map_err(|wait| Fault::new(Code::NotSent, wait))
    }
}
