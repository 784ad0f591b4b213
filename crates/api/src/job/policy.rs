//! Where tasks are placed, and how they are restarted, moved, updated and scaled.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Nanoseconds;

wire_types! {
    /// A `constraint` block.
    Constraint {
        "LTarget" l_target: String,
        "RTarget" r_target: String,
        "Operand" operand: String,
    }

    /// An `affinity` block.
    Affinity {
        "LTarget" l_target: String,
        "RTarget" r_target: String,
        "Operand" operand: String,
        "Weight" weight: Option<i64>,
    }

    /// A `spread` block.
    Spread {
        "Attribute" attribute: String,
        "Weight" weight: Option<i64>,
        "SpreadTarget" spread_target: Vec<SpreadTarget>,
    }

    /// A `target` block of `spread`.
    SpreadTarget {
        "Value" value: String,
        "Percent" percent: i64,
    }

    /// The `restart` block.
    RestartPolicy {
        "Interval" interval: Option<Nanoseconds>,
        "Attempts" attempts: Option<i64>,
        "Delay" delay: Option<Nanoseconds>,
        "Mode" mode: Option<String>,
        "RenderTemplates" render_templates: Option<bool>,
    }

    /// The `reschedule` block.
    ReschedulePolicy {
        "Attempts" attempts: Option<i64>,
        "Interval" interval: Option<Nanoseconds>,
        "Delay" delay: Option<Nanoseconds>,
        "DelayFunction" delay_function: Option<String>,
        "MaxDelay" max_delay: Option<Nanoseconds>,
        "Unlimited" unlimited: Option<bool>,
    }

    /// The `update` block.
    UpdateStrategy {
        "Stagger" stagger: Option<Nanoseconds>,
        "MaxParallel" max_parallel: Option<i64>,
        "HealthCheck" health_check: Option<String>,
        "MinHealthyTime" min_healthy_time: Option<Nanoseconds>,
        "HealthyDeadline" healthy_deadline: Option<Nanoseconds>,
        "ProgressDeadline" progress_deadline: Option<Nanoseconds>,
        "Canary" canary: Option<i64>,
        "AutoRevert" auto_revert: Option<bool>,
        "AutoPromote" auto_promote: Option<bool>,
    }

    /// The `migrate` block.
    MigrateStrategy {
        "MaxParallel" max_parallel: Option<i64>,
        "HealthCheck" health_check: Option<String>,
        "MinHealthyTime" min_healthy_time: Option<Nanoseconds>,
        "HealthyDeadline" healthy_deadline: Option<Nanoseconds>,
    }

    /// The `disconnect` block.
    DisconnectStrategy {
        "LostAfter" lost_after: Option<Nanoseconds>,
        "StopOnClientAfter" stop_on_client_after: Option<Nanoseconds>,
        "Replace" replace: Option<bool>,
        "Reconcile" reconcile: Option<String>,
    }

    /// A `scaling` block.
    ScalingPolicy {
        "Min" min: Option<i64>,
        "Max" max: Option<i64>,
        "Policy" policy: Map<String, Value>,
        "Enabled" enabled: Option<bool>,
        "Type" r#type: String,
        "ID" id: String,
        "Namespace" namespace: String,
        "Target" target: BTreeMap<String, String>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }
}
