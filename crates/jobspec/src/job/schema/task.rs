//! The blocks of a task.

use super::Kind::*;
use super::Schema;
use super::job::{CONSUL, NETWORK};
use super::policy::{AFFINITY, CONSTRAINT, RESTART, TASK_SCALING};
use super::service::SERVICE;
use crate::job::finish;

pub static TASK: Schema = Schema::of(&[
    ("driver", "Driver", Text),
    ("user", "User", Text),
    ("leader", "Leader", Bool),
    ("kind", "Kind", Text),
    ("kill_timeout", "KillTimeout", Duration),
    ("kill_signal", "KillSignal", Text),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("config", "Config", Opaque),
    ("env", "Env", TextMap),
    ("meta", "Meta", TextMap),
    ("lifecycle", "Lifecycle", One(&LIFECYCLE)),
    ("constraint", "Constraints", Many(&CONSTRAINT)),
    ("affinity", "Affinities", Many(&AFFINITY)),
    ("service", "Services", Many(&SERVICE)),
    ("resources", "Resources", One(&RESOURCES)),
    ("restart", "RestartPolicy", One(&RESTART)),
    ("logs", "LogConfig", One(&LOGS)),
    ("artifact", "Artifacts", Many(&ARTIFACT)),
    ("template", "Templates", Many(&TEMPLATE)),
    ("dispatch_payload", "DispatchPayload", One(&DISPATCH_PAYLOAD)),
    ("volume_mount", "VolumeMounts", Many(&VOLUME_MOUNT)),
    ("csi_plugin", "CSIPluginConfig", One(&CSI_PLUGIN)),
    ("scaling", "ScalingPolicies", Many(&TASK_SCALING)),
    ("identity", "Identities", Many(&IDENTITY)),
    ("action", "Actions", Many(&ACTION)),
    ("schedule", "Schedule", One(&SCHEDULE)),
    ("consul", "Consul", One(&CONSUL)),
    ("vault", "Vault", One(&VAULT)),
    ("secret", "Secrets", Many(&SECRET)),
])
.labelled(&["Name"])
.finished_by(finish::task);

static LIFECYCLE: Schema = Schema::of(&[
    ("hook", "Hook", Text),
    ("sidecar", "Sidecar", Bool),
    ("timeout", "Timeout", Duration),
])
.requiring("hook");

pub static RESOURCES: Schema = Schema::of(&[
    ("cpu", "CPU", Integer),
    ("cores", "Cores", Integer),
    ("memory", "MemoryMB", Integer),
    ("memory_max", "MemoryMaxMB", Integer),
    ("disk", "DiskMB", Integer),
    ("secrets", "SecretsMB", Integer),
    ("iops", "IOPS", Integer),
    ("network", "Networks", Many(&NETWORK)),
    ("device", "Devices", Many(&DEVICE)),
    ("numa", "NUMA", One(&NUMA)),
]);

static DEVICE: Schema = Schema::of(&[
    ("count", "Count", Natural),
    ("constraint", "Constraints", Many(&CONSTRAINT)),
    ("affinity", "Affinities", Many(&AFFINITY)),
])
.labelled(&["Name"]);

static NUMA: Schema = Schema::of(&[("affinity", "Affinity", Text), ("devices", "Devices", Texts)]);

pub static LOGS: Schema = Schema::of(&[
    ("max_files", "MaxFiles", Integer),
    ("max_file_size", "MaxFileSizeMB", Integer),
    ("enabled", "Enabled", Bool),
    ("disabled", "Disabled", Bool),
]);

static ARTIFACT: Schema = Schema::of(&[
    ("source", "GetterSource", Text),
    ("destination", "RelativeDest", Text),
    ("mode", "GetterMode", Text),
    ("insecure", "GetterInsecure", Bool),
    ("chown", "Chown", Bool),
    ("options", "GetterOptions", TextMap),
    ("headers", "GetterHeaders", TextMap),
]);

static TEMPLATE: Schema = Schema::of(&[
    ("source", "SourcePath", Text),
    ("destination", "DestPath", Text),
    ("data", "EmbeddedTmpl", Text),
    ("change_mode", "ChangeMode", Text),
    ("change_signal", "ChangeSignal", Text),
    ("once", "Once", Bool),
    ("splay", "Splay", Duration),
    ("perms", "Perms", Text),
    ("uid", "Uid", Integer),
    ("gid", "Gid", Integer),
    ("left_delimiter", "LeftDelim", Text),
    ("right_delimiter", "RightDelim", Text),
    ("env", "Envvars", Bool),
    ("vault_grace", "VaultGrace", Duration),
    ("error_on_missing_key", "ErrMissingKey", Bool),
    ("change_script", "ChangeScript", One(&CHANGE_SCRIPT)),
    ("wait", "Wait", One(&WAIT)),
])
.finished_by(finish::template);

static CHANGE_SCRIPT: Schema = Schema::of(&[
    ("command", "Command", Text),
    ("args", "Args", Texts),
    ("timeout", "Timeout", Duration),
    ("fail_on_error", "FailOnError", Bool),
])
.finished_by(finish::change_script);

static WAIT: Schema = Schema::of(&[("min", "Min", Duration), ("max", "Max", Duration)]);

static DISPATCH_PAYLOAD: Schema = Schema::of(&[("file", "File", Text)]);

pub static VOLUME_MOUNT: Schema = Schema::of(&[
    ("volume", "Volume", Text),
    ("destination", "Destination", Text),
    ("read_only", "ReadOnly", Bool),
    ("propagation_mode", "PropagationMode", Text),
    ("selinux_label", "SELinuxLabel", Text),
    ("subpath", "Subpath", Text),
]);

static CSI_PLUGIN: Schema = Schema::of(&[
    ("id", "ID", Text),
    ("type", "Type", Text),
    ("mount_dir", "MountDir", Text),
    ("stage_publish_base_dir", "StagePublishBaseDir", Text),
    ("health_timeout", "HealthTimeout", Duration),
]);

pub static IDENTITY: Schema = Schema::of(&[
    ("name", "Name", Text),
    ("aud", "Audience", Texts),
    ("change_mode", "ChangeMode", Text),
    ("change_signal", "ChangeSignal", Text),
    ("env", "Env", Bool),
    ("file", "File", Bool),
    ("filepath", "Filepath", Text),
    ("service_name", "ServiceName", Text),
    ("ttl", "TTL", Duration),
]);

static ACTION: Schema = Schema::of(&[("command", "Command", Text), ("args", "Args", Texts)])
    .labelled(&["Name"])
    .requiring("command");

static SCHEDULE: Schema = Schema::of(&[("cron", "Cron", One(&CRON))]);

static CRON: Schema =
    Schema::of(&[("start", "Start", Text), ("end", "End", Text), ("timezone", "Timezone", Text)]);

pub static VAULT: Schema = Schema::of(&[
    ("policies", "Policies", Texts),
    ("role", "Role", Text),
    ("namespace", "Namespace", Text),
    ("cluster", "Cluster", Text),
    ("env", "Env", Bool),
    ("disable_file", "DisableFile", Bool),
    ("change_mode", "ChangeMode", Text),
    ("change_signal", "ChangeSignal", Text),
    ("allow_token_expiration", "AllowTokenExpiration", Bool),
])
.finished_by(finish::vault);

pub static SECRET: Schema = Schema::of(&[
    ("provider", "Provider", Text),
    ("path", "Path", Text),
    ("config", "Config", Opaque),
    ("env", "Env", TextMap),
])
.labelled(&["Name"]);
