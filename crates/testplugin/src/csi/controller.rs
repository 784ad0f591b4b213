//! Making, copying, growing, listing and deleting volumes and snapshots.

use std::fs;
use std::path::PathBuf;

use model::Feature;
use model::controller::Code;
use prost::Message;
use volume::csi::wire::{self, *};

use super::{SNAPSHOT_PREFIX, ZONE_KEY, check_capability, find, name_of, need};
use crate::gate::{Instance, Verdict, fail, forbid};
use crate::state::{self, State, digest};

const DEFAULT_BYTES: u64 = 1 << 20;

pub(super) fn create(
    instance: &Instance,
    state: &mut State,
    asked: CreateVolumeRequest,
) -> Verdict<CreateVolumeResponse> {
    need(&state.settings, Feature::CreateDelete)?;
    forbid(asked.name.is_empty(), "it has no name")?;
    check_capabilities(state, &asked.volume_capabilities)?;
    let digest = Some(digest(asked.encode_to_vec()));
    if let Some(volume) = state.volumes.get(&asked.name) {
        forbid(volume.digest != digest, "it is a repeat with different fields")?;
        return Ok(CreateVolumeResponse { volume: Some(describe(&asked.name, volume)) });
    }
    if asked.parameters.contains_key("invalid") {
        return fail(Code::Invalid, "unknown parameter \"invalid\"");
    }
    let zone = choose_zone(instance, state, asked.accessibility_requirements)?;
    let (original, least) = original(state, asked.volume_content_source)?.unzip();
    let range = asked.capacity_range.unwrap_or_default();
    let bytes = match (range.required_bytes as u64, range.limit_bytes as u64) {
        (0, 0) => DEFAULT_BYTES,
        (0, limit) => limit.min(DEFAULT_BYTES),
        (required, _) => required,
    };
    let bytes = bytes.max(least.unwrap_or(0));
    if bytes > free_bytes(state) {
        return fail(Code::Exhausted, "there is not enough room");
    }
    let directory = instance.store.new_directory(original.as_deref());
    let parameters = asked.parameters;
    let volume = crate::Volume { directory, bytes, zone, parameters, digest, ..Default::default() };
    let described = describe(&asked.name, &volume);
    state.volumes.insert(asked.name, volume);
    Ok(CreateVolumeResponse { volume: Some(described) })
}

fn check_capabilities(state: &State, capabilities: &[VolumeCapability]) -> Verdict<()> {
    forbid(capabilities.is_empty(), "it has no capability")?;
    capabilities.iter().try_for_each(|it| check_capability(&state.settings, Some(it)).map(drop))
}

fn choose_zone(
    instance: &Instance,
    state: &State,
    requirement: Option<TopologyRequirement>,
) -> Verdict<Option<String>> {
    let Some(TopologyRequirement { requisite, preferred }) = requirement else {
        let has_zones = state.settings.has(Feature::Topology);
        return Ok(has_zones.then(|| state.settings.zone_of(&instance.node)));
    };
    need(&state.settings, Feature::Topology)?;
    let strays = !requisite.is_empty() && preferred.iter().any(|it| !requisite.contains(it));
    forbid(strays, "a preferred topology is not a requisite one")?;
    match preferred.iter().chain(&requisite).find_map(|place| place.segments.get(ZONE_KEY)) {
        Some(zone) => Ok(Some(zone.clone())),
        None => fail(Code::Invalid, "no topology names a zone"),
    }
}

/// The directory to copy, and its size.
fn original(
    state: &mut State,
    source: Option<VolumeContentSource>,
) -> Verdict<Option<(PathBuf, u64)>> {
    match source.and_then(|source| source.kind) {
        None => Ok(None),
        Some(ContentKind::Volume(source)) => {
            need(&state.settings, Feature::Clone)?;
            find(state, &source.volume_id).map(|it| Some((it.directory.clone(), it.bytes)))
        }
        Some(ContentKind::Snapshot(source)) => {
            need(&state.settings, Feature::Snapshot)?;
            match state.snapshots.get(snapshot_name(&source.snapshot_id)) {
                Some(snapshot) => Ok(Some((snapshot.directory.clone(), snapshot.bytes))),
                None => fail(Code::NotFound, format!("no snapshot {:?}", source.snapshot_id)),
            }
        }
    }
}

fn describe(name: &str, volume: &crate::Volume) -> wire::Volume {
    let volume_id = super::volume_id(name);
    wire::Volume {
        capacity_bytes: volume.bytes as i64,
        volume_context: super::volume_context(&volume_id),
        volume_id,
        content_source: None,
        accessible_topology: volume.zone.iter().map(|zone| super::topology(zone)).collect(),
    }
}

fn free_bytes(state: &State) -> u64 {
    state.settings.capacity.saturating_sub(state.volumes.values().map(|it| it.bytes).sum())
}

/// It confirms nothing that has the parameter `invalid`.
pub(super) fn validate(
    _: &Instance,
    state: &mut State,
    asked: ValidateVolumeCapabilitiesRequest,
) -> Verdict<ValidateVolumeCapabilitiesResponse> {
    check_capabilities(state, &asked.volume_capabilities)?;
    find(state, &asked.volume_id)?;
    if asked.parameters.contains_key("invalid") {
        let message = "unknown parameter \"invalid\"".into();
        return Ok(ValidateVolumeCapabilitiesResponse { confirmed: None, message });
    }
    let confirmed = Some(Confirmed {
        volume_context: asked.volume_context,
        volume_capabilities: asked.volume_capabilities,
        parameters: asked.parameters,
    });
    Ok(ValidateVolumeCapabilitiesResponse { confirmed, message: String::new() })
}

pub(super) fn delete(
    _: &Instance,
    state: &mut State,
    asked: DeleteVolumeRequest,
) -> Verdict<DeleteVolumeResponse> {
    need(&state.settings, Feature::CreateDelete)?;
    let name = name_of(&asked.volume_id);
    if let Some(volume) = state.volumes.get(name) {
        forbid(!volume.is_released(), "it is still attached, staged or published")?;
        let _ = fs::remove_dir_all(&volume.directory);
        state.volumes.remove(name);
    }
    Ok(DeleteVolumeResponse {})
}

pub(super) fn expand(
    _: &Instance,
    state: &mut State,
    asked: ControllerExpandVolumeRequest,
) -> Verdict<ControllerExpandVolumeResponse> {
    let (settings, free) = (state.settings.clone(), free_bytes(state));
    need(&settings, Feature::Expand)?;
    forbid(asked.capacity_range.is_none(), "it has no size")?;
    let bytes = asked.capacity_range.unwrap_or_default().required_bytes as u64;
    let volume = find(state, &asked.volume_id)?;
    if bytes > volume.bytes {
        let is_allowed = volume.is_released() || settings.has(Feature::OnlineExpansion);
        forbid(!is_allowed, "it is in use, and OnlineExpansion is not advertised")?;
        if bytes - volume.bytes > free {
            return fail(Code::OutOfRange, "there is not enough room");
        }
        volume.bytes = bytes;
    }
    let node_expansion_required = settings.has(Feature::NodeExpand);
    Ok(ControllerExpandVolumeResponse {
        capacity_bytes: volume.bytes as i64,
        node_expansion_required,
    })
}

pub(super) fn capacity(
    _: &Instance,
    state: &mut State,
    asked: GetCapacityRequest,
) -> Verdict<GetCapacityResponse> {
    need(&state.settings, Feature::GetCapacity)?;
    if asked.accessible_topology.is_some() {
        need(&state.settings, Feature::Topology)?;
    }
    Ok(GetCapacityResponse { available_capacity: free_bytes(state) as i64, ..Default::default() })
}

pub(super) fn list_volumes(
    _: &Instance,
    state: &mut State,
    asked: ListVolumesRequest,
) -> Verdict<ListVolumesResponse> {
    need(&state.settings, Feature::ListVolumes)?;
    let entries = state.volumes.iter().map(|(name, volume)| {
        let published_node_ids = volume.attached.iter().map(|it| it.node.clone()).collect();
        let status = VolumeStatus { published_node_ids, volume_condition: None };
        let status = state.settings.has(Feature::ListAttachedNodes).then_some(status);
        VolumeEntry { volume: Some(describe(name, volume)), status }
    });
    let (entries, next_token) = page(entries, asked.max_entries, &asked.starting_token)?;
    Ok(ListVolumesResponse { entries, next_token })
}

pub(super) fn snapshot_name(snapshot_id: &str) -> &str {
    snapshot_id.strip_prefix(SNAPSHOT_PREFIX).unwrap_or_default()
}

fn describe_snapshot(name: &str, snapshot: &state::Snapshot) -> Option<Snapshot> {
    Some(Snapshot {
        size_bytes: snapshot.bytes as i64,
        snapshot_id: format!("{SNAPSHOT_PREFIX}{name}"),
        source_volume_id: snapshot.source.clone(),
        creation_time: Some(snapshot.created_at.into()),
        ready_to_use: true,
    })
}

pub(super) fn create_snapshot(
    instance: &Instance,
    state: &mut State,
    CreateSnapshotRequest { name, source_volume_id: source, .. }: CreateSnapshotRequest,
) -> Verdict<CreateSnapshotResponse> {
    need(&state.settings, Feature::Snapshot)?;
    forbid(name.is_empty(), "it has no name")?;
    if let Some(snapshot) = state.snapshots.get(&name) {
        forbid(snapshot.source != source, "it is a repeat with different fields")?;
    } else {
        let volume = find(state, &source)?;
        let directory = instance.store.new_directory(Some(&volume.directory));
        let (bytes, created_at) = (volume.bytes, linux::now());
        state
            .snapshots
            .insert(name.clone(), state::Snapshot { directory, source, bytes, created_at });
    }
    Ok(CreateSnapshotResponse { snapshot: describe_snapshot(&name, &state.snapshots[&name]) })
}

pub(super) fn delete_snapshot(
    _: &Instance,
    state: &mut State,
    asked: DeleteSnapshotRequest,
) -> Verdict<DeleteSnapshotResponse> {
    need(&state.settings, Feature::Snapshot)?;
    if let Some(snapshot) = state.snapshots.remove(snapshot_name(&asked.snapshot_id)) {
        let _ = fs::remove_dir_all(snapshot.directory);
    }
    Ok(DeleteSnapshotResponse {})
}

pub(super) fn list_snapshots(
    _: &Instance,
    state: &mut State,
    asked: ListSnapshotsRequest,
) -> Verdict<ListSnapshotsResponse> {
    need(&state.settings, Feature::ListSnapshots)?;
    let all = state.snapshots.iter();
    let entries = all.map(|(name, it)| SnapshotEntry { snapshot: describe_snapshot(name, it) });
    let (entries, next_token) = page(entries, asked.max_entries, &asked.starting_token)?;
    Ok(ListSnapshotsResponse { entries, next_token })
}

fn page<T>(all: impl Iterator<Item = T>, size: i32, token: &str) -> Verdict<(Vec<T>, String)> {
    forbid(size < 0, "max_entries is negative")?;
    let Ok(start) = (if token.is_empty() { Ok(0) } else { token.parse() }) else {
        return fail(Code::Aborted, "the token is not one of ours");
    };
    let mut rest = all.skip(start);
    let size = if size == 0 { usize::MAX } else { size as usize };
    let entries: Vec<_> = rest.by_ref().take(size).collect();
    let next_token = rest.next().map(|_| (start + entries.len()).to_string());
    Ok((entries, next_token.unwrap_or_default()))
}
