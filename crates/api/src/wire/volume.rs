//! CSI volumes, their snapshots, and what Tentpeg adds to both kinds of volume.

use std::collections::BTreeMap;

use model::Secrets;

use crate::job::MountOptions;
use crate::{AllocationListStub, Time, VolumeOwner};

wire_types! {
    /// `/v1/volume/csi/:id`, read or written.
    CsiVolume {
        "ID" id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "ExternalID" external_id: String,
        "PluginID" plugin_id: String,
        "RequestedTopologies" requested_topologies: Option<CsiTopologyRequest>,
        "Topologies" topologies: Vec<CsiTopology>,
        /// This and the next are those of its present claims.
        "AccessMode" access_mode: String,
        "AttachmentMode" attachment_mode: String,
        /// An answer has `[REDACTED]` in place of any flags.
        "MountOptions" mount_options: Option<MountOptions>,
        /// Empty in every answer.
        "Secrets" secrets: Secrets,
        "Parameters" parameters: BTreeMap<String, String>,
        "Context" context: BTreeMap<String, String>,
        /// In bytes, as the next two are.
        "Capacity" capacity: u64,
        "RequestedCapacityMin" requested_capacity_min: u64,
        "RequestedCapacityMax" requested_capacity_max: u64,
        "RequestedCapabilities" requested_capabilities: Vec<VolumeCapability>,
        "CloneID" clone_id: String,
        "SnapshotID" snapshot_id: String,
        /// The keys are allocations' ids, and the values null.
        "ReadAllocs" read_allocs: BTreeMap<String, ()>,
        "WriteAllocs" write_allocs: BTreeMap<String, ()>,
        "Allocations" allocations: Vec<AllocationListStub>,
        "Schedulable" schedulable: bool,
        "Provider" provider: String,
        "ProviderVersion" provider_version: String,
        "ControllerRequired" controller_required: bool,
        "ControllersHealthy" controllers_healthy: usize,
        "ControllersExpected" controllers_expected: usize,
        "NodesHealthy" nodes_healthy: usize,
        "NodesExpected" nodes_expected: usize,
        "ResourceExhausted" resource_exhausted: Time,
        /// This and the next five are Tentpeg's own. `pending`, `ready` or `deleting`.
        "State" state: String,
        "Claims" claims: Vec<VolumeClaim>,
        "Attachments" attachments: Vec<VolumeAttachment>,
        /// Those that are pending.
        "Operations" operations: Vec<StorageOperation>,
        /// Of one that was made from a pool, or imported under a profile.
        "Profile" profile: String,
        "Owner" owner: Option<VolumeOwner>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// An entry of `/v1/volumes?type=csi`.
    CsiVolumeListStub {
        "ID" id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "ExternalID" external_id: String,
        "PluginID" plugin_id: String,
        "Topologies" topologies: Vec<CsiTopology>,
        "AccessMode" access_mode: String,
        "AttachmentMode" attachment_mode: String,
        "CurrentReaders" current_readers: usize,
        "CurrentWriters" current_writers: usize,
        "Schedulable" schedulable: bool,
        "Provider" provider: String,
        "ControllerRequired" controller_required: bool,
        "ControllersHealthy" controllers_healthy: usize,
        "ControllersExpected" controllers_expected: usize,
        "NodesHealthy" nodes_healthy: usize,
        "NodesExpected" nodes_expected: usize,
        "ResourceExhausted" resource_exhausted: Time,
        /// This and the next two are Tentpeg's own.
        "Profile" profile: String,
        "Capacity" capacity: u64,
        "State" state: String,
        /// Only with `claims=true`.
        #[if_empty(Absent)]
        "Claims" claims: Option<Vec<VolumeClaim>>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// A `capability` block.
    VolumeCapability {
        "AccessMode" access_mode: String,
        "AttachmentMode" attachment_mode: String,
    }

    /// The `topology_request` block.
    CsiTopologyRequest {
        "Required" required: Vec<CsiTopology>,
        "Preferred" preferred: Vec<CsiTopology>,
    }

    /// A `topology` block.
    CsiTopology {
        "Segments" segments: BTreeMap<String, String>,
    }

    /// A write that creates or registers CSI volumes.
    CsiVolumeRequest {
        "Volumes" volumes: Vec<CsiVolume>,
    }

    /// Its answer.
    CsiVolumeResponse {
        "Volumes" volumes: Vec<CsiVolume>,
        "Warnings" warnings: String,
    }

    /// An allocation's hold on a volume. It may outlive the allocation and its job.
    VolumeClaim {
        "AllocID" alloc_id: String,
        "JobID" job_id: String,
        /// The allocation's.
        "Name" name: String,
        /// What the group calls the volume.
        "Label" label: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "AccessMode" access_mode: String,
        "AttachmentMode" attachment_mode: String,
        /// `read` or `write`.
        "Mode" mode: String,
        /// `waiting`, `mounting`, `mounted` or `releasing`.
        "Phase" phase: String,
        /// In words. Empty if it waits for nothing.
        "WaitingFor" waiting_for: String,
    }

    /// A volume's presence on one node.
    VolumeAttachment {
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        /// `queued`, `attaching`, `attached` or `detaching`.
        "Stage" stage: String,
        /// In words. Empty once it is attached.
        "WaitingFor" waiting_for: String,
    }

    /// An entry of `/v1/storage/operations`: one piece of work for a plugin's controller.
    StorageOperation {
        "ID" id: String,
        /// Such as `create`, `attach` or `create-snapshot`.
        "Kind" kind: String,
        /// That of its volume or its reservation, if it has either.
        "Namespace" namespace: String,
        "VolumeID" volume_id: String,
        /// The pool that it changes, if any.
        "Profile" profile: String,
        /// What it takes from the pools, reserves or unreserves.
        "Bytes" bytes: u64,
        /// The operation that the server planned in place of a dropped one.
        "SuccessorID" successor_id: String,
        "PluginID" plugin_id: String,
        /// The node that is attached or detached, or else the one whose controller is asked.
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        /// `pending`, `finished`, `failed` or `dropped`.
        "Status" status: String,
        /// What holds it up, or why it failed or was dropped.
        "StatusDescription" status_description: String,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// `/v1/volumes/external`.
    CsiExternalVolumes {
        "Volumes" volumes: Vec<CsiExternalVolume>,
        "NextToken" next_token: String,
    }

    /// A volume as its plugin lists it.
    CsiExternalVolume {
        "ExternalID" external_id: String,
        "CapacityBytes" capacity_bytes: u64,
        "VolumeContext" volume_context: BTreeMap<String, String>,
        "PublishedExternalNodeIDs" published_external_node_ids: Vec<String>,
    }

    /// A snapshot, asked for or listed.
    CsiSnapshot {
        "ID" id: String,
        "Name" name: String,
        "PluginID" plugin_id: String,
        "SourceVolumeID" source_volume_id: String,
        "ExternalSourceVolumeID" external_source_volume_id: String,
        "SizeBytes" size_bytes: u64,
        /// In seconds.
        "CreateTime" create_time: i64,
        "IsReady" is_ready: bool,
        /// Empty in every answer.
        "Secrets" secrets: Secrets,
        "Parameters" parameters: BTreeMap<String, String>,
    }

    /// `/v1/volumes/snapshot`: a write, its answer, or a page of the list.
    CsiSnapshots {
        "Snapshots" snapshots: Vec<CsiSnapshot>,
        "NextToken" next_token: String,
    }
}
