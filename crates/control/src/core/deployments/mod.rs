//! The life of a deployment, from the first pass over its version to its collection.
//!
//! The scheduler reads the record, and moves seats as far as that allows. After each pass the record
//! is brought up to date with the allocations, so a new leader needs to recover nothing.

mod orders;
mod progress;
mod turns;

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{
    Allocation, Deployment, DeploymentId, DeploymentStatus, Group, Job, JobKey, Membership, Phase,
    Rollout, Ruling, StopReason, UpdatePolicy,
};
use scheduler::{Decision, Scheduler, Snapshot};

use super::Core;
use crate::stored::{Key, Record};

impl Core {
    /// Gives the job's current version its deployment, and cancels that of the version before.
    pub(crate) fn open_deployment(&mut self, key: &JobKey) {
        if self.state().current_deployment(key).is_some() {
            return;
        }
        let state = self.state().clone();
        let Some(job) = state.job(key).map(|view| view.job) else {
            return state.job_deployments(key).for_each(|it| self.delete_deployment(it.id));
        };
        if let Some(last) = state.job_deployments(key).next().filter(|it| it.status.is_active()) {
            let status = if job.stopped {
                DeploymentStatus::JobStopped
            } else {
                DeploymentStatus::Superseded
            };
            self.put_deployment(Deployment { status, ..Deployment::clone(last) });
        }
        let Some(snapshot) = state.snapshot(key).filter(|snapshot| snapshot.job.is_some()) else {
            return;
        };
        let groups = job.spec.groups.iter().filter(|group| group.count > 0).filter_map(|group| {
            Some((group.name.clone(), survey(&snapshot, job, group, group.update?)))
        });
        let groups: BTreeMap<_, _> = groups.collect();
        if !groups.is_empty() {
            let id = DeploymentId::from_u128(self.new_id());
            let mut step = self.step(1);
            step.put(Record::Deployment(Arc::new(Deployment {
                id,
                job: key.clone(),
                job_index: job.index,
                job_version: job.version,
                job_create_index: job.create_index,
                priority: job.spec.priority,
                status: DeploymentStatus::Running,
                groups,
                stamps: step.created(),
            })));
        }
    }

    /// Leaves a key for what has to be committed with it.
    fn put_deployment(&mut self, deployment: Deployment) {
        let mut step = self.step(2);
        let stamps = step.modified(deployment.stamps);
        step.put(Record::Deployment(Arc::new(Deployment { stamps, ..deployment })));
    }

    pub(super) fn delete_deployment(&mut self, id: DeploymentId) {
        self.step(1).delete(&Key::Deployment(id));
    }

    /// With the ruling that its node's verdict, or its failure, amounts to. The first one stands.
    pub(super) fn ruled(&self, alloc: Allocation) -> Allocation {
        let open = alloc.deployment.filter(|it| it.ruling.is_none() && alloc.stop.is_none());
        let Some(member) = open else { return alloc };
        let policy = self.state().group_of(&alloc).and_then(|group| group.update);
        let verdict = alloc.verdict().filter(|_| policy.is_some_and(|it| it.check.is_some()));
        let has_failed = alloc.status.phase == Phase::Failed;
        let is_healthy = verdict.map(|it| it.is_healthy).or(has_failed.then_some(false));
        let ruling = is_healthy.map(|is_healthy| Ruling { is_healthy, at: self.now.wall });
        Allocation { deployment: Some(Membership { ruling, ..member }), ..alloc }
    }
}

/// What a group's rollout has before it.
fn survey(snapshot: &Snapshot, job: &Job, group: &Group, policy: UpdatePolicy) -> Rollout {
    let (mut scheduler, mut filled, mut replaced) = (Scheduler::default(), 0, 0);
    for seat in snapshot.seats_of(group) {
        let running = snapshot.predecessor(&seat).filter(|alloc| alloc.is_wanted());
        let decision = scheduler.decide(snapshot, &seat);
        let is_replaced = match (decision, running) {
            (Decision::Keep, None) | (Decision::Stop(_), Some(_)) => continue,
            (Decision::Replace(StopReason::NodeUnsuitable), _) => true,
            (_, running) => running.is_some_and(|alloc| snapshot.tasks_changed(alloc, job)),
        };
        (filled, replaced) = (filled + 1, replaced + u32::from(is_replaced));
    }
    let (desired, canaries) = if job.spec.kind.runs_on_every_node() {
        (filled, policy.canary.saturating_mul(filled).div_ceil(100).min(replaced))
    } else {
        (group.count, if replaced > 0 { policy.canary } else { 0 })
    };
    Rollout { policy, desired, canaries, ..Rollout::default() }
}
