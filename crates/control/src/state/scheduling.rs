//! The reads that only the core needs.

use std::ops::RangeBounds;
use std::sync::Arc;

use model::{AllocId, Allocation, Evaluation, Index, Job, JobKey, NodeId};
use scheduler::{Host, Roster, Seat, Snapshot, Versions};

use super::{JobView, State};
use crate::stored::Standing;

impl Versions for State {
    fn version(&self, index: Index) -> Option<&Arc<Job>> {
        self.version(index)
    }
}

impl State {
    /// `None` if nothing is left of the job.
    pub(crate) fn snapshot(&self, key: &JobKey) -> Option<Snapshot<'_>> {
        let entry = self.jobs.get(key)?;
        let live = JobView::new(self, entry).filter(|view| view.job.runs_tasks());
        Some(Snapshot {
            fleet: &self.fleet,
            depot: self.depot(),
            pools: self.pools(),
            allocations: &self.allocations,
            roster: &entry.roster,
            job: live.map(|view| &**view.job),
            deployment: self.deployment_of(entry).map(|deployment| &**deployment),
            run_index: live.map(|view| view.run_index).unwrap_or_default(),
            versions: self,
        })
    }

    pub(crate) fn roster(&self, key: &JobKey) -> Option<&Roster> {
        self.jobs.get(key).map(|entry| &entry.roster)
    }

    pub(crate) fn standing(&self, key: &JobKey) -> Option<&Standing> {
        self.jobs.get(key)?.standing.as_ref()
    }

    pub(crate) fn seat(&self, alloc: &Allocation) -> Option<Seat> {
        self.version(alloc.job_index).map(|job| Seat::of(alloc, job.spec.kind))
    }

    /// Purged jobs too, while anything is left of them.
    pub(crate) fn job_keys(&self, keys: impl RangeBounds<JobKey>) -> impl Iterator<Item = &JobKey> {
        self.jobs.range(keys).map(|(key, _)| key)
    }

    pub(crate) fn jobs_on_every_node(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs_on_every_node.iter().filter_map(|key| Some(self.job(key)?.job))
    }

    /// The current version or, for a purged job, the last that is left.
    pub(crate) fn newest_version(&self, key: &JobKey) -> Option<&Arc<Job>> {
        self.version(*self.jobs.get(key)?.versions.get_max()?)
    }

    pub(crate) fn priority(&self, key: &JobKey) -> u32 {
        self.newest_version(key).map_or(0, |job| job.spec.priority)
    }

    pub(crate) fn blocked_evaluation(&self, key: &JobKey) -> Option<&Arc<Evaluation>> {
        self.evaluation(self.jobs.get(key)?.blocked?)
    }

    /// The allocations that hold resources on a node.
    pub(crate) fn holders(&self, node: NodeId) -> impl Iterator<Item = &Arc<Allocation>> {
        let ids = self.fleet.host(node).into_iter().flat_map(Host::holders);
        ids.filter_map(|id| self.allocation(id))
    }

    /// The allocations that have ended, by node.
    pub(crate) fn ended(
        &self,
        keys: impl RangeBounds<(NodeId, AllocId)>,
    ) -> impl Iterator<Item = (NodeId, AllocId)> {
        self.ended.range(keys).copied()
    }

    /// The versions that no allocation runs, apart from the newest `kept` of a job that exists.
    pub(crate) fn spare_versions(&self, key: &JobKey, kept: usize) -> Vec<Index> {
        let recent = self.job(key).and_then(|view| view.versions().take(kept).last());
        let older = self.jobs.get(key).into_iter().flat_map(|entry| &entry.versions);
        let last_stable = self.last_stable(key).map(|job| job.index);
        older
            .take_while(|index| recent.is_none_or(|oldest_kept| **index < oldest_kept.index))
            .filter(|index| self.versions.get(*index).is_some_and(|old| old.statuses.is_empty()))
            .filter(|index| Some(**index) != last_stable)
            .filter(|index| self.version(**index).is_none_or(|job| self.tag_of(job).is_none()))
            .copied()
            .collect()
    }
}
