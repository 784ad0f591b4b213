//! What the server's store says, held against the truth after every commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use control::State;
use model::{Allocation, AttemptId, EventKind, TaskState, TaskStatus};

use super::{Checker, Life, Loss, Verdict, ensure, fixtures};
use crate::machine::Machine;

impl Checker {
    /// The allocations that differ from when the store was last checked.
    pub fn changed(&self, state: &State) -> Vec<Arc<Allocation>> {
        let is_same = |alloc: &Arc<Allocation>| {
            self.stored.get(&alloc.id).is_some_and(|old| Arc::ptr_eq(old, alloc) || old == alloc)
        };
        state.allocations(..).filter(|alloc| !is_same(alloc)).cloned().collect()
    }

    pub fn check_store(&mut self, state: &State, machines: &[Machine]) -> Verdict {
        ensure!(
            state.index() >= self.acknowledged,
            Durable,
            "index {} was acknowledged",
            self.acknowledged
        );
        for machine in machines {
            let loose =
                machine.host.populated().find(|it| !self.is_counted(it.alloc, machine, state));
            ensure!(
                loose.is_none(),
                Accounted,
                "{loose:?} has a process, and its room is given away"
            );
            self.check_ports_counted(machine, state)?;
        }
        self.check_caution(state)?;
        let mut seats = BTreeSet::new();
        for alloc in state.allocations(..).filter(|it| it.is_wanted() && it.next.is_none()) {
            let per_node =
                state.version(alloc.job_index).is_some_and(|it| it.spec.kind.runs_on_every_node());
            let is_alone =
                seats.insert((&alloc.slot, per_node.then_some(alloc.node), alloc.is_canary()));
            ensure!(is_alone, NoStaleStart, "two allocations of {} are wanted at once", alloc.slot);
        }
        for alloc in state.allocations(..) {
            if self.stored.get(&alloc.id).is_some_and(|old| Arc::ptr_eq(old, alloc)) {
                continue;
            }
            // An equal one is taken too, or each commit after a reload would compare it in full.
            let before = self.stored.insert(alloc.id, alloc.clone());
            if before.as_ref() != Some(alloc) {
                self.check_change(before.as_deref(), alloc, machines)?;
            }
        }
        Ok(())
    }

    fn check_change(
        &self,
        before: Option<&Allocation>,
        alloc: &Allocation,
        machines: &[Machine],
    ) -> Verdict {
        let id = alloc.id;
        if let Some(before) = before {
            let stays_ended = before.holds_resources() || before.status == alloc.status;
            ensure!(stays_ended, NoStaleStart, "{id:?} changed after its end");
            ensure!(
                before.stop.is_none() || alloc.stop.is_some(),
                NoStaleStart,
                "{id:?} was unstopped"
            );
        }
        let mut cgroups = machines.iter().flat_map(|machine| machine.host.cgroups());
        let cgroup = cgroups.find(|attempt| attempt.alloc == id && !alloc.holds_resources());
        ensure!(cgroup.is_none(), Accounted, "{id:?} has ended, and {cgroup:?} has a cgroup");

        for (task, status) in &alloc.status.tasks {
            let attempt = AttemptId { alloc: id, task: task.clone(), number: status.attempt };
            fixtures::check_history(&attempt, status)?;
            let earlier = before.and_then(|before| before.status.tasks.get(task));
            let was_closed = earlier
                .is_some_and(|it| it.attempt == status.attempt && it.state != TaskState::Running);
            if let Some(life) = self.lives.get(&attempt).filter(|_| !was_closed) {
                check_ending(&attempt, status, life)?;
                self.check_suspension(&attempt, status, life, alloc)?;
            }
            if let Some(earlier) = earlier.filter(|_| was_closed) {
                self.check_waiting_is_free(&attempt, earlier, status)?;
            }
            let keeps_count = earlier.is_none_or(|earlier| earlier.restarts <= status.restarts);
            ensure!(keeps_count, Undisturbed, "the restart count of {attempt:?} fell");
        }
        Ok(())
    }

    pub(super) fn check_forgotten(&self, attempt: &AttemptId, stored: &State) -> Verdict {
        let was_told = |alloc: &Allocation| {
            !alloc.holds_resources()
                || alloc.status.tasks.get(&attempt.task).is_some_and(|status| {
                    (status.attempt, status.state != TaskState::Running) >= (attempt.number, true)
                })
        };
        let is_told = stored.allocation(attempt.alloc).is_none_or(|alloc| was_told(alloc))
            || self.pasts(attempt.alloc).any(was_told);
        ensure!(
            is_told,
            Undisturbed,
            "the exit of {attempt:?} was dropped before the server had it"
        );
        Ok(())
    }

    /// With no new attempt, a task neither fails nor spends a restart, whatever it waits for.
    fn check_waiting_is_free(
        &self,
        attempt: &AttemptId,
        earlier: &TaskStatus,
        status: &TaskStatus,
    ) -> Verdict {
        // A ledger that is behind may count an attempt's end as a restart a second time.
        let is_behind = |(ran, life): (&AttemptId, &Life)| {
            let met_a_shutdown = self.met_by_shutdown.contains(ran)
                || self.nodes[life.node].before_shutdown.contains(&ran.alloc);
            life.losses.contains(&Loss::Ledger)
                || (life.losses.contains(&Loss::Write) && met_a_shutdown)
        };
        let first = AttemptId { number: 0, ..attempt.clone() };
        let last_to_run = self.lives.range(&first..=attempt).next_back();
        let may_recount = last_to_run.is_some_and(is_behind) || earlier.state == TaskState::Dead;
        // With no stop on its keeper's record either, an end during a shutdown passes for a failure.
        let may_fail = last_to_run.is_some_and(|(ran, life)| {
            self.met_by_shutdown.contains(ran)
                && !life.losses.is_disjoint(&[Loss::Write, Loss::Ledger].into())
                && life.saved.as_ref().is_none_or(|ending| !ending.interrupted)
                && !life.has_finished(&ran.task)
        });
        let is_free = (earlier.failed || !status.failed || may_fail)
            && (status.restarts <= earlier.restarts || may_recount);
        let is_excused =
            self.cleaned_up.contains(&attempt.alloc) || self.restarted.contains(attempt);
        ensure!(is_free || is_excused, UnknownIsNotGone, "waiting after {attempt:?} had a cost");
        Ok(())
    }
}

/// If the status says that the attempt is over, it must be, and must say how.
fn check_ending(attempt: &AttemptId, status: &TaskStatus, life: &Life) -> Verdict {
    if status.state == TaskState::Running {
        return Ok(());
    }
    ensure!(
        life.ended_at.is_some(),
        UnknownIsNotGone,
        "{attempt:?} runs, and is said to have ended"
    );
    let told = status.events.iter().rev().find_map(|event| match event.kind {
        EventKind::Exited(exit) => Some(Some(exit.code)),
        EventKind::OutcomeUnknown { .. } => Some(None),
        _ => None,
    });
    let code = life.own_exit();
    ensure!(
        code.is_none() || told == Some(code),
        Undisturbed,
        "{attempt:?} exited {code:?}, not {told:?}"
    );
    Ok(())
}
