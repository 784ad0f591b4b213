//! Deployments, an allocation's part in one, and the `update` block.

use model::{Allocation, HealthCheck, Rollout, UpdatePolicy};

use super::time;
use crate::duration::nanoseconds;
use crate::job::UpdateStrategy;
use crate::{AllocDeploymentStatus, Deployment, DeploymentState};

/// `canaries` are its own, promoted ones too.
pub fn deployment(deployment: &model::Deployment, canaries: &[&Allocation]) -> Deployment {
    let mut task_groups = super::by_name(&deployment.groups, rollout);
    for alloc in canaries {
        if let Some(group) = task_groups.get_mut(alloc.slot.group.as_str()) {
            group.placed_canaries.push(alloc.id.to_string());
        }
    }
    Deployment {
        id: deployment.id.to_string(),
        namespace: deployment.job.namespace.to_string(),
        job_id: deployment.job.id.to_string(),
        job_version: deployment.job_version,
        job_modify_index: deployment.job_index.0,
        job_spec_modify_index: deployment.job_index.0,
        job_create_index: deployment.job_create_index.0,
        is_multiregion: false,
        task_groups,
        status: deployment.status.name().into(),
        status_description: deployment.description(),
        eval_priority: deployment.priority,
        create_index: deployment.stamps.create_index.0,
        modify_index: deployment.stamps.modify_index.0,
        create_time: deployment.stamps.created_at.0,
        modify_time: deployment.stamps.modified_at.0,
    }
}

fn rollout(rollout: &Rollout) -> DeploymentState {
    let policy = rollout.policy;
    DeploymentState {
        auto_revert: policy.auto_revert,
        auto_promote: policy.auto_promote,
        progress_deadline: nanoseconds(policy.progress_deadline.unwrap_or_default()),
        require_progress_by: policy.progress_deadline.and(rollout.progress_by).and_then(time),
        promoted: rollout.is_promoted,
        placed_canaries: Vec::new(),
        desired_canaries: rollout.canaries,
        desired_total: rollout.desired,
        placed_allocs: rollout.placed,
        healthy_allocs: rollout.healthy,
        unhealthy_allocs: rollout.unhealthy,
    }
}

pub(super) fn status_of(alloc: &Allocation) -> Option<AllocDeploymentStatus> {
    let ruling = alloc.deployment?.ruling;
    Some(AllocDeploymentStatus {
        healthy: ruling.map(|ruling| ruling.is_healthy),
        timestamp: ruling.and_then(|ruling| time(ruling.at)),
        canary: alloc.is_canary(),
        modify_index: alloc.stamps.modify_index.0,
    })
}

/// The block of a group of a service or system job. `None` reads as `max_parallel = 0`.
pub(crate) fn update(policy: Option<UpdatePolicy>) -> UpdateStrategy {
    let policy = policy.unwrap_or(UpdatePolicy { max_parallel: 0, ..Default::default() });
    let health_check = match policy.check {
        Some(HealthCheck::Checks) => "checks",
        Some(HealthCheck::TaskStates) => "task_states",
        None => "manual",
    };
    UpdateStrategy {
        stagger: Some(nanoseconds(policy.stagger)),
        max_parallel: Some(policy.max_parallel.into()),
        health_check: Some(health_check.into()),
        min_healthy_time: Some(nanoseconds(policy.min_healthy_time)),
        healthy_deadline: Some(nanoseconds(policy.healthy_deadline)),
        progress_deadline: Some(nanoseconds(policy.progress_deadline.unwrap_or_default())),
        canary: Some(policy.canary.into()),
        auto_revert: Some(policy.auto_revert),
        auto_promote: Some(policy.auto_promote),
    }
}
