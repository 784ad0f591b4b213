//! Deployments, and which versions of a job are stable.

use std::ops::RangeBounds;
use std::sync::Arc;

use model::{Deployment, DeploymentId, Index, Job, JobKey};

use super::{Kind, State};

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
        let entry = self.jobs.get(key)?;
        self.deployment(*entry.deployments.get(&entry.standing.as_ref()?.current?)?)
    }

    /// That of the job's current version, while it is running or paused.
    pub fn active_deployment(&self, key: &JobKey) -> Option<&Arc<Deployment>> {
        self.current_deployment(key).filter(|deployment| deployment.status.is_active())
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
