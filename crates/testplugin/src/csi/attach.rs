//! Attaching a volume to a node, and detaching it.

use model::Feature;
use model::controller::Code;
use prost::Message;
use volume::csi::wire::{
    ControllerPublishVolumeRequest, ControllerPublishVolumeResponse,
    ControllerUnpublishVolumeRequest, ControllerUnpublishVolumeResponse,
};

use super::{check_capability, check_use, find, is_on, is_repeat, name_of, need, publish_context};
use crate::Mount;
use crate::gate::{Instance, Verdict, fail, forbid};
use crate::state::{State, digest};

pub(super) fn attach(
    _: &Instance,
    state: &mut State,
    asked: ControllerPublishVolumeRequest,
) -> Verdict<ControllerPublishVolumeResponse> {
    let (settings, node) = (state.settings.clone(), &asked.node_id);
    need(&settings, Feature::Attach)?;
    if asked.readonly {
        need(&settings, Feature::AttachReadOnly)?;
    }
    let new = Mount {
        node: node.clone(),
        read_only: asked.readonly,
        digest: digest(asked.encode_to_vec()),
        ..check_capability(&settings, asked.volume_capability.as_ref())?
    };
    forbid(!state.boots.contains_key(node), "no node has that id")?;
    let others = state.volumes.values().filter(|it| is_on(&it.attached, node)).count() as u64;
    let volume = find(state, &asked.volume_id)?;
    check_use(&settings, volume, node, (&asked.volume_id, &asked.volume_context))?;
    if !is_repeat(&volume.attached, &new)? {
        if settings.max_volumes > 0 && others >= settings.max_volumes {
            return fail(Code::Exhausted, "the node has all the volumes that it can take");
        }
        volume.attached.push(new);
    }
    Ok(ControllerPublishVolumeResponse { publish_context: publish_context(node) })
}

pub(super) fn detach(
    _: &Instance,
    state: &mut State,
    asked: ControllerUnpublishVolumeRequest,
) -> Verdict<ControllerUnpublishVolumeResponse> {
    let node = &asked.node_id;
    need(&state.settings, Feature::Attach)?;
    forbid(node.is_empty(), "with no node id, it would detach every node")?;
    if let Some(volume) = state.volumes.get_mut(name_of(&asked.volume_id)) {
        forbid(is_on(&volume.published, node), "it is still published")?;
        forbid(is_on(&volume.staged, node), "it is still staged")?;
        volume.attached.retain(|mount| mount.node != *node);
    }
    Ok(ControllerUnpublishVolumeResponse {})
}
