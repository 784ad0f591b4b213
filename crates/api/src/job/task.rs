//! A task, and the blocks inside it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{
    Affinity, Constraint, Consul, Nanoseconds, NetworkResource, RestartPolicy, ScalingPolicy,
    Service,
};

wire_types! {
    /// A `task` block.
    Task {
        "Name" name: String,
        "Driver" driver: String,
        "User" user: String,
        "Lifecycle" lifecycle: Option<TaskLifecycle>,
        "Config" config: Map<String, Value>,
        "Constraints" constraints: Vec<Constraint>,
        "Affinities" affinities: Vec<Affinity>,
        "Env" env: BTreeMap<String, String>,
        "Services" services: Vec<Service>,
        "Resources" resources: Option<Resources>,
        "RestartPolicy" restart_policy: Option<RestartPolicy>,
        "Meta" meta: BTreeMap<String, String>,
        "KillTimeout" kill_timeout: Option<Nanoseconds>,
        "LogConfig" log_config: Option<LogConfig>,
        "Artifacts" artifacts: Vec<TaskArtifact>,
        "Vault" vault: Option<Vault>,
        "Consul" consul: Option<Consul>,
        "Templates" templates: Vec<Template>,
        "DispatchPayload" dispatch_payload: Option<DispatchPayloadConfig>,
        "VolumeMounts" volume_mounts: Vec<VolumeMount>,
        "CSIPluginConfig" csi_plugin_config: Option<TaskCsiPluginConfig>,
        "Leader" leader: bool,
        "ShutdownDelay" shutdown_delay: Nanoseconds,
        "KillSignal" kill_signal: String,
        "Kind" kind: String,
        "ScalingPolicies" scaling_policies: Vec<ScalingPolicy>,
        "Secrets" secrets: Vec<Secret>,
        "Identity" identity: Option<WorkloadIdentity>,
        "Identities" identities: Vec<WorkloadIdentity>,
        "Actions" actions: Vec<Action>,
        "Schedule" schedule: Option<TaskSchedule>,
    }

    /// The `lifecycle` block.
    TaskLifecycle {
        "Hook" hook: String,
        "Sidecar" sidecar: bool,
        /// Not Nomad's.
        #[if_empty(Absent)]
        "Timeout" timeout: Option<Nanoseconds>,
    }

    /// The `resources` block.
    Resources {
        "CPU" cpu: Option<i64>,
        "Cores" cores: Option<i64>,
        "MemoryMB" memory_mb: Option<i64>,
        "MemoryMaxMB" memory_max_mb: Option<i64>,
        "DiskMB" disk_mb: Option<i64>,
        "Networks" networks: Vec<NetworkResource>,
        "Devices" devices: Vec<RequestedDevice>,
        "NUMA" numa: Option<NumaResource>,
        "SecretsMB" secrets_mb: Option<i64>,
        "IOPS" iops: Option<i64>,
    }

    /// A `device` block.
    RequestedDevice {
        "Name" name: String,
        "Count" count: Option<u64>,
        "Constraints" constraints: Vec<Constraint>,
        "Affinities" affinities: Vec<Affinity>,
    }

    /// The `numa` block.
    NumaResource {
        "Affinity" affinity: String,
        "Devices" devices: Vec<String>,
    }

    /// The `logs` block.
    LogConfig {
        "MaxFiles" max_files: Option<i64>,
        "MaxFileSizeMB" max_file_size_mb: Option<i64>,
        "Enabled" enabled: Option<bool>,
        "Disabled" disabled: Option<bool>,
    }

    /// An `artifact` block.
    TaskArtifact {
        "GetterSource" getter_source: Option<String>,
        "GetterOptions" getter_options: BTreeMap<String, String>,
        "GetterHeaders" getter_headers: BTreeMap<String, String>,
        "GetterMode" getter_mode: Option<String>,
        "GetterInsecure" getter_insecure: Option<bool>,
        "RelativeDest" relative_dest: Option<String>,
        "Chown" chown: bool,
    }

    /// The `vault` block.
    Vault {
        "Policies" policies: Vec<String>,
        "Role" role: String,
        "Namespace" namespace: Option<String>,
        "Cluster" cluster: String,
        "Env" env: Option<bool>,
        "DisableFile" disable_file: Option<bool>,
        "ChangeMode" change_mode: Option<String>,
        "ChangeSignal" change_signal: Option<String>,
        "AllowTokenExpiration" allow_token_expiration: Option<bool>,
    }

    /// A `template` block.
    Template {
        "SourcePath" source_path: Option<String>,
        "DestPath" dest_path: Option<String>,
        "EmbeddedTmpl" embedded_tmpl: Option<String>,
        "ChangeMode" change_mode: Option<String>,
        "ChangeScript" change_script: Option<ChangeScript>,
        "ChangeSignal" change_signal: Option<String>,
        "Once" once: Option<bool>,
        "Splay" splay: Option<Nanoseconds>,
        "Perms" perms: Option<String>,
        "Uid" uid: Option<i64>,
        "Gid" gid: Option<i64>,
        "LeftDelim" left_delim: Option<String>,
        "RightDelim" right_delim: Option<String>,
        "Envvars" envvars: Option<bool>,
        "VaultGrace" vault_grace: Option<Nanoseconds>,
        "Wait" wait: Option<WaitConfig>,
        "ErrMissingKey" err_missing_key: Option<bool>,
    }

    /// The `change_script` block of a template.
    ChangeScript {
        "Command" command: Option<String>,
        "Args" args: Vec<String>,
        "Timeout" timeout: Option<Nanoseconds>,
        "FailOnError" fail_on_error: Option<bool>,
    }

    /// The `wait` block of a template.
    WaitConfig {
        "Min" min: Option<Nanoseconds>,
        "Max" max: Option<Nanoseconds>,
    }

    /// The `dispatch_payload` block.
    DispatchPayloadConfig {
        "File" file: String,
    }

    /// A `volume_mount` block.
    VolumeMount {
        "Volume" volume: Option<String>,
        "Destination" destination: Option<String>,
        "ReadOnly" read_only: Option<bool>,
        "PropagationMode" propagation_mode: Option<String>,
        "SELinuxLabel" selinux_label: Option<String>,
        /// Not Nomad's.
        #[if_empty(Absent)]
        "Subpath" subpath: Option<String>,
    }

    /// The `csi_plugin` block.
    TaskCsiPluginConfig {
        "ID" id: String,
        "Type" r#type: String,
        "MountDir" mount_dir: String,
        "StagePublishBaseDir" stage_publish_base_dir: String,
        "HealthTimeout" health_timeout: Nanoseconds,
    }

    /// A `secret` block.
    Secret {
        "Name" name: String,
        "Provider" provider: String,
        "Path" path: String,
        "Config" config: Map<String, Value>,
        "Env" env: BTreeMap<String, String>,
    }

    /// An `identity` block.
    WorkloadIdentity {
        "Name" name: String,
        "Audience" audience: Vec<String>,
        "ChangeMode" change_mode: String,
        "ChangeSignal" change_signal: String,
        "Env" env: bool,
        "File" file: bool,
        "Filepath" filepath: String,
        "ServiceName" service_name: String,
        "TTL" ttl: Nanoseconds,
    }

    /// An `action` block.
    Action {
        "Name" name: String,
        "Command" command: String,
        "Args" args: Vec<String>,
    }

    /// The `schedule` block.
    TaskSchedule {
        "Cron" cron: Option<TaskScheduleCron>,
    }

    /// The `cron` block of `schedule`.
    TaskScheduleCron {
        "Start" start: String,
        "End" end: String,
        "Timezone" timezone: String,
    }
}
