//! Works through one job's backlog, seat by seat, and carries out what the scheduler decides.
//!
//! Each change is applied at once, so every later decision sees it and none can conflict.

mod conclude;
mod place;
mod unplaced;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use model::{
    Allocation, EvalId, Evaluation, Job, JobKey, Membership, Part, PlacementMetrics, Probation,
    Stop, StopReason, Tie, Timestamp, Trigger,
};
use scheduler::{Decision, Reunion, Seat, has_distinct_property};

use super::Core;
use super::agenda::{Backlog, FollowUp};

pub(super) struct Pass<'a> {
    pub core: &'a mut Core,
    pub key: JobKey,
    /// The current version, unless the job is stopped, purged or a launcher.
    pub job: Option<Arc<Job>>,
    pub backlog: Backlog,
    /// If so, what one seat or node allows says nothing about another.
    pub has_distinct_property: bool,
    work_done: usize,
}

impl Core {
    pub(crate) fn schedule(&mut self, mut budget: usize) {
        self.agenda.wake(self.journal.state(), self.now.wall);
        while budget > 0
            && let Some((key, backlog)) = self.agenda.take_next()
        {
            self.open_deployment(&key);
            let job = self.state().job(&key).map(|view| view.job.clone());
            let job = job.filter(|job| job.runs_tasks());
            self.scheduler.removes_misfits = self.is_on_request(&backlog);
            let mut pass = Pass {
                has_distinct_property: job.as_ref().is_some_and(|j| has_distinct_property(&j.spec)),
                core: self,
                key,
                job,
                backlog,
                work_done: 0,
            };
            let is_done = pass.run(budget);
            let unfinished = is_done.then(|| pass.unfinished_groups());
            let Pass { key, backlog, work_done, .. } = pass;
            self.scheduler.removes_misfits = false;
            self.looks += work_done as u64;
            budget = budget.saturating_sub(work_done);
            self.agenda.put_back(self.journal.state(), key.clone(), backlog, is_done);
            if let Some(unfinished) = unfinished {
                self.tend_deployment(&key, &unfinished);
            }
        }
    }

    /// A request is known by its pending evaluation, which a new leader finds too.
    fn is_on_request(&self, backlog: &Backlog) -> bool {
        let mut pending = backlog.evals.iter().filter_map(|id| self.state().evaluation(*id));
        pending.any(|eval| eval.trigger == Trigger::JobRegister)
    }
}

impl Pass<'_> {
    /// Returns whether the backlog was finished.
    fn run(&mut self, budget: usize) -> bool {
        self.gather();
        while self.work_done < budget {
            self.work_done += 1;
            if let Some((_, seat)) = self.backlog.sorted.pop_first() {
                self.review(&seat);
            } else if !(self.backlog.room.is_empty() && self.backlog.freed.is_empty()) {
                self.share_out_room();
            } else if !self.backlog.volumes.is_empty() {
                self.share_out_volumes();
            } else if !self.retry_one() && !self.take_turn() {
                self.conclude();
                return true;
            }
        }
        false
    }

    fn gather(&mut self) {
        let backlog = &mut self.backlog;
        let Some(snapshot) = self.core.state().snapshot(&self.key) else { return };
        if mem::take(&mut backlog.review_all) {
            backlog.review = snapshot.seats();
            backlog.sorted.clear();
            backlog.unplaced.clear();
            backlog.in_line.clear();
            backlog.follow_ups.values_mut().for_each(|follow_up| follow_up.seats.clear());
        }
        let seats = mem::take(&mut backlog.review).into_iter();
        backlog.sorted.extend(seats.map(|seat| (Reverse(snapshot.is_surplus(&seat)), seat)));
    }

    pub fn decide(&mut self, seat: &Seat) -> Decision {
        let Core { journal, scheduler, .. } = self.core;
        let snapshot = journal.state().snapshot(&self.key);
        snapshot.map_or(Decision::Keep, |snapshot| scheduler.permit(&snapshot, seat))
    }

    pub fn latest(&self, seat: &Seat) -> Option<Arc<Allocation>> {
        self.core.state().roster(&self.key)?.latest(seat).cloned()
    }

    fn review(&mut self, seat: &Seat) {
        let was_unplaced = (self.backlog.unplaced.get_mut(&seat.group))
            .is_some_and(|unplaced| unplaced.remove(seat));
        self.leave_line(seat);
        self.reunite(seat);
        let decision = self.decide(seat);
        match (decision, self.latest(seat)) {
            (Decision::Keep, _) => {}
            (Decision::Stop(reason), Some(alloc)) => {
                self.stop(&alloc, reason);
                self.backlog.sorted.insert((Reverse(false), seat.clone()));
            }
            (Decision::Update, Some(alloc)) => self.update(seat, &alloc),
            (Decision::Promote, Some(alloc)) => self.promote(seat, &alloc),
            _ if self.goes_in_turn(seat, decision) => self.join_line(seat),
            (Decision::Reschedule(due), Some(alloc)) if self.wait(seat, &alloc, due) => {}
            _ => self.find_room(seat, was_unplaced),
        }
    }

    fn reunite(&mut self, seat: &Seat) {
        while let Some(snapshot) = self.core.state().snapshot(&self.key)
            && let Some((original, reunion)) = snapshot.next_reunion(seat)
        {
            let original = original.clone();
            match reunion {
                Reunion::Stop(reason) => self.stop(&original, reason),
                Reunion::Reinstate => self.reinstate(&original),
            }
        }
    }

    /// A new leader that finds this half done decides the same, and finishes it.
    fn reinstate(&mut self, original: &Allocation) {
        let mates = self.core.state().seat_mates(original);
        let later: Vec<_> = mates.skip_while(|it| it.id != original.id).skip(1).cloned().collect();
        later.iter().for_each(|alloc| self.stop(alloc, StopReason::OriginalKept));
        self.core.step(1).put_allocation(Allocation { next: None, ..original.clone() });
    }

    pub fn stop(&mut self, alloc: &Allocation, reason: StopReason) {
        self.ensure_evaluation();
        let standing = self.core.state().standing(&self.key);
        let skip_shutdown_delay = reason == StopReason::JobStopped
            && standing.is_some_and(|standing| standing.skip_shutdown_delay);
        self.core.order_stop(alloc, Stop { reason, skip_shutdown_delay });
        self.count_out(alloc);
    }

    fn update(&mut self, seat: &Seat, alloc: &Allocation) {
        let Some(job_index) = self.job.as_ref().map(|job| job.index) else { return };
        let eval = self.ensure_evaluation();
        let was_up = alloc.is_up();
        let (deployment, health) = self.enrolment(seat);
        let deployment = deployment.map(|it| Membership { part: Part::Instance, was_up, ..it });
        let mut step = self.core.step(1);
        let order_index = step.index();
        let probation = health.map(|health| Probation { id: order_index, health });
        // Outside a deployment, nothing would ever clear it of an old verdict.
        let probation = probation.or(alloc.probation.filter(|_| alloc.verdict().is_none()));
        let updated =
            Allocation { job_index, eval, order_index, tie: Tie::default(), ..alloc.clone() };
        step.put_allocation(Allocation { deployment, probation, ..updated });
        self.core.sessions.order_changed(alloc);
    }

    /// Leaves a failed allocation to a follow-up evaluation, unless its delay is over.
    fn wait(&mut self, seat: &Seat, failed: &Allocation, due: Timestamp) -> bool {
        let due = match failed.follow_up {
            Some(id) => {
                let due = self.core.state().evaluation(id).and_then(|eval| eval.wait_until);
                due.filter(|due| self.backlog.follow_ups.get(due).is_some_and(|f| f.eval == id))
            }
            None => (due > self.core.now.wall).then(|| self.follow_up(failed, due)),
        };
        let follow_up = due.and_then(|due| self.backlog.follow_ups.get_mut(&due));
        follow_up.map(|follow_up| follow_up.seats.insert(seat.clone())).is_some()
    }

    /// Allocations that failed together share one follow-up.
    fn follow_up(&mut self, failed: &Allocation, due: Timestamp) -> Timestamp {
        let (core, previous) = (&mut *self.core, self.backlog.evals.last().copied());
        let follow_up = self.backlog.follow_ups.entry(due).or_insert_with(|| {
            let eval = core.draft_evaluation(&self.key, Trigger::AllocFailure);
            core.agenda.set_timer(due, &self.key);
            let eval = core.add_evaluation(Evaluation { wait_until: Some(due), previous, ..eval });
            FollowUp { eval, seats: BTreeSet::new() }
        });
        let follow_up = Some(follow_up.eval);
        core.step(1).put_allocation(Allocation { follow_up, ..failed.clone() });
        due
    }

    /// Takes note that `alloc`, as it was, has been stopped in the step that gave its seat to another.
    pub fn relieved(&mut self, alloc: &Allocation) {
        self.core.sessions.order_changed(alloc);
        self.core.holder_changed(alloc);
        self.count_out(alloc);
    }

    /// The rules that keep the job's allocations apart may now let another onto its node.
    fn count_out(&mut self, alloc: &Allocation) {
        if alloc.is_wanted() {
            self.backlog.room.insert(alloc.node);
        }
    }

    /// An event gets an evaluation only once it turns out to call for a change.
    pub fn ensure_evaluation(&mut self) -> EvalId {
        if let Some(&eval) = self.backlog.evals.last() {
            return eval;
        }
        let trigger = self.trigger();
        let eval = self.core.draft_evaluation(&self.key, trigger);
        let eval = self.core.add_evaluation(Evaluation { node: self.backlog.node, ..eval });
        self.backlog.evals.push(eval);
        eval
    }
}

fn has_new_cause(news: &PlacementMetrics, known: &PlacementMetrics) -> bool {
    news.filtered.keys().any(|cause| !known.filtered.contains_key(cause))
        || news.exhausted.keys().any(|cause| !known.exhausted.contains_key(cause))
}
