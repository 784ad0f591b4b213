//! Storage plugins, across the cluster and on one node.

use std::collections::BTreeMap;

use crate::{AllocationListStub, CsiTopology, Time};

wire_types! {
    /// `/v1/plugin/csi/:id`.
    CsiPlugin {
        "ID" id: String,
        "Provider" provider: String,
        "Version" version: String,
        "ControllerRequired" controller_required: bool,
        /// By node id, as the next is.
        "Controllers" controllers: BTreeMap<String, CsiInfo>,
        "Nodes" nodes: BTreeMap<String, CsiInfo>,
        "Allocations" allocations: Vec<AllocationListStub>,
        "ControllersHealthy" controllers_healthy: usize,
        "ControllersExpected" controllers_expected: usize,
        "NodesHealthy" nodes_healthy: usize,
        "NodesExpected" nodes_expected: usize,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// An entry of `/v1/plugins`.
    CsiPluginListStub {
        "ID" id: String,
        "Provider" provider: String,
        "ControllerRequired" controller_required: bool,
        "ControllersHealthy" controllers_healthy: usize,
        "ControllersExpected" controllers_expected: usize,
        "NodesHealthy" nodes_healthy: usize,
        "NodesExpected" nodes_expected: usize,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// One half of a plugin on one node.
    CsiInfo {
        "PluginID" plugin_id: String,
        /// Empty if it is not run as a job.
        "AllocID" alloc_id: String,
        "Provider" provider: String,
        "ProviderVersion" provider_version: String,
        "Healthy" healthy: bool,
        "HealthDescription" health_description: String,
        "UpdateTime" update_time: Time,
        "RequiresControllerPlugin" requires_controller_plugin: bool,
        "RequiresTopologies" requires_topologies: bool,
        #[if_empty(Absent)]
        "ControllerInfo" controller_info: Option<CsiControllerInfo>,
        #[if_empty(Absent)]
        "NodeInfo" node_info: Option<CsiNodeInfo>,
    }

    /// What a controller can do.
    CsiControllerInfo {
        "SupportsCreateDelete" supports_create_delete: bool,
        "SupportsAttachDetach" supports_attach_detach: bool,
        "SupportsListVolumes" supports_list_volumes: bool,
        "SupportsGetCapacity" supports_get_capacity: bool,
        "SupportsCreateDeleteSnapshot" supports_create_delete_snapshot: bool,
        "SupportsListSnapshots" supports_list_snapshots: bool,
        "SupportsClone" supports_clone: bool,
        "SupportsReadOnlyAttach" supports_read_only_attach: bool,
        "SupportsExpand" supports_expand: bool,
        "SupportsListVolumesAttachedNodes" supports_list_volumes_attached_nodes: bool,
        "SupportsCondition" supports_condition: bool,
        "SupportsGet" supports_get: bool,
    }

    /// What a node's half can do, and where it is.
    CsiNodeInfo {
        /// The plugin's id for the node.
        "ID" id: String,
        /// The largest `i64` for no limit.
        "MaxVolumes" max_volumes: i64,
        "AccessibleTopology" accessible_topology: Option<CsiTopology>,
        "RequiresNodeStageVolume" requires_node_stage_volume: bool,
        "SupportsStats" supports_stats: bool,
        "SupportsExpand" supports_expand: bool,
        "SupportsCondition" supports_condition: bool,
    }
}
