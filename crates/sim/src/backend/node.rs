//! What the plugins do on a node.

use model::controller::{Code, Fault};
use model::{BootId, ClaimId, VolumeHandle};
use reconcile::VolumeAction;

use super::{Backend, MountId, Served, Vendor};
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
        machine.host.mounts.serve(handle, action)?;
        match (action, self.disks.get_mut(handle)) {
            // As real ones do, it fits the file system to the disk before it mounts it.
            (VolumeAction::Stage(..), Some(disk)) => disk.file_system_bytes = disk.bytes,
            (VolumeAction::Grow { terms, .. }, Some(disk)) => {
                disk.file_system_bytes = disk.file_system_bytes.max(terms.grow_to);
            }
            _ => {}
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
            VolumeAction::Unpublish { claim, is_repeat, is_shared, .. } => {
                let was_counted = self.mount_ids.remove(&id(claim)).is_some();
                let is_mounted = self.ids_of(node, handle).any(|(_, boot)| *boot == machine.boot);
                if !was_counted && is_mounted && !(*is_repeat && *is_shared) {
                    return Err(Fault::new(
                        Code::FailedPrecondition,
                        "it has no mount with that ID",
                    ));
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
