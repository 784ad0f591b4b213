//! Consul's service mesh: sidecars and gateways.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{LogConfig, Nanoseconds, Resources, VolumeMount, WorkloadIdentity};

wire_types! {
    /// The `connect` block.
    ConsulConnect {
        "Native" native: bool,
        "Gateway" gateway: Option<ConsulGateway>,
        "SidecarService" sidecar_service: Option<ConsulSidecarService>,
        "SidecarTask" sidecar_task: Option<SidecarTask>,
    }

    /// The `sidecar_service` block.
    ConsulSidecarService {
        "Tags" tags: Vec<String>,
        "Port" port: String,
        "Proxy" proxy: Option<ConsulProxy>,
        "DisableDefaultTCPCheck" disable_default_tcp_check: bool,
        "Meta" meta: BTreeMap<String, String>,
    }

    /// The `sidecar_task` block.
    SidecarTask {
        "Name" name: String,
        "Driver" driver: String,
        "User" user: String,
        "Config" config: Map<String, Value>,
        "Env" env: BTreeMap<String, String>,
        "Resources" resources: Option<Resources>,
        "Meta" meta: BTreeMap<String, String>,
        "KillTimeout" kill_timeout: Option<Nanoseconds>,
        "LogConfig" log_config: Option<LogConfig>,
        "ShutdownDelay" shutdown_delay: Option<Nanoseconds>,
        "KillSignal" kill_signal: String,
        "VolumeMounts" volume_mounts: Vec<VolumeMount>,
        "Identities" identities: Vec<WorkloadIdentity>,
    }

    /// The `proxy` block of a sidecar; `expose_config` is the older key for `expose`.
    ConsulProxy {
        "LocalServiceAddress" local_service_address: String,
        "LocalServicePort" local_service_port: i64,
        "Expose" expose: Option<ConsulExposeConfig>,
        "ExposeConfig" expose_config: Option<ConsulExposeConfig>,
        "Upstreams" upstreams: Vec<ConsulUpstream>,
        "TransparentProxy" transparent_proxy: Option<ConsulTransparentProxy>,
        "Config" config: Map<String, Value>,
    }

    /// The `expose` block; `path` is the older key for `paths`.
    ConsulExposeConfig {
        "Paths" paths: Vec<ConsulExposePath>,
        "Path" path: Vec<ConsulExposePath>,
    }

    /// A `path` block of `expose`.
    ConsulExposePath {
        "Path" path: String,
        "Protocol" protocol: String,
        "LocalPathPort" local_path_port: i64,
        "ListenerPort" listener_port: String,
    }

    /// An `upstreams` block.
    ConsulUpstream {
        "DestinationName" destination_name: String,
        "DestinationNamespace" destination_namespace: String,
        "DestinationPeer" destination_peer: String,
        "DestinationPartition" destination_partition: String,
        "DestinationType" destination_type: String,
        "LocalBindPort" local_bind_port: i64,
        "Datacenter" datacenter: String,
        "LocalBindAddress" local_bind_address: String,
        "LocalBindSocketPath" local_bind_socket_path: String,
        "LocalBindSocketMode" local_bind_socket_mode: String,
        "MeshGateway" mesh_gateway: Option<ConsulMeshGateway>,
        "Config" config: Map<String, Value>,
    }

    /// The `mesh_gateway` block of an upstream.
    ConsulMeshGateway {
        "Mode" mode: String,
    }

    /// The `transparent_proxy` block.
    ConsulTransparentProxy {
        "UID" uid: String,
        "OutboundPort" outbound_port: i64,
        "ExcludeInboundPorts" exclude_inbound_ports: Vec<String>,
        "ExcludeOutboundPorts" exclude_outbound_ports: Vec<i64>,
        "ExcludeOutboundCIDRs" exclude_outbound_cidrs: Vec<String>,
        "ExcludeUIDs" exclude_uids: Vec<String>,
        "NoDNS" no_dns: bool,
    }

    /// The `gateway` block.
    ConsulGateway {
        "Proxy" proxy: Option<ConsulGatewayProxy>,
        "Ingress" ingress: Option<ConsulIngress>,
        "Terminating" terminating: Option<ConsulTerminating>,
        "Mesh" mesh: Option<ConsulMesh>,
    }

    /// The `proxy` block of a gateway.
    ConsulGatewayProxy {
        "ConnectTimeout" connect_timeout: Option<Nanoseconds>,
        "EnvoyGatewayBindTaggedAddresses" envoy_gateway_bind_tagged_addresses: bool,
        "EnvoyGatewayBindAddresses" envoy_gateway_bind_addresses: BTreeMap<String, ConsulGatewayBindAddress>,
        "EnvoyGatewayNoDefaultBind" envoy_gateway_no_default_bind: bool,
        "EnvoyDNSDiscoveryType" envoy_dns_discovery_type: String,
        "Config" config: Map<String, Value>,
    }

    /// An `envoy_gateway_bind_addresses` block.
    ConsulGatewayBindAddress {
        "Name" name: String,
        "Address" address: String,
        "Port" port: i64,
    }

    /// The `ingress` block.
    ConsulIngress {
        "TLS" tls: Option<ConsulGatewayTls>,
        "Listeners" listeners: Vec<ConsulIngressListener>,
    }

    /// The `tls` block of an ingress gateway or of one of its services.
    ConsulGatewayTls {
        "Enabled" enabled: bool,
        "TLSMinVersion" tls_min_version: String,
        "TLSMaxVersion" tls_max_version: String,
        "CipherSuites" cipher_suites: Vec<String>,
        "SDS" sds: Option<ConsulGatewaySds>,
    }

    /// The `sds` block of `tls`.
    ConsulGatewaySds {
        "ClusterName" cluster_name: String,
        "CertResource" cert_resource: String,
    }

    /// A `listener` block.
    ConsulIngressListener {
        "Port" port: i64,
        "Protocol" protocol: String,
        "Services" services: Vec<ConsulIngressService>,
    }

    /// A `service` block of a listener.
    ConsulIngressService {
        "Name" name: String,
        "Hosts" hosts: Vec<String>,
        "TLS" tls: Option<ConsulGatewayTls>,
        "RequestHeaders" request_headers: Option<ConsulHeaderModifiers>,
        "ResponseHeaders" response_headers: Option<ConsulHeaderModifiers>,
        "MaxConnections" max_connections: Option<i64>,
        "MaxPendingRequests" max_pending_requests: Option<i64>,
        "MaxConcurrentRequests" max_concurrent_requests: Option<i64>,
    }

    /// The `request_headers` or `response_headers` block.
    ConsulHeaderModifiers {
        "Add" add: BTreeMap<String, String>,
        "Set" set: BTreeMap<String, String>,
        "Remove" remove: Vec<String>,
    }

    /// The `terminating` block.
    ConsulTerminating {
        "Services" services: Vec<ConsulLinkedService>,
    }

    /// A `service` block of `terminating`.
    ConsulLinkedService {
        "Name" name: String,
        "CAFile" ca_file: String,
        "CertFile" cert_file: String,
        "KeyFile" key_file: String,
        "SNI" sni: String,
    }

    /// The `mesh` block, which has no settings.
    ConsulMesh {}
}
