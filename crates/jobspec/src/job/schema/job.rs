//! The blocks of a job and of its groups.

use super::Kind::*;
use super::Schema;
use super::policy::{
    AFFINITY, CONSTRAINT, DISCONNECT, GROUP_SCALING, MIGRATE, RESCHEDULE, RESTART, SPREAD, UPDATE,
};
use super::service::SERVICE;
use super::task::{SECRET, TASK, VAULT};
use crate::job::finish;

pub static JOB: Schema = Schema::of(&[
    ("id", "ID", Text),
    ("name", "Name", Text),
    ("region", "Region", Text),
    ("namespace", "Namespace", Text),
    ("type", "Type", Text),
    ("priority", "Priority", Integer),
    ("all_at_once", "AllAtOnce", Bool),
    ("datacenters", "Datacenters", Texts),
    ("node_pool", "NodePool", Text),
    ("meta", "Meta", TextMap),
    ("constraint", "Constraints", Many(&CONSTRAINT)),
    ("affinity", "Affinities", Many(&AFFINITY)),
    ("spread", "Spreads", Many(&SPREAD)),
    ("group", "TaskGroups", Many(&GROUP)),
    ("task", "Tasks", Many(&TASK)),
    ("update", "Update", One(&UPDATE)),
    ("migrate", "Migrate", One(&MIGRATE)),
    ("reschedule", "Reschedule", One(&RESCHEDULE)),
    ("periodic", "Periodic", One(&PERIODIC)),
    ("parameterized", "ParameterizedJob", One(&PARAMETERIZED)),
    ("multiregion", "Multiregion", One(&MULTIREGION)),
    ("ui", "UI", One(&UI)),
    ("vault", "Vault", One(&VAULT)),
    ("secret", "Secrets", Many(&SECRET)),
])
.labelled(&["ID", "Name"])
.finished_by(finish::job);

static PERIODIC: Schema = Schema::of(&[
    ("enabled", "Enabled", Bool),
    ("cron", "Spec", Text),
    ("crons", "Specs", Texts),
    ("prohibit_overlap", "ProhibitOverlap", Bool),
    ("time_zone", "TimeZone", Text),
])
.finished_by(finish::periodic);

static PARAMETERIZED: Schema = Schema::of(&[
    ("payload", "Payload", Text),
    ("meta_required", "MetaRequired", Texts),
    ("meta_optional", "MetaOptional", Texts),
]);

static MULTIREGION: Schema =
    Schema::of(&[("strategy", "Strategy", One(&STRATEGY)), ("region", "Regions", Many(&REGION))]);

static STRATEGY: Schema =
    Schema::of(&[("max_parallel", "MaxParallel", Integer), ("on_failure", "OnFailure", Text)]);

static REGION: Schema = Schema::of(&[
    ("count", "Count", Integer),
    ("datacenters", "Datacenters", Texts),
    ("node_pool", "NodePool", Text),
    ("meta", "Meta", TextMap),
])
.labelled(&["Name"]);

static UI: Schema =
    Schema::of(&[("description", "Description", Text), ("link", "Links", Many(&LINK))]);

static LINK: Schema = Schema::of(&[("label", "Label", Text), ("url", "URL", Text)]);

static GROUP: Schema = Schema::of(&[
    ("count", "Count", Integer),
    ("shutdown_delay", "ShutdownDelay", Duration),
    ("stop_after_client_disconnect", "StopAfterClientDisconnect", Duration),
    ("max_client_disconnect", "MaxClientDisconnect", Duration),
    ("prevent_reschedule_on_lost", "PreventRescheduleOnLost", Bool),
    ("meta", "Meta", TextMap),
    ("constraint", "Constraints", Many(&CONSTRAINT)),
    ("affinity", "Affinities", Many(&AFFINITY)),
    ("spread", "Spreads", Many(&SPREAD)),
    ("task", "Tasks", Many(&TASK)),
    ("volume", "Volumes", Keyed(&VOLUME)),
    ("network", "Networks", Many(&NETWORK)),
    ("service", "Services", Many(&SERVICE)),
    ("restart", "RestartPolicy", One(&RESTART)),
    ("reschedule", "ReschedulePolicy", One(&RESCHEDULE)),
    ("disconnect", "Disconnect", One(&DISCONNECT)),
    ("ephemeral_disk", "EphemeralDisk", One(&EPHEMERAL_DISK)),
    ("update", "Update", One(&UPDATE)),
    ("migrate", "Migrate", One(&MIGRATE)),
    ("scaling", "Scaling", One(&GROUP_SCALING)),
    ("consul", "Consul", One(&CONSUL)),
    ("vault", "Vault", One(&VAULT)),
    ("secret", "Secrets", Many(&SECRET)),
])
.labelled(&["Name"])
.finished_by(finish::group);

static EPHEMERAL_DISK: Schema = Schema::of(&[
    ("sticky", "Sticky", Bool),
    ("migrate", "Migrate", Bool),
    ("size", "SizeMB", Integer),
]);

static VOLUME: Schema = Schema::of(&[
    ("type", "Type", Text),
    ("source", "Source", Text),
    ("size", "SizeMB", Size),
    ("read_only", "ReadOnly", Bool),
    ("sticky", "Sticky", Bool),
    ("per_alloc", "PerAlloc", Bool),
    ("access_mode", "AccessMode", Text),
    ("attachment_mode", "AttachmentMode", Text),
    ("mount_options", "MountOptions", One(&MOUNT_OPTIONS)),
])
.labelled(&["Name"]);

static MOUNT_OPTIONS: Schema =
    Schema::of(&[("fs_type", "FSType", Text), ("mount_flags", "MountFlags", Texts)]);

pub static NETWORK: Schema = Schema::of(&[
    ("mode", "Mode", Text),
    ("hostname", "Hostname", Text),
    ("device", "Device", Text),
    ("cidr", "CIDR", Text),
    ("ip", "IP", Text),
    ("mbits", "MBits", Integer),
    ("port", "DynamicPorts", Many(&PORT)),
    ("reserved_ports", "ReservedPorts", Many(&PORT)),
    ("dns", "DNS", One(&DNS)),
    ("cni", "CNI", One(&CNI)),
])
.finished_by(finish::network);

static PORT: Schema = Schema::of(&[
    ("static", "Value", Integer),
    ("to", "To", Integer),
    ("host_network", "HostNetwork", Text),
    ("ignore_collision", "IgnoreCollision", Bool),
])
.labelled(&["Label"]);

static DNS: Schema = Schema::of(&[
    ("servers", "Servers", Texts),
    ("searches", "Searches", Texts),
    ("options", "Options", Texts),
]);

static CNI: Schema = Schema::of(&[("args", "Args", TextMap)]);

pub static CONSUL: Schema = Schema::of(&[
    ("namespace", "Namespace", Text),
    ("cluster", "Cluster", Text),
    ("partition", "Partition", Text),
]);
