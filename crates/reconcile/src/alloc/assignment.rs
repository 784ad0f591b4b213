//! Takes the server's word on one allocation into its record, which may be missing or behind.

use std::sync::Arc;

use model::protocol::Assigned;
use model::{AllocStatus, EventKind, Job, TaskState, TaskStatus, Timestamp, Verdict};

use super::{Alloc, Known, Wanted};
use crate::{OpenAttempt, Record, Work};

impl Alloc {
    /// Returns whether the record changed. `job` may be missing only if the allocation has ended.
    pub(crate) fn assign(
        &mut self,
        order: &Assigned,
        job: Option<&Arc<Job>>,
        now: Timestamp,
    ) -> bool {
        let before = self.record().cloned();
        self.is_listed = true;
        if order.status.phase.has_ended() {
            self.wanted = Wanted::Ended;
            if let Some(Known { record, .. }) = &mut self.known {
                record.status = AllocStatus::clone(&order.status);
                record.open.clear();
            }
        } else if let Some(job) = job.filter(|_| self.wanted != Wanted::Ended) {
            self.take_order(order, job, now);
        }
        self.record() != before.as_ref()
    }

    /// Puts a stop that was put off on record. Returns whether there was one.
    pub(crate) fn take_up_stop(&mut self) -> bool {
        let both = self.put_off_stop.take().zip(self.known.as_mut());
        both.map(|(stop, known)| known.record.stop = Some(stop)).is_some()
    }

    fn take_order(&mut self, order: &Assigned, job: &Arc<Job>, now: Timestamp) {
        let work = Work { slot: order.slot.clone(), job: job.clone(), grant: order.grant.clone() };
        let mut record = self.known.take().map_or_else(|| blank(order), |known| known.record);
        record.job_index = order.job_index;
        record.grant = order.grant.clone();
        // A plugin's stop goes on record only once its users have gone. Until then it runs, and is
        // restarted, as if there were none.
        let is_plugin = work.tasks().iter().any(|task| task.plugin.is_some());
        let stop = if is_plugin && record.stop.is_none() {
            &mut self.put_off_stop
        } else {
            &mut record.stop
        };
        // A stop is never taken back, but it can be hurried.
        *stop = order.stop.filter(|stop| stop.skip_shutdown_delay).or(*stop).or(order.stop);
        self.needed_by.clone_from(&order.needed_by);
        self.may_have_twin = order.may_have_twin;
        self.put_on_probation(order.probation);
        self.turn.grant(order.turn);

        // Later on the server has only what this agent told it, so it cannot be ahead.
        if self.wanted != Wanted::Assigned {
            if record.status.revision < order.status.revision {
                record.status.services.clone_from(&order.status.services);
            }
            catch_up(&mut record, &order.status);
            record.status.turns.ended = record.status.turns.ended.max(order.status.turns.ended);
            // The server has acted on the verdict that it has, so that one stands.
            let stands = |it: &&Verdict| order.probation.is_some_and(|of| of.id == it.probation);
            if let Some(verdict) = order.status.verdict.as_ref().filter(stands) {
                record.status.verdict = Some(verdict.clone());
            }
            for task in work.tasks() {
                record.status.tasks.get_or_insert_with(task.name.clone(), || {
                    let mut status = TaskStatus::default();
                    status.record(now, EventKind::Received);
                    status
                });
            }
            if record.status != *order.status {
                record.status.revision = record.status.revision.max(order.status.revision) + 1;
            }
        }
        self.known = Some(Known { record, work: Arc::new(work) });
        self.wanted = Wanted::Assigned;
        self.track_open_attempts();
    }
}

fn blank(order: &Assigned) -> Record {
    Record {
        slot: order.slot.clone(),
        create_index: order.create_index,
        job_index: order.job_index,
        grant: order.grant.clone(),
        stop: None,
        status: AllocStatus::default(),
        open: Default::default(),
        ending_since: None,
        rendered: Default::default(),
        prestop: None,
    }
}

/// Takes the server's account of each task that has come further there than in the record.
fn catch_up(record: &mut Record, heard: &AllocStatus) {
    let progress = |status: &TaskStatus| {
        (status.attempt, status.state != TaskState::Running, status.state == TaskState::Dead)
    };
    for (task, theirs) in &heard.tasks {
        let is_behind = record.status.tasks.get(task).is_none_or(|ours| {
            // Of two ends of one attempt the server's is the first, and ours a guess made since.
            let is_truer = theirs.state == TaskState::Dead || theirs.restarts > ours.restarts;
            progress(ours) < progress(theirs) || (progress(ours) == progress(theirs) && is_truer)
        });
        if let Some(ours) = record.status.tasks.get_mut(task) {
            ours.restarts = ours.restarts.max(theirs.restarts);
        }
        let open = record.open.get(task).map(|open| open.number);
        if !is_behind || (open > Some(theirs.attempt) && theirs.state != TaskState::Pending) {
            continue;
        }
        let restarts = record.status.tasks.get(task).map_or(theirs.restarts, |ours| ours.restarts);
        record.status.tasks.insert(task.clone(), TaskStatus { restarts, ..theirs.clone() });
        match theirs.state {
            TaskState::Running if open == Some(theirs.attempt) => {}
            TaskState::Running => {
                record.open.insert(task.clone(), OpenAttempt::found(theirs.attempt));
            }
            _ if open > Some(theirs.attempt) => {}
            _ => drop(record.open.remove(task)),
        }
    }
}
