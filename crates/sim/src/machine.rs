//! A node's machine: its host, its ledger on disk, and the agent if one is running.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use model::protocol::ToNode;
use model::{BootId, ClusterId, NodeId, NodeInfo, SessionId, TaskName};
use reconcile::{Ledger, Reconciler, Settings, Step, Work, Write};

use crate::clock::{Clock, Time, between, one_in};
use crate::host::{Behaviour, Host, Offspring};
use crate::workload;

pub(crate) struct Machine {
    pub info: Arc<NodeInfo>,
    pub host: Host,
    pub clock: Clock,
    pub boot: BootId,
    pub ledger: Ledger,
    /// What the ledger was when the agent last started.
    pub backup: Ledger,
    pub traced_cluster: Option<ClusterId>,
    /// A node with this trusts its ledger alone, so it is spared the faults that leave one behind.
    pub restart_offline_after: Option<Duration>,
    pub agent: Option<Agent>,
    /// Tells one run of the agent from the next.
    pub runs: u64,
    /// Its next agent is to shut it down.
    pub is_going_down: bool,
    pub partitioned_until: Time,
    /// Till then, what it sends goes to the leader that has been deposed.
    pub misled_until: Time,
    pub off_until: Time,
    pub registry_down_until: Time,
    pub networks_stuck_until: Time,
    /// Messages that it has been sent, and when, to be replayed.
    pub overheard: Vec<(ToNode, Time)>,
}

pub(crate) struct Agent {
    pub core: Reconciler,
    pub wake_at: Option<Time>,
    /// Steps that have yet to have their effect, by ticket.
    pub steps: BTreeMap<u64, Step>,
    pub write: Option<Write>,
    pub is_connected: bool,
    /// It has obeyed an assignment, so it can tell a false one.
    pub has_obeyed: bool,
    /// A server of another cluster has turned it away.
    pub was_refused: bool,
    pub purpose: Purpose,
    /// It has finished a shutdown, and runs on only to report.
    pub has_shut_down: bool,
}

/// What an agent is started for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Work,
    Cleanup,
    Shutdown,
}

impl Machine {
    pub fn new(number: usize, drifts: bool, rng: &mut Rng) -> Self {
        let info = workload::node(NodeId::from_u128(rng.u128(..)));
        Self {
            info: Arc::new(NodeInfo { datacenter: format!("dc{number}"), ..info }),
            host: Host::new(rng.bool(), unruly, rng.u64(..)),
            clock: Clock::new(drifts, rng),
            boot: BootId::from_u128(rng.u128(..)),
            ledger: Ledger::default(),
            backup: Ledger::default(),
            traced_cluster: None,
            restart_offline_after: one_in(rng, 8).then(|| between(rng, 1000, 10_000)),
            agent: None,
            runs: 0,
            is_going_down: false,
            partitioned_until: Time::ZERO,
            misled_until: Time::ZERO,
            off_until: Time::ZERO,
            registry_down_until: Time::ZERO,
            networks_stuck_until: Time::ZERO,
            overheard: Vec::new(),
        }
    }

    pub fn start_agent(&mut self, purpose: Purpose, time: Time, rng: &mut Rng) {
        let settings = Settings {
            info: self.info.clone(),
            boot: self.boot,
            first_session: SessionId::from_u128(rng.u128(..)),
            traced_cluster: self.traced_cluster,
            has_cgroup_kill: self.host.has_cgroup_kill,
            max_kill_timeout: Duration::from_secs(30),
            gc_max_allocs: rng.usize(..4),
            restart_offline_after: self.restart_offline_after,
        };
        let mut core = Reconciler::new(settings, self.ledger.clone(), self.clock.read(time));
        match purpose {
            Purpose::Work => {}
            Purpose::Cleanup => core.clean_up(),
            Purpose::Shutdown => core.shut_down(),
        }
        self.runs += 1;
        self.agent = Some(Agent {
            core,
            wake_at: Some(time),
            steps: BTreeMap::new(),
            write: None,
            is_connected: false,
            has_obeyed: false,
            was_refused: false,
            purpose,
            has_shut_down: false,
        });
    }

    pub fn save(&mut self, write: Write) {
        write.into_iter().for_each(|change| self.ledger.apply(change));
        self.traced_cluster = self.ledger.position.map(|it| it.cluster).or(self.traced_cluster);
    }

    /// Whether it has obeyed a server, and has a ledger or anything on its host to show for it.
    pub fn has_a_past(&self) -> bool {
        self.ledger.position.is_some()
            || self.host.cgroups().next().is_some()
            || self.host.fixtures.all().next().is_some()
            || !self.host.mounts.marks.is_empty()
    }

    pub fn wake_at(&self) -> Option<Time> {
        let agent = self.agent.as_ref().and_then(|agent| agent.wake_at);
        [agent, self.host.wake_at()].into_iter().flatten().min()
    }
}

fn is_finite(work: &Work, task: &TaskName) -> bool {
    work.task(task).is_some_and(|task| workload::is_finite(work.job.spec.kind, task.role))
}

/// Tasks while faults are on: they fail, ignore signals and leave things behind.
fn unruly(work: &Work, task: &TaskName, rng: &mut Rng) -> Behaviour {
    let lifetime = if one_in(rng, 3) { between(rng, 0, 5) } else { between(rng, 5, 15_000) };
    // Volumes get nowhere if their plugins seldom stay up.
    let is_plugin = work.task(task).is_some_and(|task| task.plugin.is_some());
    let exits = match is_finite(work, task) {
        true => Some((lifetime, if one_in(rng, 4) { rng.i32(1..100) } else { 0 })),
        false => one_in(rng, if is_plugin { 8 } else { 3 }).then(|| (lifetime, rng.i32(0..4))),
    };
    Behaviour {
        cannot_start: one_in(rng, 40),
        exits,
        obeys_within: (!one_in(rng, 3)).then(|| between(rng, 0, 1500)),
        offspring: [Offspring::None, Offspring::Daemon, Offspring::ForkBomb][rng.usize(..3)],
    }
}

/// Tasks once the faults have ended: they do their work, though they may still be hard to stop.
pub(crate) fn dutiful(work: &Work, task: &TaskName, rng: &mut Rng) -> Behaviour {
    let exits = is_finite(work, task).then(|| (between(rng, 0, 2000), 0));
    Behaviour { cannot_start: false, exits, ..unruly(work, task, rng) }
}
