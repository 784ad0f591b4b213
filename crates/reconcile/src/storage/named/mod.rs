//! Claims that the node grants itself, on the volumes that a container names at a Docker plugin.
//!
//! The server has no object for these volumes, and never hears of their claims. In all else they go
//! the way of any other claim. As under Docker, each task has its own.

use std::sync::Arc;

use model::protocol::MountTerms;
use model::{AllocId, ClaimId, PluginId, Sharing, Task, TaskName, VolumeHandle};
use model::{VolumeKey, VolumeLabel};

use super::claim::Claim;
use super::{Storage, Tag};
use crate::Work;

/// Lists an allocation's named volumes, with the references in them resolved. It does no I/O. It
/// leaves out those of a task whose launch will fail over them.
pub type Namer = Box<dyn Fn(AllocId, &Work) -> Vec<NamedClaim> + Send>;

#[derive(Debug, Clone, PartialEq)]
pub struct NamedClaim {
    pub task: TaskName,
    pub handle: VolumeHandle,
    pub terms: Arc<MountTerms>,
}

impl NamedClaim {
    /// It is in ledgers, marks and the IDs that plugins count, so it cannot change.
    pub fn label(task: &TaskName, handle: &VolumeHandle) -> VolumeLabel {
        format!("{task}/{}/{}", handle.plugin, handle.id).into()
    }
}

impl Tag {
    /// Such a volume is the node's, and in no namespace.
    pub fn named(handle: &VolumeHandle) -> Self {
        let volume = VolumeKey { namespace: "".into(), id: handle.id.as_str().into() };
        Self { volume, sharing: Sharing::Writer }
    }

    pub fn is_named(&self) -> bool {
        self.volume.namespace.is_empty()
    }
}

/// Whether `task` mounts the volume of the claim with this label.
pub(crate) fn mounts(task: &Task, label: &VolumeLabel) -> bool {
    let own = label.strip_prefix(task.name.as_str()).and_then(|rest| rest.strip_prefix('/'));
    own.is_some_and(|rest| rest.starts_with(PluginId::DOCKER_PREFIX))
        || task.volume_mounts.iter().any(|mount| mount.volume == *label)
}

impl Storage {
    /// A claim whose name has come to resolve otherwise loses its terms, and keeps its mount.
    pub fn grant_named(&mut self, alloc: AllocId, wanted: Vec<NamedClaim>) {
        let earlier = self.claims_of(alloc).filter(|(_, claim)| claim.own_terms.is_some());
        for id in earlier.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.change(&id, |claim| claim.own_terms = None);
        }
        for NamedClaim { task, handle, terms } in wanted {
            let id = ClaimId { alloc, label: NamedClaim::label(&task, &handle) };
            if !self.claims.contains_key(&id) {
                self.enter(&id, &handle, Claim { wait: None, ..Claim::new(Tag::named(&handle)) });
            }
            self.change(&id, |claim| claim.own_terms = Some(terms));
        }
    }
}

#[cfg(test)]
mod tests;
