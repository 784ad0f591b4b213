//! The blocks that place, restart, move, update and scale.

use super::Kind::*;
use super::Schema;
use crate::job::finish;

pub static CONSTRAINT: Schema = Schema::of(&[
    ("attribute", "LTarget", Text),
    ("operator", "Operand", Text),
    ("value", "RTarget", Text),
    ("version", "version", Text),
    ("semver", "semver", Text),
    ("regexp", "regexp", Text),
    ("set_contains", "set_contains", Text),
    ("set_contains_all", "set_contains_all", Text),
    ("set_contains_any", "set_contains_any", Text),
    ("distinct_hosts", "distinct_hosts", Bool),
    ("distinct_property", "distinct_property", Text),
])
.finished_by(finish::constraint);

pub static AFFINITY: Schema = Schema::of(&[
    ("attribute", "LTarget", Text),
    ("operator", "Operand", Text),
    ("value", "RTarget", Text),
    ("weight", "Weight", Integer),
    ("version", "version", Text),
    ("semver", "semver", Text),
    ("regexp", "regexp", Text),
    ("set_contains", "set_contains", Text),
    ("set_contains_all", "set_contains_all", Text),
    ("set_contains_any", "set_contains_any", Text),
])
.finished_by(finish::constraint);

pub static SPREAD: Schema = Schema::of(&[
    ("attribute", "Attribute", Text),
    ("weight", "Weight", Integer),
    ("target", "SpreadTarget", Many(&TARGET)),
]);

static TARGET: Schema = Schema::of(&[("percent", "Percent", Integer)]).labelled(&["Value"]);

pub static RESTART: Schema = Schema::of(&[
    ("attempts", "Attempts", Integer),
    ("interval", "Interval", Duration),
    ("delay", "Delay", Duration),
    ("mode", "Mode", Text),
    ("render_templates", "RenderTemplates", Bool),
]);

pub static RESCHEDULE: Schema = Schema::of(&[
    ("attempts", "Attempts", Integer),
    ("interval", "Interval", Duration),
    ("delay", "Delay", Duration),
    ("delay_function", "DelayFunction", Text),
    ("max_delay", "MaxDelay", Duration),
    ("unlimited", "Unlimited", Bool),
]);

pub static UPDATE: Schema = Schema::of(&[
    ("stagger", "Stagger", Duration),
    ("max_parallel", "MaxParallel", Integer),
    ("health_check", "HealthCheck", Text),
    ("min_healthy_time", "MinHealthyTime", Duration),
    ("healthy_deadline", "HealthyDeadline", Duration),
    ("progress_deadline", "ProgressDeadline", Duration),
    ("canary", "Canary", Integer),
    ("auto_revert", "AutoRevert", Bool),
    ("auto_promote", "AutoPromote", Bool),
]);

pub static MIGRATE: Schema = Schema::of(&[
    ("max_parallel", "MaxParallel", Integer),
    ("health_check", "HealthCheck", Text),
    ("min_healthy_time", "MinHealthyTime", Duration),
    ("healthy_deadline", "HealthyDeadline", Duration),
]);

pub static DISCONNECT: Schema = Schema::of(&[
    ("lost_after", "LostAfter", Duration),
    ("stop_on_client_after", "StopOnClientAfter", Duration),
    ("replace", "Replace", Bool),
    ("reconcile", "Reconcile", Text),
]);

pub static GROUP_SCALING: Schema = Schema::of(&[
    ("min", "Min", Integer),
    ("max", "Max", Integer),
    ("enabled", "Enabled", Bool),
    ("type", "Type", Text),
    ("policy", "Policy", Opaque),
])
.requiring("max")
.finished_by(finish::group_scaling);

pub static TASK_SCALING: Schema = Schema::of(&[
    ("min", "Min", Integer),
    ("max", "Max", Integer),
    ("enabled", "Enabled", Bool),
    ("type", "Type", Text),
    ("policy", "Policy", Opaque),
])
.labelled(&["resource"])
.finished_by(finish::task_scaling);
