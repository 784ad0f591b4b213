//! A snapshot of the cluster, and the reads that it answers.

mod acl;
mod catalog;
mod concerns;
mod deployments;
mod differences;
mod drains;
mod heritage;
mod inquiries;
mod job;
mod launches;
mod leases;
mod maintenance;
mod records;
mod rejoin;
mod restore;
mod scheduling;
mod storage;
mod turns;
mod variables;
mod write;

use std::ops::RangeBounds;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use model::{
    AllocId, Allocation, ClusterId, Epoch, EvalId, Evaluation, Index, Job, JobKey, Namespace,
    NamespaceName, Node, NodeId, NodePool, NodeStatus, PoolName, Rejoin, Submission,
};
use scheduler::{Fleet, Host, Roster};

use self::acl::Acl;
pub use self::concerns::{About, Cause, Concern, Severity};
pub use self::differences::Subject;
pub(crate) use self::drains::Departure;
pub use self::job::{GroupSummary, JobStatus, JobView};
use self::job::{JobEntry, Version};
pub(crate) use self::restore::AWAITS_REATTACHMENT;
use self::storage::Storage;
pub(crate) use self::storage::UNPROBED;
pub use self::storage::{
    InstanceView, PluginView, PoolView, ProviderView, Release, ReservationView,
};

/// Cloning takes constant time, and a clone never changes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub(crate) cluster: Option<ClusterId>,
    pub(crate) epoch: Epoch,
    pub(crate) index: Index,
    /// Whatever is older than this came from a snapshot.
    pub(crate) restored_at: Option<Index>,
    namespaces: OrdMap<NamespaceName, Arc<Namespace>>,
    pools: OrdMap<PoolName, Arc<NodePool>>,
    acl: Acl,
    variables: OrdMap<model::VariableKey, Arc<model::Variable>>,
    fleet: Fleet,
    rejoins: OrdMap<NodeId, Arc<Rejoin>>,
    /// Every job of which anything is left, purged ones too. A write to a map copies the entry's
    /// neighbours, so a large entry is behind a pointer.
    jobs: OrdMap<JobKey, Arc<JobEntry>>,
    /// The jobs that a new node concerns.
    jobs_on_every_node: OrdSet<JobKey>,
    versions: OrdMap<Index, Arc<Version>>,
    deployments: OrdMap<model::DeploymentId, Arc<model::Deployment>>,
    evaluations: OrdMap<EvalId, Arc<Evaluation>>,
    allocations: OrdMap<AllocId, Arc<Allocation>>,
    /// Those that have ended, and may outlast their nodes. The fleet has the others.
    ended: OrdSet<(NodeId, AllocId)>,
    /// Those that may need attention, apart from those that `turns` has as away.
    suspects: OrdSet<AllocId>,
    /// Promoted ones too.
    canaries: OrdSet<(model::DeploymentId, AllocId)>,
    catalog: catalog::Catalog,
    turns: turns::Queues,
    storage: Storage,
    maintenance: maintenance::Indexes,
    changed: Changed,
}

/// A kind of object, for blocking queries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Jobs with their statuses and summaries, which allocations and evaluations change too.
    Jobs,
    Allocations,
    Deployments,
    Evaluations,
    Nodes,
    /// The instances of every service, with their health.
    Services,
    Namespaces,
    NodePools,
    /// ACL policies, roles and tokens.
    Acl,
    Variables,
    /// Volumes with their claims, attachments and operations, their holders and their plugins.
    Volumes,
    Plugins,
    Operations,
    Profiles,
    /// Providers, with their pools, troubles, reservations and pre-existing volumes.
    StoragePools,
}

/// When things last changed. This is not stored: a load assumes that everything just did.
#[derive(Debug, Clone, Default)]
struct Changed {
    /// By [`Kind`], with room to spare.
    kinds: [Index; 24],
    jobs: OrdMap<JobKey, Index>,
    node_allocations: OrdMap<NodeId, Index>,
    services: OrdMap<catalog::ServiceKey, Index>,
    /// When a service last lost its last instance, which stands for all that have none.
    service_gone: Index,
    service_summaries: Index,
    host_volumes: Index,
    /// When an allocation that runs a storage plugin was last told to stop, ended or went.
    plugin_runners: Index,
    /// Nothing counts as having changed earlier than this.
    floor: Index,
}

/// States with the same contents are equal, however they came by them.
impl PartialEq for Changed {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl State {
    /// The last commit.
    pub fn index(&self) -> Index {
        self.index
    }

    /// `None` until a server first takes the lead.
    pub fn cluster(&self) -> Option<ClusterId> {
        self.cluster
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// No object of this kind has changed since. It never falls.
    pub fn changed(&self, kind: Kind) -> Index {
        self.changed.kinds[kind as usize].max(self.changed.floor)
    }

    /// Neither the job nor its versions, allocations or evaluations have changed since.
    pub fn job_changed(&self, key: &JobKey) -> Index {
        let changed = self.changed.jobs.get(key);
        changed.copied().unwrap_or(self.changed(Kind::Jobs)).max(self.changed.floor)
    }

    /// No dynamic host volume has come, gone or changed since.
    pub fn host_volumes_changed(&self) -> Index {
        self.changed.host_volumes.max(self.changed.floor)
    }

    /// None of the node's allocations has changed since.
    pub fn node_allocations_changed(&self, node: NodeId) -> Index {
        let changed = self.changed.node_allocations.get(&node);
        changed.copied().unwrap_or(self.changed(Kind::Allocations)).max(self.changed.floor)
    }

    /// An object may have gone back to an older `modify_index` then.
    pub fn last_restore(&self) -> Option<Index> {
        self.restored_at
    }

    pub(crate) fn assume_all_changed(&mut self) {
        self.changed.floor = self.index;
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Namespace>> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl DoubleEndedIterator<Item = &Arc<Namespace>> {
        self.namespaces.values()
    }

    pub fn node_pool(&self, name: &str) -> Option<&Arc<NodePool>> {
        self.pools.get(name)
    }

    pub fn node_pools(&self) -> impl DoubleEndedIterator<Item = &Arc<NodePool>> {
        self.pools.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.fleet.host(id).map(|host| &host.node)
    }

    pub fn nodes(
        &self,
        ids: impl RangeBounds<NodeId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Node>> {
        self.fleet.hosts(ids).map(|host| &host.node)
    }

    /// Whether the node is fenced or purged, so that nothing is awaited from it.
    pub(crate) fn is_written_off(&self, node: NodeId) -> bool {
        self.is_fenced(node) || self.node(node).is_none()
    }

    pub(crate) fn is_ready(&self, node: NodeId) -> bool {
        self.node(node).is_some_and(|node| node.status == NodeStatus::Ready)
    }

    pub(crate) fn name_node(&self, id: NodeId) -> String {
        let name = self.node(id).map(|node| format!(" ({})", node.info.name));
        format!("node {}{}", id.short(), name.unwrap_or_default())
    }

    /// The nodes, with what is in use on each.
    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn job(&self, key: &JobKey) -> Option<JobView<'_>> {
        JobView::new(self, self.jobs.get(key)?)
    }

    /// By namespace, then by id.
    pub fn jobs(
        &self,
        keys: impl RangeBounds<JobKey>,
    ) -> impl DoubleEndedIterator<Item = JobView<'_>> {
        self.jobs.range(keys).filter_map(|(_, entry)| JobView::new(self, entry))
    }

    /// The jobs of one namespace whose ids start with `prefix`.
    pub fn jobs_in(&self, namespace: &str, prefix: &str) -> impl Iterator<Item = JobView<'_>> {
        let first = JobKey { namespace: namespace.into(), id: prefix.into() };
        self.jobs(first.clone()..).take_while(move |view| {
            let key = &view.job.spec.key;
            key.namespace == first.namespace && key.id.starts_with(first.id.as_str())
        })
    }

    /// Any version that is kept, even of a purged job. That of an allocation always is.
    pub fn version(&self, index: Index) -> Option<&Arc<Job>> {
        self.versions.get(&index).map(|version| &version.job)
    }

    /// The text of the version with this index.
    pub fn submission(&self, index: Index) -> Option<&Arc<Submission>> {
        self.versions.get(&index)?.submission.as_ref()
    }

    pub fn allocation(&self, id: AllocId) -> Option<&Arc<Allocation>> {
        self.allocations.get(&id)
    }

    pub(crate) fn allocation_count(&self) -> usize {
        self.allocations.len()
    }

    pub fn allocations(
        &self,
        ids: impl RangeBounds<AllocId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Allocation>> {
        self.allocations.range(ids).map(|(_, alloc)| alloc)
    }

    /// By group and instance. Those with a `job_index` below the job's `create_index` were left by
    /// a purged job of the same id.
    pub fn job_allocations(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Allocation>> {
        self.roster(key).into_iter().flat_map(Roster::iter).map(|(_, alloc)| alloc)
    }

    /// By id.
    pub fn node_allocations(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        let mut ids = Vec::from_iter(self.ids_on(node));
        ids.sort();
        ids.into_iter().filter_map(|id| self.allocation(id))
    }

    fn ids_on(&self, node: NodeId) -> impl Iterator<Item = AllocId> {
        let ended = self.ended.range((node, AllocId::MIN)..=(node, AllocId::MAX));
        let holders = self.fleet.host(node).into_iter().flat_map(Host::holders);
        holders.chain(ended.map(|(_, id)| *id))
    }

    pub fn evaluation(&self, id: EvalId) -> Option<&Arc<Evaluation>> {
        self.evaluations.get(&id)
    }

    pub fn evaluations(
        &self,
        ids: impl RangeBounds<EvalId>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Evaluation>> {
        self.evaluations.range(ids).map(|(_, eval)| eval)
    }

    pub fn job_evaluations(&self, key: &JobKey) -> impl Iterator<Item = &Arc<Evaluation>> {
        let ids = self.jobs.get(key).into_iter().flat_map(|entry| &entry.evaluations);
        ids.filter_map(|id| self.evaluation(*id))
    }
}
