//! The blocks of a service, its checks and Consul's service mesh.

use super::Kind::*;
use super::Schema;
use super::task::{IDENTITY, LOGS, RESOURCES, VOLUME_MOUNT};

pub static SERVICE: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("provider", "Provider", Text),
    ("cluster", "Cluster", Text),
    ("kind", "Kind", Text),
    ("port", "PortLabel", Text),
    ("address", "Address", Text),
    ("address_mode", "AddressMode", Text),
    ("task", "TaskName", Text),
    ("on_update", "OnUpdate", Text),
    ("tags", "Tags", Texts),
    ("canary_tags", "CanaryTags", Texts),
    ("enable_tag_override", "EnableTagOverride", Bool),
    ("meta", "Meta", TextMap),
    ("canary_meta", "CanaryMeta", TextMap),
    ("tagged_addresses", "TaggedAddresses", TextMap),
    ("check", "Checks", Many(&CHECK)),
    ("check_restart", "CheckRestart", One(&CHECK_RESTART)),
    ("weights", "Weights", One(&WEIGHTS)),
    ("identity", "Identity", One(&IDENTITY)),
    ("connect", "Connect", One(&CONNECT)),
]);

static CHECK: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("type", "Type", Text),
    ("command", "Command", Text),
    ("args", "Args", Texts),
    ("path", "Path", Text),
    ("protocol", "Protocol", Text),
    ("method", "Method", Text),
    ("body", "Body", Text),
    ("header", "Header", TextsMap),
    ("port", "PortLabel", Text),
    ("expose", "Expose", Bool),
    ("address_mode", "AddressMode", Text),
    ("advertise", "Advertise", Text),
    ("interval", "Interval", Duration),
    ("timeout", "Timeout", Duration),
    ("initial_status", "InitialStatus", Text),
    ("notes", "Notes", Text),
    ("tls_server_name", "TLSServerName", Text),
    ("tls_skip_verify", "TLSSkipVerify", Bool),
    ("grpc_service", "GRPCService", Text),
    ("grpc_use_tls", "GRPCUseTLS", Bool),
    ("task", "TaskName", Text),
    ("success_before_passing", "SuccessBeforePassing", Integer),
    ("failures_before_critical", "FailuresBeforeCritical", Integer),
    ("failures_before_warning", "FailuresBeforeWarning", Integer),
    ("on_update", "OnUpdate", Text),
    ("check_restart", "CheckRestart", One(&CHECK_RESTART)),
]);

static CHECK_RESTART: Schema = Schema::of(&[
    ("limit", "Limit", Integer),
    ("grace", "Grace", Duration),
    ("ignore_warnings", "IgnoreWarnings", Bool),
]);

static WEIGHTS: Schema =
    Schema::of(&[("passing", "Passing", Integer), ("warning", "Warning", Integer)]);

static CONNECT: Schema = Schema::of(&[
    ("native", "Native", Bool),
    ("sidecar_service", "SidecarService", One(&SIDECAR_SERVICE)),
    ("sidecar_task", "SidecarTask", One(&SIDECAR_TASK)),
    ("gateway", "Gateway", One(&GATEWAY)),
]);

static SIDECAR_SERVICE: Schema = Schema::of(&[
    ("tags", "Tags", Texts),
    ("port", "Port", Text),
    ("disable_default_tcp_check", "DisableDefaultTCPCheck", Bool),
    ("meta", "Meta", TextMap),
    ("proxy", "Proxy", One(&PROXY)),
]);

static SIDECAR_TASK: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("driver", "Driver", Text),
    ("user", "User", Text),
    ("kill_timeout", "KillTimeout", Duration),
    ("kill_signal", "KillSignal", Text),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("config", "Config", Opaque),
    ("env", "Env", TextMap),
    ("meta", "Meta", TextMap),
    ("resources", "Resources", One(&RESOURCES)),
    ("logs", "LogConfig", One(&LOGS)),
    ("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
    ("identity", "Identities", Many(&IDENTITY)),
]);

static PROXY: Schema = Schema::of(&[
    ("local_service_address", "LocalServiceAddress", Text),
    ("local_service_port", "LocalServicePort", Integer),
    ("config", "Config", Opaque),
    ("expose", "Expose", One(&EXPOSE)),
    ("upstreams", "Upstreams", Many(&UPSTREAM)),
    ("transparent_proxy", "TransparentProxy", One(&TRANSPARENT_PROXY)),
]);

static EXPOSE: Schema = Schema::of(&[("path", "Paths", Many(&EXPOSE_PATH))]);

static EXPOSE_PATH: Schema = Schema::of(&[
    ("path", "Path", Text),
    ("protocol", "Protocol", Text),
    ("local_path_port", "LocalPathPort", Integer),
    ("listener_port", "ListenerPort", Text),
]);

static UPSTREAM: Schema = Schema::of(&[
    ("destination_name", "DestinationName", Text),
    ("destination_namespace", "DestinationNamespace", Text),
    ("destination_peer", "DestinationPeer", Text),
    ("destination_partition", "DestinationPartition", Text),
    ("destination_type", "DestinationType", Text),
    ("datacenter", "Datacenter", Text),
    ("local_bind_port", "LocalBindPort", Integer),
    ("local_bind_address", "LocalBindAddress", Text),
    ("local_bind_socket_path", "LocalBindSocketPath", Text),
    ("local_bind_socket_mode", "LocalBindSocketMode", Text),
    ("config", "Config", Opaque),
    ("mesh_gateway", "MeshGateway", One(&MESH_GATEWAY)),
]);

static MESH_GATEWAY: Schema = Schema::of(&[("mode", "Mode", Text)]);

static TRANSPARENT_PROXY: Schema = Schema::of(&[
    ("uid", "UID", Text),
    ("outbound_port", "OutboundPort", Integer),
    ("exclude_inbound_ports", "ExcludeInboundPorts", Texts),
    ("exclude_outbound_ports", "ExcludeOutboundPorts", Integers),
    ("exclude_outbound_cidrs", "ExcludeOutboundCIDRs", Texts),
    ("exclude_uids", "ExcludeUIDs", Texts),
    ("no_dns", "NoDNS", Bool),
]);

static GATEWAY: Schema = Schema::of(&[
    ("proxy", "Proxy", One(&GATEWAY_PROXY)),
    ("ingress", "Ingress", One(&INGRESS)),
    ("terminating", "Terminating", One(&TERMINATING)),
    ("mesh", "Mesh", One(&MESH)),
]);

static GATEWAY_PROXY: Schema = Schema::of(&[
    ("connect_timeout", "ConnectTimeout", Duration),
    ("envoy_gateway_bind_tagged_addresses", "EnvoyGatewayBindTaggedAddresses", Bool),
    ("envoy_gateway_bind_addresses", "EnvoyGatewayBindAddresses", Keyed(&BIND_ADDRESS)),
    ("envoy_gateway_no_default_bind", "EnvoyGatewayNoDefaultBind", Bool),
    ("envoy_dns_discovery_type", "EnvoyDNSDiscoveryType", Text),
    ("config", "Config", Opaque),
]);

static BIND_ADDRESS: Schema =
    Schema::of(&[("address", "Address", Text), ("port", "Port", Integer)]).labelled(&["Name"]);

static INGRESS: Schema =
    Schema::of(&[("tls", "TLS", One(&TLS)), ("listener", "Listeners", Many(&LISTENER))]);

static TLS: Schema = Schema::of(&[
    ("enabled", "Enabled", Bool),
    ("tls_min_version", "TLSMinVersion", Text),
    ("tls_max_version", "TLSMaxVersion", Text),
    ("cipher_suites", "CipherSuites", Texts),
    ("sds", "SDS", One(&SDS)),
]);

static SDS: Schema =
    Schema::of(&[("cluster_name", "ClusterName", Text), ("cert_resource", "CertResource", Text)]);

static LISTENER: Schema = Schema::of(&[
    ("port", "Port", Integer),
    ("protocol", "Protocol", Text),
    ("service", "Services", Many(&INGRESS_SERVICE)),
]);

static INGRESS_SERVICE: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("hosts", "Hosts", Texts),
    ("max_connections", "MaxConnections", Integer),
    ("max_pending_requests", "MaxPendingRequests", Integer),
    ("max_concurrent_requests", "MaxConcurrentRequests", Integer),
    ("tls", "TLS", One(&TLS)),
    ("request_headers", "RequestHeaders", One(&HEADER_MODIFIERS)),
    ("response_headers", "ResponseHeaders", One(&HEADER_MODIFIERS)),
]);

static HEADER_MODIFIERS: Schema =
    Schema::of(&[("add", "Add", TextMap), ("set", "Set", TextMap), ("remove", "Remove", Texts)]);

static TERMINATING: Schema = Schema::of(&[("service", "Services", Many(&LINKED_SERVICE))]);

static LINKED_SERVICE: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("ca_file", "CAFile", Text),
    ("cert_file", "CertFile", Text),
    ("key_file", "KeyFile", Text),
    ("sni", "SNI", Text),
]);

static MESH: Schema = Schema::of(&[]);
