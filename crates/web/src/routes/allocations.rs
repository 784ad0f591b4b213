//! Allocations, their files and their services.

use super::row::*;

use crate::handlers::{self, allocations, client, exec, files, maintenance, services, why};

const INSTANCE: &str = "service/{service}/{id}";

routes! {
    ALLOCATIONS: "Allocations", "Instances of a job's groups, each on one node.";

    /// List allocations.
    list_allocations: Get "allocations" [PREFIX, ON_NODE, RESOURCES, TASK_STATES, STATUS, SEARCH]
        -> Page<api::AllocationListStub>
        = Namespace(ReadJob) => read(allocations::any_changed, allocations::list);

    /// Read an allocation.
    read_allocation: Get "allocation/*" -> api::Allocation
        = Allocation(ReadJob) => read(allocations::changed, allocations::read);

    /// Say what an allocation waits for, or how it ended.
    explain_allocation: Get "allocation/*/why" -> api::Why
        = Allocation(ReadJob) => compute(why::allocation);

    /// List what an allocation holds, and the step that it waits on.
    /// If its node does not answer, the server's links are still given.
    read_allocation_chain: Get "allocation/*/chain" -> api::AllocChain
        = Allocation(ReadJob) => server!(why::chain);

    /// Stop an allocation, and keep its place and its volumes.
    hold_allocation: Put "allocation/*/hold" (api::AllocHold) -> api::AllocStopResponse
        = Allocation(AllocLifecycle) => write(maintenance::hold, allocations::acknowledge);

    /// End an allocation's hold.
    release_allocation: Put "allocation/*/release" -> api::AllocStopResponse
        = Allocation(AllocLifecycle) => write(maintenance::release, allocations::acknowledge);

    /// Stop an allocation, and have it replaced.
    stop_allocation: Put "allocation/*/stop" [NO_SHUTDOWN_DELAY] -> api::AllocStopResponse
        = Allocation(AllocLifecycle) => write(allocations::stop, allocations::acknowledge);

    /// List an allocation's service instances.
    list_allocation_services: Get "allocation/*/services" -> Page<api::ServiceRegistration>
        = Allocation(ReadJob) => read(allocations::changed, services::of_allocation);

    /// Read the latest results of an allocation's checks.
    read_allocation_checks: Get "allocation/*/checks" -> api::CheckResults
        = Allocation(ReadJob) => node!(services::checks);

    /// Read the latest results of an allocation's checks.
    read_allocation_checks_on_node: Get "client/allocation/*/checks" -> api::CheckResults
        = Allocation(ReadJob) => node!(services::checks);

    /// Remove the directory of an ended allocation.
    collect_allocation_by_get: Get "client/allocation/*/gc" -> api::Acknowledgement
        = Allocation(SubmitJob) => node!(client::collect);

    /// Remove the directory of an ended allocation.
    collect_allocation: Put "client/allocation/*/gc" -> api::Acknowledgement
        = Allocation(SubmitJob) => node!(client::collect);

    /// Read an allocation's use of CPU and memory.
    read_allocation_stats: Get "client/allocation/*/stats" [ONLY_TASK] -> api::AllocResourceUsage
        = Allocation(ReadJob) => node!(client::stats);

    /// Send a signal to an allocation's tasks.
    signal_allocation: Put "client/allocation/*/signal" (api::AllocSignalRequest)
        -> api::Acknowledgement
        = Allocation(AllocLifecycle) => node!(client::signal);

    /// Restart an allocation's tasks in place.
    restart_allocation: Put "client/allocation/*/restart" (api::AllocRestartRequest)
        -> api::Acknowledgement
        = Allocation(AllocLifecycle) => node!(client::restart);

    /// Run a command in a task.
    exec_in_allocation: Get "client/allocation/*/exec" [TASK, COMMAND, TTY, WS_HANDSHAKE]
        -> Socket<api::ExecInput, api::ExecOutput>
        = Exec => node!(exec::exec);
}

routes! {
    FILES: "Files", "An allocation's directory, and its tasks' logs.";

    /// List a directory.
    list_files: Get "client/fs/ls/*" [PATH] -> Vec<api::AllocFileInfo>
        = Allocation(ReadFs) => node!(files::list);

    /// Describe a file.
    stat_file: Get "client/fs/stat/*" [PATH] -> api::AllocFileInfo
        = Allocation(ReadFs) => node!(files::stat);

    /// Read a file.
    read_file: Get "client/fs/cat/*" [PATH] -> Text
        = Allocation(ReadFs) => node!(files::cat);

    /// Read a part of a file.
    read_file_part: Get "client/fs/readat/*" [PATH, ORIGIN, OFFSET, LIMIT] -> Text
        = Allocation(ReadFs) => node!(files::read_at);

    /// Follow a file.
    stream_file: Get "client/fs/stream/*" [PATH, ORIGIN, OFFSET, FOLLOW_FILE, PLAIN] -> Frames
        = Allocation(ReadFs) => node!(files::stream);

    /// Read or follow a task's log.
    stream_logs: Get "client/fs/logs/*" [TASK, LOG_TYPE, ORIGIN, OFFSET, FOLLOW_LOG, PLAIN]
        -> Frames
        = Allocation(ReadLogs) => node!(files::logs);
}

routes! {
    SERVICES: "Services", "The catalog of running services.";

    /// List the names of services.
    list_services: Get "services" -> Vec<api::ServiceList>
        = Services => read(services::any_changed, services::list);

    /// List a service's instances.
    read_service: Get "service/**" [ALL_INSTANCES, CHOOSE] -> Page<api::ServiceRegistration>
        = Services => read(services::changed, services::read);

    /// Take an instance out of the catalog.
    delete_service_instance: Delete "service/**" as INSTANCE -> Empty
        = Namespace(SubmitJob) => write(services::delete, handlers::done);
}
