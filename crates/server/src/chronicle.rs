//! What the leader says in the log of a commit. The node logs what befalls its own tasks.

use control::{State, Subject};
use model::{DeploymentId, JobKey, NodeId, NodeStatus, VolumeKey};

/// The cost follows what changed.
pub(crate) fn tell(before: &State, after: &State) {
    let commit = Commit { before, after };
    for subject in after.headlines(before) {
        match subject {
            Subject::Node(id) => commit.tell_of_node(id),
            Subject::Volume(key) => commit.tell_of_volume(&key),
            Subject::Job(key) => commit.tell_of_job(&key),
            Subject::Deployment(id) => commit.tell_of_deployment(id),
            _ => {}
        }
    }
}

struct Commit<'a> {
    before: &'a State,
    after: &'a State,
}

impl Commit<'_> {
    fn tell_of_node(&self, node: NodeId) {
        let old = self.before.node(node);
        let Some(new) = self.after.node(node) else {
            return tracing::info!(%node, "a node was removed");
        };
        let name = new.info.name.as_str();
        match new.status {
            status if old.is_some_and(|old| old.status == status) => {}
            NodeStatus::Ready => tracing::info!(%node, name, "a node is ready"),
            NodeStatus::Down => tracing::warn!(%node, name, "a node is down"),
        }
        match (old.is_some_and(|old| old.drain.is_some()), new.drain.is_some()) {
            (false, true) => tracing::info!(%node, name, "a node's drain has begun"),
            (true, false) => tracing::info!(%node, name, "a node's drain has ended"),
            _ => {}
        }
        if self.after.is_fenced(node) && !self.before.is_fenced(node) {
            tracing::warn!(%node, name, "a node was fenced");
        }
    }

    fn tell_of_volume(&self, key: &VolumeKey) {
        let (namespace, volume) = (key.namespace.as_str(), key.id.as_str());
        let Some(new) = self.after.volume(key) else {
            return tracing::info!(namespace, volume, "a volume was removed");
        };
        if self.before.volume(key).is_none() {
            tracing::info!(namespace, volume, plugin = %new.spec.plugin, "a volume was added");
        }
    }

    fn tell_of_job(&self, key: &JobKey) {
        let (namespace, job) = (key.namespace.as_str(), key.id.as_str());
        let [old, new] = [self.before, self.after].map(|state| Some(state.job(key)?.job));
        match new {
            _ if old.map(|it| it.index) == new.map(|it| it.index) => {}
            None => tracing::info!(namespace, job, "a job was removed"),
            Some(new) if new.stopped => tracing::info!(namespace, job, "a job was stopped"),
            Some(new) => {
                tracing::info!(namespace, job, version = new.version, "a job was registered");
            }
        }
    }

    fn tell_of_deployment(&self, deployment: DeploymentId) {
        let Some(new) = self.after.deployment(deployment) else { return };
        if self.before.deployment(deployment).is_none_or(|old| old.status != new.status) {
            let (namespace, job) = (new.job.namespace.as_str(), new.job.id.as_str());
            let version = new.job_version;
            tracing::info!(%deployment, namespace, job, version, "{}", new.description());
        }
    }
}
