//! The API's routes, each with the type of its answer.

use model::call::LogStream;
use serde::de::IgnoredAny;

use super::Route;
use crate::*;

/// An answer that is a file's bytes.
#[derive(Debug)]
pub enum Bytes {}

/// An answer that is a stream of [`StreamFrame`]s.
#[derive(Debug)]
pub enum Frames {}

macro_rules! routes {
    ($($name:ident($($parameter:ident)?) -> $answer:ty = $segments:expr;)*) => {$(
        pub fn $name($($parameter: &str)?) -> Route<$answer> {
            Route::new(&$segments)
        }
    )*};
}

routes! {
    jobs() -> Vec<JobListStub> = ["jobs"];
    register_job() -> JobRegisterResponse = ["jobs"];
    validate_job() -> JobValidateResponse = ["validate", "job"];
    job(id) -> Job = ["job", id];
    deregister_job(id) -> JobDeregisterResponse = ["job", id];
    plan_job(id) -> JobPlanResponse = ["job", id, "plan"];
    job_allocations(id) -> Vec<AllocationListStub> = ["job", id, "allocations"];
    job_evaluations(id) -> Vec<Evaluation> = ["job", id, "evaluations"];
    job_submission(id) -> JobSubmission = ["job", id, "submission"];
    job_versions(id) -> JobVersionsResponse = ["job", id, "versions"];
    dispatch_job(id) -> JobDispatchResponse = ["job", id, "dispatch"];
    force_launch(id) -> JobDispatchResponse = ["job", id, "periodic", "force"];
    revert_job(id) -> JobRegisterResponse = ["job", id, "revert"];
    evaluate_job(id) -> JobRegisterResponse = ["job", id, "evaluate"];
    scale_job(id) -> JobRegisterResponse = ["job", id, "scale"];
    job_scale_status(id) -> JobScaleStatus = ["job", id, "scale"];
    scaling_policies() -> Vec<ScalingPolicyListStub> = ["scaling", "policies"];
    scaling_policy(id) -> crate::job::ScalingPolicy = ["scaling", "policy", id];

    allocations() -> Vec<AllocationListStub> = ["allocations"];
    allocation(id) -> Allocation = ["allocation", id];
    stop_allocation(id) -> AllocStopResponse = ["allocation", id, "stop"];
    hold_allocation(id) -> IgnoredAny = ["allocation", id, "hold"];
    release_allocation(id) -> AllocStopResponse = ["allocation", id, "release"];
    restart_allocation(id) -> IgnoredAny = ["client", "allocation", id, "restart"];
    signal_allocation(id) -> IgnoredAny = ["client", "allocation", id, "signal"];
    allocation_stats(id) -> AllocResourceUsage = ["client", "allocation", id, "stats"];

    allocation_checks(id) -> CheckResults = ["client", "allocation", id, "checks"];
    services() -> Vec<ServiceList> = ["services"];
    service(name) -> Vec<ServiceRegistration> = ["service", name];

    list_files(alloc_id) -> Vec<AllocFileInfo> = ["client", "fs", "ls", alloc_id];
    stat_file(alloc_id) -> AllocFileInfo = ["client", "fs", "stat", alloc_id];
    cat_file(alloc_id) -> Bytes = ["client", "fs", "cat", alloc_id];
    stream_file(alloc_id) -> Frames = ["client", "fs", "stream", alloc_id];

    deployments() -> Vec<Deployment> = ["deployments"];
    deployment(id) -> Deployment = ["deployment", id];
    deployment_allocations(id) -> Vec<AllocationListStub> = ["deployment", "allocations", id];
    fail_deployment(id) -> DeploymentUpdateResponse = ["deployment", "fail", id];
    pause_deployment(id) -> DeploymentUpdateResponse = ["deployment", "pause", id];
    promote_deployment(id) -> DeploymentUpdateResponse = ["deployment", "promote", id];
    job_deployments(id) -> Vec<Deployment> = ["job", id, "deployments"];
    latest_deployment(id) -> Option<Deployment> = ["job", id, "deployment"];

    metrics() -> MetricsSummary = ["metrics"];
    metrics_text() -> Bytes = ["metrics"];

    evaluations() -> Vec<Evaluation> = ["evaluations"];
    evaluation(id) -> Evaluation = ["evaluation", id];
    evaluation_allocations(id) -> Vec<AllocationListStub> = ["evaluation", id, "allocations"];

    nodes() -> Vec<NodeListStub> = ["nodes"];
    node(id) -> Node = ["node", id];
    node_allocations(id) -> Vec<Allocation> = ["node", id, "allocations"];
    drain_node(id) -> IgnoredAny = ["node", id, "drain"];
    node_eligibility(id) -> IgnoredAny = ["node", id, "eligibility"];
    scheduler_configuration() -> SchedulerConfigurationResponse = ["operator", "scheduler", "configuration"];
    configure_scheduler() -> SchedulerSetConfigurationResponse = ["operator", "scheduler", "configuration"];
    fence_node(id) -> IgnoredAny = ["node", id, "fence"];
    rejoin_node(id) -> IgnoredAny = ["node", id, "rejoin"];
    save_snapshot() -> Bytes = ["operator", "snapshot"];
    restore_snapshot() -> IgnoredAny = ["operator", "snapshot"];
    host_stats() -> HostStats = ["client", "stats"];

    csi_volume(id) -> CsiVolume = ["volume", "csi", id];
    create_csi_volume(id) -> CsiVolumeResponse = ["volume", "csi", id, "create"];
    register_csi_volume(id) -> CsiVolumeResponse = ["volume", "csi", id];
    deregister_csi_volume(id) -> IgnoredAny = ["volume", "csi", id];
    delete_csi_volume(id) -> IgnoredAny = ["volume", "csi", id, "delete"];
    create_snapshots() -> CsiSnapshots = ["volumes", "snapshot"];
    host_volume(id) -> HostVolume = ["volume", "host", id];
    create_host_volume() -> HostVolumeResponse = ["volume", "host", "create"];
    register_host_volume() -> HostVolumeResponse = ["volume", "host", "register"];
    delete_host_volume(id) -> IgnoredAny = ["volume", "host", id];
    plugin(id) -> CsiPlugin = ["plugin", "csi", id];
    storage_operations() -> Vec<StorageOperation> = ["storage", "operations"];
    storage_profiles() -> ProfileSet = ["storage", "profiles"];
    apply_storage_profiles() -> ProfilesApplied = ["storage", "profiles"];
    storage_providers() -> Vec<StorageProvider> = ["storage", "providers"];
    storage_pools() -> Vec<StoragePool> = ["storage", "pools"];
    reserve() -> IgnoredAny = ["storage", "pools", "reserve"];
    unreserve() -> IgnoredAny = ["storage", "pools", "unreserve"];
    preexisting_volumes() -> Vec<PreexistingVolume> = ["storage", "pools", "volumes"];
    import_volume() -> CsiVolume = ["storage", "pools", "import"];

    why_job(id) -> Why = ["job", id, "why"];
    why_allocation(id) -> Why = ["allocation", id, "why"];
    why_node(id) -> Why = ["node", id, "why"];
    why_csi_volume(id) -> Why = ["volume", "csi", id, "why"];
    why_host_volume(id) -> Why = ["volume", "host", id, "why"];
    why_on_node() -> Why = ["client", "why"];
    chain(id) -> AllocChain = ["allocation", id, "chain"];
    node_start() -> NodeStart = ["client", "start"];
    audit() -> Vec<Holding> = ["client", "audit"];

    node_pools() -> Vec<NodePool> = ["node", "pools"];
    node_pool(name) -> NodePool = ["node", "pool", name];
    change_node_pool(name) -> IgnoredAny = ["node", "pool", name];

    namespaces() -> Vec<Namespace> = ["namespaces"];
    namespace(name) -> Namespace = ["namespace", name];
    change_namespace(name) -> IgnoredAny = ["namespace", name];

    variables() -> Vec<crate::Variable> = ["vars"];
    variable(path) -> crate::Variable = ["var", path];
    purge_variable(path) -> IgnoredAny = ["var", path];

    acl_bootstrap() -> AclToken = ["acl", "bootstrap"];
    acl_policies() -> Vec<AclPolicy> = ["acl", "policies"];
    own_acl_policies() -> Vec<AclPolicy> = ["acl", "policy", "self"];
    acl_policy(name) -> AclPolicy = ["acl", "policy", name];
    acl_roles() -> Vec<AclRole> = ["acl", "roles"];
    new_acl_role() -> AclRole = ["acl", "role"];
    acl_role(id) -> AclRole = ["acl", "role", id];
    acl_role_named(name) -> AclRole = ["acl", "role", "name", name];
    acl_tokens() -> Vec<AclToken> = ["acl", "tokens"];
    new_acl_token() -> AclToken = ["acl", "token"];
    own_acl_token() -> AclToken = ["acl", "token", "self"];
    acl_token(accessor) -> AclToken = ["acl", "token", accessor];

    agent_self() -> AgentSelf = ["agent", "self"];
    members() -> ServerMembers = ["agent", "members"];
    leader() -> String = ["status", "leader"];
    search() -> SearchResponse = ["search"];
    collect_garbage() -> IgnoredAny = ["system", "gc"];
}

pub fn logs(alloc_id: &str, task: &str, stream: LogStream) -> Route<Frames> {
    Route::new(&["client", "fs", "logs", alloc_id]).with("task", task).with("type", stream.name())
}

pub fn job_tag(id: &str, name: &str) -> Route<IgnoredAny> {
    Route::new(&["job", id, "versions", name, "tag"])
}

pub fn csi_volumes() -> Route<Vec<CsiVolumeListStub>> {
    Route::new(&["volumes"]).with("type", "csi")
}

pub fn host_volumes() -> Route<Vec<HostVolumeStub>> {
    Route::new(&["volumes"]).with("type", "host")
}

pub fn detach_csi_volume(id: &str, node_id: &str) -> Route<IgnoredAny> {
    Route::new(&["volume", "csi", id, "detach"]).with("node", node_id)
}

pub fn external_volumes(plugin_id: &str) -> Route<CsiExternalVolumes> {
    Route::new(&["volumes", "external"]).with("plugin_id", plugin_id)
}

pub fn snapshots(plugin_id: &str) -> Route<CsiSnapshots> {
    Route::new(&["volumes", "snapshot"]).with("plugin_id", plugin_id)
}

pub fn delete_snapshot(plugin_id: &str, id: &str) -> Route<IgnoredAny> {
    Route::new(&["volumes", "snapshot"]).with("plugin_id", plugin_id).with("snapshot_id", id)
}

pub fn plugins() -> Route<Vec<CsiPluginListStub>> {
    Route::new(&["plugins"]).with("type", "csi")
}

pub fn service_instance(name: &str, id: &str) -> Route<IgnoredAny> {
    Route::new(&["service", name, id])
}
