//! Drains, eligibility, holds, and the scheduler's settings.

use std::collections::BTreeMap;

use crate::Time;
use crate::job::Nanoseconds;

wire_types! {
    /// The body of `/v1/node/:id/drain`.
    NodeDrainRequest {
        "NodeID" node_id: String,
        /// Null cancels a drain.
        "DrainSpec" drain_spec: Option<DrainSpec>,
        "MarkEligible" mark_eligible: bool,
        "Meta" meta: BTreeMap<String, String>,
    }

    /// The terms of a drain.
    DrainSpec {
        /// Zero for none, and below that to force the drain.
        "Deadline" deadline: Nanoseconds,
        "IgnoreSystemJobs" ignore_system_jobs: bool,
    }

    /// A drain that is under way.
    DrainStrategy {
        "Deadline" deadline: Nanoseconds,
        "IgnoreSystemJobs" ignore_system_jobs: bool,
        "ForceDeadline" force_deadline: Time,
        "StartedAt" started_at: Time,
    }

    /// A node's latest drain.
    DrainMetadata {
        "StartedAt" started_at: Time,
        "UpdatedAt" updated_at: Time,
        /// `draining`, `complete` or `canceled`.
        "Status" status: String,
        "AccessorID" accessor_id: String,
        "Meta" meta: BTreeMap<String, String>,
    }

    /// The body of `/v1/node/:id/eligibility`.
    NodeEligibilityRequest {
        "NodeID" node_id: String,
        /// `eligible` or `ineligible`.
        "Eligibility" eligibility: String,
    }

    /// What the server has in mind for an allocation.
    DesiredTransition {
        /// A drain has stopped it.
        "Migrate" migrate: Option<bool>,
    }

    /// Tentpeg's own: the body of `/v1/allocation/:id/hold`, which has no `Since`, and its record.
    AllocHold {
        "Since" since: Time,
        "Message" message: String,
    }

    /// What `/v1/operator/scheduler/configuration` takes.
    SchedulerConfiguration {
        "SchedulerAlgorithm" scheduler_algorithm: String,
        "MemoryOversubscriptionEnabled" memory_oversubscription_enabled: bool,
        "RejectJobRegistration" reject_job_registration: bool,
        "PauseEvalBroker" pause_eval_broker: bool,
        "PreemptionConfig" preemption_config: PreemptionConfig,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// The types of job that may preempt others.
    PreemptionConfig {
        "SystemSchedulerEnabled" system: bool,
        "SysBatchSchedulerEnabled" sysbatch: bool,
        "BatchSchedulerEnabled" batch: bool,
        "ServiceSchedulerEnabled" service: bool,
    }

    /// The answer to a read of the scheduler's settings.
    SchedulerConfigurationResponse {
        "SchedulerConfig" scheduler_config: SchedulerConfiguration,
        "Index" index: u64,
        "KnownLeader" known_leader: bool,
        "LastContact" last_contact: u64,
    }

    /// The answer to a write of them.
    SchedulerSetConfigurationResponse {
        /// False if `cas` was out of date.
        "Updated" updated: bool,
        "Index" index: u64,
    }
}
