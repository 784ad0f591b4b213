//! The run itself: one queue of what happens next, and the three acts.

mod agents;
mod archivist;
mod calls;
mod control_plane;
mod custodian;
mod fixtures;
mod inspections;
mod mischief;
mod network;
mod plugins;
mod quartermaster;
mod steward;
mod usurper;
mod winding_down;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use model::protocol::{FromNode, ToNode};
use model::{JobSpec, VolumeSpec};
use reconcile::{Inspection, Step, StepResult};

use self::archivist::{Archive, Chore};
use self::calls::Call;
use self::network::Route;
use self::plugins::Plugins;
use crate::backend::Backend;
use crate::checker::{Checker, Guarantee, Scene, Violation};
use crate::clock::{Clock, Time, between, one_in};
use crate::faults::{Fault, Mix};
use crate::machine::{Machine, dutiful};
use crate::scenario::{Faults, Scenario};
use crate::server::Server;
use crate::trace::Trace;

const FAULTS_LAST: Duration = Duration::from_secs(60);
/// No fault lasts longer.
const LONGEST_FAULT_MS: u64 = 30_000;
/// Many times what the slowest way to rest takes: a fault's end, a restart interval, a reschedule.
const PATIENCE: Duration = Duration::from_secs(600);
/// Far more than a sound run has, so that a loop which takes no time ends too.
const MAX_EVENTS: u64 = 300_000;

type Verdict = Result<(), Violation>;

/// What is large is boxed, since the queue moves these about.
enum Due {
    Mischief,
    Operator,
    Custodian,
    Quartermaster,
    Steward,
    Archivist(Chore),
    Provision,
    Fence {
        node: usize,
    },
    ListPlugins {
        node: usize,
    },
    Call {
        ticket: u64,
    },
    CallDeadline {
        ticket: u64,
    },
    StartAgent {
        node: usize,
    },
    StartServer,
    /// The node finds that the server which it talks to does not lead.
    Undeceive {
        node: usize,
    },
    Commit {
        run: u64,
    },
    ToServer {
        node: usize,
        message: Box<FromNode>,
        route: Route,
    },
    ToNode {
        node: usize,
        message: Box<ToNode>,
        sent_at: Time,
    },
    FreeDisk {
        node: usize,
    },
    /// For one run of one agent, and void if that has ended.
    Agent {
        node: usize,
        run: u64,
        due: AgentDue,
    },
}

enum AgentDue {
    Connect,
    Perform { ticket: u64 },
    Progress { ticket: u64 },
    Answer(Box<(Step, StepResult)>),
    Inspect(Box<Inspection>),
    Write,
    ReviewWindingDown,
    Reboot,
}

pub(crate) struct World {
    rng: Rng,
    time: Time,
    queue: BTreeMap<(Time, u64), Due>,
    /// Numbers events, so that those of one instant keep their order.
    tickets: u64,
    events: u64,
    faults: Mix,
    server: Server,
    machines: Vec<Machine>,
    jobs: Vec<JobSpec>,
    volumes: Vec<VolumeSpec>,
    backend: Backend,
    plugins: Plugins,
    archive: Archive,
    has_maintenance: bool,
    /// By ticket.
    calls: BTreeMap<u64, Call>,
    checker: Checker,
    trace: Trace,
}

impl World {
    pub fn new(seed: u64, faults: Faults, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::new(seed, faults, &mut rng);
        let Scenario { jobs, volumes, faults, nodes, has_maintenance, .. } = scenario;
        let drifts = faults.has(Fault::ClockDrift);
        let machines: Vec<_> =
            (0..nodes).map(|number| Machine::new(number, drifts, &mut rng)).collect();
        let mut world = Self {
            jobs,
            volumes,
            backend: Backend::default(),
            plugins: Plugins::default(),
            archive: Archive::default(),
            has_maintenance,
            calls: BTreeMap::new(),
            server: Server::new(Clock::new(drifts, &mut rng)),
            checker: Checker::new(&machines),
            trace: Trace::new(is_traced),
            queue: BTreeMap::new(),
            time: Time::ZERO,
            tickets: 0,
            events: 0,
            machines,
            faults,
            rng,
        };
        world.server.is_impatient = scenario.has_leases;
        if scenario.has_pools {
            world.install_drives();
        }
        if scenario.is_calm {
            world.machines.iter_mut().for_each(|machine| machine.host.script = dutiful);
        }
        if scenario.has_restore {
            world.plan_a_restore();
        }
        world
    }

    pub fn into_trace(self) -> Trace {
        self.trace
    }

    pub fn run(&mut self) -> Verdict {
        self.suffer_faults()?;
        self.recover()?;
        self.clear_away()
    }

    fn suffer_faults(&mut self) -> Verdict {
        self.trace.say(self.time, None, format_args!("{:?}", self.faults));
        if self.faults.has(Fault::ClockDrift) {
            self.announce(Fault::ClockDrift, None);
        }
        self.start_server();
        (0..self.machines.len()).for_each(|node| self.after_ms(0, 50, Due::StartAgent { node }));
        if self.backend.has_pools() {
            self.open_pools();
        }
        (0..self.jobs.len()).for_each(|chosen| self.run_job(chosen));
        if !self.volumes.is_empty() {
            self.after_ms(0, 500, Due::Provision);
            self.after_ms(0, 8000, Due::Custodian);
        }
        self.after_ms(0, 3000, Due::Mischief);
        self.after_ms(0, 8000, Due::Operator);
        if self.has_maintenance {
            self.after_ms(0, 10_000, Due::Steward);
        }
        self.run_until(FAULTS_LAST)
    }

    fn recover(&mut self) -> Verdict {
        self.trace.say(self.time, None, format_args!("== the faults end"));
        let hang_lasts = std::mem::take(&mut self.faults).has(Fault::PluginHung) && self.rng.bool();
        self.queue.retain(|_, due| match due {
            Due::Mischief | Due::Operator | Due::Custodian | Due::Quartermaster | Due::Steward => {
                false
            }
            Due::Archivist(chore) => matches!(chore, Chore::Restore | Chore::Settle),
            _ => true,
        });
        self.thaw_what_was_frozen_from_outside()?;
        let hung = self.rng.choice(self.vendors()).filter(|_| hang_lasts);
        hung.into_iter().for_each(|vendor| self.hang_everywhere(vendor));
        self.machines.iter_mut().for_each(|machine| machine.host.script = dutiful);
        self.run_until(self.time + Duration::from_millis(LONGEST_FAULT_MS))?;
        self.await_restore()?;
        self.set_storage_right();
        if self.has_maintenance {
            if hung.is_none() {
                self.finish_drains()?;
            }
            self.end_maintenance();
        }
        hung.map_or(Ok(()), |vendor| self.outlast_hang(vendor))?;
        if self.backend.has_pools() {
            self.outlast_shortage()?;
        }
        if self.has_maintenance {
            self.deploy_once_more()?;
        }
        self.come_to(Checker::check_converged)
    }

    fn clear_away(&mut self) -> Verdict {
        self.trace.say(self.time, None, format_args!("== every job is purged"));
        self.queue.retain(|_, due| !matches!(due, Due::Provision));
        let mut jobs = self.jobs.clone();
        self.rng.shuffle(&mut jobs);
        jobs.into_iter().for_each(|spec| self.purge(spec.key));
        self.come_to(Checker::check_forgotten_by_server)?;
        self.collect_on_nodes();
        self.come_to(Checker::check_nothing_left)
    }

    /// Runs on until `check` passes, which it must.
    fn come_to(&mut self, check: impl Fn(&Checker, &Scene) -> Verdict) -> Verdict {
        let deadline = self.time + PATIENCE;
        loop {
            self.run_until(self.time + Duration::from_secs(5))?;
            let (state, machines, backend) = (&self.server.durable, &self.machines, &self.backend);
            let verdict = check(&self.checker, &Scene { state, machines, backend });
            if verdict.is_ok() || self.time >= deadline {
                return verdict;
            }
        }
    }

    fn run_until(&mut self, end: Time) -> Verdict {
        loop {
            let queued = self.queue.first_key_value().map(|((time, _), _)| *time);
            let machines = self.machines.iter().filter_map(Machine::wake_at);
            let next = machines.chain(queued).chain(self.server.wake_at()).min();
            let Some(next) = next.filter(|next| *next <= end) else { break };
            self.events += 1;
            if self.events > MAX_EVENTS {
                return Err(Guarantee::Convergence.broken("the run never comes to rest"));
            }
            self.time = self.time.max(next);
            self.wake_those_due()?;
            if let Some(due) = self.queue.first_entry().filter(|due| due.key().0 <= self.time) {
                let due = due.remove();
                self.dispatch(due)?;
            }
        }
        self.time = end;
        self.wake_those_due()
    }

    fn wake_those_due(&mut self) -> Verdict {
        if self.server.wake_at().is_some_and(|time| time <= self.time) {
            self.tick_server();
        }
        for node in 0..self.machines.len() {
            let machine = &mut self.machines[node];
            machine.host.advance(self.time, machine.clock.read(self.time).wall);
            let agent = machine.agent.as_ref();
            let is_due = agent.and_then(|agent| agent.wake_at).is_some_and(|at| at <= self.time);
            self.witness(node)?;
            if is_due {
                self.plan(node)?;
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, due: Due) -> Verdict {
        match due {
            Due::Mischief => self.make_mischief()?,
            Due::Operator => self.operate(),
            Due::Custodian => self.operate_on_volumes(),
            Due::Quartermaster => self.operate_on_pools(),
            Due::Steward => self.maintain(),
            Due::Archivist(chore) => self.do_chore(chore)?,
            Due::Provision => self.provision(),
            Due::Fence { node } => self.fence(node),
            Due::ListPlugins { node } => self.list_plugins(node),
            Due::Call { ticket } => self.resume_call(ticket)?,
            Due::CallDeadline { ticket } => self.time_out(ticket)?,
            Due::StartAgent { node } => self.start_agent(node)?,
            Due::Undeceive { node } => self.disconnect(node),
            Due::StartServer => self.start_server(),
            Due::Commit { run } if run == self.server.runs => self.commit()?,
            Due::Commit { .. } => {}
            Due::ToServer { node, message, route } => self.deliver_to_server(node, *message, route),
            Due::ToNode { node, message, sent_at } => self.deliver_to_node(node, *message, sent_at),
            Due::FreeDisk { node } => self.machines[node].host.is_disk_full = false,
            Due::Agent { node, run, due } if run == self.machines[node].runs => match due {
                AgentDue::Connect => self.connect(node),
                AgentDue::Perform { ticket } => self.perform(node, ticket)?,
                AgentDue::Progress { ticket } => self.tell_of_progress(node, ticket),
                AgentDue::Answer(answer) => self.answer(node, *answer),
                AgentDue::Inspect(inspection) => self.inspect(node, *inspection),
                AgentDue::Write => self.write_ledger(node),
                AgentDue::ReviewWindingDown => self.review_winding_down(node),
                AgentDue::Reboot => self.reboot(node),
            },
            Due::Agent { .. } => {}
        }
        Ok(())
    }

    fn after(&mut self, span: Duration, due: Due) {
        self.tickets += 1;
        self.queue.insert((self.time + span, self.tickets), due);
    }

    fn after_ms(&mut self, least: u64, most: u64, due: Due) {
        let span = between(&mut self.rng, least, most);
        self.after(span, due);
    }

    fn for_agent(&self, node: usize, due: AgentDue) -> Due {
        Due::Agent { node, run: self.machines[node].runs, due }
    }

    /// Whether a fault that is on strikes this time.
    fn strikes(&mut self, fault: Fault, node: usize, chances: u32) -> bool {
        let strikes = self.faults.has(fault) && one_in(&mut self.rng, chances);
        if strikes {
            self.announce(fault, Some(node));
        }
        strikes
    }

    fn announce(&mut self, fault: Fault, node: Option<usize>) {
        self.trace.tally.note_strike(fault);
        self.trace.say(self.time, node, format_args!("!! {fault:?}"));
    }
}
