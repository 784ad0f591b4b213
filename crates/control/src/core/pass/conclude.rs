//! Ends a pass: completes the job's evaluations, and records what could not be placed and why.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use model::{EvalId, EvalStatus, Evaluation, Group, GroupName, NodeId, PlacementFailure, Trigger};
use scheduler::{Among, Position, Seat};

use super::{Pass, has_new_cause};
use crate::limits;
use crate::stored::{Key, Record};

type Failures = BTreeMap<GroupName, PlacementFailure>;

impl Pass<'_> {
    pub fn conclude(&mut self) {
        let failures = self.failures();
        let evals = mem::take(&mut self.backlog.evals);
        let blocked = self.record_blocked(&failures, evals.last().copied());
        let deployment = self.core.state().active_deployment(&self.key).map(|it| it.id);
        for id in evals {
            self.edit_evaluation(id, |eval| {
                (eval.status, eval.blocked) = (EvalStatus::Complete, blocked);
                (eval.failures, eval.deployment) = (failures.clone(), deployment);
            });
        }
        let follow_ups = &mut self.backlog.follow_ups;
        let unused: Vec<_> =
            follow_ups.extract_if(.., |_, waiter| waiter.seats.is_empty()).collect();
        for (_, follow_up) in unused {
            self.edit_evaluation(follow_up.eval, |eval| eval.status = EvalStatus::Canceled);
        }
        if self.core.state().standing(&self.key).is_some_and(|job| job.current.is_none()) {
            self.core.step(1).delete(&Key::Standing(self.key.clone()));
        }
    }

    pub fn blocked(&self) -> Option<Arc<Evaluation>> {
        self.core.state().blocked_evaluation(&self.key).cloned()
    }

    fn failures(&mut self) -> Failures {
        let mut failures = Failures::new();
        let Some(job) = self.job.clone() else { return failures };
        let on_every_node = job.spec.kind.runs_on_every_node();
        self.backlog.unplaced.retain(|_, unplaced| {
            unplaced.len() > 0 || (on_every_node && !unplaced.by_home.is_empty())
        });
        for group in &job.spec.groups {
            let failure = if on_every_node {
                self.failure_on_every_node(group)
            } else {
                self.failure_of_instances(&group.name)
            };
            failures.extend(failure.map(|failure| (group.name.clone(), failure)));
        }
        limits::fit_failures(&mut failures);
        failures
    }

    fn failure_of_instances(&mut self, group: &GroupName) -> Option<PlacementFailure> {
        let unplaced = self.backlog.unplaced.get_mut(group)?;
        let seat = unplaced.particular.first().or(unplaced.seats.first())?.clone();
        let count = unplaced.len();
        let metrics = match unplaced.metrics.take() {
            Some(metrics) => metrics,
            None => self.search(&seat, Among::AllNodes).err().unwrap_or_default(),
        };
        self.backlog.unplaced.get_mut(group)?.metrics = Some(metrics.clone());
        Some(PlacementFailure { unplaced: count as u32, metrics })
    }

    /// Such a group fails on the nodes that suit it and are full, or else if no node suits it.
    fn failure_on_every_node(&mut self, group: &Group) -> Option<PlacementFailure> {
        let seats = self.backlog.unplaced.get(&group.name).map(|unplaced| &unplaced.seats);
        let node_of = |seat: &Seat| match seat.position {
            Position::Node(node) => Some(node),
            Position::Instance(_) | Position::Canary(_) => None,
        };
        let full: BTreeSet<_> = seats.into_iter().flatten().filter_map(node_of).collect();
        let position = Position::Node(full.first().copied().unwrap_or(NodeId::MIN));
        let seat = Seat { group: group.name.clone(), position };
        // A later placement may have made a full node unsuitable too, so they are counted afresh.
        let metrics = self.search(&seat, Among::Only(&full)).err()?;
        let unplaced = metrics.exhausted.values().sum();
        if unplaced > 0 {
            Some(PlacementFailure { unplaced, metrics })
        } else if group.count > 0 && self.core.state().job(&self.key)?.seated(&group.name) == 0 {
            let metrics = self.search(&seat, Among::AllNodes).err()?;
            Some(PlacementFailure { unplaced: 1, metrics })
        } else {
            None
        }
    }

    /// A job keeps one blocked evaluation for as long as anything is unplaced. A retry that changes
    /// nothing writes nothing.
    fn record_blocked(&mut self, failures: &Failures, previous: Option<EvalId>) -> Option<EvalId> {
        let id = match self.blocked() {
            None if failures.is_empty() => return None,
            Some(blocked) if failures.is_empty() => {
                let did_the_work = self.backlog.has_placed && previous.is_none();
                self.edit_evaluation(blocked.id, |eval| {
                    eval.status =
                        if did_the_work { EvalStatus::Complete } else { EvalStatus::Canceled };
                    eval.failures.clear();
                });
                return None;
            }
            Some(blocked) if previous.is_none() && !is_news(failures, &blocked.failures) => {
                return Some(blocked.id);
            }
            Some(blocked) => blocked.id,
            None => {
                let eval = self.core.draft_evaluation(&self.key, Trigger::QueuedAllocs);
                let status = EvalStatus::Blocked;
                self.core.add_evaluation(Evaluation { status, previous, ..eval })
            }
        };
        let job = self.job.clone()?;
        self.edit_evaluation(id, |eval| {
            (eval.job_index, eval.kind) = (job.index, job.spec.kind);
            (eval.priority, eval.failures) = (job.spec.priority, failures.clone());
        });
        Some(id)
    }

    fn edit_evaluation(&mut self, id: EvalId, edit: impl FnOnce(&mut Evaluation)) {
        let Some(mut eval) = self.core.state().evaluation(id).cloned() else { return };
        let mut step = self.core.step(1);
        let edited = Arc::make_mut(&mut eval);
        edit(edited);
        edited.stamps = step.modified(edited.stamps);
        step.put(Record::Evaluation(eval));
    }
}

fn is_news(failures: &Failures, known: &Failures) -> bool {
    let differs = |(new, known): (&PlacementFailure, &PlacementFailure)| {
        new.unplaced != known.unplaced || has_new_cause(&new.metrics, &known.metrics)
    };
    !failures.keys().eq(known.keys()) || failures.values().zip(known.values()).any(differs)
}
