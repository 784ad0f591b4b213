//! What is kept about each job, and its status and summary.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdSet;
use model::{
    ClientStatus, EvalId, Evaluation, GroupName, Index, Job, JobKey, JobKind, Stamps, Submission,
};
use scheduler::{Counts, Roster};

use super::State;
use crate::stored::Standing;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct JobEntry {
    pub standing: Option<Standing>,
    pub annals: Option<Arc<model::Annals>>,
    pub versions: OrdSet<Index>,
    pub roster: Roster,
    /// By the index of the version of each.
    pub deployments: imbl::OrdMap<Index, model::DeploymentId>,
    pub evaluations: OrdSet<EvalId>,
    /// Evaluations that are pending or blocked.
    pub open: OrdSet<EvalId>,
    pub blocked: Option<EvalId>,
}

impl JobEntry {
    pub fn is_empty(&self) -> bool {
        self.standing.is_none()
            && self.annals.is_none()
            && self.versions.is_empty()
            && self.roster.is_empty()
            && self.deployments.is_empty()
            && self.evaluations.is_empty()
    }
}

/// A version, with counts of the allocations that run it.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Version {
    pub job: Arc<Job>,
    pub submission: Option<Arc<Submission>>,
    pub statuses: Counts<(GroupName, ClientStatus)>,
    /// Those that were neither stopped nor replaced, or that keep their seats all the same.
    pub seated: Counts<GroupName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobStatus {
    Pending,
    Running,
    Dead,
}

impl JobStatus {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Dead => "dead",
        }
    }
}

/// Instances that wait for a node, and the allocations that have not been collected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GroupSummary {
    pub queued: u32,
    pub starting: u32,
    pub running: u32,
    pub complete: u32,
    pub failed: u32,
    pub lost: u32,
    pub unknown: u32,
}

/// A job that has not been purged.
#[derive(Clone, Copy)]
pub struct JobView<'a> {
    /// The current version.
    pub job: &'a Arc<Job>,
    /// Of version 0 and of the current version.
    pub stamps: Stamps,
    pub(crate) run_index: Index,
    state: &'a State,
    entry: &'a JobEntry,
}

impl<'a> JobView<'a> {
    pub(super) fn new(state: &'a State, entry: &'a JobEntry) -> Option<Self> {
        let Standing { current, run_index, stamps, .. } = *entry.standing.as_ref()?;
        Some(Self { job: state.version(current?)?, stamps, run_index, state, entry })
    }

    pub fn status(self) -> JobStatus {
        if self.job.stopped {
            JobStatus::Dead
        } else if self.job.spec.launcher.is_some()
            || self.job.spec.kind == JobKind::System
            || self.entry.roster.has_wanted()
        {
            JobStatus::Running
        } else if self.entry.open.is_empty() && self.state.held(&self.job.spec.key).next().is_none()
        {
            JobStatus::Dead
        } else {
            JobStatus::Pending
        }
    }

    /// Newest first.
    pub fn versions(self) -> impl Iterator<Item = &'a Arc<Job>> {
        self.versions_since(self.job.create_index).map(|version| &version.job)
    }

    /// The evaluation that waits for room.
    pub fn blocked(self) -> Option<&'a Arc<Evaluation>> {
        self.state.evaluation(self.entry.blocked?)
    }

    pub fn summary(self) -> BTreeMap<GroupName, GroupSummary> {
        let mut summary = BTreeMap::new();
        for group in &self.job.spec.groups {
            let queued = self.queued(&group.name, group.count);
            summary.insert(group.name.clone(), GroupSummary { queued, ..Default::default() });
        }
        let versions = self.versions_since(self.job.create_index);
        for ((group, status), count) in versions.flat_map(|version| version.statuses.iter()) {
            let group = summary.entry(group.clone()).or_default();
            *match status {
                ClientStatus::Pending => &mut group.starting,
                ClientStatus::Running => &mut group.running,
                ClientStatus::Complete => &mut group.complete,
                ClientStatus::Failed => &mut group.failed,
                ClientStatus::Unknown => &mut group.unknown,
                ClientStatus::Lost => &mut group.lost,
            } += count;
        }
        summary
    }

    /// How many allocations of this run of the job were neither stopped nor replaced.
    pub(crate) fn seated(self, group: &GroupName) -> u32 {
        self.versions_since(self.run_index).map(|version| version.seated.get(group)).sum()
    }

    /// Whether any allocation under its id has yet to end, those of a purged job too.
    pub(super) fn has_holders(self) -> bool {
        let mut statuses = self.versions_since(Index(0)).flat_map(|it| it.statuses.iter());
        statuses.any(|((_, it), _)| !matches!(it, ClientStatus::Complete | ClientStatus::Failed))
    }

    fn queued(self, group: &GroupName, count: u32) -> u32 {
        let failure = self.blocked().and_then(|eval| eval.failures.get(group));
        let unplaced = failure.map_or(0, |failure| failure.unplaced);
        if !self.job.runs_tasks() {
            0
        } else if self.job.spec.kind.runs_on_every_node() {
            unplaced
        } else {
            unplaced.max(count.saturating_sub(self.seated(group)))
        }
    }

    fn versions_since(self, first: Index) -> impl Iterator<Item = &'a Version> {
        let indexes = self.entry.versions.range(first..).rev();
        indexes.filter_map(|index| self.state.versions.get(index).map(Arc::as_ref))
    }
}

impl State {
    /// How many allocations have each status, in several parts for a job. Purged jobs' are there too.
    pub fn allocation_counts(&self) -> impl Iterator<Item = (&JobKey, ClientStatus, u32)> {
        self.versions.values().flat_map(|version| {
            let Version { job, statuses, .. } = &**version;
            statuses.iter().map(move |((_, status), count)| (&job.spec.key, *status, count))
        })
    }
}
