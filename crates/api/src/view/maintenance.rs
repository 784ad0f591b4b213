//! Drains, holds, the `migrate` block, and the scheduler's settings.

use std::time::Duration;

use model::{
    Allocation, HealthCheck, JobKind, MigratePolicy, Preemption, SchedulerRecord, StopReason,
};

use super::{id, time};
use crate::duration::nanoseconds;
use crate::job::MigrateStrategy;
use crate::{
    AllocHold, DesiredTransition, DrainMetadata, DrainStrategy, PreemptionConfig,
    SchedulerConfiguration,
};

pub(super) fn migrate(policy: MigratePolicy, kind: JobKind) -> Option<MigrateStrategy> {
    let check = match policy.health.check {
        HealthCheck::Checks => "checks",
        HealthCheck::TaskStates => "task_states",
    };
    (kind == JobKind::Service).then(|| MigrateStrategy {
        max_parallel: Some(policy.max_parallel.into()),
        health_check: Some(check.into()),
        min_healthy_time: Some(nanoseconds(policy.health.min_healthy_time)),
        healthy_deadline: Some(nanoseconds(policy.health.healthy_deadline)),
    })
}

pub(super) fn eligibility(node: &model::Node) -> String {
    if node.is_ineligible { "ineligible" } else { "eligible" }.into()
}

pub(super) fn drain_strategy(drain: &model::Drain) -> DrainStrategy {
    let (deadline, force_at) = match drain.spec.deadline {
        None => (0, None),
        Some(Duration::ZERO) => (-1, None),
        Some(deadline) => (nanoseconds(deadline), drain.force_at),
    };
    DrainStrategy {
        deadline,
        ignore_system_jobs: drain.spec.ignore_system_jobs,
        force_deadline: force_at.and_then(time),
        started_at: time(drain.started_at),
    }
}

pub(super) fn last_drain(last: &model::LastDrain) -> DrainMetadata {
    DrainMetadata {
        started_at: time(last.started_at),
        updated_at: time(last.updated_at),
        status: last.status.name().into(),
        accessor_id: id(last.accessor),
        meta: last.meta.clone(),
    }
}

pub(super) fn desired_status(alloc: &Allocation) -> String {
    match alloc.stop.map(|stop| stop.reason) {
        None => "run",
        Some(StopReason::Preempted) => "evict",
        Some(_) => "stop",
    }
    .into()
}

pub(super) fn transition(alloc: &Allocation) -> DesiredTransition {
    use StopReason::{CutShort, Drained, Stranded};
    let was_drained =
        alloc.stop.is_some_and(|it| matches!(it.reason, Drained | Stranded | CutShort));
    DesiredTransition { migrate: was_drained.then_some(true) }
}

pub(super) fn hold(hold: &model::Hold) -> AllocHold {
    AllocHold { since: time(hold.since), message: hold.message.clone() }
}

pub fn scheduler_configuration(record: SchedulerRecord) -> SchedulerConfiguration {
    let Preemption { service, batch, system, sysbatch } = record.config.preemption;
    SchedulerConfiguration {
        scheduler_algorithm: record.config.algorithm.name().into(),
        // `memory_max` is always honoured.
        memory_oversubscription_enabled: true,
        reject_job_registration: false,
        pause_eval_broker: false,
        preemption_config: PreemptionConfig { system, sysbatch, batch, service },
        create_index: record.stamps.create_index.0,
        modify_index: record.stamps.modify_index.0,
    }
}
