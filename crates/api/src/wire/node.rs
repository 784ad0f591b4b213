//! Nodes and their resources.

use std::collections::BTreeMap;

use crate::job::NetworkResource;
use crate::{CsiInfo, DrainMetadata, DrainStrategy, HostVolumeInfo, Time};

wire_types! {
    /// `/v1/node/:id`.
    Node {
        "ID" id: String,
        "Name" name: String,
        "Datacenter" datacenter: String,
        "NodeClass" node_class: String,
        "NodePool" node_pool: String,
        "HTTPAddr" http_addr: String,
        "TLSEnabled" tls_enabled: bool,
        "Attributes" attributes: BTreeMap<String, String>,
        "Meta" meta: BTreeMap<String, String>,
        "NodeResources" node_resources: NodeResources,
        "ReservedResources" reserved_resources: NodeReservedResources,
        "Drivers" drivers: BTreeMap<String, DriverInfo>,
        /// By name.
        "HostVolumes" host_volumes: BTreeMap<String, HostVolumeInfo>,
        /// By name.
        "HostNetworks" host_networks: BTreeMap<String, HostNetworkInfo>,
        /// By plugin id, as the next is.
        "CSIControllerPlugins" csi_controller_plugins: BTreeMap<String, CsiInfo>,
        "CSINodePlugins" csi_node_plugins: BTreeMap<String, CsiInfo>,
        "Drain" drain: bool,
        "DrainStrategy" drain_strategy: Option<DrainStrategy>,
        "LastDrain" last_drain: Option<DrainMetadata>,
        "SchedulingEligibility" scheduling_eligibility: String,
        "Status" status: String,
        "StatusDescription" status_description: String,
        /// In seconds.
        "StatusUpdatedAt" status_updated_at: i64,
        "Events" events: Vec<NodeEvent>,
        /// Tentpeg's own, as the next is: the other cluster that the node belongs to.
        #[if_empty(Absent)]
        "ForeignCluster" foreign_cluster: String,
        /// What it runs and the server never heard of, by id: `undecided`, `kept` or `stopping`.
        #[if_empty(Absent)]
        "UnknownAllocs" unknown_allocs: BTreeMap<String, String>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// The body of `/v1/node/:id/rejoin`.
    NodeRejoinRequest {
        /// `keep` or `stop`.
        "Action" action: String,
        /// Null stands for all that the server lists as unknown.
        "AllocIDs" alloc_ids: Option<Vec<String>>,
    }

    /// An entry of `/v1/nodes`.
    NodeListStub {
        "ID" id: String,
        "Name" name: String,
        "Address" address: String,
        "Datacenter" datacenter: String,
        "NodeClass" node_class: String,
        "NodePool" node_pool: String,
        "Version" version: String,
        /// Only with `os=true`, and then only `os.name`.
        #[if_empty(Absent)]
        "Attributes" attributes: BTreeMap<String, String>,
        /// Only with `resources=true`.
        #[if_empty(Absent)]
        "NodeResources" node_resources: Option<NodeResources>,
        #[if_empty(Absent)]
        "ReservedResources" reserved_resources: Option<NodeReservedResources>,
        /// This and the next two are Tentpeg's own, and only with `allocated=true`.
        #[if_empty(Absent)]
        "Allocated" allocated: Option<crate::Amounts>,
        #[if_empty(Absent)]
        "Allocations" allocations: Option<usize>,
        #[if_empty(Absent)]
        "RunningAllocations" running_allocations: Option<usize>,
        "Drivers" drivers: BTreeMap<String, DriverInfo>,
        "Drain" drain: bool,
        "LastDrain" last_drain: Option<DrainMetadata>,
        "SchedulingEligibility" scheduling_eligibility: String,
        "Status" status: String,
        "StatusDescription" status_description: String,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// All that a node has.
    NodeResources {
        "Cpu" cpu: NodeCpu,
        "Memory" memory: NodeMemory,
        "Disk" disk: NodeDisk,
        /// Its default address, and then an entry for each other mode that it offers.
        "Networks" networks: Vec<NetworkResource>,
        "MinDynamicPort" min_dynamic_port: u16,
        "MaxDynamicPort" max_dynamic_port: u16,
    }

    /// An address of a node that ports can ask for by name.
    HostNetworkInfo {
        "Name" name: String,
        "CIDR" cidr: String,
        "Interface" interface: String,
        /// As in `22,8000-8100`.
        "ReservedPorts" reserved_ports: String,
    }

    /// A node's CPU.
    NodeCpu {
        /// In MHz.
        "CpuShares" cpu_shares: u64,
        "TotalCpuCores" total_cpu_cores: u16,
        "ReservableCpuCores" reservable_cpu_cores: Vec<u16>,
    }

    /// An amount of a node's memory.
    NodeMemory {
        "MemoryMB" memory_mb: u64,
    }

    /// An amount of a node's disk.
    NodeDisk {
        "DiskMB" disk_mb: u64,
    }

    /// The part of a node that tasks do not get.
    NodeReservedResources {
        "Cpu" cpu: NodeReservedCpu,
        "Memory" memory: NodeMemory,
        "Disk" disk: NodeDisk,
        "Networks" networks: NodeReservedNetworks,
    }

    /// The CPU that tasks do not get.
    NodeReservedCpu {
        "CpuShares" cpu_shares: u64,
        "ReservedCpuCores" reserved_cpu_cores: Vec<u16>,
    }

    /// The ports that tasks do not get.
    NodeReservedNetworks {
        /// As in `22,8000-8100`.
        "ReservedHostPorts" reserved_host_ports: String,
    }

    /// Whether a node can run a driver's tasks.
    DriverInfo {
        /// Those of the node's that are about it.
        "Attributes" attributes: BTreeMap<String, String>,
        "Detected" detected: bool,
        "Healthy" healthy: bool,
        "HealthDescription" health_description: String,
        "UpdateTime" update_time: Time,
    }

    /// Something that happened to a node.
    NodeEvent {
        "Message" message: String,
        "Subsystem" subsystem: String,
        "Timestamp" timestamp: Time,
    }

    /// The answer to an order about a node.
    NodeUpdateResponse {
        "EvalIDs" eval_ids: Vec<String>,
        "NodeModifyIndex" node_modify_index: u64,
        "Index" index: u64,
    }
}
