//! Calls to this node's controllers, made for the server.
//!
//! Each is made at once or not at all. One that waited could be made after the server had given it
//! to another node, and so undo what came after it.

use std::collections::{BTreeMap, BTreeSet};

use model::controller::{Answer, Call, Code, Fault};
use model::protocol::Errand;
use model::{ErrandId, PluginRole, VolumeHandle};

use super::volume::Volume;
use super::{Plugin, Storage};
use crate::{Step, StepResult};

#[derive(Debug, Default)]
pub(super) struct Errands {
    /// With whether an earlier run of the agent may have had it too.
    received: Vec<(Errand, bool)>,
    under_way: BTreeSet<ErrandId>,
    busy: BTreeSet<Subject>,
    /// Until the server confirms them.
    pub answers: BTreeMap<ErrandId, Result<Answer, Fault>>,
}

/// What at most one call is about at a time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Volume(VolumeHandle),
    /// One that has only a name so far.
    NewVolume(VolumeHandle),
}

fn subject(plugin: &Plugin, call: &Call) -> Option<Subject> {
    let handle = |id: &str| VolumeHandle { plugin: plugin.endpoint.plugin.clone(), id: id.into() };
    match call {
        Call::Create { name, .. } => Some(Subject::NewVolume(handle(name))),
        call => call.volume().map(handle).map(Subject::Volume),
    }
}

impl Errands {
    pub fn receive(&mut self, errands: &[Errand], is_whole: bool) {
        if is_whole {
            self.received.clear();
            self.answers.retain(|id, _| errands.iter().any(|errand| errand.id == *id));
        }
        self.received.extend(errands.iter().map(|errand| (errand.clone(), is_whole)));
    }

    pub fn is_about(&self, handle: &VolumeHandle) -> bool {
        !self.busy.is_empty() && self.busy.contains(&Subject::Volume(handle.clone()))
    }
}

impl Storage {
    /// Until the inventory is taken, nothing says which volumes are in use here.
    pub(super) fn run_errands(&mut self, has_inventory: bool, steps: &mut Vec<Step>) {
        for (errand, may_be_old) in std::mem::take(&mut self.errands.received) {
            let Errand { id, call, .. } = errand.clone();
            if self.errands.under_way.contains(&id) || self.errands.answers.contains_key(&id) {
                continue;
            }
            match self.admit(&errand, has_inventory) {
                Ok(plugin) => {
                    self.errands.under_way.insert(id);
                    self.errands.busy.extend(subject(&plugin, &call));
                    steps.push(Step::Errand(id, plugin, call));
                }
                Err(mut fault) => {
                    if may_be_old && fault.code == Code::NotSent {
                        fault.code = Code::Unavailable;
                    }
                    self.errands.answers.insert(id, Err(fault));
                }
            }
        }
    }

    fn admit(&self, errand: &Errand, has_inventory: bool) -> Result<Plugin, Fault> {
        if !has_inventory {
            return Err(Fault::new(Code::NotSent, "the node is still looking over its host"));
        }
        let plugin = self.plugins.serving(&errand.plugin, PluginRole::serves_controller);
        let plugin = plugin.map_err(|wait| Fault::new(Code::NotSent, wait))?;
        let subject = subject(&plugin, &errand.call);
        let volume = match &subject {
            Some(Subject::Volume(handle)) => self.volumes.get(handle),
            _ => None,
        };
        if subject.is_some_and(|subject| self.errands.busy.contains(&subject))
            || volume.is_some_and(|volume| volume.under_way.is_some() || volume.is_unseen)
        {
            return Err(Fault::new(Code::Aborted, "another call on the volume is under way"));
        }
        match volume.filter(|volume| !volume.holds_nothing() && self.would_pull(errand)) {
            Some(volume) => Err(in_use(volume)),
            None => Ok(plugin),
        }
    }

    /// The server asks for this only if it does not know of a mount: an orphan's, or a fenced node's.
    fn would_pull(&self, errand: &Errand) -> bool {
        match &*errand.call {
            Call::Delete { .. } => true,
            Call::Detach { node, .. } => self.plugins.may_call_this_node(&errand.plugin, node),
            _ => false,
        }
    }

    pub(super) fn errand_finished(
        &mut self,
        id: ErrandId,
        plugin: &Plugin,
        call: &Call,
        result: StepResult,
    ) {
        self.errands.under_way.remove(&id);
        if let Some(subject) = subject(plugin, call) {
            self.errands.busy.remove(&subject);
            if let Subject::Volume(handle) = subject {
                self.dirty.insert(handle);
            }
        }
        let answer = match result {
            StepResult::Answered(answer) => Ok(answer),
            StepResult::Faulted(fault) => Err(fault),
            StepResult::Failed(error) | StepResult::Unfit(error) => {
                Err(Fault::new(Code::Internal, error))
            }
            _ => Ok(Answer::Done),
        };
        self.errands.answers.insert(id, answer);
    }
}

fn in_use(volume: &Volume) -> Fault {
    let message = match volume.holder() {
        Some(alloc) => format!("allocation {alloc} still has the volume mounted"),
        None => "the volume is still staged".to_owned(),
    };
    Fault::new(Code::FailedPrecondition, message)
}
