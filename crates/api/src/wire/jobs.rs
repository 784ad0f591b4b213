//! The bodies of the `/v1/jobs`, `/v1/job/:id` and `/v1/validate/job` routes.

use std::collections::BTreeMap;

use crate::{Job, JobDiff};

wire_types! {
    /// An entry of `/v1/jobs`.
    JobListStub {
        "ID" id: String,
        "ParentID" parent_id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "Datacenters" datacenters: Vec<String>,
        "NodePool" node_pool: String,
        "Type" r#type: String,
        "Priority" priority: u32,
        "Periodic" periodic: bool,
        "ParameterizedJob" parameterized_job: bool,
        "Stop" stop: bool,
        "Status" status: String,
        "StatusDescription" status_description: String,
        "JobSummary" job_summary: JobSummary,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "JobModifyIndex" job_modify_index: u64,
        "SubmitTime" submit_time: i64,
        /// Only with `meta=true`.
        #[if_empty(Absent)]
        "Meta" meta: Option<BTreeMap<String, String>>,
    }

    /// `/v1/job/:id/summary`.
    JobSummary {
        "JobID" job_id: String,
        "Namespace" namespace: String,
        "Summary" summary: BTreeMap<String, TaskGroupSummary>,
        "Children" children: JobChildrenSummary,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// How many of a group's allocations are in each state.
    TaskGroupSummary {
        "Queued" queued: u32,
        "Starting" starting: u32,
        "Running" running: u32,
        "Complete" complete: u32,
        "Failed" failed: u32,
        "Lost" lost: u32,
        "Unknown" unknown: u32,
    }

    /// How many of the jobs that a job launched are in each state.
    JobChildrenSummary {
        "Pending" pending: u32,
        "Running" running: u32,
        "Dead" dead: u32,
    }

    /// A write to `/v1/jobs` or `/v1/job/:id`.
    JobRegisterRequest {
        "Job" job: Option<Job>,
        "Submission" submission: Option<JobSubmission>,
        /// Register only if the job's `JobModifyIndex` is `job_modify_index`; 0 means "is new".
        "EnforceIndex" enforce_index: bool,
        "JobModifyIndex" job_modify_index: u64,
        "PreserveCounts" preserve_counts: bool,
        "PreserveResources" preserve_resources: bool,
        "EvalPriority" eval_priority: u32,
    }

    /// The answer to a register, a deregister or an evaluate.
    JobRegisterResponse {
        "EvalID" eval_id: String,
        "EvalCreateIndex" eval_create_index: u64,
        "JobModifyIndex" job_modify_index: u64,
        "Warnings" warnings: String,
        "Index" index: u64,
    }

    /// `/v1/job/:id/submission`, and the part of a register that fills it.
    JobSubmission {
        "Source" source: String,
        "Format" format: String,
        "VariableFlags" variable_flags: BTreeMap<String, String>,
        "Variables" variables: String,
        "JobID" job_id: String,
        "Namespace" namespace: String,
        "Version" version: u64,
        "JobModifyIndex" job_modify_index: u64,
    }

    /// A write to `/v1/validate/job`.
    JobValidateRequest {
        "Job" job: Option<Job>,
    }

    /// Its answer, whose status is 200 for an invalid job too.
    JobValidateResponse {
        "DriverConfigValidated" driver_config_validated: bool,
        "ValidationErrors" validation_errors: Vec<String>,
        "Error" error: String,
        "Warnings" warnings: String,
    }

    /// A write to `/v1/jobs/parse`, which is answered by a job.
    JobsParseRequest {
        "JobHCL" job_hcl: String,
        /// The text of a variables file.
        "Variables" variables: String,
        "Canonicalize" canonicalize: bool,
    }

    /// A write to `/v1/job/:id/evaluate`.
    JobEvaluateRequest {
        "JobID" job_id: String,
        "EvalOptions" eval_options: EvalOptions,
    }

    /// What an evaluate asks for.
    EvalOptions {
        "ForceReschedule" force_reschedule: bool,
    }

    /// `/v1/job/:id/versions`, newest first.
    JobVersionsResponse {
        "Versions" versions: Vec<Job>,
        /// With `diffs=true`, one for each version but the oldest. Nomad's CLI tells null from `[]`.
        "Diffs" diffs: Option<Vec<JobDiff>>,
        "Index" index: u64,
    }
}

/// The answer to a `DELETE` of `/v1/job/:id`.
pub type JobDeregisterResponse = JobRegisterResponse;

impl From<JobSubmission> for model::Submission {
    fn from(submission: JobSubmission) -> Self {
        let JobSubmission { source, format, variable_flags, variables, .. } = submission;
        Self { source, format, variable_flags, variables }
    }
}
