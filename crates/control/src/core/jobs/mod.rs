//! Commands on jobs and allocations. They record what is wanted, and leave the rest to a pass.

mod dispatch;
mod launches;
mod scaling;
mod stability;
mod versions;

use std::sync::Arc;

use model::{
    AllocId, Allocation, EvalId, EvalStatus, Evaluation, Index, Job, JobKey, JobKind, JobSpec,
    Phase, Stop, StopReason, Submission, Tie, Trigger,
};
use scheduler::is_seated;

pub(super) use self::launches::Alarms;
use super::Core;
use crate::journal::Step;
use crate::limits::{self, MAX_JOB_BYTES};
use crate::stored::{Key, Record, Standing};
use crate::{Registration, Rejection, Reply, admit};

impl Core {
    pub(crate) fn register_job(&mut self, registration: Registration) -> Result<Reply, Rejection> {
        let Registration {
            mut spec,
            stopped,
            submission,
            enforce_index,
            preserve_counts,
            eval_priority,
        } = registration;
        let key = spec.key.clone();
        let current = self.state().job(&key).map(|view| view.job.clone());
        if let Some(expected) = enforce_index {
            admit::check_index(expected, current.as_ref().map(|job| job.index))?;
        }
        if preserve_counts && let Some(current) = &current {
            for group in &mut spec.groups {
                group.count = current.spec.group(&group.name).map_or(group.count, |old| old.count);
            }
        }
        admit::check_job(self.state(), &self.config, &spec)?;
        admit::check_lineage(current.as_deref().map(|job| &job.spec), &spec)?;

        let same = current.filter(|job| job.spec == spec);
        // A start or a stop changes nothing that the job's text says.
        let text = same.as_ref().and_then(|job| self.state().submission(job.index).cloned());
        let unchanged = same.filter(|job| job.stopped == stopped);
        let skip_delay = stopped.then_some(false);
        let index = unchanged
            .map_or_else(|| self.write_version(spec, stopped, skip_delay), |job| job.index);
        let eval = self.take_up(&key, Trigger::JobRegister, eval_priority);
        let warning = submission.and_then(|text| self.keep_submission(index, text).err());
        if let Some(text) = text {
            self.write_submission(index, text);
        }
        self.trim_versions(&key);
        let warnings = warning.map(|why| format!("{why}; the job was registered without it"));
        Ok(Reply { warnings: warnings.into_iter().collect(), ..reply(eval, index) })
    }

    pub(super) fn stop_job(
        &mut self,
        key: &JobKey,
        purge: bool,
        skip_shutdown_delay: bool,
        eval_priority: Option<u32>,
    ) -> Result<Reply, Rejection> {
        let job = self.current_version(key)?;
        if skip_shutdown_delay {
            self.state().clone().job_allocations(key).for_each(|alloc| self.hurry_stop(alloc));
        }
        let index = if purge {
            self.write_purge(key, skip_shutdown_delay)
        } else if job.stopped {
            job.index
        } else {
            self.write_version(job.spec.clone(), true, Some(skip_shutdown_delay))
        };
        let eval = if purge && job.spec.launcher.is_some() {
            self.remove_job(key);
            None
        } else {
            self.take_up(key, Trigger::JobDeregister, eval_priority)
        };
        // So that a stopped job can be started again from its text.
        if !purge && let Some(text) = self.state().submission(job.index).cloned() {
            self.write_submission(index, text);
        }
        self.trim_versions(key);
        Ok(reply(eval, index))
    }

    pub(super) fn evaluate_job(
        &mut self,
        key: &JobKey,
        force_reschedule: bool,
    ) -> Result<Reply, Rejection> {
        let job = self.current_version(key)?;
        if job.spec.launcher.is_some() {
            let reason = "it only launches other jobs: evaluate one of those".into();
            return Err(Rejection::Invalid { place: format!("job {:?}", key.id), reason });
        }
        // First, so that a crash leaves an evaluation to go with whatever was forced.
        let eval = self.evaluate_all(key, Trigger::JobRegister, None);
        let state = self.state().clone();
        if force_reschedule && let Some(snapshot) = state.snapshot(key) {
            let failed = |alloc: &&Arc<Allocation>| alloc.status.phase == Phase::Failed;
            for alloc in state.job_allocations(key).filter(failed) {
                if alloc.stop.is_none() && snapshot.relies_on(alloc) {
                    let stop = Stop { reason: StopReason::Rescheduled, skip_shutdown_delay: false };
                    self.order_stop(alloc, stop);
                }
            }
        }
        Ok(reply(Some(eval), job.index))
    }

    pub(super) fn stop_allocation(
        &mut self,
        id: AllocId,
        skip_shutdown_delay: bool,
    ) -> Result<Reply, Rejection> {
        let alloc = self.state().allocation(id).cloned();
        let alloc = alloc.ok_or(Rejection::AllocationNotFound { alloc: id })?;
        let eval = self.request_evaluation(&alloc.slot.job, Trigger::AllocStop, None);
        if (is_seated(&alloc) && !self.state().is_done(&alloc)) || alloc.is_standing_by() {
            let loose = Allocation { tie: Tie::Cut, ..Allocation::clone(&alloc) };
            self.order_stop(&loose, Stop { reason: StopReason::Operator, skip_shutdown_delay });
            self.agenda.review_allocation(self.journal.state(), &alloc, None);
        } else if self.state().has_seat(&alloc) && self.cut_loose(&alloc, skip_shutdown_delay) {
            self.agenda.review_allocation(self.journal.state(), &alloc, None);
        } else if skip_shutdown_delay {
            self.hurry_stop(&alloc);
        }
        Ok(Reply { eval: Some(eval), ..Reply::default() })
    }

    /// Cuts short the shutdown delay of an allocation that has already been told to stop.
    fn hurry_stop(&mut self, alloc: &Allocation) {
        let unhurried = alloc.stop.filter(|stop| !stop.skip_shutdown_delay);
        if let Some(stop) = unhurried.filter(|_| !alloc.status.phase.has_ended()) {
            self.order_stop(alloc, Stop { skip_shutdown_delay: true, ..stop });
        }
    }

    /// Purges a dead job, which has no allocation to stop and so needs no evaluation.
    pub(super) fn remove_job(&mut self, key: &JobKey) {
        if self.state().roster(key).is_some_and(|roster| roster.has_wanted()) {
            let skip = self.state().standing(key).is_some_and(|old| old.skip_shutdown_delay);
            self.write_purge(key, skip);
        } else {
            let mut step = self.step(2);
            delete_annals(&mut step, key);
            step.delete(&Key::Standing(key.clone()));
        }
        self.set_alarm(key);
        self.agenda.review_job(self.journal.state(), key);
        self.trim_versions(key);
    }

    pub(super) fn order_stop(&mut self, alloc: &Allocation, stop: Stop) {
        let mut step = self.step(1);
        let order_index = step.index();
        step.put_allocation(Allocation { stop: Some(stop), order_index, ..alloc.clone() });
        self.sessions.order_changed(alloc);
        self.holder_changed(alloc);
        self.silences.look_at(alloc.node, self.now.uptime);
        if stop.is_forfeit() {
            self.send_successors(alloc);
        }
        if alloc.is_wanted() {
            self.agenda.left(&alloc.slot.job, alloc.node);
        }
    }

    /// Writes a pending evaluation, and puts it on the agenda.
    pub(super) fn request_evaluation(
        &mut self,
        key: &JobKey,
        trigger: Trigger,
        priority: Option<u32>,
    ) -> EvalId {
        let eval = self.draft_evaluation(key, trigger);
        let eval = Evaluation { priority: priority.unwrap_or(eval.priority), ..eval };
        self.agenda.evaluate(self.journal.state(), &eval);
        self.add_evaluation(eval)
    }

    pub(super) fn draft_evaluation(&mut self, key: &JobKey, trigger: Trigger) -> Evaluation {
        let id = EvalId::from_u128(self.new_id());
        let job = self.state().newest_version(key);
        Evaluation {
            id,
            job: key.clone(),
            job_index: job.map(|job| job.index).unwrap_or_default(),
            kind: job.map_or(JobKind::Service, |job| job.spec.kind),
            priority: self.state().priority(key),
            trigger,
            node: None,
            deployment: None,
            status: EvalStatus::Pending,
            wait_until: None,
            previous: None,
            blocked: None,
            failures: Default::default(),
            stamps: Default::default(),
        }
    }

    /// A new evaluation is small. It joins the step before it, which has left a key for it.
    pub(super) fn add_evaluation(&mut self, eval: Evaluation) -> EvalId {
        let mut step = self.journal.continue_step(self.now.wall);
        let (id, stamps) = (eval.id, step.created());
        step.put(Record::Evaluation(Arc::new(Evaluation { stamps, ..eval })));
        id
    }

    /// Sets to work on a job's current version. As in Nomad, a launcher gets no evaluation.
    pub(super) fn take_up(
        &mut self,
        key: &JobKey,
        trigger: Trigger,
        priority: Option<u32>,
    ) -> Option<EvalId> {
        if self.state().job(key).is_some_and(|view| view.job.spec.launcher.is_some()) {
            self.set_alarm(key);
            return None;
        }
        Some(self.evaluate_all(key, trigger, priority))
    }

    pub(super) fn evaluate_all(
        &mut self,
        key: &JobKey,
        trigger: Trigger,
        priority: Option<u32>,
    ) -> EvalId {
        self.agenda.review_job(self.journal.state(), key);
        self.review_sizes(key);
        let eval = self.request_evaluation(key, trigger, priority);
        self.lapse_holds(key);
        eval
    }

    pub(crate) fn current_version(&self, key: &JobKey) -> Result<Arc<Job>, Rejection> {
        let job = self.state().job(key).map(|view| view.job.clone());
        job.ok_or_else(|| Rejection::JobNotFound { job: key.clone() })
    }

    pub(super) fn write_version(
        &mut self,
        spec: JobSpec,
        stopped: bool,
        skip_delay: Option<bool>,
    ) -> Index {
        let key = spec.key.clone();
        // Allocations of the last run may not have had their stop yet.
        let skipped = self.state().standing(&key).is_some_and(|old| old.skip_shutdown_delay);
        let old =
            self.state().job(&key).map(|view| (view.job.clone(), view.stamps, view.run_index));
        let stable = self.stable_versions(&key);
        let launched_through = self.schedule_start(&spec);
        let mut step = self.journal.large_step(self.now.wall);
        let index = step.index();
        let stamps = step.stamps(old.as_ref().map(|(_, stamps, _)| *stamps));
        step.put(Record::Version(Arc::new(Job {
            spec,
            version: old.as_ref().map_or(0, |(job, ..)| job.version + 1),
            stopped,
            index,
            create_index: stamps.create_index,
            submitted_at: self.now.wall,
        })));
        step.put(Record::Standing(Standing {
            key,
            current: Some(index),
            run_index: old.filter(|(job, ..)| !job.stopped).map_or(index, |(.., run)| run),
            skip_shutdown_delay: skip_delay.unwrap_or(skipped),
            stable,
            launched_through,
            stamps,
        }));
        index
    }

    fn write_purge(&mut self, key: &JobKey, skip_shutdown_delay: bool) -> Index {
        let mut step = self.step(3);
        delete_annals(&mut step, key);
        let (run_index, stamps) = (step.index(), step.created());
        let key = key.clone();
        let standing = Standing {
            key,
            current: None,
            run_index,
            skip_shutdown_delay,
            stable: Default::default(),
            launched_through: None,
            stamps,
        };
        step.put(Record::Standing(standing));
        run_index
    }

    fn keep_submission(&mut self, index: Index, text: Submission) -> Result<(), Rejection> {
        limits::check("the job's source", limits::size(&text), MAX_JOB_BYTES)?;
        self.write_submission(index, Arc::new(text));
        Ok(())
    }

    /// A version keeps the first text that it was submitted as.
    fn write_submission(&mut self, index: Index, text: Arc<Submission>) {
        if self.state().submission(index).is_none() {
            self.journal.large_step(self.now.wall).put(Record::Submission(index, text));
        }
    }
}

fn delete_annals(step: &mut Step<'_>, key: &JobKey) {
    if step.state().annals(key).is_some() {
        step.delete(&Key::Annals(key.clone()));
    }
}

fn reply(eval: Option<EvalId>, job_index: Index) -> Reply {
    Reply { eval, job_index: Some(job_index), ..Reply::default() }
}
