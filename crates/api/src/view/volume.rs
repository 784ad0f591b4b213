//! Volumes, with their claims and operations. No secret and no mount flag gets past here.

use model::controller::Listed;
use model::{
    Attachment, AttachmentStage, Claim, ClaimPhase, Content, Node, NodeStatus, Operation,
    OperationKind, OperationStatus, Origin, Secrets, Snapshot, Topology, Volume, VolumeKind,
};

use super::id;
use super::job::constraint;
use crate::job::MountOptions;
use crate::{
    AllocationListStub, CsiExternalVolume, CsiPlugin, CsiSnapshot, CsiTopology, CsiTopologyRequest,
    CsiVolume, CsiVolumeListStub, HostVolume, HostVolumeStub, REDACTED, StorageOperation,
    VolumeAttachment, VolumeCapability, VolumeClaim, VolumeOwner,
};

const READ: &str = "read";
const WRITE: &str = "write";

/// All that hangs on one volume.
#[derive(Debug, Default)]
pub struct VolumeUse {
    pub claims: Vec<VolumeClaim>,
    /// Those of the claims' allocations that the server still has.
    pub allocations: Vec<AllocationListStub>,
    pub attachments: Vec<VolumeAttachment>,
    /// Those that are pending.
    pub operations: Vec<StorageOperation>,
}

pub fn csi_volume(volume: &Volume, plugin: &CsiPlugin, used: VolumeUse) -> CsiVolume {
    let VolumeUse { claims, allocations, attachments, operations } = used;
    let (spec, backing) = (&volume.spec, volume.backing.clone().unwrap_or_default());
    let allocs = |mode| {
        let claims = claims.iter().filter(|claim| claim.mode == mode);
        claims.map(|claim| (claim.alloc_id.clone(), ())).collect()
    };
    let (snapshot_id, clone_id) = match spec.content.clone() {
        Some(Content::Snapshot(id)) => (id, String::new()),
        Some(Content::Volume(id)) => (String::new(), id),
        None => Default::default(),
    };
    let has_controller = !plugin.controller_required || plugin.controllers_healthy > 0;
    CsiVolume {
        id: spec.key.id.to_string(),
        name: spec.name.clone(),
        namespace: spec.key.namespace.to_string(),
        external_id: backing.external_id,
        plugin_id: spec.plugin.to_string(),
        requested_topologies: (spec.topology != Default::default()).then(|| CsiTopologyRequest {
            required: spec.topology.required.iter().map(topology).collect(),
            preferred: spec.topology.preferred.iter().map(topology).collect(),
        }),
        topologies: backing.topologies.iter().map(topology).collect(),
        access_mode: id(claims.first().map(|claim| &claim.access_mode)),
        attachment_mode: id(claims.first().map(|claim| &claim.attachment_mode)),
        mount_options: Some(MountOptions {
            fs_type: id(spec.mount_options.fs_type.as_ref()),
            mount_flags: redacted(&spec.mount_options),
        }),
        secrets: Secrets::default(),
        parameters: spec.parameters.clone(),
        context: backing.context,
        capacity: backing.bytes,
        requested_capacity_min: spec.size.min,
        requested_capacity_max: spec.size.max,
        requested_capabilities: capabilities(volume),
        clone_id,
        snapshot_id,
        read_allocs: allocs(READ),
        write_allocs: allocs(WRITE),
        allocations,
        schedulable: volume.is_ready() && plugin.nodes_healthy > 0 && has_controller,
        provider: plugin.provider.clone(),
        provider_version: plugin.version.clone(),
        controller_required: plugin.controller_required,
        controllers_healthy: plugin.controllers_healthy,
        controllers_expected: plugin.controllers_expected,
        nodes_healthy: plugin.nodes_healthy,
        nodes_expected: plugin.nodes_expected,
        resource_exhausted: None,
        state: state(volume).into(),
        claims,
        attachments,
        operations,
        profile: id(volume.profile()),
        owner: volume.owner().map(|owner| VolumeOwner {
            job_id: owner.slot.job.id.to_string(),
            task_group: owner.slot.group.to_string(),
            index: owner.slot.index,
            label: owner.label.to_string(),
        }),
        create_index: volume.stamps.create_index.0,
        modify_index: volume.stamps.modify_index.0,
        create_time: volume.stamps.created_at.0,
        modify_time: volume.stamps.modified_at.0,
    }
}

pub fn csi_volume_stub(volume: CsiVolume) -> CsiVolumeListStub {
    CsiVolumeListStub {
        id: volume.id,
        name: volume.name,
        namespace: volume.namespace,
        external_id: volume.external_id,
        plugin_id: volume.plugin_id,
        topologies: volume.topologies,
        access_mode: volume.access_mode,
        attachment_mode: volume.attachment_mode,
        current_readers: volume.read_allocs.len(),
        current_writers: volume.write_allocs.len(),
        schedulable: volume.schedulable,
        provider: volume.provider,
        controller_required: volume.controller_required,
        controllers_healthy: volume.controllers_healthy,
        controllers_expected: volume.controllers_expected,
        nodes_healthy: volume.nodes_healthy,
        nodes_expected: volume.nodes_expected,
        resource_exhausted: volume.resource_exhausted,
        profile: volume.profile,
        capacity: volume.capacity,
        state: volume.state,
        claims: None,
        create_index: volume.create_index,
        modify_index: volume.modify_index,
        create_time: volume.create_time,
        modify_time: volume.modify_time,
    }
}

/// `home` is the node that the volume names, if the server still has it.
pub fn host_volume(volume: &Volume, home: Option<&Node>, used: VolumeUse) -> HostVolume {
    let VolumeUse { claims, allocations, attachments: _, operations } = used;
    let (spec, backing) = (&volume.spec, volume.backing.clone().unwrap_or_default());
    let (node, pool, constraints) = match &spec.kind {
        VolumeKind::Host { node, pool, constraints } => (*node, pool.as_ref(), &constraints[..]),
        VolumeKind::Csi => (None, None, &[][..]),
    };
    let is_in_reach = home.is_some_and(|node| node.status == NodeStatus::Ready);
    HostVolume {
        id: spec.key.id.to_string(),
        name: spec.name.clone(),
        namespace: spec.key.namespace.to_string(),
        plugin_id: id(Some(&spec.plugin).filter(|_| volume.origin == Origin::Created)),
        node_pool: id(home.map(|node| &node.info.pool).or(pool)),
        node_id: id(volume.home.or(node)),
        constraints: constraints.iter().map(constraint).collect(),
        requested_capacity_min_bytes: spec.size.min,
        requested_capacity_max_bytes: spec.size.max,
        capacity_bytes: backing.bytes,
        requested_capabilities: capabilities(volume),
        parameters: spec.parameters.clone(),
        host_path: backing.external_id,
        state: match state(volume) {
            "pending" => "pending",
            "ready" if is_in_reach => "ready",
            _ => "unavailable",
        }
        .into(),
        allocations,
        claims,
        operations,
        create_index: volume.stamps.create_index.0,
        modify_index: volume.stamps.modify_index.0,
        create_time: volume.stamps.created_at.0,
        modify_time: volume.stamps.modified_at.0,
    }
}

pub fn host_volume_stub(volume: HostVolume) -> HostVolumeStub {
    HostVolumeStub {
        id: volume.id,
        name: volume.name,
        namespace: volume.namespace,
        plugin_id: volume.plugin_id,
        node_pool: volume.node_pool,
        node_id: volume.node_id,
        capacity_bytes: volume.capacity_bytes,
        state: volume.state,
        claims: None,
        create_index: volume.create_index,
        modify_index: volume.modify_index,
        create_time: volume.create_time,
        modify_time: volume.modify_time,
    }
}

pub fn claim(claim: &Claim, node: Option<&Node>, waiting_for: Option<String>) -> VolumeClaim {
    VolumeClaim {
        alloc_id: claim.id.alloc.to_string(),
        job_id: claim.slot.job.id.to_string(),
        name: claim.slot.to_string(),
        label: claim.id.label.to_string(),
        node_id: claim.node.to_string(),
        node_name: name(node),
        access_mode: claim.usage.capability.access.name().into(),
        attachment_mode: claim.usage.capability.attachment.name().into(),
        mode: if claim.usage.read_only { READ } else { WRITE }.into(),
        phase: match claim.status.phase {
            ClaimPhase::Pending if claim.is_granted => "mounting",
            ClaimPhase::Pending => "waiting",
            ClaimPhase::Mounted => "mounted",
            ClaimPhase::Releasing | ClaimPhase::Released => "releasing",
        }
        .into(),
        waiting_for: waiting_for.unwrap_or_default(),
    }
}

pub fn attachment(
    attachment: &Attachment,
    node: Option<&Node>,
    waiting_for: Option<String>,
) -> VolumeAttachment {
    let stage = match attachment.stage {
        AttachmentStage::Queued => "queued",
        AttachmentStage::Attaching => "attaching",
        AttachmentStage::Attached { .. } => "attached",
        AttachmentStage::Detaching => "detaching",
    };
    VolumeAttachment {
        node_id: attachment.node.to_string(),
        node_name: name(node),
        stage: stage.into(),
        waiting_for: waiting_for.unwrap_or_default(),
    }
}

/// `find` looks up a node.
pub fn operation<'a>(
    operation: &Operation,
    find: impl FnOnce(model::NodeId) -> Option<&'a Node>,
) -> StorageOperation {
    let charge = operation.charge.as_ref();
    let node = operation.kind.node().or(operation.controller).or(charge.map(|it| it.node));
    let reserved = match operation.kind {
        OperationKind::Reserve { bytes, .. } | OperationKind::Unreserve { bytes, .. } => {
            Some(bytes)
        }
        _ => None,
    };
    StorageOperation {
        id: operation.id.to_string(),
        kind: operation.kind.name().into(),
        namespace: id(operation.namespace()),
        volume_id: id(operation.volume.as_ref().map(|key| &key.id)),
        profile: id(charge.and_then(|it| it.profile.as_ref())),
        bytes: reserved.or(charge.map(|it| it.bytes)).unwrap_or(0),
        successor_id: id(operation.successor),
        plugin_id: operation.plugin.to_string(),
        node_id: id(node),
        node_name: name(node.and_then(find)),
        status: operation.status.name().into(),
        status_description: match &operation.status {
            OperationStatus::Pending { trouble } => id(trouble.as_ref()),
            OperationStatus::Finished { .. } => String::new(),
            OperationStatus::Failed(fault) => fault.to_string(),
            OperationStatus::Dropped(reason) => reason.clone(),
        },
        create_index: operation.stamps.create_index.0,
        modify_index: operation.stamps.modify_index.0,
        create_time: operation.stamps.created_at.0,
        modify_time: operation.stamps.modified_at.0,
    }
}

pub fn external_volume(Listed { backing, attached_nodes }: Listed) -> CsiExternalVolume {
    CsiExternalVolume {
        external_id: backing.external_id,
        capacity_bytes: backing.bytes,
        volume_context: backing.context,
        published_external_node_ids: attached_nodes,
    }
}

pub fn snapshot(snapshot: &Snapshot, plugin: &str) -> CsiSnapshot {
    CsiSnapshot {
        id: snapshot.id.clone(),
        plugin_id: plugin.to_owned(),
        external_source_volume_id: snapshot.source_id.clone(),
        size_bytes: snapshot.bytes,
        create_time: super::time(snapshot.created_at).map_or(0, jiff::Timestamp::as_second),
        is_ready: snapshot.is_ready,
        ..CsiSnapshot::default()
    }
}

pub(super) fn redacted(options: &model::MountOptions) -> Vec<String> {
    options.flags.iter().take(1).map(|_| REDACTED.into()).collect()
}

pub fn topology(topology: &Topology) -> CsiTopology {
    CsiTopology { segments: topology.0.clone() }
}

fn state(volume: &Volume) -> &'static str {
    match (volume.is_being_deleted, volume.is_ready()) {
        (true, _) => "deleting",
        (false, false) => "pending",
        (false, true) => "ready",
    }
}

fn capabilities(volume: &Volume) -> Vec<VolumeCapability> {
    let view = |capability: &model::Capability| VolumeCapability {
        access_mode: capability.access.name().into(),
        attachment_mode: capability.attachment.name().into(),
    };
    volume.spec.capabilities.iter().map(view).collect()
}

fn name(node: Option<&Node>) -> String {
    id(node.map(|node| &node.info.name))
}
