//! The job itself, and the blocks that only a job has.

use std::collections::BTreeMap;

use super::{
    Affinity, Constraint, MigrateStrategy, ReschedulePolicy, Spread, TaskGroup, UpdateStrategy,
};

wire_types! {
    /// A job as it is submitted and as the server answers it.
    Job {
        "Region" region: Option<String>,
        "Namespace" namespace: Option<String>,
        "ID" id: Option<String>,
        "Name" name: Option<String>,
        "Type" r#type: Option<String>,
        "Priority" priority: Option<i64>,
        "AllAtOnce" all_at_once: Option<bool>,
        "Datacenters" datacenters: Vec<String>,
        "NodePool" node_pool: Option<String>,
        "Constraints" constraints: Vec<Constraint>,
        "Affinities" affinities: Vec<Affinity>,
        "TaskGroups" task_groups: Vec<TaskGroup>,
        "Update" update: Option<UpdateStrategy>,
        "Multiregion" multiregion: Option<Multiregion>,
        "Spreads" spreads: Vec<Spread>,
        "Periodic" periodic: Option<PeriodicConfig>,
        "ParameterizedJob" parameterized_job: Option<ParameterizedJobConfig>,
        "Reschedule" reschedule: Option<ReschedulePolicy>,
        "Migrate" migrate: Option<MigrateStrategy>,
        "Meta" meta: BTreeMap<String, String>,
        "UI" ui: Option<JobUi>,
        "Stop" stop: Option<bool>,
        "ParentID" parent_id: Option<String>,
        "Dispatched" dispatched: bool,
        "DispatchIdempotencyToken" dispatch_idempotency_token: Option<String>,
        "Payload" payload: Option<model::call::Data>,
        "ConsulNamespace" consul_namespace: Option<String>,
        "VaultNamespace" vault_namespace: Option<String>,
        "NomadTokenID" nomad_token_id: Option<String>,
        "Status" status: Option<String>,
        "StatusDescription" status_description: Option<String>,
        "Stable" stable: Option<bool>,
        "Version" version: Option<u64>,
        "SubmitTime" submit_time: Option<i64>,
        "CreateIndex" create_index: Option<u64>,
        "ModifyIndex" modify_index: Option<u64>,
        "JobModifyIndex" job_modify_index: Option<u64>,
        "VersionTag" version_tag: Option<JobVersionTag>,
    }

    /// The `periodic` block.
    PeriodicConfig {
        "Enabled" enabled: Option<bool>,
        "Spec" spec: Option<String>,
        "Specs" specs: Vec<String>,
        "SpecType" spec_type: Option<String>,
        "ProhibitOverlap" prohibit_overlap: Option<bool>,
        "TimeZone" time_zone: Option<String>,
    }

    /// The `parameterized` block.
    ParameterizedJobConfig {
        "Payload" payload: String,
        "MetaRequired" meta_required: Vec<String>,
        "MetaOptional" meta_optional: Vec<String>,
    }

    /// The `multiregion` block.
    Multiregion {
        "Strategy" strategy: Option<MultiregionStrategy>,
        "Regions" regions: Vec<MultiregionRegion>,
    }

    /// The `strategy` block of `multiregion`.
    MultiregionStrategy {
        "MaxParallel" max_parallel: Option<i64>,
        "OnFailure" on_failure: Option<String>,
    }

    /// A `region` block of `multiregion`.
    MultiregionRegion {
        "Name" name: String,
        "Count" count: Option<i64>,
        "Datacenters" datacenters: Vec<String>,
        "NodePool" node_pool: String,
        "Meta" meta: BTreeMap<String, String>,
    }

    /// The `ui` block.
    JobUi {
        "Description" description: String,
        "Links" links: Vec<JobUiLink>,
    }

    /// A `link` block of `ui`.
    JobUiLink {
        "Label" label: String,
        "URL" url: String,
    }

    /// The name that an operator gave to one version of a job.
    JobVersionTag {
        "Name" name: String,
        "Description" description: String,
        "TaggedTime" tagged_time: i64,
    }
}
