//! What the plugins do on a node.

use model::controller::{Code, Fault};
use model::{BootId, ClaimId, VolumeHandle};
use reconcile::VolumeAction;

use super::{Backend, MountId, Served, Vendor};
use crate::host::Mount;
use crate::machine::Machine;

impl Backend {
    pub(super) fn serve_node(
        &mut self,
        node: usize,
        handle: &VolumeHandle,
        action: &VolumeAction,
        machine: &mut Machine,
    ) -> Served<()> {
        if Vendor::of(&handle.plugin) == Vendor::Docker {
            return self.serve_docker(node, handle, action, machine);
        }
        let mounts = &mut machine.host.mounts;
        match action {
            VolumeAction::Look => {}
            VolumeAction::Stage(_, terms) => {
                mounts.stages.insert(handle.clone(), Mount::new(handle, &terms.usage));
                // As real ones do, it fits the file system to the disk before it mounts it.
                self.disks.entry(handle.clone()).and_modify(|it| it.file_system_bytes = it.bytes);
            }
            VolumeAction::Publish { claim, terms, .. } if mounts.mounted_at(claim).is_none() => {
                if mounts.stages.get(handle).is_none_or(|stage| stage.has_vanished) {
                    return Err(Fault::new(Code::FailedPrecondition, "it is not staged"));
                }
                mounts.targets.insert(claim.clone(), Mount::new(handle, &terms.usage));
            }
            VolumeAction::Publish { .. } => {}
            VolumeAction::Grow { terms, .. } => {
                self.disks.entry(handle.clone()).and_modify(|disk| {
                    disk.file_system_bytes = disk.file_system_bytes.max(terms.grow_to);
                });
            }
            VolumeAction::Unpublish { claim, .. } => drop(mounts.targets.remove(claim)),
            VolumeAction::Unstage(_) => drop(mounts.stages.remove(handle)),
        }
        Ok(())
    }

    /// The plugin refuses any repeat. This includes how the client settles that by looking.
    fn serve_docker(
        &mut self,
        node: usize,
        handle: &VolumeHandle,
        action: &VolumeAction,
        machine: &Machine,
    ) -> Served<()> {
        let id = |claim: &ClaimId| MountId { node, handle: handle.clone(), claim: claim.clone() };
        match action {
            VolumeAction::Publish { claim, .. } => {
                self.mount_ids.entry(id(claim)).or_insert(machine.boot);
            }
            VolumeAction::Unpublish { claim, is_shared, .. } => {
                let was_counted = self.mount_ids.remove(&id(claim)).is_some();
                let is_mounted = self.ids_of(node, handle).any(|(_, boot)| *boot == machine.boot);
                if !was_counted && is_mounted && !is_shared {
                    return Err(Fault::new(Code::Internal, "it has no mount with that ID"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn ids_of(
        &self,
        node: usize,
        handle: &VolumeHandle,
    ) -> impl Iterator<Item = (&MountId, &BootId)> {
        self.mount_ids.iter().filter(move |(id, _)| id.node == node && id.handle == *handle)
    }
}
