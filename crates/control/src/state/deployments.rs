//! Deployments, and which versions of a job are stable.

use std::ops::RangeBounds;
use std::sync::Arc;

use model::{AllocId, Allocation, Deployment, DeploymentId, Index, Job, JobKey, Part};
use scheduler::{Decision, Gate, Scheduler, Swap};

use super::{JobEntry, Kind, State};

impl State {
    pub fn deployment(&self, id: DeploymentId) -> Option<&Arc<Deployment>> {
        self.deployments.get(&id)
    }

    pub fn deployments(
        &self,
        ids: impl RangeBounds<DeploymentId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Deployment>> {
        self.deployments.range(ids).map(|(_, deployment)| deployment)
    }

    /// Newest first.
    pub fn job_deployments(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Deployment>> {
        let ids = self.jobs.get(key).into_iter().flat_map(|entry| entry.deployments.values().rev());
        ids.filter_map(|id| self.deployment(*id))
    }

    /// That of the job's current version.
    pub fn current_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        self.deployment_of(self.jobs.get(key)?)
    }

    pub(super) fn deployment_of(&self, entry: &JobEntry) -> Option<&Arc<Deployment>> {
        self.deployment(*entry.deployments.get(&entry.standing.as_ref()?.current?)?)
    }

    /// That of the job's current version, while it is running or paused.
    pub fn active_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        self.current_deployment(key).filter(|deployment| deployment.status.is_active())
    }

    /// Those of a deployment, promoted ones too, by instance and then by age.
    pub fn canaries(&self, id: DeploymentId) -> Vec<&Allocation> {
        let keys = self.canaries.range((id, AllocId::MIN)..=(id, AllocId::MAX));
        let found = keys.filter_map(|(_, alloc)| self.allocation(*alloc));
        let mut canaries: Vec<&Allocation> = found.map(Arc::as_ref).collect();
        canaries.sort_by_key(|it| (it.slot.index, it.stamps.create_index));
        canaries
    }

    pub(super) fn count_canaries(&mut self, swap: Swap<&Allocation>) {
        let canary = |it: &Allocation| {
            let member = it.deployment?;
            (member.part != Part::Instance).then_some((member.id, it.id))
        };
        swap.moves(canary).for_each(|(key, sign)| sign.apply(&mut self.canaries, key));
    }

    /// Of the version with this index.
    pub fn is_stable(&self, index: Index) -> bool {
        let standing = self.version(index).and_then(|job| self.standing(&job.spec.key));
        standing.is_some_and(|standing| standing.stable.contains(&index))
    }

    /// The version that `auto_revert` goes back to.
    pub(crate) fn last_stable(&self, key: &JobKey) -> Option<&Arc<Job>> {
        let stable = self.standing(key)?.stable.iter().rev();
        stable.filter_map(|index| self.version(*index)).find(|job| !job.stopped)
    }

    /// What the job's deployment has to do with how the allocation stands, in words for people.
    pub fn deployment_wait(&self, alloc: &Allocation) -> Option<String> {
        let is_seated = alloc.is_wanted() && alloc.next.is_none();
        let snapshot = self.snapshot(&alloc.slot.job).filter(|_| is_seated)?;
        let (deployment, rollout) = snapshot.rollout(&alloc.slot.group)?;
        let id = deployment.id.short();
        let promotion = match deployment.promotes_itself() {
            true => "its canaries to be healthy".to_owned(),
            false => format!("its canaries to be promoted (`tentpeg deployment promote {id}`)"),
        };
        if let Decision::Wait(gate) = Scheduler::default().permit(&snapshot, &self.seat(alloc)?) {
            let cause = match gate {
                Gate::Turn => format!(
                    "waits for other instances to be healthy, as max_parallel is {}",
                    rollout.policy.max_parallel
                ),
                Gate::Promotion => format!("waits for {promotion}"),
                Gate::Paused => format!("is paused (`tentpeg deployment resume {id}`)"),
                Gate::Failed => "has failed: submit another version, or revert the job".into(),
            };
            let version = deployment.job_version;
            return Some(format!(
                "it is not yet replaced by version {version}: deployment {id} {cause}"
            ));
        }
        alloc.deployment.filter(|member| member.id == deployment.id)?;
        let what = match (alloc.is_healthy(), alloc.verdict()) {
            (Some(false), Some(verdict)) => format!("holds it unhealthy: {}", verdict.reason),
            (Some(false), None) => "holds it unhealthy".into(),
            _ if !deployment.status.is_active() => return None,
            (None, _) if rollout.policy.check.is_none() => {
                "waits for an operator to set its health, as health_check is \"manual\"".into()
            }
            (None, _) => {
                format!("waits for it to be healthy for {:?}", rollout.policy.min_healthy_time)
            }
            (Some(true), _) if alloc.is_canary() => format!("waits for {promotion}"),
            (Some(true), _) => return None,
        };
        Some(format!("deployment {id} {what}"))
    }

    pub(super) fn put_deployment(&mut self, deployment: Arc<Deployment>) {
        let Deployment { id, job_index, .. } = *deployment;
        self.touch(Kind::Deployments);
        self.edit_job(&deployment.job, |entry| entry.deployments.insert(job_index, id));
        self.deployments.insert(id, deployment);
    }

    pub(super) fn delete_deployment(&mut self, id: DeploymentId) {
        if let Some(old) = self.deployments.remove(&id) {
            self.touch(Kind::Deployments);
            self.edit_job(&old.job, |entry| entry.deployments.remove(&old.job_index));
        }
    }
}
