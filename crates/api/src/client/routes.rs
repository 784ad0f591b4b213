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
    job_summary(id) -> JobSummary = ["job", id, "summary"];
    job_versions(id) -> JobVersionsResponse = ["job", id, "versions"];

    allocations() -> Vec<AllocationListStub> = ["allocations"];
    allocation(id) -> Allocation = ["allocation", id];
    stop_allocation(id) -> AllocStopResponse = ["allocation", id, "stop"];
    restart_allocation(id) -> IgnoredAny = ["client", "allocation", id, "restart"];
    signal_allocation(id) -> IgnoredAny = ["client", "allocation", id, "signal"];
    allocation_stats(id) -> AllocResourceUsage = ["client", "allocation", id, "stats"];

    list_files(alloc_id) -> Vec<AllocFileInfo> = ["client", "fs", "ls", alloc_id];
    stat_file(alloc_id) -> AllocFileInfo = ["client", "fs", "stat", alloc_id];
    cat_file(alloc_id) -> Bytes = ["client", "fs", "cat", alloc_id];
    stream_file(alloc_id) -> Frames = ["client", "fs", "stream", alloc_id];

    evaluations() -> Vec<Evaluation> = ["evaluations"];
    evaluation(id) -> Evaluation = ["evaluation", id];
    evaluation_allocations(id) -> Vec<AllocationListStub> = ["evaluation", id, "allocations"];

    nodes() -> Vec<NodeListStub> = ["nodes"];
    node(id) -> Node = ["node", id];
    node_allocations(id) -> Vec<Allocation> = ["node", id, "allocations"];
    host_stats() -> HostStats = ["client", "stats"];

    why_job(id) -> Why = ["job", id, "why"];
    why_allocation(id) -> Why = ["allocation", id, "why"];
    why_node(id) -> Why = ["node", id, "why"];
    why_on_node() -> Why = ["client", "why"];
    audit() -> Vec<Holding> = ["client", "audit"];

    node_pools() -> Vec<NodePool> = ["node", "pools"];
    node_pool(name) -> NodePool = ["node", "pool", name];
    change_node_pool(name) -> IgnoredAny = ["node", "pool", name];

    namespaces() -> Vec<Namespace> = ["namespaces"];
    namespace(name) -> Namespace = ["namespace", name];
    change_namespace(name) -> IgnoredAny = ["namespace", name];

    agent_self() -> AgentSelf = ["agent", "self"];
    members() -> ServerMembers = ["agent", "members"];
    leader() -> String = ["status", "leader"];
    search() -> SearchResponse = ["search"];
    collect_garbage() -> IgnoredAny = ["system", "gc"];
}

pub fn logs(alloc_id: &str, task: &str, stream: LogStream) -> Route<Frames> {
    Route::new(&["client", "fs", "logs", alloc_id]).with("task", task).with("type", stream.name())
}
