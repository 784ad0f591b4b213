//! The bodies of the routes that launch a job, scale it, and work on its versions.

use std::collections::BTreeMap;

use model::call::Data;
use serde_json::{Map, Value};

wire_types! {
    /// A write to `/v1/job/:id/dispatch`.
    JobDispatchRequest {
        "JobID" job_id: String,
        "Payload" payload: Data,
        "Meta" meta: BTreeMap<String, String>,
        "IdPrefixTemplate" id_prefix_template: String,
        /// Zero is the parent's.
        "Priority" priority: u32,
    }

    /// Its answer, and that of `/v1/job/:id/periodic/force`.
    JobDispatchResponse {
        "DispatchedJobID" dispatched_job_id: String,
        "EvalID" eval_id: String,
        "EvalCreateIndex" eval_create_index: u64,
        "JobCreateIndex" job_create_index: u64,
        "Index" index: u64,
    }

    /// A write to `/v1/job/:id/revert`.
    JobRevertRequest {
        "JobID" job_id: String,
        "JobVersion" job_version: u64,
        "TaggedVersion" tagged_version: String,
        "EnforcePriorVersion" enforce_prior_version: Option<u64>,
    }

    /// A write to `/v1/job/:id/stable`.
    JobStabilityRequest {
        "JobID" job_id: String,
        "JobVersion" job_version: u64,
        "Stable" stable: bool,
    }

    /// A write to `/v1/job/:id/versions/:tag/tag`.
    JobTagRequest {
        /// Unset is the current one.
        "Version" version: Option<u64>,
        "Description" description: String,
    }

    /// A write to `/v1/job/:id/scale`.
    ScalingRequest {
        /// Unset only records an event.
        "Count" count: Option<i64>,
        "Target" target: BTreeMap<String, String>,
        "Message" message: String,
        "Error" error: bool,
        "Meta" meta: Option<Map<String, Value>>,
        "EnforceIndex" enforce_index: bool,
        "JobModifyIndex" job_modify_index: u64,
    }

    /// A read of `/v1/job/:id/scale`.
    JobScaleStatus {
        "JobID" job_id: String,
        "Namespace" namespace: String,
        "JobCreateIndex" job_create_index: u64,
        "JobModifyIndex" job_modify_index: u64,
        "JobStopped" job_stopped: bool,
        "TaskGroups" task_groups: BTreeMap<String, GroupScaleStatus>,
    }

    /// A group's count, and how many of its allocations that have not ended are in each state.
    GroupScaleStatus {
        "Desired" desired: u32,
        "Placed" placed: u32,
        "Running" running: u32,
        "Healthy" healthy: u32,
        "Unhealthy" unhealthy: u32,
        /// Newest first.
        "Events" events: Vec<ScalingEvent>,
    }

    /// One write to `/v1/job/:id/scale`, as it is remembered.
    ScalingEvent {
        "Count" count: Option<u32>,
        "PreviousCount" previous_count: u32,
        "Error" error: bool,
        "Message" message: String,
        "Meta" meta: Option<Map<String, Value>>,
        "EvalID" eval_id: Option<String>,
        "Time" time: i64,
        "CreateIndex" create_index: u64,
    }

    /// An entry of `/v1/scaling/policies`.
    ScalingPolicyListStub {
        "ID" id: String,
        "Enabled" enabled: bool,
        "Type" r#type: String,
        "Target" target: BTreeMap<String, String>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }
}
