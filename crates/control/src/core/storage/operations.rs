//! Runs pending operations: commits the choice of a controller, and sends it an errand.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use model::controller::CALL_DEADLINE;
use model::protocol::Errand;
use model::{
    Attachment, AttachmentStage, ErrandId, NodeId, Operation, OperationId, OperationKind,
    OperationStatus, PluginId, ProviderKey, Secrets, Uptime, VolumeKey,
};

use super::controllers::{self, Verdict};
use super::{Docket, Lane, calls, pools};
use crate::core::Core;
use crate::core::agenda::Agenda;
use crate::core::sessions::Sessions;
use crate::journal::Step;
use crate::limits;
use crate::stored::{Key, Record};

/// A step that can begin and end operations, and keeps the core's memory in step as it does.
pub(super) struct OpenStep<'a> {
    step: Step<'a>,
    docket: &'a mut Docket,
    sessions: &'a mut Sessions,
    agenda: &'a mut Agenda,
    rng: &'a mut fastrand::Rng,
    now: Uptime,
}

impl<'a> Deref for OpenStep<'a> {
    type Target = Step<'a>;

    fn deref(&self) -> &Step<'a> {
        &self.step
    }
}

impl<'a> DerefMut for OpenStep<'a> {
    fn deref_mut(&mut self) -> &mut Step<'a> {
        &mut self.step
    }
}

impl OpenStep<'_> {
    /// `None` if there is no such volume.
    pub fn add_operation(&mut self, key: &VolumeKey, kind: OperationKind) -> Option<OperationId> {
        let plugin = self.state().volume(key)?.spec.plugin.clone();
        Some(self.add_operation_at(plugin, Some(key.clone()), kind))
    }

    pub fn add_operation_at(
        &mut self,
        plugin: PluginId,
        volume: Option<VolumeKey>,
        kind: OperationKind,
    ) -> OperationId {
        let operation = self.draft_operation(plugin, volume, kind);
        self.begin_operation(operation)
    }

    pub fn draft_operation(
        &mut self,
        plugin: PluginId,
        volume: Option<VolumeKey>,
        kind: OperationKind,
    ) -> Operation {
        let (id, stamps) = (OperationId::from_u128(self.rng.u128(..)), self.created());
        let status = OperationStatus::Pending { trouble: None };
        let (controller, charge, successor, secrets) = Default::default();
        Operation {
            id,
            plugin,
            volume,
            kind,
            controller,
            status,
            charge,
            successor,
            secrets,
            stamps,
        }
    }

    pub fn begin_operation(&mut self, operation: Operation) -> OperationId {
        let id = operation.id;
        self.docket.add(Lane::of(&operation));
        self.put_operation(operation);
        id
    }

    pub fn put_operation(&mut self, operation: Operation) {
        if let Some(provider) = self.state().operation(operation.id).and_then(|old| old.provider())
        {
            self.docket.watches.look_at(&provider);
            if operation.status.has_ended() || operation.charge.is_none() {
                self.docket.watches.room_changed(&provider);
                self.agenda.room_on(provider.node);
            }
        }
        let stamps = self.modified(operation.stamps);
        self.put(Record::Operation(Arc::new(Operation { stamps, ..operation })));
    }

    pub fn end_operation(&mut self, operation: &Operation, status: OperationStatus) {
        let mut ended = Operation { status, secrets: Secrets::default(), ..operation.clone() };
        if let OperationKind::CreateSnapshot { secrets, .. }
        | OperationKind::DeleteSnapshot { secrets, .. } = &mut ended.kind
        {
            *secrets = Secrets::default();
        }
        if let Some(node) = changed_capacity_of(&ended) {
            let provider = ProviderKey { node, plugin: ended.plugin.clone() };
            self.docket.watches.capacity_changed(&provider, self.now);
        }
        self.put_operation(ended);
        if let Some((errand, node)) = self.docket.take_errand(operation.id) {
            self.sessions.withdraw_errand(node, errand);
        }
        self.docket.forget(operation.id);
        self.docket.add(Lane::of(operation));
    }

    /// The volume is off the node. Any claims that have come there meanwhile start from the bottom.
    pub fn detached(&mut self, attachment: &Attachment) {
        let Attachment { volume, node, .. } = attachment;
        if self.state().stock(volume).is_some_and(|stock| stock.claims_on(*node).next().is_some()) {
            let (stage, needs_detach) = (AttachmentStage::Queued, false);
            self.put_attachment(Attachment { stage, needs_detach, ..attachment.clone() });
        } else {
            self.delete(&Key::Attachment(volume.clone(), *node));
            self.agenda.room_on(*node);
        }
    }
}

impl Core {
    pub(super) fn open_step(&mut self, keys: usize) -> OpenStep<'_> {
        let Self { journal, docket, sessions, agenda, rng, now, .. } = self;
        OpenStep {
            step: journal.step(keys, now.wall),
            docket,
            sessions,
            agenda,
            rng,
            now: now.uptime,
        }
    }

    pub(super) fn run_operations(&mut self, key: &VolumeKey) {
        self.give_up_operations(key);
        let Some(first) = self.state().next_operation(key).cloned() else { return };
        if self.run(&first) {
            return;
        }
        let others = self.state().pending_operations(key);
        let others = others.filter(|other| other.id != first.id && !other.kind.removes_volume());
        let others = others.filter(|it| first.controller.is_none() || it.kind.node().is_some());
        let others: Vec<_> = others.cloned().collect();
        let _ = others.iter().any(|other| self.run(other));
    }

    /// Returns whether it keeps its turn. An attach or a detach that is held up, with nothing in
    /// doubt, does not: what is wrong with one node must not keep a shared volume from the others.
    /// Nor does a growth that waits, as the volume has to be usable meanwhile.
    pub(super) fn run(&mut self, operation: &Operation) -> bool {
        let steps_aside = operation.kind.node().is_some() || self.state().is_growth(operation);
        let keeps_turn = operation.controller.is_some() || !steps_aside;
        let tries = self.docket.tries(operation.id);
        if tries.errand.is_some() {
            return true;
        }
        // Between the calls of one of these, the volume must still be able to move.
        let can_pause = matches!(
            operation.kind,
            OperationKind::CreateSnapshot { .. } | OperationKind::Expand { .. }
        );
        let keeps_turn = keeps_turn && !(can_pause && tries.is_at_rest);
        if self.now.uptime < tries.not_before {
            return keeps_turn;
        }
        if operation.controller.is_some() || !self.state().is_planned(operation) {
            return self.carry_out(operation) || keeps_turn;
        }
        match self.check_plan(operation) {
            Some(planned) => {
                self.settle_reservation(&planned) || self.carry_out(&planned) || keeps_turn
            }
            None => keeps_turn,
        }
    }

    /// Returns whether it got anywhere.
    fn carry_out(&mut self, operation: &Operation) -> bool {
        let (state, tries) = (self.journal.state(), self.docket.tries(operation.id));
        match controllers::judge(state, operation, tries, self.now.uptime, &mut self.rng) {
            Verdict::Ask(node) if self.awaits_round(operation, node) => return false,
            Verdict::Ask(node) => self.ask(operation, node),
            Verdict::Settled(Ok(answer)) => self.succeed(operation, answer),
            Verdict::Settled(Err(fault)) => {
                self.debit_in_doubt(operation);
                self.take_setback(operation, &fault);
                self.fail(operation, fault);
            }
            Verdict::Wait(trouble) => {
                self.note(operation, operation.controller, Some(trouble));
                return false;
            }
        }
        true
    }

    /// Takes back an errand from a node that is down, once its call cannot still be under way.
    pub(super) fn recall_errand(&mut self, operation: &Operation) {
        let Some(node) = operation.controller else { return };
        let (state, now) = (self.journal.state(), self.now.uptime);
        let tries = self.docket.tries(operation.id);
        if state.is_ready(node) {
            if tries.lapses_at.take().is_some() && tries.errand.is_some() {
                let trouble = tries.last_fault.as_ref().map(ToString::to_string);
                self.note(operation, Some(node), trouble);
            }
            return;
        }
        let lapses_at = tries.lapses_at.get_or_insert(now + CALL_DEADLINE);
        if state.is_written_off(node) {
            *lapses_at = now;
        }
        if now < *lapses_at {
            let (due, has_errand) = (*lapses_at, tries.errand.is_some());
            self.docket.set_timer(due, Lane::of(operation));
            if has_errand {
                let trouble = format!("its controller's {} is down", state.name_node(node));
                self.note(operation, Some(node), Some(trouble));
            }
        } else if let Some((errand, node)) = self.docket.take_errand(operation.id) {
            self.sessions.withdraw_errand(node, errand);
            self.docket.tries(operation.id).is_at_rest = true;
        }
    }

    /// Writes only if that changes something.
    pub(super) fn note(
        &mut self,
        operation: &Operation,
        controller: Option<NodeId>,
        trouble: Option<String>,
    ) {
        let status = OperationStatus::Pending { trouble: trouble.map(limits::fit_message) };
        if (controller, &status) != (operation.controller, &operation.status) {
            let charge = pools::charge_at(self.state(), operation, controller);
            let noted = Operation { controller, status, charge, ..operation.clone() };
            self.open_step(1).put_operation(noted);
            // Claims that wait for it are told why.
            self.docket.add(Lane::of(operation));
        }
    }

    fn ask(&mut self, operation: &Operation, node: NodeId) {
        let tries = self.docket.tries(operation.id);
        (tries.is_fresh, tries.lapses_at) = (self.journal.state().is_unbegun(operation), None);
        tries.begun_at = tries.begun_at.filter(|_| operation.controller.is_some());
        let trouble = tries.last_fault.as_ref().map(ToString::to_string);
        if let Some(attachment) = self.attachment_of(operation) {
            self.docket.tries(operation.id).was_detached = !attachment.needs_detach;
            if !attachment.needs_detach {
                let attachment =
                    Attachment { needs_detach: true, ..Attachment::clone(&attachment) };
                self.step(1).put_attachment(attachment);
            }
        }
        self.note(operation, Some(node), trouble);
        self.send_errand(operation, node);
    }

    /// Like every message, it leaves only once all that came before it is committed.
    pub(super) fn send_errand(&mut self, operation: &Operation, node: NodeId) {
        let Some(call) = calls::call_for(self.state(), operation) else { return };
        let id = ErrandId::from_u128(self.new_id());
        self.docket.await_errand(operation.id, id, node);
        self.docket.tries(operation.id).begun_at.get_or_insert(self.now.uptime);
        let errand = Errand { id, plugin: operation.plugin.clone(), call: Arc::new(call) };
        self.sessions.send_errand(node, errand);
    }

    pub(super) fn attachment_of(&self, operation: &Operation) -> Option<Arc<Attachment>> {
        self.state().attachment(operation.volume.as_ref()?, operation.kind.node()?).cloned()
    }
}

/// The node on which an operation that has ended may have used space, or freed it.
fn changed_capacity_of(operation: &Operation) -> Option<NodeId> {
    use OperationKind::*;
    let charged = operation.charge.as_ref().map(|charge| charge.node);
    let is_finished = matches!(operation.status, OperationStatus::Finished { .. });
    match operation.kind {
        Create | Delete | Expand { .. } => {
            charged.filter(|_| is_finished || operation.controller.is_some())
        }
        CreateSnapshot { .. } | DeleteSnapshot { .. } => operation.controller,
        _ => None,
    }
}
