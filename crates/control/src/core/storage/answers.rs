//! What comes of an errand's answer: the operation ends, or is tried again.

use std::time::Duration;

use model::controller::{Answer, Code, Fault, Retry};
use model::{
    Attachment, AttachmentStage, ErrandId, NodeId, Operation, OperationKind, OperationStatus,
    Origin, Snapshot, Volume, VolumeHandle, VolumeKey,
};

use super::controllers::is_unswept;
use super::{Lane, back_off, title_beside};
use crate::core::Core;
use crate::limits::{self, MAX_VOLUME_BYTES};
use crate::{State, admit};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PAUSE_UNTIL_CLEARED: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// Of a snapshot or an expansion. Each may freeze a file system that is in use.
const MAX_ATTEMPTS: u32 = 5;
/// Any more in a row are no passing fault.
const PASSING_FAILURES: u32 = 2;

impl Core {
    pub(super) fn take_answer(
        &mut self,
        node: NodeId,
        errand: ErrandId,
        result: Result<Answer, Fault>,
    ) {
        if !self.sessions.withdraw_errand(node, errand) {
            return;
        }
        if self.is_of_round(errand) {
            return self.take_round_answer(errand, result);
        }
        let id = self.docket.purpose_of(errand);
        let Some(operation) = id.and_then(|id| self.state().operation(id)).cloned() else { return };
        self.docket.take_errand(operation.id);
        self.docket.add(Lane::of(&operation));
        let deletes =
            matches!(operation.kind, OperationKind::Delete | OperationKind::DeleteSnapshot { .. });
        match result.and_then(|answer| check_answer(self.state(), &operation, answer)) {
            Ok(answer) => self.took_effect(&operation, node, answer),
            Err(Fault { code: Code::NotFound, .. }) if deletes => {
                self.took_effect(&operation, node, Answer::Done);
            }
            Err(Fault { code, message }) => {
                self.take_fault(
                    &operation,
                    node,
                    Fault { code, message: limits::fit_message(message) },
                );
            }
        }
    }

    fn took_effect(&mut self, operation: &Operation, node: NodeId, answer: Answer) {
        let state = self.journal.state();
        if matches!(operation.kind, OperationKind::DeleteSnapshot { .. })
            && let Some(plugin) = state.plugin(&operation.plugin)
            && let Some(view) = plugin.controller_on(node).filter(|view| view.is_monolith())
        {
            let tries = self.docket.tries(operation.id);
            tries.swept.extend(view.instance.facts.as_ref().map(|facts| facts.topology.clone()));
            tries.last_fault = None;
            if plugin.controllers().any(|other| is_unswept(state, other, tries)) {
                return self.note(operation, None, None);
            }
        }
        self.succeed(operation, answer);
    }

    fn take_fault(&mut self, operation: &Operation, node: NodeId, fault: Fault) {
        let (code, is_fresh) = (fault.code, self.docket.tries(operation.id).is_fresh);
        let is_definite = code != Code::NotSent
            && !code.leaves_doubt()
            && (is_fresh || settles_earlier_calls(&operation.kind, code));
        // This create has to be seen through, but no more instances should join it.
        let keeps_failing = code == Code::Internal
            && operation.kind == OperationKind::Create
            && self.docket.tries(operation.id).failures >= PASSING_FAILURES;
        // A refusal ends the wait for an expansion, but does not show that no earlier call grew it.
        if is_definite && !is_fresh && matches!(operation.kind, OperationKind::Expand { .. }) {
            self.debit_in_doubt(operation);
        }
        if is_definite || keeps_failing {
            self.take_setback(operation, &fault);
        }
        let (state, tries) = (self.journal.state(), self.docket.tries(operation.id));
        tries.last_fault = Some(fault.clone());
        let did_nothing = tries.is_fresh && !code.leaves_doubt();
        let never_attached = did_nothing && tries.was_detached && code != Code::AlreadyExists;
        let trouble = Some(fault.to_string());
        if is_worth_asking_others(state, operation, node, code) {
            tries.refusers.insert(node);
            return self.note(operation, None, trouble);
        }
        let is_final = match operation.kind {
            // A claim still wants the one, and the other is a debt.
            OperationKind::Attach { .. } | OperationKind::Detach { .. } => false,
            OperationKind::Delete => is_definite && code.retry() == Retry::Never,
            _ => is_definite && !state.is_growth(operation),
        };
        if is_final {
            return self.fail(operation, fault);
        }
        if code != Code::NotSent {
            tries.is_at_rest = !matches!(code, Code::TimedOut | Code::Aborted);
        }
        tries.attempts += u32::from(matches!(code, Code::Internal | Code::TimedOut));
        if tries.attempts >= MAX_ATTEMPTS && can_be_abandoned(state, operation) {
            let name = operation.kind.name();
            let why = format!("gave up after {MAX_ATTEMPTS} tries; the {name} may have happened");
            let message = limits::fit_message(format!("{why}: {fault}"));
            self.debit_in_doubt(operation);
            return self.fail(operation, Fault { code, message });
        }
        let pause = pause(code, tries.failures);
        tries.failures += 1;
        // Volumes that failed together are not all tried again together.
        tries.not_before = self.now.uptime + pause * self.rng.u32(75..=100) / 100;
        let due = tries.not_before;
        self.docket.set_timer(due, Lane::of(operation));
        self.note(operation, Some(node).filter(|_| !is_definite && !did_nothing), trouble);
        if let Some(attachment) = self.attachment_of(operation).filter(|_| never_attached) {
            let attachment = Attachment { needs_detach: false, ..Attachment::clone(&attachment) };
            self.step(1).put_attachment(attachment);
        }
    }

    pub(super) fn succeed(&mut self, operation: &Operation, answer: Answer) {
        let finished = |snapshot: Option<Snapshot>| OperationStatus::Finished { snapshot };
        if operation.kind.removes_volume() {
            return self.remove_volume(operation, finished(None));
        }
        self.debit(operation, &answer);
        let volume = operation.volume.as_ref().and_then(|key| self.state().volume(key));
        let mut volume = volume.map(|volume| Volume::clone(volume));
        let attachment = self.attachment_of(operation);
        let mut step = self.open_step(2);
        let snapshot = if let Answer::Snapshot(it) = &answer { Some(it.clone()) } else { None };
        step.end_operation(operation, finished(snapshot));
        match (attachment, answer) {
            (Some(attachment), Answer::Attached { publish_context }) => {
                let stage = AttachmentStage::Attached { publish_context };
                step.put_attachment(Attachment { stage, ..Attachment::clone(&attachment) });
            }
            (Some(attachment), _) => step.detached(&attachment),
            (None, answer) => {
                let changed = volume.take_if(|volume| apply(volume, operation, answer));
                let Some(volume) = changed else { return };
                let key = volume.spec.key.clone();
                step.put_volume(volume);
                self.terms_changed(&key);
                if operation.kind == OperationKind::Create {
                    self.send_held_back(&key);
                }
            }
        }
    }

    pub(super) fn fail(&mut self, operation: &Operation, fault: Fault) {
        let failed = OperationStatus::Failed(fault);
        if matches!(operation.kind, OperationKind::Create | OperationKind::Validate) {
            return self.remove_volume(operation, failed);
        }
        let mut step = self.open_step(2);
        step.end_operation(operation, failed);
        if let Some(key) = operation.volume.as_ref().filter(|_| operation.kind.removes_volume())
            && !step.state().pending_operations(key).any(|other| other.kind.removes_volume())
            && let Some(volume) = step.state().volume(key).cloned()
        {
            step.put_volume(Volume { is_being_deleted: false, ..Volume::clone(&volume) });
            self.volume_changed(key);
        }
    }

    /// The volume's record has changed, and so perhaps what its claims' nodes must know.
    pub(super) fn terms_changed(&mut self, key: &VolumeKey) {
        self.journal
            .state()
            .volume_claims(key)
            .for_each(|claim| self.sessions.claim_changed(claim));
        self.volume_changed(key);
    }
}

/// Returns whether the answer changes the volume.
fn apply(volume: &mut Volume, operation: &Operation, answer: Answer) -> bool {
    match (&operation.kind, answer, &mut volume.backing) {
        (OperationKind::Create, Answer::Volume(made), backing) => {
            *backing = Some(made);
            volume.home = volume.provider().map(|provider| provider.node).or(operation.controller);
        }
        (OperationKind::Validate, answer, Some(backing)) => {
            volume.origin = Origin::Registered;
            if let Answer::Volume(found) = answer {
                backing.bytes = backing.bytes.max(found.bytes);
                if !found.topologies.is_empty() {
                    backing.topologies = found.topologies;
                }
            }
        }
        (
            OperationKind::Expand { size },
            Answer::Expanded { bytes, grows_on_nodes },
            Some(backing),
        ) => {
            backing.bytes = backing.bytes.max(bytes).max(size.min);
            volume.spec.size = *size;
            volume.grows_on_nodes |= grows_on_nodes;
        }
        _ => return false,
    }
    true
}

/// An answer that cannot be recorded leaves the call in doubt.
fn check_answer(state: &State, operation: &Operation, answer: Answer) -> Result<Answer, Fault> {
    let unusable =
        |why: String| Fault::new(Code::Internal, format!("the plugin's answer is unusable: {why}"));
    match (&operation.kind, &answer) {
        (OperationKind::Create, Answer::Volume(backing)) => {
            admit::volume::check_backing(backing).map_err(|why| unusable(why.to_string()))?;
            let handle =
                VolumeHandle { plugin: operation.plugin.clone(), id: backing.external_id.clone() };
            let host = operation.volume.as_ref().and_then(|key| state.volume(key)?.host());
            // Two records of one disk would each let a writer in.
            if let Some(owner) = state.owner_of(handle.clone(), host) {
                let owner = &owner.volume.spec.key;
                let owner = title_beside(owner, operation.volume.as_ref().unwrap_or(owner));
                let why = format!("{handle} is already {owner}");
                return Err(Fault::new(Code::AlreadyExists, why));
            }
        }
        (OperationKind::Validate, Answer::Volume(backing)) => {
            admit::volume::check_backing(backing).map_err(|why| unusable(why.to_string()))?;
        }
        (OperationKind::Expand { .. }, Answer::Expanded { .. })
        | (OperationKind::Attach { .. }, Answer::Attached { .. })
        | (OperationKind::CreateSnapshot { .. }, Answer::Snapshot(_)) => {
            let check = limits::check("it", limits::size(&answer), MAX_VOLUME_BYTES);
            check.map_err(|why| unusable(why.to_string()))?;
        }
        (
            OperationKind::Validate
            | OperationKind::Delete
            | OperationKind::Detach { .. }
            | OperationKind::DeleteSnapshot { .. },
            Answer::Done,
        ) => {}
        (kind, _) => return Err(unusable(format!("it is not one to {}", kind.name()))),
    }
    Ok(answer)
}

/// Whether a refusal shows that no earlier call had its effect. One that is given before the plugin
/// has looked for the volume does not, and failing on it would lose a volume or bring one back.
fn settles_earlier_calls(kind: &OperationKind, code: Code) -> bool {
    match kind {
        OperationKind::Create => {
            !matches!(code, Code::Denied | Code::Unimplemented | Code::FailedPrecondition)
        }
        OperationKind::Delete => code.retry() != Retry::Never,
        _ => true,
    }
}

/// Whoever asked for it can ask again. Nobody would for the growth of an instance's own volume.
fn can_be_abandoned(state: &State, operation: &Operation) -> bool {
    matches!(operation.kind, OperationKind::CreateSnapshot { .. } | OperationKind::Expand { .. })
        && !state.is_growth(operation)
}

/// Another monolith may have the room that this one lacks, or the volume or snapshot that is meant.
fn is_worth_asking_others(state: &State, operation: &Operation, node: NodeId, code: Code) -> bool {
    let Some(volume) = operation.volume.as_ref().and_then(|key| state.volume(key)) else {
        return false;
    };
    let view = state.plugin(&operation.plugin).and_then(|plugin| plugin.controller_on(node));
    let may_be_elsewhere = match (&operation.kind, code) {
        (OperationKind::Create, Code::Exhausted) | (OperationKind::Validate, Code::NotFound) => {
            true
        }
        (OperationKind::Create, Code::NotFound) => volume.spec.content.is_some(),
        _ => false,
    };
    may_be_elsewhere
        && volume.host().is_none()
        && volume.pool.is_none()
        && view.is_some_and(|view| view.is_monolith())
}

fn pause(code: Code, earlier_failures: u32) -> Duration {
    let first = match code.retry() {
        Retry::WithBackoff => FIRST_PAUSE,
        Retry::OnceCleared => FIRST_PAUSE_UNTIL_CLEARED,
        Retry::Never => MAX_PAUSE,
    };
    back_off((first, MAX_PAUSE), earlier_failures)
}
