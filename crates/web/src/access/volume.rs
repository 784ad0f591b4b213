//! What it takes to create or register a CSI volume.

use model::acl::NamespaceCapability::{CsiMountVolume, CsiWriteVolume};
use model::acl::Permissions;
use model::{Content, Volume, VolumeSpec};
use server::State;

use super::require;
use crate::error::{Error, Result};

/// A clone gives away its source's data, as a mount of the source would.
pub fn judge(may: &Permissions, state: &State, spec: &VolumeSpec) -> Result<()> {
    let own = &spec.key.namespace;
    require(may.in_namespace(own, CsiWriteVolume))?;
    let theirs = source_of_new_clone(state, spec).map(|source| &source.spec.key.namespace);
    if theirs.is_some_and(|theirs| theirs != own && !may.in_namespace(theirs, CsiMountVolume)) {
        return Err(Error::denied_for("clone_id needs csi-mount-volume in its volume's namespace"));
    }
    Ok(())
}

/// An update repeats the `clone_id`, and copies nothing.
fn source_of_new_clone<'a>(state: &'a State, spec: &VolumeSpec) -> Option<&'a Volume> {
    let Some(Content::Volume(id)) = &spec.content else { return None };
    if state.volume(&spec.key).is_some_and(|old| old.spec.content == spec.content) {
        return None;
    }
    state.volumes(..).map(|volume| &**volume).find(|volume| {
        volume.spec.plugin == spec.plugin
            && volume.backing.as_ref().is_some_and(|backing| backing.external_id == *id)
    })
}
