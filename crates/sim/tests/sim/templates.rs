//! Both cores, on model hosts, while templates change and agents and leaders come and go.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use control::{Command, Config, Core, State};
use fastrand::Rng;
use model::protocol::FromNode;
use model::*;
use reconcile::{Event, Ledger, Nudge, Nudged, Reconciler, Rendition, Settings, Step, StepResult};
use reconcile::{TemplateEvent, TemplateOrder};
use sim::host::{Behaviour, Happening, Host};
use sim::workload;

use crate::props::settings;

const TICK: Duration = Duration::from_millis(250);
const MIN_HEALTHY_TIME: Duration = Duration::from_secs(2);
/// The indexes of the task's templates.
const RESTARTING: usize = 0;
const NUDGING: usize = 1;

/// The value of each template's variable.
type Values = [u64; 2];

struct Instance {
    started_at: Uptime,
    knows: Values,
    is_up: bool,
}

struct Machine {
    id: NodeId,
    core: Reconciler,
    ledger: Ledger,
    host: Host,
    inbox: VecDeque<Event>,
    /// What the files of each allocation that this agent follows hold.
    followed: BTreeMap<AllocId, Values>,
}

struct World {
    rng: Rng,
    now: Now,
    leader: Core,
    state: State,
    machines: Vec<Machine>,
    values: Values,
    files: BTreeMap<AllocId, Values>,
    /// What each was last launched with. Its files may be newer by the time that it starts.
    prepared: BTreeMap<AllocId, Values>,
    instances: BTreeMap<AllocId, Instance>,
    nudges_end: Nudged,
    restarts: usize,
}

fn job(count: u32, max_parallel: u32, nudge: ChangeMode) -> JobSpec {
    let template = |on_change| Template {
        text: TemplateText::Data(String::new()),
        destination: String::new(),
        on_change,
        splay: Duration::from_secs(1),
        is_env: false,
        once: false,
        mode: 0o644,
        uid: None,
        gid: None,
        left_delimiter: String::new(),
        right_delimiter: String::new(),
        wait: Quiet::default(),
        error_on_missing_key: false,
    };
    let templates = vec![template(ChangeMode::Restart), template(nudge)];
    let task = Task { templates, ..workload::task("main", Role::Main) };
    let mut spec = workload::job("db", JobKind::Service, count, vec![task]);
    let min_healthy_time = MIN_HEALTHY_TIME;
    spec.groups[0].update =
        Some(UpdatePolicy { max_parallel, min_healthy_time, ..Default::default() });
    spec
}

fn agent(id: NodeId, ledger: &Ledger, rng: &mut Rng, now: Now) -> (Reconciler, VecDeque<Event>) {
    let settings = Settings {
        info: Arc::new(workload::node(id)),
        first_session: SessionId::from_u128(rng.u64(..).into()),
        gc_max_allocs: 10,
        ..settings()
    };
    let first = [Event::Plugins([].into()), Event::Connected];
    (Reconciler::new(settings, ledger.clone(), now), first.into())
}

fn rendered(alloc: AllocId, values: Values, is_for_launch: bool) -> Event {
    let rendition = |value| Rendition { findings: value, surroundings: 0, output: value };
    let files = values.map(rendition).into_iter().enumerate().collect();
    Event::Template(alloc, "main".into(), TemplateEvent::Rendered { files, is_for_launch })
}

impl World {
    fn running(seed: u64, spec: JobSpec) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Now { wall: Timestamp(1), uptime: Uptime(0) });
        let machine = |number| {
            let (id, ledger) = (NodeId::from_u128(number), Ledger::default());
            let (core, inbox) = agent(id, &ledger, &mut rng, now);
            let obeys = |_: &_, _: &_, _: &mut _| Behaviour {
                obeys_within: Some(TICK),
                ..Default::default()
            };
            Machine {
                id,
                core,
                ledger,
                host: Host::new(true, obeys, 1),
                inbox,
                followed: [].into(),
            }
        };
        let mut world = Self {
            machines: (1..=2).map(machine).collect(),
            leader: Core::new(State::default(), Config::default(), seed, now),
            state: State::default(),
            rng,
            now,
            values: [0; 2],
            files: BTreeMap::new(),
            prepared: BTreeMap::new(),
            instances: BTreeMap::new(),
            nudges_end: Nudged::Done,
            restarts: 0,
        };
        world.pass(4);
        world.leader.command(Command::RegisterJob(Box::new(spec.into())), world.now).unwrap();
        world.pass(40);
        world
    }

    fn pass(&mut self, ticks: usize) {
        for _ in 0..ticks {
            self.now = Now { wall: self.now.wall + TICK, uptime: self.now.uptime + TICK };
            for index in 0..self.machines.len() {
                let mut machine = self.machines.remove(index);
                let sent = self.work(&mut machine);
                self.machines.insert(index, machine);
                sent.into_iter().for_each(|message| self.leader.receive(message, self.now));
            }
            self.leader.tick(self.now);
            let output = self.leader.take_output();
            self.state = output.state;
            for (node, message) in output.messages {
                let machine = self.machines.iter_mut().find(|it| it.id == node).unwrap();
                machine.inbox.push_back(Event::Message(message));
            }
        }
    }

    /// Runs an agent until it has nothing more to do just now.
    fn work(&mut self, machine: &mut Machine) -> Vec<FromNode> {
        machine.host.advance(self.now.uptime.since(Uptime(0)), self.now.wall);
        for (alloc, held) in machine.followed.iter_mut().filter(|(_, held)| **held != self.values) {
            *held = self.values;
            self.files.insert(*alloc, self.values);
            machine.inbox.push_back(rendered(*alloc, self.values, false));
        }
        let mut sent = Vec::new();
        loop {
            self.witness(machine);
            machine.inbox.drain(..).for_each(|event| machine.core.handle(event, self.now));
            let output = machine.core.plan(self.now);
            sent.extend(output.messages);
            output.templates.into_iter().for_each(|order| self.obey(machine, order));
            output.steps.into_iter().for_each(|step| self.perform(machine, step));
            if let Some(write) = output.write {
                write.into_iter().for_each(|change| machine.ledger.apply(change));
                machine.inbox.push_back(Event::Written(Ok(())));
            }
            if machine.inbox.is_empty() {
                return sent;
            }
        }
    }

    fn perform(&mut self, machine: &mut Machine, step: Step) {
        let result = if let Step::Fixture(FixtureId { alloc, .. }, _) = step {
            self.files.insert(alloc, self.values);
            self.prepared.insert(alloc, self.values);
            machine.inbox.push_back(rendered(alloc, self.values, true));
            StepResult::Done
        } else {
            machine.host.perform(&step)
        };
        machine.inbox.push_back(Event::Finished(step, result));
    }

    fn obey(&mut self, machine: &mut Machine, order: TemplateOrder) {
        match order {
            TemplateOrder::Tend { alloc, written, has_run: true, .. } => {
                let held = [RESTARTING, NUDGING].map(|file| written[&file].output);
                machine.followed.entry(alloc).or_insert(held);
            }
            TemplateOrder::Tend { .. } => {}
            TemplateOrder::Leave { alloc, .. } => drop(machine.followed.remove(&alloc)),
            TemplateOrder::Nudge(
                AttemptId { alloc, task, number },
                Nudge::Signal(_) | Nudge::Script(_),
            ) => {
                let (known, held) = (self.instances.get_mut(&alloc).unwrap(), self.files[&alloc]);
                assert_ne!(known.knows[NUDGING], held[NUDGING], "a change was told twice");
                known.knows[NUDGING] = held[NUDGING];
                let event =
                    TemplateEvent::Nudged { attempt: number, outcome: self.nudges_end.clone() };
                machine.inbox.push_back(Event::Template(alloc, task, event));
            }
        }
    }

    fn witness(&mut self, machine: &mut Machine) {
        for happening in machine.host.take_happenings() {
            match happening {
                Happening::Hint(alloc) => machine.inbox.push_back(Event::Changed(alloc)),
                Happening::Started(AttemptId { alloc, .. }, _) => {
                    let (started_at, knows) = (self.now.uptime, self.prepared[&alloc]);
                    let last =
                        self.instances.insert(alloc, Instance { started_at, knows, is_up: true });
                    self.restarts += usize::from(last.is_some());
                    assert!(
                        last.is_none_or(|it| it.knows[RESTARTING] != knows[RESTARTING]),
                        "a needless restart"
                    );
                }
                Happening::Disturbed(attempt) => {
                    self.instances.get_mut(&attempt.alloc).unwrap().is_up = false
                }
                _ => {}
            }
        }
    }

    fn unavailable(&self) -> usize {
        let is_new = |it: &Instance| self.now.uptime.since(it.started_at) < MIN_HEALTHY_TIME;
        self.instances.values().filter(|it| !it.is_up || is_new(it)).count()
    }

    fn restart_an_agent(&mut self) {
        let machine = &mut self.machines[self.rng.usize(..2)];
        (machine.core, machine.inbox) = agent(machine.id, &machine.ledger, &mut self.rng, self.now);
        machine.followed.clear();
    }

    fn change_the_leader(&mut self) {
        let state = State::load(self.state.pairs()).unwrap();
        assert!(state == self.state, "something is known only in memory");
        self.leader = Core::new(state, Config::default(), self.rng.u64(..), self.now);
        for machine in &mut self.machines {
            machine.inbox = [Event::Disconnected, Event::Connected].into();
        }
    }
}

#[test]
fn each_change_acts_once_and_restarts_stay_within_max_parallel() {
    let mut restarts = 0;
    for seed in 0..8 {
        let (count, max_parallel) = (3 + seed % 3, 1 + seed % 2);
        let mut world =
            World::running(seed.into(), job(count, max_parallel, ChangeMode::Signal(Signal::Hup)));
        let mut most_away = 0;
        for tick in 0..400 {
            match world.rng.usize(..40) {
                _ if tick > 200 => {}
                file @ (RESTARTING | NUDGING) => world.values[file] += 1,
                2 | 3 => world.restart_an_agent(),
                4 => world.change_the_leader(),
                _ => {}
            }
            world.pass(1);
            most_away = most_away.max(world.unavailable());
        }
        assert_eq!(most_away, max_parallel as usize, "seed {seed}");
        assert_eq!(
            (world.instances.len(), world.unavailable()),
            (count as usize, 0),
            "seed {seed}"
        );
        assert!(
            world.instances.values().all(|it| it.knows == world.values),
            "seed {seed} lost a change"
        );
        let is_at_rest = |it: &Arc<Allocation>| !it.holds_turn() && !it.awaits_turn();
        assert!(world.state.allocations(..).all(is_at_rest), "seed {seed}");
        restarts += world.restarts;
    }
    assert!(restarts >= 24, "only {restarts} restarts were seen");
}

#[test]
fn a_script_that_fails_is_told_of_and_fails_its_task_only_if_the_job_says_so() {
    for fail_on_error in [false, true] {
        let (command, args, timeout) = ("reload".to_owned(), Vec::new(), TICK);
        let script = ChangeMode::Script(ChangeScript { command, args, timeout, fail_on_error });
        let mut world = World::running(1, job(1, 1, script));
        (world.values[NUDGING], world.nudges_end) = (1, Nudged::Failed("Exit Code: 3".into()));
        world.pass(12);
        let status = &world.state.allocations(..).next().unwrap().status;
        assert_eq!(status.phase, if fail_on_error { Phase::Failed } else { Phase::Running });
        let events =
            Vec::from_iter(status.tasks["main"].events.iter().map(|it| it.kind.to_string()));
        assert!(
            events.contains(&r#"The change script "reload" failed: Exit Code: 3"#.into()),
            "{events:?}"
        );
    }
}
