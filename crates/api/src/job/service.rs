//! Services and their health checks.

use std::collections::BTreeMap;

use super::{ConsulConnect, Nanoseconds, WorkloadIdentity};

wire_types! {
    /// A `service` block.
    Service {
        "Name" name: String,
        "Tags" tags: Vec<String>,
        "CanaryTags" canary_tags: Vec<String>,
        "EnableTagOverride" enable_tag_override: bool,
        "PortLabel" port_label: String,
        "AddressMode" address_mode: String,
        "Address" address: String,
        "Checks" checks: Vec<ServiceCheck>,
        "CheckRestart" check_restart: Option<CheckRestart>,
        "Connect" connect: Option<ConsulConnect>,
        "Meta" meta: BTreeMap<String, String>,
        "CanaryMeta" canary_meta: BTreeMap<String, String>,
        "TaggedAddresses" tagged_addresses: BTreeMap<String, String>,
        "TaskName" task_name: String,
        "OnUpdate" on_update: String,
        "Identity" identity: Option<WorkloadIdentity>,
        "Weights" weights: Option<ServiceWeights>,
        "Provider" provider: String,
        "Cluster" cluster: String,
        "Kind" kind: String,
    }

    /// A `check` block.
    ServiceCheck {
        "Name" name: String,
        "Type" r#type: String,
        "Command" command: String,
        "Args" args: Vec<String>,
        "Path" path: String,
        "Protocol" protocol: String,
        "PortLabel" port_label: String,
        "Expose" expose: bool,
        "AddressMode" address_mode: String,
        "Advertise" advertise: String,
        "Interval" interval: Nanoseconds,
        "Timeout" timeout: Nanoseconds,
        "InitialStatus" initial_status: String,
        "Notes" notes: String,
        "TLSServerName" tls_server_name: String,
        "TLSSkipVerify" tls_skip_verify: bool,
        "Header" header: BTreeMap<String, Vec<String>>,
        "Method" method: String,
        "CheckRestart" check_restart: Option<CheckRestart>,
        "GRPCService" grpc_service: String,
        "GRPCUseTLS" grpc_use_tls: bool,
        "TaskName" task_name: String,
        "SuccessBeforePassing" success_before_passing: i64,
        "FailuresBeforeCritical" failures_before_critical: i64,
        "FailuresBeforeWarning" failures_before_warning: i64,
        "Body" body: String,
        "OnUpdate" on_update: String,
    }

    /// The `check_restart` block.
    CheckRestart {
        "Limit" limit: i64,
        "Grace" grace: Option<Nanoseconds>,
        "IgnoreWarnings" ignore_warnings: bool,
    }

    /// The `weights` block.
    ServiceWeights {
        "Passing" passing: i64,
        "Warning" warning: i64,
    }
}
