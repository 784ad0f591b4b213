//! No stale start: who may launch, and what may not be beside or before a task that starts.

use std::sync::Arc;

use control::State;
use model::{AttemptId, Task};
use reconcile::Work;

use super::{Checker, Life, Loss, Verdict, ensure};
use crate::clock::Time;
use crate::host::Host;
use crate::machine::{Machine, Purpose};

impl Checker {
    pub(super) fn check_launch(
        &self,
        node: usize,
        attempt: &AttemptId,
        work: &Work,
        machine: &Machine,
        time: Time,
    ) -> Verdict {
        let facts = &self.nodes[node];
        // A plugin that is due to stop runs on for its users, and is restarted for them.
        let task = work.task(&attempt.task);
        let is_plugin = task.is_some_and(|task| task.plugin.is_some());
        let is_apt = match facts.purpose {
            Purpose::Work => true,
            Purpose::Cleanup => is_plugin,
            Purpose::Shutdown => is_plugin || task.is_some_and(|task| task.role.is_prestop()),
        };
        ensure!(is_apt, NoStaleStart, "a {:?} launched {attempt:?}", facts.purpose);
        let open =
            machine.ledger.allocs.get(&attempt.alloc).and_then(|it| it.open.get(&attempt.task));
        let is_intended = open.is_some_and(|open| open.number == attempt.number);
        ensure!(is_intended, Accounted, "{attempt:?} was launched before its intent was durable");

        let runs_at_end = task.is_some_and(|task| task.role.runs_at_end());
        let is_assigned = facts
            .listed
            .get(&attempt.alloc)
            .is_some_and(|to_run| *to_run || runs_at_end || is_plugin);
        let was_found_running = facts.kept.contains(&(attempt.alloc, attempt.task.clone()));
        let waited = (time - facts.agent_started_at).mul_f64(1.1);
        let may_go_alone = machine.restart_offline_after.is_some_and(|after| waited >= after);
        ensure!(
            is_assigned || was_found_running || may_go_alone,
            NoStaleStart,
            "{attempt:?} was launched with no fresh assignment"
        );
        Ok(())
    }

    pub(super) fn check_one_copy(
        &self,
        attempt: &AttemptId,
        work: &Work,
        machines: &[Machine],
    ) -> Verdict {
        let is_copy = |life: &Life| life.work.slot == work.slot && life.work.lease().is_some();
        let mut running = machines.iter().flat_map(|machine| machine.host.able_to_run());
        let copy = running.find(|other| {
            other.alloc != attempt.alloc && self.lives.get(other).is_some_and(is_copy)
        });
        ensure!(copy.is_none(), OneCopy, "{attempt:?} started while {copy:?} could run");
        Ok(())
    }

    pub(super) fn started(
        &mut self,
        node: usize,
        attempt: &AttemptId,
        work: &Arc<Work>,
        host: &Host,
        stored: &State,
        time: Time,
    ) -> Verdict {
        let same_task =
            |other: &AttemptId| other.alloc == attempt.alloc && other.task == attempt.task;
        let beside = host.populated().filter(|other| *other != attempt).find(|other| {
            // A canary is there to run beside its instance.
            let same_slot = self.lives.get(other).is_some_and(|life| {
                life.work.slot == work.slot && life.work.grant.lineage == work.grant.lineage
            });
            let is_excused = || {
                self.is_nameless(attempt)
                    || self.is_nameless(other)
                    || self.was_out_of_sight(other, attempt, time)
                    || self.have_run_together([attempt.alloc, other.alloc], time)
            };
            same_task(other) || (same_slot && other.alloc != attempt.alloc && !is_excused())
        });
        ensure!(beside.is_none(), NoStaleStart, "{attempt:?} started beside {beside:?}");

        let holds = stored.allocation(attempt.alloc).is_some_and(|alloc| alloc.holds_resources());
        let holds = holds || self.is_unknown(attempt.alloc, stored);
        ensure!(holds, NoStaleStart, "{attempt:?} started, though its allocation had ended");

        let mut earlier = self.lives.iter().filter(|(other, _)| same_task(other));
        if let Some(((before, life), task)) = earlier.next_back().zip(work.task(&attempt.task)) {
            // With its ledger lost, and its tokens too, a node cannot know what it last began.
            let left_no_trace = life.losses.contains(&Loss::Ledger)
                && !life.losses.is_disjoint(&[Loss::Power, Loss::RunDir, Loss::Store].into());
            let is_new = before.number < attempt.number;
            ensure!(is_new || left_no_trace, NoStaleStart, "{attempt:?} started after {before:?}");
            // A prestop task runs at each shutdown, and no failure during one is the task's own.
            let met_a_shutdown = self.met_by_shutdown.contains(before);
            if !(self.restarted.contains(before) || (met_a_shutdown && task.role.is_prestop())) {
                let had_finished = life.has_finished(&attempt.task);
                ensure!(!had_finished, NoStaleStart, "{attempt:?} ran its finished work again");
                if !met_a_shutdown {
                    check_back_off(attempt, task, life, time)?;
                }
            }
        }
        self.nodes[node].kept.insert((attempt.alloc, attempt.task.clone()));
        let mut losses = self.nodes[node].intended.get(attempt).cloned().unwrap_or_default();
        // With its record lost, a keeper that was slow to start its task looked like one that had.
        if losses.contains(&Loss::RunDir) {
            self.stalled(attempt);
        }
        // A restore has freed its number, and a ledger that is rolled back has the first use's end.
        let is_reused = self.pasts(attempt.alloc).any(|past| {
            past.status.tasks.get(&attempt.task).is_some_and(|it| it.attempt >= attempt.number)
        });
        if is_reused {
            losses.insert(Loss::Store);
        }
        let life = Life {
            node,
            work: work.clone(),
            started_at: time,
            ended_at: None,
            saved: None,
            was_disturbed: false,
            is_suspended: false,
            may_be_stopped: false,
            is_mute: work.task(&attempt.task).is_some_and(|task| task.plugin.is_some()),
            losses,
        };
        self.lives.insert(attempt.clone(), life);
        Ok(())
    }
}

fn check_back_off(attempt: &AttemptId, task: &Task, before: &Life, time: Time) -> Verdict {
    let Some((code, ended_at)) = before.own_exit().zip(before.ended_at) else { return Ok(()) };
    // In delay mode the wait may be for the interval's end instead, which can be near.
    let must_wait =
        task.restart.mode == model::RestartMode::Fail && !before.losses.contains(&Loss::Time);
    // A stranger's SIGKILL passes for the agent's own, if that was about to be sent.
    let must_wait = must_wait && !(code == 137 && (before.may_be_stopped || before.is_mute));
    let waited = (time - ended_at).mul_f64(1.1);
    ensure!(
        !must_wait || waited >= task.restart.delay,
        Undisturbed,
        "{attempt:?} skipped its back-off"
    );
    Ok(())
}
