//! Staging and publishing, by bind mounts.

use std::fs::{self, File};
use std::path::Path;

use linux::mount::{bind, bind_read_only, is_mount_point, unmount};
use model::{Feature, Properties};
use prost::Message;
use volume::csi::wire::{
    AccessType, Mode, NodeExpandVolumeRequest, NodeExpandVolumeResponse, NodePublishVolumeRequest,
    NodePublishVolumeResponse, NodeStageVolumeRequest, NodeStageVolumeResponse,
    NodeUnpublishVolumeRequest, NodeUnpublishVolumeResponse, NodeUnstageVolumeRequest,
    NodeUnstageVolumeResponse, VolumeCapability,
};

use super::{check_capability, check_use, find, is_on, is_repeat, name_of, need, publish_context};
use crate::gate::{Instance, Verdict, forbid};
use crate::holders::forbid_holders;
use crate::state::{State, digest};
use crate::{Mount, Settings, Volume};

pub(super) fn stage(
    Instance { node, .. }: &Instance,
    state: &mut State,
    asked: NodeStageVolumeRequest,
) -> Verdict<NodeStageVolumeResponse> {
    let (settings, staging) = (state.settings.clone(), Path::new(&asked.staging_target_path));
    need(&settings, Feature::Stage)?;
    let new = Mount {
        node: node.clone(),
        place: asked.staging_target_path.clone(),
        digest: digest(asked.encode_to_vec()),
        ..check_capability(&settings, asked.volume_capability.as_ref())?
    };
    let volume = find(state, &asked.volume_id)?;
    check_use(&settings, volume, node, (&asked.volume_id, &asked.volume_context))?;
    check_attached(&settings, volume, node, &asked.publish_context)?;
    forbid(!staging.is_dir(), "the staging directory is missing")?;
    let is_repeat = is_repeat(&volume.staged, &new)?;
    forbid(!is_repeat && is_on(&volume.staged, node), "it is staged here at another path")?;
    if !is_mount_point(staging)? {
        bind(&volume.directory, staging)?;
    }
    volume.staged.extend((!is_repeat).then_some(new));
    Ok(NodeStageVolumeResponse {})
}

fn check_attached(
    settings: &Settings,
    volume: &Volume,
    node: &str,
    context: &Properties,
) -> Verdict<()> {
    if !settings.has(Feature::Attach) {
        return Ok(());
    }
    forbid(!is_on(&volume.attached, node), "it is not attached")?;
    forbid(*context != publish_context(node), "it lacks the publish_context of its attachment")
}

pub(super) fn unstage(
    Instance { node, .. }: &Instance,
    state: &mut State,
    asked: NodeUnstageVolumeRequest,
) -> Verdict<NodeUnstageVolumeResponse> {
    need(&state.settings, Feature::Stage)?;
    if let Some(volume) = state.volumes.get_mut(name_of(&asked.volume_id)) {
        forbid(is_on(&volume.published, node), "it is still published")?;
        let is_elsewhere = |it: &Mount| it.node == *node && it.place != asked.staging_target_path;
        forbid(volume.staged.iter().any(is_elsewhere), "it is staged here at another path")?;
        unmount(Path::new(&asked.staging_target_path))?;
        volume.staged.retain(|mount| mount.node != *node);
    }
    Ok(NodeUnstageVolumeResponse {})
}

pub(super) fn publish(
    Instance { node, .. }: &Instance,
    state: &mut State,
    asked: NodePublishVolumeRequest,
) -> Verdict<NodePublishVolumeResponse> {
    let (settings, target) = (state.settings.clone(), Path::new(&asked.target_path));
    let new = Mount {
        node: node.clone(),
        place: asked.target_path.clone(),
        read_only: asked.readonly,
        digest: digest(asked.encode_to_vec()),
        ..check_capability(&settings, asked.volume_capability.as_ref())?
    };
    let capability = asked.volume_capability.unwrap_or_default();
    let volume = find(state, &asked.volume_id)?;
    check_use(&settings, volume, node, (&asked.volume_id, &asked.volume_context))?;
    check_attached(&settings, volume, node, &asked.publish_context)?;
    let staged = volume.staged.iter().find(|mount| mount.node == *node);
    forbid(settings.has(Feature::Stage) && staged.is_none(), "it is not staged")?;
    let staging = staged.map_or("", |mount| &mount.place);
    forbid(asked.staging_target_path != staging, "it names the wrong staging path")?;
    forbid(!target.parent().is_some_and(Path::is_dir), "the target's parent is missing")?;
    let is_repeat = is_repeat(&volume.published, &new)?;
    if !is_repeat {
        check_sharing(volume, &new, capability.mode())?;
    }
    if !is_mount_point(target)? {
        mount(volume, &capability, &new)?;
    }
    volume.published.extend((!is_repeat).then_some(new));
    Ok(NodePublishVolumeResponse {})
}

fn check_sharing(volume: &Volume, new: &Mount, mode: Mode) -> Verdict<()> {
    let excludes = |old: &Mount| old.is_exclusive || new.is_exclusive;
    forbid(volume.published.iter().any(excludes), "its access mode allows only one target")?;
    let has_writer = volume.published.iter().any(|old| !old.read_only && old.node != new.node);
    let is_second = mode == Mode::MultiNodeSingleWriter && !new.read_only && has_writer;
    forbid(is_second, "another node is its single writer")?;
    let is_refused = |it: &Mount| it.node == new.node && it.read_only && !new.read_only;
    forbid(volume.attached.iter().any(is_refused), "it is attached read-only")
}

fn mount(volume: &Volume, capability: &VolumeCapability, at: &Mount) -> Verdict<()> {
    let (mut source, target) = (volume.directory.clone(), Path::new(&at.place));
    if let Some(AccessType::Block(_)) = capability.access_type {
        source.push("block");
        let block = File::options().create(true).append(true).open(&source).unwrap();
        block.set_len(volume.bytes).unwrap();
        File::create(target).unwrap();
    } else {
        fs::create_dir_all(target).unwrap();
    }
    Ok(if at.read_only { bind_read_only(&source, target) } else { bind(&source, target) }?)
}

pub(super) fn unpublish(
    Instance { node, .. }: &Instance,
    state: &mut State,
    asked: NodeUnpublishVolumeRequest,
) -> Verdict<NodeUnpublishVolumeResponse> {
    let (name, target) = (name_of(&asked.volume_id), &asked.target_path);
    let Some(volume) = state.volumes.get(name) else { return Ok(NodeUnpublishVolumeResponse {}) };
    let is_meant = |mount: &Mount| mount.node == *node && mount.place == *target;
    if volume.published.iter().any(is_meant) {
        let own = volume.staged.iter().chain(&volume.published).map(|mount| mount.place.clone());
        forbid_holders(state, volume, target, &own.collect::<Vec<_>>())?;
    }
    unmount(Path::new(target))?;
    let _ = fs::remove_dir(target).or_else(|_| fs::remove_file(target));
    state.volumes.get_mut(name).unwrap().published.retain(|mount| !is_meant(mount));
    Ok(NodeUnpublishVolumeResponse {})
}

pub(super) fn grow(
    Instance { node, .. }: &Instance,
    state: &mut State,
    asked: NodeExpandVolumeRequest,
) -> Verdict<NodeExpandVolumeResponse> {
    need(&state.settings, Feature::NodeExpand)?;
    let has_controller = state.settings.has(Feature::Expand);
    let volume = find(state, &asked.volume_id)?;
    let mut mounts = volume.staged.iter().chain(&volume.published);
    let is_there = mounts.any(|mount| mount.node == *node && mount.place == asked.volume_path);
    forbid(!is_there, "it is not mounted at that path")?;
    let bytes = asked.capacity_range.map_or(volume.bytes, |range| range.required_bytes as u64);
    forbid(has_controller && bytes > volume.bytes, "the controller has not grown it that far")?;
    volume.bytes = volume.bytes.max(bytes);
    volume.grown_to = volume.grown_to.max(bytes);
    Ok(NodeExpandVolumeResponse { capacity_bytes: volume.bytes as i64 })
}
