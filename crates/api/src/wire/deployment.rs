//! Deployments, and the requests that act on one.

use std::collections::BTreeMap;

use crate::Time;
use crate::job::Nanoseconds;

wire_types! {
    /// `/v1/deployment/:id`, and an entry of a list of deployments.
    Deployment {
        "ID" id: String,
        "Namespace" namespace: String,
        "JobID" job_id: String,
        "JobVersion" job_version: u64,
        "JobModifyIndex" job_modify_index: u64,
        "JobSpecModifyIndex" job_spec_modify_index: u64,
        "JobCreateIndex" job_create_index: u64,
        "IsMultiregion" is_multiregion: bool,
        "TaskGroups" task_groups: BTreeMap<String, DeploymentState>,
        "Status" status: String,
        "StatusDescription" status_description: String,
        "EvalPriority" eval_priority: u32,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// How far one group has come.
    DeploymentState {
        "AutoRevert" auto_revert: bool,
        "AutoPromote" auto_promote: bool,
        "ProgressDeadline" progress_deadline: Nanoseconds,
        "RequireProgressBy" require_progress_by: Time,
        "Promoted" promoted: bool,
        "PlacedCanaries" placed_canaries: Vec<String>,
        "DesiredCanaries" desired_canaries: u32,
        "DesiredTotal" desired_total: u32,
        "PlacedAllocs" placed_allocs: u32,
        "HealthyAllocs" healthy_allocs: u32,
        "UnhealthyAllocs" unhealthy_allocs: u32,
    }

    /// How an allocation stands in its deployment.
    AllocDeploymentStatus {
        /// Null until it has been judged.
        "Healthy" healthy: Option<bool>,
        "Timestamp" timestamp: Time,
        "Canary" canary: bool,
        "ModifyIndex" modify_index: u64,
    }

    /// A write to `/v1/deployment/promote/:id`.
    DeploymentPromoteRequest {
        "DeploymentID" deployment_id: String,
        "All" all: bool,
        "Groups" groups: Vec<String>,
    }

    /// A write to `/v1/deployment/pause/:id`.
    DeploymentPauseRequest {
        "DeploymentID" deployment_id: String,
        /// False resumes it.
        "Pause" pause: bool,
    }

    /// A write to `/v1/deployment/allocation-health/:id`.
    DeploymentAllocHealthRequest {
        "DeploymentID" deployment_id: String,
        "HealthyAllocationIDs" healthy_allocation_ids: Vec<String>,
        "UnhealthyAllocationIDs" unhealthy_allocation_ids: Vec<String>,
    }

    /// The answer to each of those, and to `/v1/deployment/fail/:id`.
    DeploymentUpdateResponse {
        "EvalID" eval_id: String,
        "EvalCreateIndex" eval_create_index: u64,
        "DeploymentModifyIndex" deployment_modify_index: u64,
        "RevertedJobVersion" reverted_job_version: Option<u64>,
        "Index" index: u64,
    }
}
