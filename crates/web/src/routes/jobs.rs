//! Jobs, and the deployments and evaluations that carry them out.

use super::row::*;
use crate::handlers::jobs::{self, launches, scaling, submit, versions};
use crate::handlers::{absent, allocations, deployments, evaluations, services, why};

const NONE_EXIST: Handler = read(absent::never_changed, absent::empty_list);
const PARSE: Need = Any(&[Namespace(ParseJob), Namespace(SubmitJob)]);
const FORCE: Need = Any(&[Namespace(DispatchJob), Namespace(SubmitJob)]);
const SCALE: Need = Any(&[Namespace(ScaleJob), Namespace(SubmitJob)]);
const READ_SCALE: Need = Any(&[Namespace(ReadJobScaling), Namespace(ReadJob)]);
const TAG: &str = "job/{job_id}/versions/{tag}/tag";

routes! {
    JOBS: "Jobs", "Submitting, reading and stopping jobs.";

    /// List jobs.
    list_jobs: Get "jobs" [PREFIX, META] -> Page<api::JobListStub>
        = Namespace(ListJobs) => read(jobs::any_changed, jobs::list);

    /// Register a job, or a new version of one.
    /// The token also needs the capabilities for what the job asks for, such as volumes.
    register_job: Put "jobs" (api::JobRegisterRequest) -> api::JobRegisterResponse
        = Somewhere(SubmitJob) => write(submit::register, submit::acknowledge);

    /// Turn a job file into JSON.
    parse_job: Put "jobs/parse" (api::JobsParseRequest) -> api::Job
        = PARSE => Handler::Evaluator(submit::parse);

    /// Validate a job.
    /// The status is 200 for an invalid job too.
    validate_job: Put "validate/job" (api::JobValidateRequest) -> api::JobValidateResponse
        = Somewhere(ReadJob) => Handler::Agent(submit::validate);

    /// List a job's versions.
    list_job_versions: Get "job/**/versions" [DIFFS, DIFF_VERSION, DIFF_TAG]
        -> api::JobVersionsResponse
        = Namespace(ReadJob) => read(jobs::changed, versions::list);

    /// Read the file that a version was made from.
    read_job_submission: Get "job/**/submission" [VERSION] -> api::JobSubmission
        = Namespace(ReadJob) => read(jobs::changed, jobs::submission);

    /// Count a job's allocations by group and status.
    read_job_summary: Get "job/**/summary" -> api::JobSummary
        = Namespace(ReadJob) => read(jobs::summary_changed, jobs::summary);

    /// List a job's allocations.
    list_job_allocations:
        Get "job/**/allocations" [ALL_RUNS, RESOURCES, TASK_STATES, STATUS, SEARCH]
        -> Page<api::AllocationListStub>
        = Namespace(ReadJob) => read(jobs::changed, allocations::of_job);

    /// List a job's evaluations.
    list_job_evaluations: Get "job/**/evaluations" -> Page<api::Evaluation>
        = Namespace(ReadJob) => read(jobs::changed, evaluations::of_job);

    /// Say what a job waits for.
    explain_job: Get "job/**/why" [WITH_ALLOCATIONS] -> api::Why
        = Namespace(ReadJob) => compute(why::job);

    /// Show what registering a job would do.
    plan_job: Put "job/**/plan" (api::JobPlanRequest) -> api::JobPlanResponse
        = Somewhere(SubmitJob) => compute(submit::plan);

    /// Schedule a job again.
    evaluate_job: Put "job/**/evaluate" (api::JobEvaluateRequest) -> api::JobRegisterResponse
        = Namespace(SubmitJob) => write(submit::evaluate, submit::acknowledge);

    /// Read a job's latest deployment.
    read_latest_deployment: Get "job/**/deployment" -> Option<api::Deployment>
        = Namespace(ReadJob) => read(deployments::any_changed, deployments::latest_of_job);

    /// List a job's deployments.
    list_job_deployments: Get "job/**/deployments" -> Vec<api::Deployment>
        = Namespace(ReadJob) => read(deployments::any_changed, deployments::of_job);

    /// List a job's service instances.
    list_job_services: Get "job/**/services" -> Page<api::ServiceRegistration>
        = Namespace(ReadJob) => read(jobs::changed, services::of_job);

    /// List a job's actions.
    /// Tentpeg has no actions, so the list is empty.
    list_job_actions: Get "job/**/actions" -> Vec<api::job::Action>
        = Namespace(ReadJob) => NONE_EXIST;

    /// Launch a child of a parameterized job.
    dispatch_job: Put "job/**/dispatch" (api::JobDispatchRequest) [IDEMPOTENCY_TOKEN]
        -> api::JobDispatchResponse
        = Namespace(DispatchJob) => write(launches::dispatch, launches::acknowledge);

    /// Launch a child of a parameterized job, with the body as its payload.
    dispatch_job_payload: Put "job/**/dispatch/payload" (Binary) [IDEMPOTENCY_TOKEN]
        -> api::JobDispatchResponse
        = Namespace(DispatchJob) => write(launches::dispatch_payload, launches::acknowledge);

    /// Launch a periodic job now.
    force_launch: Put "job/**/periodic/force" -> api::JobDispatchResponse
        = FORCE => write(launches::force, launches::acknowledge);

    /// Register an older version of a job again.
    revert_job: Put "job/**/revert" (api::JobRevertRequest) -> api::JobRegisterResponse
        = Namespace(SubmitJob) => server!(versions::revert);

    /// Mark a version as stable, or as not.
    set_job_stability: Put "job/**/stable" (api::JobStabilityRequest) -> api::JobRegisterResponse
        = Namespace(SubmitJob) => write(versions::set_stable, submit::acknowledge);

    /// Read a job's counts and scaling events.
    read_job_scale: Get "job/**/scale" -> api::JobScaleStatus
        = READ_SCALE => read(jobs::changed, scaling::status);

    /// Set a group's count, or note a scaling event.
    scale_job: Put "job/**/scale" (api::ScalingRequest) -> api::JobRegisterResponse
        = SCALE => write(scaling::scale, submit::acknowledge);

    /// Name a version, which keeps it from collection.
    tag_job_version: Put "job/**/tag" as TAG (api::JobTagRequest) -> api::job::JobVersionTag
        = Namespace(SubmitJob) => server!(versions::tag);

    /// Remove a version's name.
    untag_job_version: Delete "job/**/tag" as TAG -> api::JobRegisterResponse
        = Namespace(SubmitJob) => write(versions::untag, submit::acknowledge);

    /// Read a job.
    read_job: Get "job/**" -> api::Job
        = Namespace(ReadJob) => read(jobs::changed, jobs::read);

    /// Register a job under this id.
    /// The token also needs the capabilities for what the job asks for, such as volumes.
    update_job: Put "job/**" (api::JobRegisterRequest) -> api::JobRegisterResponse
        = Somewhere(SubmitJob) => write(submit::register, submit::acknowledge);

    /// Stop a job.
    stop_job: Delete "job/**" [PURGE, NO_SHUTDOWN_DELAY, EVAL_PRIORITY]
        -> api::JobDeregisterResponse
        = Namespace(SubmitJob) => write(submit::stop, submit::acknowledge);

    /// List scaling policies.
    list_scaling_policies: Get "scaling/policies" [PREFIX, JOB, POLICY_TYPE]
        -> Page<api::ScalingPolicyListStub>
        = Namespace(ListScalingPolicies) => read(jobs::any_changed, scaling::policies);

    /// Read a scaling policy.
    read_scaling_policy: Get "scaling/policy/*" -> api::job::ScalingPolicy
        = Namespace(ReadScalingPolicy) => read(jobs::any_changed, scaling::policy);
}

routes! {
    DEPLOYMENTS: "Deployments", "The rollout of a job's version.";

    /// List deployments.
    list_deployments: Get "deployments" [PREFIX] -> Page<api::Deployment>
        = Namespace(ReadJob) => read(deployments::any_changed, deployments::list);

    /// Read a deployment.
    read_deployment: Get "deployment/*" -> api::Deployment
        = Deployment(ReadJob) => read(deployments::changed, deployments::read);

    /// List a deployment's allocations.
    list_deployment_allocations:
        Get "deployment/allocations/*" [RESOURCES, TASK_STATES, STATUS, SEARCH]
        -> Page<api::AllocationListStub>
        = Deployment(ReadJob) => read(deployments::job_changed, deployments::members);

    /// Fail a deployment.
    fail_deployment: Put "deployment/fail/*" -> api::DeploymentUpdateResponse
        = Deployment(SubmitJob) => write(deployments::fail, deployments::acknowledge);

    /// Pause or resume a deployment.
    pause_deployment: Put "deployment/pause/*" (api::DeploymentPauseRequest)
        -> api::DeploymentUpdateResponse
        = Deployment(SubmitJob) => write(deployments::pause, deployments::acknowledge);

    /// Promote a deployment's canaries.
    promote_deployment: Put "deployment/promote/*" (api::DeploymentPromoteRequest)
        -> api::DeploymentUpdateResponse
        = Deployment(SubmitJob) => write(deployments::promote, deployments::acknowledge);

    /// Rule on the health of a deployment's allocations.
    set_allocation_health: Put "deployment/allocation-health/*" (api::DeploymentAllocHealthRequest)
        -> api::DeploymentUpdateResponse
        = Deployment(SubmitJob) => write(deployments::set_health, deployments::acknowledge);

    /// Unblock a multiregion deployment.
    unblock_deployment: Put "deployment/unblock/*" -> Refused
        = Deployment(SubmitJob) => write(deployments::unblock, deployments::acknowledge);
}

routes! {
    EVALUATIONS: "Evaluations", "The scheduler's passes over a job.";

    /// List evaluations.
    list_evaluations: Get "evaluations" [PREFIX, JOB, STATUS] -> Page<api::Evaluation>
        = Namespace(ReadJob) => read(evaluations::any_changed, evaluations::list);

    /// Count evaluations.
    count_evaluations: Get "evaluations/count" [PREFIX, JOB, STATUS, FILTER] -> api::EvaluationCount
        = Namespace(ReadJob) => read(evaluations::any_changed, evaluations::count);

    /// Read an evaluation.
    read_evaluation: Get "evaluation/*" [RELATED] -> api::Evaluation
        = Evaluation(ReadJob) => read(evaluations::changed, evaluations::read);

    /// List the allocations that an evaluation placed.
    list_evaluation_allocations:
        Get "evaluation/*/allocations" [RESOURCES, TASK_STATES, STATUS, SEARCH]
        -> Page<api::AllocationListStub>
        = Evaluation(ReadJob) => read(evaluations::job_changed, allocations::of_evaluation);
}
