//! Host volumes: dynamic ones, and those of a node's configuration.

use std::collections::BTreeMap;

use crate::job::Constraint;
use crate::{AllocationListStub, StorageOperation, VolumeCapability, VolumeClaim};

wire_types! {
    /// `/v1/volume/host/:id`, read or written.
    HostVolume {
        "ID" id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "PluginID" plugin_id: String,
        "NodePool" node_pool: String,
        "NodeID" node_id: String,
        "Constraints" constraints: Vec<Constraint>,
        "RequestedCapacityMinBytes" requested_capacity_min_bytes: u64,
        "RequestedCapacityMaxBytes" requested_capacity_max_bytes: u64,
        "CapacityBytes" capacity_bytes: u64,
        "RequestedCapabilities" requested_capabilities: Vec<VolumeCapability>,
        "Parameters" parameters: BTreeMap<String, String>,
        "HostPath" host_path: String,
        /// `pending`, `ready` or `unavailable`.
        "State" state: String,
        "Allocations" allocations: Vec<AllocationListStub>,
        /// This and the next are Tentpeg's own.
        "Claims" claims: Vec<VolumeClaim>,
        /// Those that are pending.
        "Operations" operations: Vec<StorageOperation>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// An entry of `/v1/volumes?type=host`.
    HostVolumeStub {
        "ID" id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "PluginID" plugin_id: String,
        "NodePool" node_pool: String,
        "NodeID" node_id: String,
        "CapacityBytes" capacity_bytes: u64,
        "State" state: String,
        /// Only with `claims=true`.
        #[if_empty(Absent)]
        "Claims" claims: Option<Vec<VolumeClaim>>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// A write that creates or registers a host volume.
    HostVolumeRequest {
        "Volume" volume: Option<HostVolume>,
    }

    /// Its answer.
    HostVolumeResponse {
        "Volume" volume: HostVolume,
        "Warnings" warnings: String,
    }

    /// A host volume as its node's answer has it.
    HostVolumeInfo {
        "Path" path: String,
        "ReadOnly" read_only: bool,
        /// Empty for one of the node's configuration.
        "ID" id: String,
    }
}
