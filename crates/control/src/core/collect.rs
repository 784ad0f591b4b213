//! Garbage collection: a sweep over the records that can end, a few at a time.

use std::ops::Bound::{self, Excluded, Unbounded};
use std::time::Duration;

use model::{
    AccessorId, AllocId, EvalId, JobKey, JobKind, NodeId, NodeStatus, OperationId, Timestamp,
    Uptime,
};

use super::Core;
use crate::JobStatus;
use crate::stored::Key;

/// As many as Nomad keeps.
const VERSIONS_KEPT: usize = 6;
/// What `system gc` does before it answers: a fraction of a second's work. Ticks do any more.
const COMMAND_BUDGET: usize = 50_000;
/// Whoever asked for an operation has at least this long to read how it ended.
const OUTCOME_KEPT: Duration = Duration::from_mins(1);

pub(super) struct Collector {
    /// In the past while a sweep is under way.
    due: Uptime,
    sweep: Option<Sweep>,
}

struct Sweep {
    cursor: Cursor,
    /// For a forced sweep: all that had ended by this time is old enough.
    forced_at: Option<Timestamp>,
}

/// In this order, each stage frees more for the next.
enum Cursor {
    Jobs(Bound<JobKey>),
    /// Only those that have ended.
    Allocations(Bound<(NodeId, AllocId)>),
    Evaluations(Bound<EvalId>),
    Operations(Bound<OperationId>),
    Versions(Bound<JobKey>),
    Tokens(Bound<AccessorId>),
    Nodes(Bound<NodeId>),
}

impl Collector {
    pub fn new(due: Uptime) -> Self {
        Self { due, sweep: None }
    }

    pub fn due(&self) -> Uptime {
        self.due
    }
}

impl Core {
    pub(super) fn collect_now(&mut self) {
        let sweep = Sweep { cursor: Cursor::Jobs(Unbounded), forced_at: Some(self.now.wall) };
        self.collector = Collector { due: self.now.uptime, sweep: Some(sweep) };
        self.collect_due(COMMAND_BUDGET);
    }

    pub(super) fn collect_due(&mut self, mut budget: usize) {
        if self.now.uptime < self.collector.due {
            return;
        }
        self.collector
            .sweep
            .get_or_insert(Sweep { cursor: Cursor::Jobs(Unbounded), forced_at: None });
        while budget > 0 {
            let Some(work) = self.sweep_one() else {
                self.collector = Collector::new(self.now.uptime + self.config.gc.interval);
                return;
            };
            self.looks += work as u64;
            budget = budget.saturating_sub(work);
        }
    }

    /// Deletes the versions that are neither recent nor run by an allocation.
    pub(super) fn trim_versions(&mut self, key: &JobKey) {
        for index in self.state().spare_versions(key, VERSIONS_KEPT) {
            let mut step = self.step(2);
            step.delete(&Key::Submission(index));
            step.delete(&Key::Version(index));
        }
    }

    /// Looks at one record. Returns how much work that was, or `None` at the end of the sweep.
    fn sweep_one(&mut self) -> Option<usize> {
        let state = self.journal.state();
        let job_after = |after: &Bound<JobKey>| state.job_keys((after.clone(), Unbounded)).next();
        let mut work = 1;
        let cursor = match &self.collector.sweep.as_ref()?.cursor {
            Cursor::Jobs(after) => match job_after(after).cloned() {
                Some(key) => {
                    work += self.collect_job(&key);
                    Cursor::Jobs(Excluded(key))
                }
                None => Cursor::Allocations(Unbounded),
            },
            Cursor::Allocations(after) => {
                let next = state.ended((*after, Unbounded)).next();
                let next = next.inspect(|(_, id)| self.collect_allocation(*id));
                next.map_or(Cursor::Evaluations(Unbounded), |it| Cursor::Allocations(Excluded(it)))
            }
            Cursor::Evaluations(after) => {
                let next = state.evaluations((*after, Unbounded)).next().map(|eval| eval.id);
                let next = next.inspect(|id| self.collect_evaluation(*id));
                next.map_or(Cursor::Operations(Unbounded), |id| Cursor::Evaluations(Excluded(id)))
            }
            Cursor::Operations(after) => {
                let next = state.operations((*after, Unbounded)).next().map(|it| it.id);
                let next = next.inspect(|id| self.collect_operation(*id));
                next.map_or(Cursor::Versions(Unbounded), |id| Cursor::Operations(Excluded(id)))
            }
            Cursor::Versions(after) => {
                let next = job_after(after).cloned().inspect(|key| {
                    self.collect_deployments(key);
                    self.trim_versions(key);
                });
                next.map_or(Cursor::Tokens(Unbounded), |key| Cursor::Versions(Excluded(key)))
            }
            Cursor::Tokens(after) => {
                let next = state.acl_tokens((*after, Unbounded)).next().map(|it| it.accessor);
                let next = next.inspect(|accessor| self.collect_token(*accessor));
                next.map_or(Cursor::Nodes(Unbounded), |id| Cursor::Tokens(Excluded(id)))
            }
            Cursor::Nodes(after) => {
                let id = state.nodes((*after, Unbounded)).next().map(|node| node.info.id)?;
                self.collect_node(id);
                Cursor::Nodes(Excluded(id))
            }
        };
        self.collector.sweep.as_mut()?.cursor = cursor;
        Some(work)
    }

    /// Returns how many allocations it had to look at.
    fn collect_job(&mut self, key: &JobKey) -> usize {
        let state = self.state();
        let Some(view) = state.job(key) else { return 0 };
        let is_old = |at| self.is_old(at, self.config.gc.job_threshold);
        // A service that is dead but not stopped is still what its owner asked for.
        let is_over = view.status() == JobStatus::Dead
            && (view.job.stopped || view.job.spec.kind.runs_to_completion())
            && state.tags(key).is_empty()
            && !self.agenda.is_queued(key);
        let mut looked_at = 0;
        let mut allocs = state.job_allocations(key).inspect(|_| looked_at += 1);
        let is_garbage = is_over
            && is_old(view.stamps.modified_at)
            && allocs.all(|alloc| !alloc.holds_resources() && is_old(alloc.stamps.modified_at));
        drop(allocs);
        if is_garbage {
            self.remove_job(key);
        }
        looked_at
    }

    fn collect_allocation(&mut self, id: AllocId) {
        let state = self.state();
        let Some(alloc) = state.allocation(id) else { return };
        let job = &alloc.slot.job;
        if self.is_old(alloc.stamps.modified_at, self.history_threshold(job))
            && !state.snapshot(job).is_some_and(|snapshot| snapshot.relies_on(alloc))
            && !state.is_still_needed(alloc)
        {
            let alloc = alloc.clone();
            self.step(1).delete(&Key::Allocation(id));
            self.sessions.collected(&alloc);
        }
    }

    fn collect_evaluation(&mut self, id: EvalId) {
        let Some(eval) = self.state().evaluation(id) else { return };
        let threshold = self.history_threshold(&eval.job);
        if eval.status.has_ended() && self.is_old(eval.stamps.modified_at, threshold) {
            self.step(1).delete(&Key::Evaluation(id));
        }
    }

    /// That of the current version stays: it says that the version needs none, or may not advance.
    fn collect_deployments(&mut self, key: &JobKey) {
        let state = self.state().clone();
        let current = state.current_deployment(key).map(|deployment| deployment.id);
        for old in state.job_deployments(key).filter(|it| Some(it.id) != current) {
            let threshold = self.config.gc.deployment_threshold;
            if !old.status.is_active() && self.is_old(old.stamps.modified_at, threshold) {
                self.delete_deployment(old.id);
            }
        }
    }

    fn collect_operation(&mut self, id: OperationId) {
        let Some(operation) = self.state().operation(id) else { return };
        let ended_at = operation.stamps.modified_at;
        if operation.status.has_ended()
            && self.is_old(ended_at, self.config.gc.eval_threshold)
            && self.now.wall.since(ended_at) >= OUTCOME_KEPT
        {
            self.step(1).delete(&Key::Operation(id));
        }
    }

    fn collect_token(&mut self, accessor: AccessorId) {
        let expires_at = self.state().acl_token(accessor).and_then(|token| token.expires_at);
        if expires_at.is_some_and(|at| self.is_old(at, self.config.acl.token_gc_threshold)) {
            self.step(1).delete(&Key::Token(accessor));
        }
    }

    fn collect_node(&mut self, id: NodeId) {
        let Some(node) = self.state().node(id) else { return };
        if node.status == NodeStatus::Down
            && self.is_old(node.status_changed_at, self.config.gc.node_threshold)
            && node.strays.is_empty()
            && self.state().foreign(id).is_none_or(|foreign| !foreign.is_invited)
            && !self.state().is_unheard(id)
            && self.state().holders(id).next().is_none()
            && !self.state().is_awaited(id)
            && self.check_no_volumes(id).is_ok()
            && self.state().node_providers(id).all(|it| it.record.reservations.is_empty())
            // Forgetting the node would give the call up, which takes an operator's word.
            && (self.state().is_fenced(id) || !self.state().has_call_in_doubt(id))
        {
            self.remove_node(id);
        }
    }

    fn history_threshold(&self, job: &JobKey) -> Duration {
        match self.state().job(job).map(|view| view.job.spec.kind) {
            Some(JobKind::Batch | JobKind::Sysbatch) => self.config.gc.batch_eval_threshold,
            _ => self.config.gc.eval_threshold,
        }
    }

    fn is_old(&self, ended_at: Timestamp, threshold: Duration) -> bool {
        let forced_at = self.collector.sweep.as_ref().and_then(|sweep| sweep.forced_at);
        ended_at <= forced_at.unwrap_or(self.now.wall - threshold)
    }
}
