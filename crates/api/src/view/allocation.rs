//! Allocations. Each takes the version of the job that the allocation runs.

use std::collections::BTreeMap;

use model::{ClientStatus, Grant, TaskGrant, TaskStatus};

use super::evaluation::metrics;
use super::{by_name, id, maintenance, memory_max_mb, network, task_event, time};
use crate::duration::nanoseconds;
use crate::job::Resources;
use crate::{
    AllocatedCpu, AllocatedMemory, AllocatedResources, AllocatedSharedResources,
    AllocatedTaskResources, Allocation, AllocationListStub, PortMapping, RescheduleEvent,
    RescheduleTracker, TaskState,
};

pub fn allocation(alloc: &model::Allocation, job: &model::Job) -> Allocation {
    let job_status = if alloc.holds_resources() { "running" } else { "dead" };
    Allocation { job: super::job(job, job_status, job.index), ..bare_allocation(alloc, job) }
}

/// Without its `job`, which is the larger part.
pub fn bare_allocation(alloc: &model::Allocation, job: &model::Job) -> Allocation {
    let stub = allocation_stub(alloc, job);
    let allocated = allocated_resources(alloc, job);
    Allocation {
        id: stub.id,
        namespace: stub.namespace,
        eval_id: stub.eval_id,
        name: stub.name,
        node_id: stub.node_id,
        node_name: stub.node_name,
        job_id: stub.job_id,
        job: Default::default(),
        task_group: stub.task_group,
        resources: Resources {
            disk_mb: Some(alloc.grant.disk_mb.into()),
            networks: allocated.shared.networks.clone(),
            ..legacy_resources(alloc.grant.tasks.values())
        },
        task_resources: by_name(&alloc.grant.tasks, |task| legacy_resources([task])),
        allocated_resources: allocated,
        metrics: metrics(&alloc.metrics),
        desired_status: stub.desired_status,
        desired_description: stub.desired_description,
        client_status: stub.client_status,
        client_description: stub.client_description,
        task_states: stub.task_states,
        deployment_id: stub.deployment_id,
        deployment_status: stub.deployment_status,
        previous_allocation: id(alloc.previous),
        next_allocation: stub.next_allocation,
        followup_eval_id: stub.followup_eval_id,
        desired_transition: stub.desired_transition,
        preempted_allocations: stub.preempted_allocations,
        preempted_by_allocation: stub.preempted_by_allocation,
        hold: stub.hold,
        reschedule_tracker: stub.reschedule_tracker,
        create_index: stub.create_index,
        modify_index: stub.modify_index,
        alloc_modify_index: alloc.order_index.0,
        create_time: stub.create_time,
        modify_time: stub.modify_time,
    }
}

/// An entry of a list, without its [`allocated_resources`].
pub fn allocation_stub(alloc: &model::Allocation, job: &model::Job) -> AllocationListStub {
    let client_description = match alloc.client_status() {
        ClientStatus::Pending => "No tasks have started",
        ClientStatus::Running => "Tasks are running",
        ClientStatus::Complete => "All tasks have completed",
        ClientStatus::Failed => "Failed tasks",
        ClientStatus::Unknown | ClientStatus::Lost => "Its node is down",
    };
    let reschedules = alloc.reschedules.iter().map(|reschedule| RescheduleEvent {
        reschedule_time: reschedule.at.0,
        prev_alloc_id: reschedule.failed.to_string(),
        prev_node_id: reschedule.node.to_string(),
        delay: nanoseconds(reschedule.delay),
    });
    AllocationListStub {
        id: alloc.id.to_string(),
        namespace: alloc.slot.job.namespace.to_string(),
        eval_id: alloc.eval.to_string(),
        name: alloc.slot.to_string(),
        node_id: alloc.node.to_string(),
        node_name: alloc.node_name.to_string(),
        job_id: alloc.slot.job.id.to_string(),
        job_type: job.spec.kind.name().into(),
        job_version: job.version,
        task_group: alloc.slot.group.to_string(),
        allocated_resources: None,
        desired_status: maintenance::desired_status(alloc),
        desired_description: alloc.stop.map(|stop| stop.reason.to_string()).unwrap_or_default(),
        client_status: alloc.client_status().name().into(),
        client_description: client_description.into(),
        task_states: task_states(alloc),
        deployment_id: id(alloc.deployment.map(|member| member.id)),
        deployment_status: super::deployment::status_of(alloc),
        next_allocation: id(alloc.next),
        followup_eval_id: id(alloc.follow_up),
        desired_transition: maintenance::transition(alloc),
        preempted_allocations: alloc.preempted.iter().map(ToString::to_string).collect(),
        preempted_by_allocation: id(alloc.preempted_by),
        hold: alloc.hold.as_ref().map(maintenance::hold),
        reschedule_tracker: (!alloc.reschedules.is_empty())
            .then(|| RescheduleTracker { events: reschedules.collect() }),
        create_index: alloc.stamps.create_index.0,
        modify_index: alloc.stamps.modify_index.0,
        create_time: alloc.stamps.created_at.0,
        modify_time: alloc.stamps.modified_at.0,
    }
}

pub fn allocated_resources(alloc: &model::Allocation, job: &model::Job) -> AllocatedResources {
    let Grant { tasks, disk_mb, ports, volumes: _, lineage: _ } = &*alloc.grant;
    let group = job.spec.group(&alloc.slot.group);
    let mapping = |given: &model::Port| PortMapping {
        label: given.label.clone(),
        value: given.number,
        to: given.to.map_or(0, i64::from),
        host_ip: given.address.to_string(),
    };
    AllocatedResources {
        tasks: by_name(tasks, |task| AllocatedTaskResources {
            cpu: AllocatedCpu {
                cpu_shares: task.cpu_mhz.into(),
                reserved_cores: task.cores.iter().copied().collect(),
            },
            memory: AllocatedMemory {
                memory_mb: task.memory_mb.into(),
                memory_max_mb: memory_max_mb(task.memory_max),
            },
        }),
        shared: AllocatedSharedResources {
            disk_mb: (*disk_mb).into(),
            networks: group
                .map(|group| network::of_allocation(&alloc.grant, group))
                .unwrap_or_default(),
            ports: ports.iter().map(mapping).collect(),
        },
    }
}

/// Nomad's CLI follows each of these pointers without looking, so none is null.
fn legacy_resources<'a>(tasks: impl IntoIterator<Item = &'a TaskGrant> + Clone) -> Resources {
    let sum = |part: fn(&TaskGrant) -> i64| Some(tasks.clone().into_iter().map(part).sum());
    Resources {
        cpu: sum(|task| task.cpu_mhz.into()),
        cores: sum(|task| task.cores.len().try_into().unwrap_or_default()),
        memory_mb: sum(|task| task.memory_mb.into()),
        memory_max_mb: sum(|task| memory_max_mb(task.memory_max).max(0)),
        disk_mb: Some(0),
        secrets_mb: Some(0),
        iops: Some(0),
        ..Default::default()
    }
}

fn task_states(alloc: &model::Allocation) -> BTreeMap<String, TaskState> {
    by_name(&alloc.status.tasks, |task: &TaskStatus| TaskState {
        state: match task.state {
            model::TaskState::Pending => "pending".into(),
            model::TaskState::Running => "running".into(),
            model::TaskState::Dead => "dead".into(),
        },
        failed: task.failed,
        restarts: task.restarts.into(),
        last_restart: task.last_restart_at.and_then(time),
        started_at: task.started_at.and_then(time),
        finished_at: task.finished_at.and_then(time),
        events: task.events.iter().map(task_event).collect(),
    })
}
