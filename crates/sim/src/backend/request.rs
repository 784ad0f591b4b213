//! A step, as the plugin that it calls sees it.

use model::VolumeHandle;
use model::controller::Call;
use reconcile::{Endpoint, Step, VolumeAction};

use super::Vendor;

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub node: usize,
    pub endpoint: Endpoint,
    pub step: Step,
}

/// A plugin works on one call at a time for each of these.
#[derive(Debug, PartialEq)]
pub(crate) struct Lock {
    vendor: Vendor,
    /// `None` for one that all of the plugin's controllers share.
    node: Option<usize>,
    name: String,
}

impl Request {
    /// `None` if the step is none of a plugin's.
    pub fn of(node: usize, step: &Step) -> Option<Self> {
        let endpoint = match step {
            Step::Probe(endpoint) => endpoint,
            step => &step.plugin()?.endpoint,
        };
        Some(Self { node, endpoint: endpoint.clone(), step: step.clone() })
    }

    pub fn vendor(&self) -> Vendor {
        Vendor::of(&self.endpoint.plugin)
    }

    /// Whether the plugin has such a call. Otherwise the step only moves its marks.
    pub fn is_offered(&self) -> bool {
        use VolumeAction::{Grow, Stage, Unstage};
        self.vendor() != Vendor::Docker
            || !matches!(self.step, Step::Volume(_, Stage(..) | Unstage(..) | Grow { .. }))
    }

    /// The existing volume that it acts on.
    pub fn volume(&self) -> Option<VolumeHandle> {
        match &self.step {
            Step::Volume(handle, _) => Some(handle.clone()),
            Step::Errand(_, _, call) => call.volume().map(|id| self.vendor().handle(id)),
            _ => None,
        }
    }

    /// The name of the volume that it asks to create.
    pub fn creates(&self) -> Option<&String> {
        let Step::Errand(_, _, call) = &self.step else { return None };
        if let Call::Create { name, .. } = &**call { Some(name) } else { None }
    }

    pub fn deletes(&self) -> bool {
        matches!(&self.step, Step::Errand(_, _, call) if matches!(**call, Call::Delete { .. }))
    }

    /// Whether the storage system goes on with it after the plugin has died.
    pub fn is_remote(&self) -> bool {
        matches!(self.step, Step::Errand(..)) && self.vendor() == Vendor::Networked
    }

    pub fn lock(&self) -> Option<Lock> {
        let name = match self.creates() {
            Some(name) => name.clone(),
            None => self.volume()?.id.split('#').next()?.to_owned(),
        };
        let is_shared = matches!(self.step, Step::Errand(..)) && self.vendor() != Vendor::Local;
        Some(Lock { vendor: self.vendor(), node: (!is_shared).then_some(self.node), name })
    }
}
