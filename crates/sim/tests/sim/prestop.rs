//! When a prestop task runs, and what waits for it, on the model host.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use model::protocol::{ServerMessage, ToNode};
use model::*;
use reconcile::{Action, Event, Ledger, Reconciler, Settings, Step, Work};
use sim::host::{Behaviour, Host, Time};
use sim::workload;

use crate::props::{assigned, assignment, first_version, settings};

const ALLOC: AllocId = AllocId::from_u128(1);
const TICK: Duration = Duration::from_millis(100);
const STOP: Stop = Stop { reason: StopReason::JobStopped, skip_shutdown_delay: false };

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

fn prestop(name: &str) -> Task {
    workload::task(name, Role::Prestop { timeout: Duration::from_secs(5) })
}

fn main_task(name: &str, delay: u64) -> Task {
    Task { shutdown_delay: Duration::from_secs(delay), ..workload::task(name, Role::Main) }
}

struct Node {
    core: Reconciler,
    host: Host,
    ledger: Ledger,
    job: Arc<Job>,
    stop: Option<Stop>,
    time: Time,
    session: SessionId,
    assignments: u64,
    /// Each launch and each kill signal, with its second.
    story: Vec<String>,
    told: BTreeSet<String>,
}

fn core(ledger: Ledger, now: Now) -> Reconciler {
    let first_session = SessionId::from_u128(now.uptime.0 as u128);
    Reconciler::new(Settings { first_session, ..settings() }, ledger, now)
}

impl Node {
    fn running(tasks: Vec<Task>) -> Self {
        let spec = workload::job("web", JobKind::Service, 1, tasks);
        let mut node = Self {
            core: core(Ledger::default(), Now { wall: Timestamp(0), uptime: Uptime(0) }),
            host: Host::new(true, behaviour, 1),
            ledger: Ledger::default(),
            job: first_version(spec),
            stop: None,
            time: Time::ZERO,
            session: SessionId::MIN,
            assignments: 0,
            story: Vec::new(),
            told: BTreeSet::new(),
        };
        node.restart_agent();
        (0..3).for_each(|_| node.tick(false));
        node.story.clear();
        node
    }

    fn now(&self) -> Now {
        Now { wall: Timestamp(0) + self.time, uptime: Uptime(0) + self.time }
    }

    fn restart_agent(&mut self) {
        (self.core, self.assignments) = (core(self.ledger.clone(), self.now()), 0);
        self.handle(Event::Plugins([].into()));
        self.handle(Event::Connected);
        self.assign(self.stop);
    }

    fn assign(&mut self, stop: Option<Stop>) {
        let allocs = vec![assigned(ALLOC, &self.job, 0, stop)];
        let message =
            ServerMessage::Assignment(assignment(self.assignments, self.job.clone(), allocs));
        (self.stop, self.assignments) = (stop, self.assignments + 1);
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    fn handle(&mut self, event: Event) {
        self.core.handle(event, self.now());
        let output = self.core.plan(self.now());
        self.session = output.messages.last().map_or(self.session, |message| message.session);
        for step in output.steps {
            self.note(&step);
            let result = self.host.perform(&step);
            self.handle(Event::Finished(step, result));
        }
        if let Some(write) = output.write {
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

    fn pass(&mut self, seconds: u32, is_restarted: bool) {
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

    fn assert_ends(&self, phase: Phase, story: &[&str]) {
        assert_eq!(self.story, story);
        assert_eq!(self.core.record(ALLOC).unwrap().status.phase, phase);
    }
}

/// Stops a group, both with one agent and with a new one at each tick.
#[track_caller]
fn assert_stop(tasks: &[Task], stop: Stop, story: &[&str]) {
    for is_restarted in [false, true] {
        let mut node = Node::running(tasks.to_vec());
        node.assign(Some(stop));
        node.pass(12, is_restarted);
        node.assert_ends(Phase::Complete, story);
    }
}

#[test]
fn it_runs_once_after_the_longest_delay_and_before_any_signal() {
    let tasks = [
        main_task("db", 0),
        main_task("web", 3),
        prestop("flush"),
        workload::task("proxy", Role::Prestart { sidecar: true }),
        workload::task("tidy", Role::Poststop),
    ];
    let story = ["3s run flush", "5s stop db", "5s stop web", "5s stop proxy", "5s run tidy"];
    assert_stop(&tasks, STOP, &story);
}

#[test]
fn a_leader_waits_for_it_too_and_skipping_the_delay_does_not_skip_it() {
    let tasks =
        [main_task("web", 0), Task { leader: true, ..main_task("db", 9) }, prestop("flush")];
    let hurried = Stop { skip_shutdown_delay: true, ..STOP };
    assert_stop(&tasks, hurried, &["0s run flush", "2s stop db", "2s stop web"]);
}

#[test]
fn its_failure_is_not_retried_and_fails_nothing() {
    assert_stop(&[main_task("db", 0), prestop("fail")], STOP, &["0s run fail", "1s stop db"]);
}

#[test]
fn one_that_hangs_holds_the_others_only_for_its_timeout() {
    let story = ["0s run hang", "5s stop db", "5s stop hang"];
    assert_stop(&[main_task("db", 0), prestop("hang")], STOP, &story);
}

#[test]
fn it_does_not_run_for_work_that_was_taken_from_the_node() {
    let fenced = Stop { reason: StopReason::Fenced, skip_shutdown_delay: true };
    assert_stop(&[main_task("db", 0), prestop("flush")], fenced, &["0s stop db"]);
}

#[test]
fn it_runs_for_a_siblings_failure_but_not_for_a_restart_or_with_no_main_task_left() {
    let mut crash = main_task("crash", 0);
    (crash.restart.attempts, crash.restart.delay) = (1, Duration::ZERO);
    let mut node = Node::running(vec![main_task("db", 0), crash.clone(), prestop("flush")]);
    node.pass(9, false);
    node.assert_ends(Phase::Failed, &["1s run crash", "2s run flush", "4s stop db"]);

    let mut node = Node::running(vec![crash, prestop("flush")]);
    node.pass(9, false);
    node.assert_ends(Phase::Failed, &["1s run crash"]);
}

#[test]
fn a_cleanup_cuts_it_short() {
    let mut node = Node::running(vec![main_task("db", 0), prestop("flush")]);
    node.assign(Some(STOP));
    node.core.clean_up();
    node.pass(1, false);
    node.assert_ends(Phase::Complete, &["0s run flush", "0s stop db", "0s stop flush"]);
}
