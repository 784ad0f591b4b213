//! The durable record of which nodes have a volume.

use volume::csi::wire::{ControllerPublishVolumeRequest, ControllerUnpublishVolumeRequest, Mode};

use crate::error::{Error, Result};
use crate::id::{Id, Kind};
use crate::manifest::Attachment;
use crate::plugin::Plugin;
use crate::request::{Access, required};

impl Plugin {
    pub fn attach(&self, request: &ControllerPublishVolumeRequest) -> Result<()> {
        let node = required("a node id", &request.node_id)?;
        let access = Access::read(request.volume_capability.as_ref())?;
        let id = Id::requested(Kind::Volume, &request.volume_id)?;
        let item = match self.hold(id) {
            Err(Error::UnknownDisk(_)) if node != self.node_id => None,
            held => Some(held.map_err(Error::or_not_found)?),
        };
        let item = item.filter(|it| it.disk.config.is_shared || node == self.node_id);
        let item = item.ok_or_else(|| Error::OutOfReach { id, node: node.to_owned() })?;
        let mut manifest = item.ready()?;
        access.check(manifest.layout)?;

        let is_read_only = access.mode == Mode::MultiNodeReaderOnly;
        if let Some(existing) = manifest.attachments.get(node) {
            if existing.is_read_only == is_read_only {
                return Ok(());
            }
            let difference = format!("is attached to node {node:?} in another access mode");
            return Err(Error::Differs { id, difference });
        }
        let conflict = manifest.attachments.iter().find(|it| !(it.1.is_read_only && is_read_only));
        if let Some((holder, _)) = conflict {
            return Err(Error::Attached { id, node: holder.clone() });
        }
        manifest.attachments_made += 1;
        let attachment = Attachment { epoch: manifest.attachments_made, is_read_only };
        manifest.attachments.insert(node.to_owned(), attachment);
        item.save(&manifest)
    }

    /// It works on a node that still has the volume mounted, too: that is how a node is fenced.
    pub fn detach(&self, request: &ControllerUnpublishVolumeRequest) -> Result<()> {
        let item = match Id::requested(Kind::Volume, &request.volume_id) {
            Err(Error::NotFound(_)) => return Ok(()),
            id => self.hold(id?).map_err(Error::or_not_found)?,
        };
        let Some(mut manifest) = item.manifest()? else { return Ok(()) };
        let before = manifest.attachments.len();
        manifest
            .attachments
            .retain(|node, _| !request.node_id.is_empty() && *node != request.node_id);
        if manifest.attachments.len() == before {
            return Ok(());
        }
        manifest.is_settled &= !manifest.attachments.is_empty();
        item.save(&manifest)
    }
}
