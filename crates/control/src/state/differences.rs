//! What differs between two states. The cost follows the difference, since they share the rest.

use model::{
    AccessorId, AllocId, DeploymentId, EvalId, JobKey, NodeId, PluginId, PolicyName, PoolName,
    RoleId, VolumeKey,
};
use scheduler::differing_keys;

use super::{Kind, State};

/// Something that came, went or may have changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    Policy(PolicyName),
    Role(RoleId),
    Token(AccessorId),
    NodePool(PoolName),
    /// What is in use on it counts too.
    Node(NodeId),
    Plugin(PluginId),
    Volume(VolumeKey),
    /// Its allocations and evaluations count too.
    Job(JobKey),
    Deployment(DeploymentId),
    Allocation(AllocId),
    Evaluation(EvalId),
}

impl State {
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Subject> + 'a {
        let (acl, storage) = (&self.acl, &self.storage);
        (differing_keys(&acl.policies, &other.acl.policies).map(Subject::Policy))
            .chain(differing_keys(&acl.roles, &other.acl.roles).map(Subject::Role))
            .chain(differing_keys(&acl.tokens, &other.acl.tokens).map(Subject::Token))
            .chain(differing_keys(&self.pools, &other.pools).map(Subject::NodePool))
            .chain(self.fleet.differences(&other.fleet).map(Subject::Node))
            .chain(differing_keys(&storage.plugins, &other.storage.plugins).map(Subject::Plugin))
            .chain(self.depot().differences(other.depot()).map(Subject::Volume))
            .chain(differing_keys(&self.changed.jobs, &other.changed.jobs).map(Subject::Job))
            .chain(differing_keys(&self.deployments, &other.deployments).map(Subject::Deployment))
            .chain(differing_keys(&self.allocations, &other.allocations).map(Subject::Allocation))
            .chain(differing_keys(&self.evaluations, &other.evaluations).map(Subject::Evaluation))
    }

    /// Of the differences from an earlier state, at least the nodes, volumes, jobs and deployments
    /// that changed themselves. It does not look at allocations, so a commit of those costs little.
    pub fn headlines<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = Subject> + 'a {
        let has_nodes = self.changed(Kind::Nodes) > earlier.index;
        let nodes = has_nodes.then(|| self.fleet.differences(&earlier.fleet));
        (nodes.into_iter().flatten().map(Subject::Node))
            .chain(self.depot().differences(earlier.depot()).map(Subject::Volume))
            .chain(differing_keys(&self.changed.jobs, &earlier.changed.jobs).map(Subject::Job))
            .chain(differing_keys(&self.deployments, &earlier.deployments).map(Subject::Deployment))
    }
}
