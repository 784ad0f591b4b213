//! Deleting and deregistering. Either is an operation that waits for the volume's last release.

use std::sync::Arc;

use model::{
    Claim, Feature, NodeId, Operation, OperationKind, OperationStatus, Secrets, Topology, Volume,
    VolumeKey,
};

use super::calls::overlaid;
use super::{Lane, conflict, title};
use crate::core::Core;
use crate::limits::MAX_PENDING_OPERATIONS;
use crate::stored::Key;
use crate::{Rejection, Reply, State, admit};

impl Core {
    pub(in crate::core) fn delete_volume(
        &mut self,
        key: &VolumeKey,
        secrets: Secrets,
    ) -> Result<Reply, Rejection> {
        let volume = Volume::clone(&*self.find_volume(key)?);
        let earlier = self.removals(key).first().map(|it| it.secrets.clone());
        let secrets = overlaid(&earlier.unwrap_or_default(), secrets);
        admit::volume::check_secrets(&overlaid(&volume.spec.secrets, secrets.clone()))?;
        self.check_unused(key, false)?;
        if volume.host().is_none() && volume.backing.is_some() && !volume.is_borrowed() {
            self.check_feature(&volume.spec.plugin, Feature::CreateDelete, "deleting volumes")?;
        }
        if self.removals(key).iter().any(|other| other.kind != OperationKind::Delete) {
            return Err(conflict(key, "is being deregistered"));
        }
        Ok(self.begin_removal(volume, OperationKind::Delete, secrets))
    }

    pub(in crate::core) fn deregister_volume(
        &mut self,
        key: &VolumeKey,
        force: bool,
    ) -> Result<Reply, Rejection> {
        let volume = self.find_volume(key)?;
        self.check_unused(key, force)?;
        let state = self.state().clone();
        let is_stuck = |it: &&Arc<Claim>| state.is_ready(it.node) && it.status.trouble.is_some();
        if let Some(claim) = state.volume_claims(key).find(is_stuck).filter(|_| force) {
            let (holder, wait) = (state.name_holder(claim), state.claim_wait(claim));
            let reason = format!(
                "may still be mounted for {holder}: {}. Mend that, or power the node off and \
                 force this again once it is down",
                wait.unwrap_or_default()
            );
            return Err(conflict(key, reason));
        }
        let attached = state.volume_attachments(key).map(|attachment| attachment.node);
        let nodes = attached.chain(state.depot().strays(key).map(|(node, _)| node));
        nodes
            .filter(|node| force && !state.is_ready(*node))
            .for_each(|node| self.evict(node, Some(key)));
        let kind = OperationKind::Deregister { force };
        Ok(self.begin_removal(Volume::clone(&volume), kind, Secrets::default()))
    }

    /// Who may still be running on the volume, on any of these nodes.
    pub(super) fn user_of(
        &self,
        key: &VolumeKey,
        nodes: impl Fn(NodeId) -> bool,
    ) -> Option<String> {
        let state = self.state();
        let claim = state.volume_claims(key).find(|it| nodes(it.node) && state.is_held(it));
        claim.map(|claim| state.name_holder(claim)).or_else(|| {
            let (node, stray) = state.depot().strays(key).find(|(node, _)| nodes(*node))?;
            Some(state.name_stray(node, stray))
        })
    }

    /// A create that was never begun is not worth finishing for a volume that is to go, nor is one
    /// whose volume went with its node. After a forced deregistration, nor is anything that is held
    /// up, but for the debts of ready nodes.
    pub(super) fn give_up_operations(&mut self, key: &VolumeKey) {
        if !self.state().volume(key).is_some_and(|volume| volume.is_being_deleted) {
            return;
        }
        let pending: Vec<_> = self.state().pending_operations(key).cloned().collect();
        let is_forced =
            pending.iter().any(|it| it.kind == OperationKind::Deregister { force: true });
        let is_forgotten =
            pending.iter().any(|it| matches!(it.kind, OperationKind::Deregister { .. }));
        for operation in &pending {
            let state = self.journal.state();
            let errand = self.docket.tries(operation.id).errand;
            let is_stuck = is_forced
                && matches!(operation.status, OperationStatus::Pending { trouble: Some(_) })
                && errand.is_none_or(|(_, node)| !state.is_ready(node));
            let is_unbegun = operation.controller.is_none();
            let is_cut_off = operation.controller.is_some_and(|node| state.is_written_off(node));
            let dropped = OperationStatus::Dropped("the volume is being removed".into());
            let gives_up = match operation.kind {
                OperationKind::Create
                    if is_stuck || is_unbegun || (is_cut_off && !is_findable(state, operation)) =>
                {
                    self.debit_in_doubt(operation);
                    return self.remove_volume(operation, dropped);
                }
                OperationKind::Deregister { .. } | OperationKind::Attach { .. } => false,
                OperationKind::Detach { node } => is_stuck && !state.is_ready(node),
                _ => is_stuck || (is_forgotten && is_unbegun),
            };
            if gives_up {
                self.debit_in_doubt(operation);
                let attachment = self.attachment_of(operation);
                let mut step = self.open_step(2);
                step.end_operation(operation, dropped);
                attachment.inspect(|attachment| step.detached(attachment));
            }
        }
    }

    /// Ends `cause`, and with it the volume, which has no claim or attachment if it was made.
    pub(super) fn remove_volume(&mut self, cause: &Operation, status: OperationStatus) {
        let state = self.state().clone();
        let Some(volume) = cause.volume.as_ref().and_then(|key| state.volume(key)) else { return };
        let key = &volume.spec.key;
        if volume.backing.is_none() {
            self.vacate(key);
        }
        self.account_for_removal(volume, cause);
        for (slot, name) in state.depot().pins(key) {
            self.step(1).delete(&Key::Pin(slot.clone(), name.clone()));
            self.agenda.review_job(&state, &slot.job);
        }
        self.volume_changed(key);
        let mut step = self.open_step(MAX_PENDING_OPERATIONS + 4);
        for other in state.pending_operations(key).filter(|other| other.id != cause.id) {
            let is_done = matches!(other.kind, OperationKind::Deregister { .. })
                || (other.kind == OperationKind::Delete && volume.backing.is_none());
            let dropped = OperationStatus::Dropped("the volume is gone".into());
            step.end_operation(
                other,
                if is_done { OperationStatus::Finished { snapshot: None } } else { dropped },
            );
        }
        step.end_operation(cause, status);
        step.delete(&Key::Volume(key.clone()));
    }

    fn check_unused(&self, key: &VolumeKey, ignores_down_nodes: bool) -> Result<(), Rejection> {
        let state = self.state();
        if let Some(user) = self.user_of(key, |node| !ignores_down_nodes || state.is_ready(node)) {
            return Err(Rejection::InUse { what: title(key), user });
        }
        if let Some(held) = state.kept_for(key) {
            let user = format!("allocation {}, which is on hold", held.id.short());
            return Err(Rejection::InUse { what: title(key), user });
        }
        match state.volume_claims(key).find(|it| !ignores_down_nodes && !state.is_ready(it.node)) {
            Some(claim) => {
                let (holder, wait) =
                    (state.name_holder(claim), state.claim_wait(claim).unwrap_or_default());
                Err(conflict(key, format!("has yet to be released by {holder}: {wait}")))
            }
            None => Ok(()),
        }
    }

    fn removals(&self, key: &VolumeKey) -> Vec<Arc<Operation>> {
        self.state()
            .pending_operations(key)
            .filter(|it| it.kind.removes_volume())
            .cloned()
            .collect()
    }

    /// Asking again joins the removal that is pending, and tries it again now.
    fn begin_removal(&mut self, volume: Volume, kind: OperationKind, secrets: Secrets) -> Reply {
        let key = volume.spec.key.clone();
        let is_same = |other: &Arc<Operation>| other.kind.name() == kind.name();
        let earlier = self.removals(&key).into_iter().find(is_same);
        let mut step = self.open_step(3);
        step.put_volume(Volume { is_being_deleted: true, ..volume });
        let operation = earlier.map(|it| it.id).or_else(|| step.add_operation(&key, kind.clone()));
        if let Some(removal) = operation.and_then(|id| step.state().operation(id)).cloned() {
            step.put_operation(Operation { kind, secrets, ..Operation::clone(&removal) });
        }
        // What is held up is given up first, rather than tried once more.
        self.give_up_operations(&key);
        self.journal.state().pending_operations(&key).for_each(|it| self.docket.hurry(it));
        self.volume_changed(&key);
        self.tend(&Lane::Volume(key.clone()));
        Reply { volume: Some(key), operation, ..Reply::default() }
    }
}

/// Whether a create may have made a volume that outlasts its controller's node.
pub(super) fn is_findable(state: &State, create: &Operation) -> bool {
    let Some(node) = create.controller else { return false };
    let volume = create.volume.as_ref().and_then(|key| state.volume(key));
    let controller = state.plugin(&create.plugin).and_then(|plugin| plugin.controller_on(node));
    let facts = controller.and_then(|view| view.instance.facts.as_ref());
    volume.is_some_and(|volume| volume.host().is_none())
        && facts.is_none_or(|facts| !facts.topology.0.contains_key(Topology::NODE_KEY))
}
