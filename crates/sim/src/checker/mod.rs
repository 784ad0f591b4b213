//! Judges a run by what truly happened on the hosts, and by what the server's store holds.
//!
//! It never looks inside a planner. Where a guarantee has a limit, the checker says so by name: it
//! is told of each [`Loss`], and excuses only what that loss explains.

mod calls;
mod fixtures;
mod maintenance;
mod pools;
mod pools_at_rest;
mod rest;
mod restores;
mod shutdowns;
mod starts;
mod statuses;
mod stops;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use control::State;
use model::protocol::Assignment;
use model::{AllocId, Allocation, AttemptId, FixtureId, Index, Task, TaskName, VolumeHandle};
use reconcile::{Action, Ending, Outcome, Step, Work};

pub(crate) use self::rest::Scene;
use crate::backend::MountId;
use crate::clock::Time;
use crate::host::Happening;
use crate::machine::{Machine, Purpose};
use crate::workload;

/// After this much silence a node is marked down.
const DOWN_AFTER: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guarantee {
    Undisturbed,
    Accounted,
    OrderedRelease,
    KillsFinish,
    NoStaleStart,
    UnknownIsNotGone,
    OneWriter,
    /// A leased task never runs beside another copy of its instance, on any node.
    OneCopy,
    DataStays,
    TrueCapacity,
    Durable,
    NoSharedFate,
    /// Deployments, drains and holds stop and place no more than their terms allow.
    Paced,
    /// Once faults end, the cluster comes to do what its jobs ask.
    Convergence,
    /// Of the cores, or of the simulator itself.
    NoPanic,
}

#[derive(Debug)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub account: String,
}

impl Guarantee {
    pub(crate) fn broken(self, account: impl Into<String>) -> Violation {
        Violation { guarantee: self, account: account.into() }
    }
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken: {}", self.guarantee, self.account)
    }
}

type Verdict = Result<(), Violation>;

macro_rules! ensure {
    ($holds:expr, $guarantee:ident, $($account:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::checker::Guarantee::$guarantee.broken(format!($($account)*)));
        }
    };
}
use ensure;

/// Something that a node has lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    Ledger,
    RunDir,
    Exits,
    Power,
    /// A write of its ledger has failed, and releases do not wait for those that follow.
    Write,
    /// Its clock has jumped.
    Time,
    /// The server has been restored to before it heard how an attempt ended.
    Store,
}

#[derive(Default)]
pub(crate) struct Checker {
    nodes: Vec<NodeFacts>,
    lives: BTreeMap<AttemptId, Life>,
    cleaned_up: BTreeSet<AllocId>,
    /// Attempts that were their task's latest, or earlier, when a restart was asked for.
    restarted: BTreeSet<AttemptId>,
    /// Attempts that a shutdown found on its host, or made.
    met_by_shutdown: BTreeSet<AttemptId>,
    /// Allocations of which a task has ended in a way that may end the others.
    bereaved: BTreeSet<AllocId>,
    /// Allocations of which a keeper was paused or a process stuck, so that an end may show late.
    stalled: BTreeSet<AllocId>,
    /// Attempts whose keepers were paused.
    paused: BTreeSet<AttemptId>,

    stored: BTreeMap<AllocId, Arc<Allocation>>,
    acknowledged: Index,
    last_state: State,

    /// The volumes that operators have ordered deleted, and deregistered, by name.
    doomed: BTreeSet<String>,
    given_up: BTreeSet<String>,
    /// Volumes that a node had made on its own disk, and not yet told of, when it was fenced.
    written_off: BTreeSet<VolumeHandle>,
    /// Docker's mount IDs on nodes that were fenced.
    fenced_ids: BTreeSet<MountId>,
    pools: pools::PoolFacts,
    restores: restores::RestoreFacts,
}

#[derive(Default)]
struct NodeFacts {
    agent_started_at: Time,
    purpose: Purpose,
    /// The allocations that it had begun when it was last shut down.
    before_shutdown: Vec<AllocId>,
    last_spoke_at: Time,
    /// Since the agent started: what the server has listed, and whether ever without a stop.
    listed: BTreeMap<AllocId, bool>,
    /// Since the agent started: the tasks that have had a keeper.
    kept: BTreeSet<(AllocId, TaskName)>,
    /// Since the agent started: when it first saw each attempt.
    seen_at: BTreeMap<AttemptId, Time>,
    /// When it set about making each attempt.
    begun_at: BTreeMap<AttemptId, Time>,
    /// Since the agent started: when each stop may first turn into a kill.
    deadlines: BTreeMap<AttemptId, Time>,
    /// The attempts that it has set about making, and what it has lost since.
    intended: BTreeMap<AttemptId, BTreeSet<Loss>>,
    /// All that it has ever lost.
    losses: BTreeSet<Loss>,
    /// Since the agent started: the volumes about which a call is unanswered.
    busy: BTreeSet<VolumeHandle>,
    /// The same of fixtures, each with the attempts that may be waiting for it.
    fixture_steps: BTreeMap<FixtureId, Vec<AttemptId>>,
}

/// The truth about one attempt that started.
struct Life {
    node: usize,
    work: Arc<Work>,
    started_at: Time,
    ended_at: Option<Time>,
    saved: Option<Ending>,
    was_disturbed: bool,
    /// Nothing but a shutdown was the reason for that.
    is_suspended: bool,
    /// Its keeper was killed, or its directory removed.
    may_be_stopped: bool,
    /// It is a plugin that was of no use within its `health_timeout`, so far as is known yet.
    is_mute: bool,

    /// What its node has lost since it set about making it.
    losses: BTreeSet<Loss>,
}

impl Life {
    /// Neither its node nor the server has a record of its end any more.
    fn is_forgotten(&self) -> bool {
        self.losses.contains(&Loss::Ledger) && self.losses.contains(&Loss::Store)
    }

    /// It was to run to completion, and has.
    fn has_finished(&self, task: &TaskName) -> bool {
        let is_finite = |task: &Task| workload::is_finite(self.work.job.spec.kind, task.role);
        self.own_exit() == Some(0) && self.work.task(task).is_some_and(is_finite)
    }

    /// The code that it exited with by itself, if its keeper saved that where it was not then lost.
    fn own_exit(&self) -> Option<i32> {
        let ending = self.saved.as_ref().filter(|_| !self.losses.contains(&Loss::Exits))?;
        if self.is_forgotten() {
            return None;
        }
        match ending.outcome {
            Outcome::Exited(exit) if !self.was_disturbed && !ending.interrupted => Some(exit.code),
            _ => None,
        }
    }
}

impl Checker {
    pub fn new(machines: &[Machine]) -> Self {
        Self { nodes: machines.iter().map(|_| NodeFacts::default()).collect(), ..Self::default() }
    }

    pub fn agent_started(&mut self, node: usize, purpose: Purpose, machine: &Machine, time: Time) {
        let facts = &mut self.nodes[node];
        (facts.agent_started_at, facts.last_spoke_at) = (time, time);
        facts.purpose = purpose;
        facts.listed.clear();
        facts.seen_at.clear();
        facts.deadlines.clear();
        facts.busy.clear();
        facts.fixture_steps.clear();
        facts.kept =
            machine.host.kept().map(|attempt| (attempt.alloc, attempt.task.clone())).collect();
        if purpose == Purpose::Shutdown {
            facts.before_shutdown = facts.intended.keys().map(|attempt| attempt.alloc).collect();
            self.met_by_shutdown.extend(machine.host.cgroups().cloned());
        }
        if purpose == Purpose::Cleanup {
            let here = self.stored.values().filter(|alloc| alloc.node == machine.info.id);
            self.cleaned_up.extend(here.map(|alloc| alloc.id));
        }
    }

    pub fn delivered(&mut self, node: usize, assignment: &Assignment, sent_at: Time) {
        let facts = &mut self.nodes[node];
        if sent_at >= facts.agent_started_at {
            for alloc in assignment.allocs.iter().filter(|it| !it.status.phase.has_ended()) {
                *facts.listed.entry(alloc.id).or_default() |= alloc.stop.is_none();
            }
        }
    }

    pub fn lost(&mut self, node: usize, loss: Loss) {
        self.nodes[node].losses.insert(loss);
        // To a ledger from before it, a shutdown looks like a power cut.
        if loss == Loss::Ledger {
            self.bereaved.extend(&self.nodes[node].before_shutdown);
        }
        if matches!(loss, Loss::Power | Loss::Exits) {
            // An attempt of unknown outcome counts as one that failed.
            self.bereaved.extend(self.nodes[node].intended.keys().map(|attempt| attempt.alloc));
        }
        for losses in self.nodes[node].intended.values_mut() {
            losses.insert(loss);
        }
        for life in self.lives.values_mut().filter(|life| life.node == node) {
            life.losses.insert(loss);
        }
    }

    pub fn may_be_stopped(&mut self, alloc: AllocId) {
        let lives = self.lives.iter_mut().filter(|(attempt, _)| attempt.alloc == alloc);
        lives.for_each(|(_, life)| life.may_be_stopped = true);
    }

    pub fn restart_asked(&mut self, alloc: AllocId) {
        let intended = self.nodes.iter().flat_map(|facts| facts.intended.keys());
        self.restarted.extend(intended.filter(|attempt| attempt.alloc == alloc).cloned());
    }

    pub fn keeper_killed(&mut self, attempt: &AttemptId) {
        self.bereaved.insert(attempt.alloc);
        self.lives.entry(attempt.clone()).and_modify(|life| life.may_be_stopped = true);
    }

    pub fn keeper_paused(&mut self, attempt: &AttemptId) {
        self.stalled(attempt);
        self.paused.insert(attempt.clone());
    }

    pub fn stalled(&mut self, attempt: &AttemptId) {
        self.stalled.insert(attempt.alloc);
    }

    pub fn acknowledged(&mut self, index: Index) {
        self.acknowledged = self.acknowledged.max(index);
    }

    pub fn was_disturbed(&self, attempt: &AttemptId) -> bool {
        self.lives.get(attempt).is_some_and(|life| life.was_disturbed)
    }

    /// Whatever hangs on its host, a connected agent keeps talking.
    pub fn check_heartbeats(
        &mut self,
        node: usize,
        is_connected: bool,
        speaks: bool,
        time: Time,
    ) -> Verdict {
        let last = &mut self.nodes[node].last_spoke_at;
        let silence = time - *last;
        ensure!(
            !is_connected || silence < DOWN_AFTER,
            NoSharedFate,
            "node {node} was silent for {silence:?}"
        );
        if speaks {
            *last = time;
        }
        Ok(())
    }

    pub fn connected(&mut self, node: usize, time: Time) {
        self.nodes[node].last_spoke_at = time;
    }

    /// Judges a step as the planner asks for it.
    pub fn check_step(
        &mut self,
        node: usize,
        step: &Step,
        machine: &Machine,
        time: Time,
    ) -> Verdict {
        self.check_volume_step(node, step, machine)?;
        if let Some(called) = step.plugin().and_then(|it| machine.host.plugin_process(&it.endpoint))
        {
            self.plugin_called(called, time);
        }
        if let Step::Fixture(id, action) = step {
            self.check_fixture_step(node, (id, action), machine, time)?;
        }
        let Step::Attempt(attempt, action) = step else { return Ok(()) };
        let facts = &mut self.nodes[node];
        match action {
            Action::MakeDirectory(_) => {
                facts.intended.insert(attempt.clone(), BTreeSet::new());
                facts.begun_at.insert(attempt.clone(), time);
                if facts.purpose == Purpose::Shutdown {
                    self.met_by_shutdown.insert(attempt.clone());
                }
            }
            Action::Launch(work) => self.check_launch(node, attempt, work, machine, time)?,
            Action::AskToStop(terms) => {
                // Less what a fast clock takes off it.
                let timeout = terms.map_or(Duration::ZERO, |terms| terms.timeout.mul_f64(0.9));
                facts.deadlines.entry(attempt.clone()).or_insert(time + timeout);
            }
            Action::KillCgroup | Action::Freeze | Action::KillEach => {
                let is_due = facts.deadlines.get(attempt).is_some_and(|deadline| *deadline <= time);
                let is_kept = machine.host.kept().any(|kept| kept == attempt);
                ensure!(
                    is_due || !is_kept,
                    OrderedRelease,
                    "{attempt:?} is killed before its kill timeout"
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub fn witness(
        &mut self,
        node: usize,
        happening: &Happening,
        machines: &[Machine],
        stored: &State,
        time: Time,
    ) -> Verdict {
        let host = &machines[node].host;
        match happening {
            Happening::Started(attempt, work) => {
                self.started(node, attempt, work, host, stored, time)?;
                self.check_one_copy(attempt, work, machines)?;
                fixtures::check_equipped(attempt, work, host)?;
                self.check_binds(node, attempt, work, machines, stored)?;
            }
            Happening::FailedToStart(attempt) | Happening::NotSaved(attempt) => {
                self.bereaved.insert(attempt.alloc);
            }
            Happening::Disturbed(attempt) => {
                self.check_plugin_stop(attempt, host, stored)?;
                self.disturbed(attempt, stored)?;
            }
            Happening::MainEnded(attempt, code) => self.ended(attempt, *code, time),
            Happening::Saved(attempt, ending) => self.saved(attempt, ending),
            Happening::Forgotten(attempt) => self.check_forgotten(attempt, stored)?,
            Happening::DirectoryRemoved(alloc) => {
                let held = host.cgroups().find(|attempt| attempt.alloc == *alloc);
                ensure!(
                    held.is_none(),
                    OrderedRelease,
                    "a directory went before the cgroup of {held:?}"
                );
                fixtures::check_released(*alloc, host)?;
                volumes::check_released(*alloc, host)?;
            }
            Happening::Released(id) => fixtures::check_unused(id, host)?,
            Happening::Lapsed(attempt) => {
                self.bereaved.insert(attempt.alloc);
                if let Some(life) = self.lives.get_mut(attempt) {
                    (life.was_disturbed, life.may_be_stopped) = (true, true);
                }
            }
            Happening::Hint(_) | Happening::ShutDown(_) => {}
        }
        Ok(())
    }
}
