//! A node's core with one allocation on the model host, which notes each launch and kill signal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use model::protocol::{NodeMessage, ServerMessage, ToNode};
use model::*;
use reconcile::{Action, Event, Ledger, Reconciler, Record, Settings, Step, Work};
use sim::host::{Behaviour, Host, Time};
use sim::workload;

use crate::props::{assigned, assignment, first_version, settings};

pub const ALLOC: AllocId = AllocId::from_u128(1);
const TICK: Duration = Duration::from_millis(100);
pub const STOP: Stop = Stop { reason: StopReason::JobStopped, skip_shutdown_delay: false };

/// A task's name says what it does.
fn behaviour(_: &Work, task: &TaskName, _: &mut fastrand::Rng) -> Behaviour {
    let exits = match task.as_str() {
        "flush" | "tidy" => Some((Duration::from_secs(2), 0)),
        "fail" | "crash" => Some((Duration::from_secs(1), 1)),
        _ => None,
    };
    let obeys_within = (task.as_str() != "hang").then_some(Duration::ZERO);
    Behaviour { exits, obeys_within, ..Behaviour::default() }
}

pub fn prestop(name: &str) -> Task {
    workload::task(name, Role::Prestop { timeout: Duration::from_secs(5) })
}

pub fn main_task(name: &str, delay: u64) -> Task {
    Task { shutdown_delay: Duration::from_secs(delay), ..workload::task(name, Role::Main) }
}

pub struct Node {
    pub core: Reconciler,
    host: Host,
    ledger: Ledger,
    job: Arc<Job>,
    stop: Option<Stop>,
    time: Time,
    booted_at: Time,
    session: SessionId,
    assignments: u64,
    /// The number of the report that awaits its confirmation.
    report: Option<u64>,
    pub reported_phase: Option<Phase>,
    pub is_disk_full: bool,
    /// Each launch and each kill signal, with its second.
    pub story: Vec<String>,
    told: BTreeSet<String>,
}

fn core(ledger: Ledger, now: Now) -> Reconciler {
    let first_session = SessionId::from_u128(now.wall.0 as u128);
    let boot = BootId::from_u128(now.wall.0 as u128 - now.uptime.0 as u128);
    Reconciler::new(Settings { first_session, boot, ..settings() }, ledger, now)
}

impl Node {
    pub fn running(tasks: Vec<Task>) -> Self {
        Self::running_as(JobKind::Service, tasks)
    }

    pub fn running_as(kind: JobKind, tasks: Vec<Task>) -> Self {
        let spec = workload::job("web", kind, 1, tasks);
        let mut node = Self {
            core: core(Ledger::default(), Now { wall: Timestamp(0), uptime: Uptime(0) }),
            host: Host::new(true, behaviour, 1),
            ledger: Ledger::default(),
            job: first_version(spec),
            stop: None,
            time: Time::ZERO,
            booted_at: Time::ZERO,
            session: SessionId::MIN,
            assignments: 0,
            report: None,
            reported_phase: None,
            is_disk_full: false,
            story: Vec::new(),
            told: BTreeSet::new(),
        };
        node.restart_agent();
        (0..3).for_each(|_| node.tick(false));
        node.story.clear();
        node
    }

    pub fn now(&self) -> Now {
        Now { wall: Timestamp(0) + self.time, uptime: Uptime(0) + (self.time - self.booted_at) }
    }

    pub fn reboot(&mut self) {
        self.host.cut_power();
        self.booted_at = self.time;
        self.restart_agent();
    }

    pub fn lose_ledger(&mut self) {
        self.ledger = Ledger::default();
    }

    /// What the next agent will read.
    pub fn saved_record(&mut self) -> &mut Record {
        self.ledger.allocs.get_mut(&ALLOC).unwrap()
    }

    /// Leaves the token of a launch that never came to a keeper.
    pub fn settle(&mut self, task: &str) {
        let attempt = AttemptId { alloc: ALLOC, task: task.into(), number: 1 };
        self.host.perform(&Step::Attempt(attempt, Action::Settle));
    }

    pub fn restart_agent(&mut self) {
        self.restart_agent_to(|_| ());
    }

    /// The new core is told `first` before it hears of anything else.
    pub fn restart_agent_to(&mut self, first: fn(&mut Reconciler)) {
        self.restart_agent_alone(first);
        self.handle(Event::Connected);
        self.assign(self.stop);
    }

    /// The same, with no server in reach.
    pub fn restart_agent_alone(&mut self, first: fn(&mut Reconciler)) {
        (self.core, self.assignments) = (core(self.ledger.clone(), self.now()), 0);
        first(&mut self.core);
        self.handle(Event::Plugins([].into()));
    }

    pub fn assign(&mut self, stop: Option<Stop>) {
        let allocs = vec![assigned(ALLOC, &self.job, 0, stop)];
        let message =
            ServerMessage::Assignment(assignment(self.assignments, self.job.clone(), allocs));
        (self.stop, self.assignments) = (stop, self.assignments + 1);
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    pub fn confirm_reports(&mut self) {
        while let Some(report) = self.report.take() {
            let message = ServerMessage::Confirmed { report };
            self.handle(Event::Message(ToNode { session: self.session, message }));
        }
    }

    fn handle(&mut self, event: Event) {
        self.core.handle(event, self.now());
        let output = self.core.plan(self.now());
        self.session = output.messages.last().map_or(self.session, |message| message.session);
        for sent in &output.messages {
            if let NodeMessage::Report(report) = &sent.message {
                self.report = Some(report.number);
                let phase = report.statuses.get(&ALLOC).map(|status| status.phase);
                self.reported_phase = phase.or(self.reported_phase);
            }
        }
        for step in output.steps {
            self.note(&step);
            let result = self.host.perform(&step);
            self.handle(Event::Finished(step, result));
        }
        if let Some(write) = output.write {
            if self.is_disk_full {
                return self.handle(Event::Written(Err("the disk is full".to_owned())));
            }
            write.into_iter().for_each(|change| self.ledger.apply(change));
            self.handle(Event::Written(Ok(())));
        }
    }

    /// A new agent may ask again for a stop that is under way.
    fn note(&mut self, step: &Step) {
        let (verb, attempt) = match step {
            Step::Attempt(attempt, Action::Launch(_)) => ("run", attempt),
            Step::Attempt(attempt, Action::AskToStop(_)) => ("stop", attempt),
            _ => return,
        };
        if self.told.insert(format!("{verb} {attempt}")) || verb == "run" {
            self.story.push(format!("{}s {verb} {}", self.time.as_secs(), attempt.task));
        }
    }

    /// Time that passes with no agent.
    pub fn idle(&mut self, seconds: u64) {
        self.time += Duration::from_secs(seconds);
        self.host.advance(self.time, self.now().wall);
    }

    pub fn pass(&mut self, seconds: u32, is_restarted: bool) {
        (0..seconds * 1000 / TICK.subsec_millis()).for_each(|_| self.tick(is_restarted));
    }

    fn tick(&mut self, is_restarted: bool) {
        self.time += TICK;
        self.host.advance(self.time, self.now().wall);
        if is_restarted {
            self.restart_agent();
        }
        self.handle(Event::Changed(ALLOC));
    }

    pub fn assert_ends(&self, phase: Phase, story: &[&str]) {
        assert_eq!(self.story, story);
        assert_eq!(self.core.record(ALLOC).unwrap().status.phase, phase);
    }
}
