//! A task group, with its disk, volumes and networks.

use std::collections::BTreeMap;

use super::{
    Affinity, Constraint, DisconnectStrategy, MigrateStrategy, Nanoseconds, ReschedulePolicy,
    RestartPolicy, ScalingPolicy, Service, Spread, Task, UpdateStrategy,
};

wire_types! {
    /// A `group` block.
    TaskGroup {
        "Name" name: Option<String>,
        "Count" count: Option<i64>,
        "Constraints" constraints: Vec<Constraint>,
        "Affinities" affinities: Vec<Affinity>,
        "Tasks" tasks: Vec<Task>,
        "Spreads" spreads: Vec<Spread>,
        "Volumes" volumes: BTreeMap<String, VolumeRequest>,
        "RestartPolicy" restart_policy: Option<RestartPolicy>,
        "Disconnect" disconnect: Option<DisconnectStrategy>,
        "ReschedulePolicy" reschedule_policy: Option<ReschedulePolicy>,
        "EphemeralDisk" ephemeral_disk: Option<EphemeralDisk>,
        "Update" update: Option<UpdateStrategy>,
        "Migrate" migrate: Option<MigrateStrategy>,
        "Networks" networks: Vec<NetworkResource>,
        "Meta" meta: BTreeMap<String, String>,
        "Services" services: Vec<Service>,
        "ShutdownDelay" shutdown_delay: Option<Nanoseconds>,
        "StopAfterClientDisconnect" stop_after_client_disconnect: Option<Nanoseconds>,
        "MaxClientDisconnect" max_client_disconnect: Option<Nanoseconds>,
        "Scaling" scaling: Option<ScalingPolicy>,
        "Consul" consul: Option<Consul>,
        "PreventRescheduleOnLost" prevent_reschedule_on_lost: Option<bool>,
    }

    /// The `ephemeral_disk` block.
    EphemeralDisk {
        "Sticky" sticky: Option<bool>,
        "Migrate" migrate: Option<bool>,
        "SizeMB" size_mb: Option<i64>,
    }

    /// A `volume` block.
    VolumeRequest {
        "Name" name: String,
        "Type" r#type: String,
        "Source" source: String,
        "ReadOnly" read_only: bool,
        "Sticky" sticky: bool,
        "AccessMode" access_mode: String,
        "AttachmentMode" attachment_mode: String,
        "MountOptions" mount_options: Option<MountOptions>,
        "PerAlloc" per_alloc: bool,
        /// Tentpeg's own, for the type `pool`. In mebibytes.
        #[if_empty(Absent)]
        "SizeMB" size_mb: Option<i64>,
    }

    /// The `mount_options` block of a volume.
    MountOptions {
        "FSType" fs_type: String,
        "MountFlags" mount_flags: Vec<String>,
    }

    /// A `network` block.
    NetworkResource {
        "Mode" mode: String,
        "Device" device: String,
        "CIDR" cidr: String,
        "IP" ip: String,
        "DNS" dns: Option<DnsConfig>,
        "ReservedPorts" reserved_ports: Vec<Port>,
        "DynamicPorts" dynamic_ports: Vec<Port>,
        "Hostname" hostname: String,
        "MBits" mbits: Option<i64>,
        "CNI" cni: Option<CniConfig>,
    }

    /// A `port` block; `value` is its `static` number.
    Port {
        "Label" label: String,
        "Value" value: i64,
        "To" to: i64,
        "HostNetwork" host_network: String,
        "IgnoreCollision" ignore_collision: bool,
    }

    /// The `dns` block of a network.
    DnsConfig {
        "Servers" servers: Vec<String>,
        "Searches" searches: Vec<String>,
        "Options" options: Vec<String>,
    }

    /// The `cni` block of a network.
    CniConfig {
        "Args" args: BTreeMap<String, String>,
    }

    /// The `consul` block.
    Consul {
        "Namespace" namespace: String,
        "Cluster" cluster: String,
        "Partition" partition: String,
    }
}
