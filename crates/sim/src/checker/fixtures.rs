//! Images and networks: who may have one acquired, what runs on one, and when one may go.

use std::collections::BTreeMap;

use control::State;
use model::{AllocId, AttemptId, EventKind, FixtureId, TaskState, TaskStatus};
use reconcile::{FixtureAction, Step, StepResult, Work};

use super::{Checker, Loss, Verdict, Violation, ensure};
use crate::clock::Time;
use crate::host::Host;
use crate::machine::{Machine, Purpose};

impl Checker {
    pub(super) fn check_fixture_step(
        &mut self,
        node: usize,
        (id, action): (&FixtureId, &FixtureAction),
        machine: &Machine,
        time: Time,
    ) -> Verdict {
        let askers = match action {
            FixtureAction::Acquire(work) => self.check_acquire(node, id, work, machine, time)?,
            FixtureAction::Release => self.check_release(node, id, machine).map(|()| Vec::new())?,
        };
        let is_alone = self.nodes[node].fixture_steps.insert(id.clone(), askers).is_none();
        ensure!(is_alone, OrderedRelease, "two steps on {id} are in flight");
        Ok(())
    }

    /// Returns the attempts that it may be for.
    fn check_acquire(
        &self,
        node: usize,
        id: &FixtureId,
        work: &Work,
        machine: &Machine,
        time: Time,
    ) -> Result<Vec<AttemptId>, Violation> {
        let askers: Vec<_> = open_attempts(id.alloc, machine)
            .filter(|attempt| Host::fixtures_of(attempt, work).contains(id))
            .filter(|attempt| self.nodes[node].intended.contains_key(attempt))
            .collect();
        ensure!(!askers.is_empty(), Accounted, "{id} is acquired before an intent and a directory");
        let may_start = |attempt| self.check_launch(node, attempt, work, machine, time).is_ok();
        ensure!(askers.iter().any(may_start), NoStaleStart, "{id} is for no task that may start");
        Ok(askers)
    }

    fn check_release(&self, node: usize, id: &FixtureId, machine: &Machine) -> Verdict {
        check_unused(id, &machine.host)?;
        let facts = &self.nodes[node];
        let Some(record) = machine.ledger.allocs.get(&id.alloc) else {
            let has_heard =
                machine.agent.as_ref().is_some_and(|it| it.has_obeyed || it.was_refused);
            ensure!(
                has_heard || facts.purpose != Purpose::Work,
                UnknownIsNotGone,
                "{id} goes unasked"
            );
            return Ok(());
        };
        let is_finished = record.status.phase.has_ended()
            || record.status.tasks.values().all(|task| task.state == TaskState::Dead);
        let is_unlisted = (!facts.listed.contains_key(&id.alloc) || self.was_forgotten(id.alloc))
            && machine.agent.as_ref().is_some_and(|agent| agent.has_obeyed);
        let is_suspended = facts.purpose == Purpose::Shutdown && id.fixture.is_network();
        ensure!(
            is_finished || is_unlisted || is_suspended || facts.losses.contains(&Loss::Write),
            OrderedRelease,
            "{id} goes while a task may yet need it"
        );
        Ok(())
    }

    /// The server gives no port away while it leads anywhere.
    pub(super) fn check_ports_counted(&self, machine: &Machine, state: &State) -> Verdict {
        for (id, _) in machine.host.fixtures.wired() {
            let is_counted = self.is_counted(id.alloc, machine, state);
            ensure!(is_counted, Accounted, "{id} stands, and its ports are given away");
        }
        Ok(())
    }

    pub fn abandoned(&mut self, node: usize, id: &FixtureId) {
        self.nodes[node].fixture_steps.entry(id.clone()).and_modify(Vec::clear);
    }

    /// An acquisition is abandoned once every attempt that asked for it is closed.
    pub fn check_acquisitions(&self, node: usize, machine: &Machine) -> Verdict {
        for (id, askers) in &self.nodes[node].fixture_steps {
            let is_awaited = open_attempts(id.alloc, machine).any(|open| askers.contains(&open));
            ensure!(is_awaited || askers.is_empty(), Accounted, "{id} is acquired for nobody");
        }
        Ok(())
    }

    /// Judges the host just after a step, whatever came of that.
    pub fn check_fixture_effect(
        &mut self,
        step: &Step,
        result: &StepResult,
        host: &Host,
    ) -> Verdict {
        let Step::Fixture(id, action) = step else { return Ok(()) };
        if *action != FixtureAction::Release && *result != StepResult::Done {
            self.bereaved.insert(id.alloc);
        }
        let mut holders = BTreeMap::new();
        for (network, ports) in host.fixtures.wired() {
            for port in ports {
                let rival = holders.insert(port, network);
                ensure!(rival.is_none(), Accounted, "port {port} leads to {network} and {rival:?}");
            }
        }
        Ok(())
    }
}

fn open_attempts(alloc: AllocId, machine: &Machine) -> impl Iterator<Item = AttemptId> {
    let open = machine.ledger.allocs.get(&alloc).into_iter().flat_map(|record| &record.open);
    open.map(move |(task, open)| AttemptId { alloc, task: task.clone(), number: open.number })
}

pub(super) fn check_equipped(attempt: &AttemptId, work: &Work, host: &Host) -> Verdict {
    for id in Host::fixtures_of(attempt, work).into_iter().filter(|it| !it.fixture.is_preparation())
    {
        ensure!(host.fixtures.is_whole(&id), UnknownIsNotGone, "{attempt:?} started without {id}");
    }
    Ok(())
}

pub(super) fn check_unused(id: &FixtureId, host: &Host) -> Verdict {
    let user = host.cgroups().find(|attempt| attempt.alloc == id.alloc);
    ensure!(user.is_none(), OrderedRelease, "{id} goes before the cgroup of {user:?}");
    Ok(())
}

pub(super) fn check_released(alloc: AllocId, host: &Host) -> Verdict {
    let left = host.fixtures.all().find(|id| id.alloc == alloc);
    ensure!(left.is_none(), OrderedRelease, "a directory went before {left:?}");
    Ok(())
}

pub(super) fn check_history(attempt: &AttemptId, status: &TaskStatus) -> Verdict {
    let is_flooded = status
        .events
        .windows(3)
        .any(|events| events.iter().all(|event| matches!(event.kind, EventKind::Preparing { .. })));
    ensure!(!is_flooded, Undisturbed, "progress pushes out the history of {attempt:?}");
    Ok(())
}
