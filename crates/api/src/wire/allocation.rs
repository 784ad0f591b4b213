//! Allocations, their tasks' states, and the requests that act on one.

use std::collections::BTreeMap;

use crate::job::{Nanoseconds, NetworkResource, Resources};
use crate::{AllocMetric, Job, Time};

wire_types! {
    /// `/v1/allocation/:id`, and an entry of `/v1/node/:id/allocations`.
    Allocation {
        "ID" id: String,
        "Namespace" namespace: String,
        "EvalID" eval_id: String,
        "Name" name: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "JobID" job_id: String,
        "Job" job: Job,
        "TaskGroup" task_group: String,
        "AllocatedResources" allocated_resources: AllocatedResources,
        /// The legacy sum of `allocated_resources`, without which Nomad's CLI crashes.
        "Resources" resources: Resources,
        /// Its legacy form by task, likewise.
        "TaskResources" task_resources: BTreeMap<String, Resources>,
        "Metrics" metrics: AllocMetric,
        "DesiredStatus" desired_status: String,
        "DesiredDescription" desired_description: String,
        "ClientStatus" client_status: String,
        "ClientDescription" client_description: String,
        "TaskStates" task_states: BTreeMap<String, TaskState>,
        "DeploymentID" deployment_id: String,
        "DeploymentStatus" deployment_status: Option<crate::AllocDeploymentStatus>,
        "PreviousAllocation" previous_allocation: String,
        "NextAllocation" next_allocation: String,
        "FollowupEvalID" followup_eval_id: String,
        "DesiredTransition" desired_transition: crate::DesiredTransition,
        "PreemptedAllocations" preempted_allocations: Vec<String>,
        "PreemptedByAllocation" preempted_by_allocation: String,
        /// Tentpeg's own.
        #[if_empty(Absent)]
        "Hold" hold: Option<crate::AllocHold>,
        "RescheduleTracker" reschedule_tracker: Option<RescheduleTracker>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "AllocModifyIndex" alloc_modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// An entry of every other list of allocations.
    AllocationListStub {
        "ID" id: String,
        "Namespace" namespace: String,
        "EvalID" eval_id: String,
        "Name" name: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "JobID" job_id: String,
        "JobType" job_type: String,
        "JobVersion" job_version: u64,
        "TaskGroup" task_group: String,
        /// Only with `resources=true`.
        #[if_empty(Absent)]
        "AllocatedResources" allocated_resources: Option<AllocatedResources>,
        "DesiredStatus" desired_status: String,
        "DesiredDescription" desired_description: String,
        "ClientStatus" client_status: String,
        "ClientDescription" client_description: String,
        "TaskStates" task_states: BTreeMap<String, TaskState>,
        "DeploymentID" deployment_id: String,
        "DeploymentStatus" deployment_status: Option<crate::AllocDeploymentStatus>,
        "NextAllocation" next_allocation: String,
        "FollowupEvalID" followup_eval_id: String,
        "DesiredTransition" desired_transition: crate::DesiredTransition,
        "PreemptedAllocations" preempted_allocations: Vec<String>,
        "PreemptedByAllocation" preempted_by_allocation: String,
        /// Tentpeg's own.
        #[if_empty(Absent)]
        "Hold" hold: Option<crate::AllocHold>,
        "RescheduleTracker" reschedule_tracker: Option<RescheduleTracker>,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
        "CreateTime" create_time: i64,
        "ModifyTime" modify_time: i64,
    }

    /// What a node sets aside for an allocation.
    AllocatedResources {
        "Tasks" tasks: BTreeMap<String, AllocatedTaskResources>,
        "Shared" shared: AllocatedSharedResources,
    }

    /// One task's part of it.
    AllocatedTaskResources {
        "Cpu" cpu: AllocatedCpu,
        "Memory" memory: AllocatedMemory,
    }

    /// A task's CPU.
    AllocatedCpu {
        /// In MHz.
        "CpuShares" cpu_shares: u64,
        "ReservedCores" reserved_cores: Vec<u16>,
    }

    /// A task's memory.
    AllocatedMemory {
        "MemoryMB" memory_mb: u64,
        /// 0 for no more than `memory_mb`, and -1 for no limit.
        "MemoryMaxMB" memory_max_mb: i64,
    }

    /// The part that an allocation's tasks share.
    AllocatedSharedResources {
        "DiskMB" disk_mb: u64,
        "Networks" networks: Vec<NetworkResource>,
        "Ports" ports: Vec<PortMapping>,
    }

    /// A port that an allocation was given.
    PortMapping {
        "Label" label: String,
        "Value" value: u16,
        "To" to: i64,
        "HostIP" host_ip: String,
    }

    /// Where one task is in its life.
    TaskState {
        "State" state: String,
        "Failed" failed: bool,
        "Restarts" restarts: u64,
        "LastRestart" last_restart: Time,
        "StartedAt" started_at: Time,
        "FinishedAt" finished_at: Time,
        "Events" events: Vec<TaskEvent>,
    }

    /// Something that happened to a task. The fields after `details` repeat it, with types.
    TaskEvent {
        "Type" r#type: String,
        "Time" time: i64,
        "DisplayMessage" display_message: String,
        "Details" details: BTreeMap<String, String>,
        "Message" message: String,
        "FailsTask" fails_task: bool,
        "RestartReason" restart_reason: String,
        "SetupError" setup_error: String,
        "DriverError" driver_error: String,
        "DownloadError" download_error: String,
        "DriverMessage" driver_message: String,
        "ExitCode" exit_code: i32,
        "Signal" signal: i32,
        "KillTimeout" kill_timeout: Nanoseconds,
        "StartDelay" start_delay: Nanoseconds,
        "FailedSibling" failed_sibling: String,
        "TaskSignal" task_signal: String,
    }

    /// The failures that led to an allocation.
    RescheduleTracker {
        "Events" events: Vec<RescheduleEvent>,
    }

    /// One of them.
    RescheduleEvent {
        "RescheduleTime" reschedule_time: i64,
        "PrevAllocID" prev_alloc_id: String,
        "PrevNodeID" prev_node_id: String,
        "Delay" delay: Nanoseconds,
    }

    /// The answer to `/v1/allocation/:id/stop`.
    AllocStopResponse {
        "EvalID" eval_id: String,
        "Index" index: u64,
    }

    /// A write to `/v1/client/allocation/:id/signal`.
    AllocSignalRequest {
        /// Empty for every running task.
        "Task" task: String,
        "Signal" signal: String,
    }

    /// A write to `/v1/client/allocation/:id/restart`.
    AllocRestartRequest {
        /// Empty for every running task.
        "TaskName" task_name: String,
        "AllTasks" all_tasks: bool,
    }
}
