//! Fills one seat: finds it a node, and writes its allocation.

use std::sync::Arc;

use model::{
    AllocId, Allocation, EvalId, Index, Job, PlacementMetrics, Probation, Stamps, Stop, StopReason,
    Tie,
};
use scheduler::{Among, Choice, Decision, Seat, inherited_history, migration_probation};

use super::Pass;
use crate::core::Core;
use crate::core::storage::record_claims;

/// Looking at this many nodes takes about as long as placing one allocation.
const NODES_PER_UNIT_OF_WORK: u32 = 64;

impl Pass<'_> {
    pub fn search(&mut self, seat: &Seat, among: Among) -> Result<Choice, PlacementMetrics> {
        let Core { journal, scheduler, rng, looks, .. } = self.core;
        let snapshot = journal.state().snapshot(&self.key).ok_or_else(PlacementMetrics::default)?;
        let snapshot = snapshot.held_version(seat).map_or(snapshot, |it| snapshot.with_version(it));
        let result = scheduler.search(&snapshot, seat, among, rng);
        let (Ok(Choice { metrics, .. }) | Err(metrics)) = &result;
        *looks += u64::from(metrics.nodes_evaluated);
        self.work_done += (metrics.nodes_evaluated / NODES_PER_UNIT_OF_WORK) as usize;
        result
    }

    /// Fills a seat. Its last allocation is stopped in the same step, or not at all.
    pub fn place(
        &mut self,
        seat: &Seat,
        among: Among,
        is_retry: bool,
    ) -> Result<(), PlacementMetrics> {
        let reason = match self.decide(seat) {
            Decision::Place => None,
            Decision::Replace(reason) => Some(reason),
            Decision::Reschedule(_) => Some(StopReason::Rescheduled),
            Decision::Wait(_) => {
                self.join_line(seat);
                return Ok(());
            }
            Decision::Keep | Decision::Stop(_) | Decision::Update | Decision::Promote => {
                return Ok(());
            }
        };
        let choice = self.search(seat, among)?;
        self.keep_order(seat);
        let blocked = self.blocked().filter(|_| is_retry && self.backlog.evals.is_empty());
        let eval = blocked.map_or_else(|| self.ensure_evaluation(), |blocked| blocked.id);
        self.fill(seat, choice, eval, reason);
        Ok(())
    }

    /// `reason` is what the seat's last allocation is stopped for, unless it already has been.
    fn fill(&mut self, seat: &Seat, mut choice: Choice, eval: EvalId, reason: Option<StopReason>) {
        let held = self.held_version(seat);
        let (deployment, health) = if held.is_some() { (None, None) } else { self.enrolment(seat) };
        let Some(job) = held.or_else(|| self.job.clone()) else { return };
        let Some(group) = job.spec.group(&seat.group) else { return };
        let (id, now) = (AllocId::from_u128(self.core.new_id()), self.core.now.wall);
        let snapshot = self.core.state().snapshot(&self.key);
        let previous = snapshot.and_then(|snapshot| snapshot.predecessor(seat)).cloned();

        // Under `lost_after` it stands by, and is not told to stop.
        let may_return = previous.as_ref().and_then(|it| self.core.state().lost_at(it));
        let stands_by = may_return.is_some_and(|lost_at| now < lost_at);
        let reason = reason.filter(|reason| !(stands_by && *reason == StopReason::NodeDown));

        let draws = std::mem::take(&mut choice.draws);
        let mut alloc = Allocation { deployment, ..draft(id, &job, seat, choice, eval) };
        self.core.provide_volumes(&alloc.slot, group, alloc.node, &draws);
        let mut step = self.core.step(2 + 3 * alloc.grant.volumes.len());
        let order_index = step.index();
        (alloc.order_index, alloc.stamps) = (order_index, step.created());
        alloc.probation = health.map(|health| Probation { id: order_index, health });
        if let Some(previous) = &previous {
            let mut previous = Allocation { next: Some(id), ..Allocation::clone(previous) };
            if let Some(reason) = reason {
                previous.stop = Some(Stop { reason, skip_shutdown_delay: false });
                previous.order_index = order_index;
            }
            alloc.previous = Some(previous.id);
            alloc.reschedules = inherited_history(group.reschedule.as_ref(), &previous, now);
            alloc.probation =
                alloc.probation.or(migration_probation(group, &previous, order_index));
            step.put_allocation(previous);
        }
        let alloc = step.put_allocation(alloc);
        record_claims(&mut step, &alloc, group, job.spec.kind);

        self.backlog.has_placed = true;
        self.core.announce(&alloc);
        self.core.evict_for(&alloc);
        if let Some(previous) = previous.filter(|_| reason.is_some()) {
            self.relieved(&previous);
        }
    }
}

/// With no stamps, and no part in a deployment or in its seat's history.
fn draft(id: AllocId, job: &Job, seat: &Seat, choice: Choice, eval: EvalId) -> Allocation {
    let Choice { node, grant, victims, metrics, draws: _ } = choice;
    Allocation {
        id,
        slot: seat.slot(&job.spec.key),
        job_index: job.index,
        node: node.id,
        node_name: node.name.as_str().into(),
        eval,
        grant,
        stop: None,
        status: Arc::default(),
        silent: false,
        probation: None,
        delisted: Vec::new(),
        turn: None,
        deployment: None,
        promoted_at: None,
        previous: None,
        next: None,
        reschedules: Vec::new(),
        follow_up: None,
        hold: None,
        tie: Tie::default(),
        preempted: victims,
        preempted_by: None,
        metrics: Arc::new(metrics),
        order_index: Index::default(),
        stamps: Stamps::default(),
    }
}
