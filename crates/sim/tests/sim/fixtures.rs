//! What a node says and when, about images and networks. The seeds judge only what it does.

use std::time::Duration;

use model::protocol::{ServerMessage, ToNode};
use model::*;
use reconcile::StepKind::{self, *};
use reconcile::{Event, Ledger, Reconciler, Step, StepResult};
use sim::host::{Behaviour, Host};
use sim::workload;

use crate::props::{assigned, assignment, first_version, settings};

const ALLOC: AllocId = AllocId::from_u128(1);
const FIXTURE_STEPS: [StepKind; 5] = [Prepare, PullImage, MakeNetwork, UnpinImage, RemoveNetwork];

/// A node with one container. Its host does all steps at once, but those of fixtures.
struct Node {
    core: Reconciler,
    host: Host,
    now: Now,
    session: SessionId,
    assignments: u64,
    held: Vec<Step>,
    abandoned: Vec<FixtureId>,
    has_files: bool,
}

impl Node {
    fn start() -> Self {
        Self::start_with(false)
    }

    fn start_with(has_files: bool) -> Self {
        let now = Now { wall: Timestamp(0), uptime: Uptime(0) };
        let mut node = Self {
            core: Reconciler::new(settings(), Ledger::default(), now),
            host: Host::new(true, |_, _, _| Behaviour::default(), 1),
            now,
            session: SessionId::MIN,
            assignments: 0,
            held: Vec::new(),
            abandoned: Vec::new(),
            has_files,
        };
        node.handle(Event::Plugins([].into()));
        node.handle(Event::Connected);
        node.assign(None);
        node
    }

    fn assign(&mut self, stop: Option<Stop>) {
        let mut task = workload::task("main", Role::Main);
        task.driver = Driver::Docker(Box::default());
        task.artifacts.extend(self.has_files.then(Artifact::default));
        task.payload_file = self.has_files.then(|| "payload".to_owned());
        let mut spec = workload::job("web", JobKind::Service, 1, vec![task]);
        if self.has_files {
            spec.groups[0].disk_carry = DiskCarry::AnyNode;
        }
        let job = first_version(spec);
        let allocs = vec![assigned(ALLOC, &job, 0, stop)];
        let message = ServerMessage::Assignment(assignment(self.assignments, job, allocs));
        self.assignments += 1;
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    fn stop(&mut self) {
        self.assign(Some(Stop { reason: StopReason::JobStopped, skip_shutdown_delay: false }));
    }

    fn handle(&mut self, event: Event) {
        self.core.handle(event, self.now);
        self.pass(0);
    }

    fn pass(&mut self, milliseconds: u64) {
        let span = Duration::from_millis(milliseconds);
        self.now = Now { wall: self.now.wall + span, uptime: self.now.uptime + span };
        let output = self.core.plan(self.now);
        self.session = output.messages.last().map_or(self.session, |message| message.session);
        self.abandoned.extend(output.abandoned);
        let (held, others): (Vec<_>, Vec<_>) =
            output.steps.into_iter().partition(|step| FIXTURE_STEPS.contains(&step.kind()));
        self.held.extend(held);
        for step in others {
            let result = self.host.perform(&step);
            self.handle(Event::Finished(step, result));
        }
        if output.write.is_some() {
            self.handle(Event::Written(Ok(())));
        }
    }

    fn finish(&mut self, kind: StepKind, result: StepResult) {
        let step = self.held.remove(self.held.iter().position(|it| it.kind() == kind).unwrap());
        self.handle(Event::Finished(step, result));
    }

    fn under_way(&self) -> Vec<StepKind> {
        self.held.iter().map(Step::kind).collect()
    }

    fn status(&self) -> &AllocStatus {
        &self.core.record(ALLOC).unwrap().status
    }

    /// Since the task was set up.
    fn events(&self) -> Vec<String> {
        let events = self.status().tasks["main"].events.iter().map(|event| &event.kind);
        let events = events.filter(|it| !matches!(it, EventKind::Received | EventKind::Setup));
        events.map(|event| format!("{}: {event}", event.title())).collect()
    }
}

fn image() -> FixtureId {
    FixtureId { alloc: ALLOC, fixture: Fixture::Image("main".into()) }
}

fn failed(why: &str) -> StepResult {
    StepResult::Failed(why.to_owned())
}

#[test]
fn a_stop_waits_for_no_pull_and_the_pin_goes_once_that_has_answered() {
    let mut node = Node::start();
    assert_eq!(node.under_way(), [PullImage, MakeNetwork]);
    node.finish(MakeNetwork, StepResult::Done);
    (1..=20).for_each(|layer| node.handle(Event::Progress(image(), format!("layer {layer}"))));
    assert_eq!(node.events(), ["Driver: layer 1", "Driver: layer 20"]);

    node.stop();
    assert_eq!(node.abandoned, [image()]);
    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!((node.status().phase, node.under_way()), (Phase::Complete, vec![PullImage]));

    let ended = node.status().clone();
    node.handle(Event::Progress(image(), "late".to_owned()));
    node.finish(PullImage, failed("abandoned"));
    assert_eq!((node.status(), node.under_way()), (&ended, vec![UnpinImage]));
}

#[test]
fn a_shutdown_removes_the_network_and_keeps_the_image() {
    let mut node = Node::start();
    node.finish(MakeNetwork, StepResult::Done);
    node.core.shut_down();
    node.pass(0);
    node.finish(PullImage, StepResult::Done);
    assert_eq!((node.under_way(), node.core.is_shut_down()), (vec![RemoveNetwork], false));

    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!((node.status().phase, node.under_way()), (Phase::Pending, vec![]));
    assert!(node.core.is_shut_down() && node.core.holds_fixture(&image()));
}

#[test]
fn a_failure_that_may_pass_is_retried_until_the_restart_policy_gives_up() {
    let mut node = Node::start();
    for _ in 0..3 {
        assert!(!node.status().tasks["main"].failed);
        node.finish(MakeNetwork, StepResult::Done);
        node.finish(PullImage, failed("no route"));
        assert!(node.events().contains(&"Driver Failure: no route".to_owned()));
        assert!(!node.under_way().contains(&PullImage));
        node.pass(2000);
    }
    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!((node.status().phase, node.status().tasks["main"].restarts), (Phase::Failed, 2));
}

#[test]
fn one_that_will_not_fails_the_task_at_once() {
    let mut node = Node::start();
    node.finish(MakeNetwork, StepResult::Unfit("no such plugin".to_owned()));
    let events = ["Setup Failure: no such plugin", "Not Restarting: Error was unrecoverable"];
    assert_eq!((node.events(), &node.abandoned), (events.map(String::from).into(), &vec![image()]));
    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!(node.status().phase, Phase::Failed);
}

#[test]
fn a_network_that_will_not_go_is_retried_ever_more_slowly_and_holds_up_the_end() {
    let mut node = Node::start();
    node.stop();
    assert_eq!(node.under_way(), [PullImage, MakeNetwork]);
    node.finish(MakeNetwork, StepResult::Done);
    for pause in [100, 200, 400] {
        node.finish(RemoveNetwork, failed("iptables is locked"));
        node.pass(pause - 1);
        assert_eq!(node.under_way(), [PullImage]);
        node.pass(1);
        assert!(node.core.standing(ALLOC).unwrap().to_string().contains("iptables is locked"));
        assert!(!node.status().phase.has_ended());
    }
    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!(node.status().phase, Phase::Complete);
}

#[test]
fn files_are_prepared_in_order_between_the_network_and_the_image() {
    let mut node = Node::start_with(true);
    assert_eq!(node.under_way(), [MakeNetwork]);
    node.finish(MakeNetwork, StepResult::Done);
    for what in ["ephemeral disk", "artifacts", "payload"] {
        assert_eq!(node.under_way(), [Prepare]);
        assert!(node.core.waits(ALLOC)[0].1.to_string().contains(what));
        node.finish(Prepare, StepResult::Done);
    }
    assert_eq!(node.under_way(), [PullImage]);
}

#[test]
fn an_abandoned_preparation_holds_up_the_end_and_its_disk_outlasts_a_collection() {
    let mut node = Node::start_with(true);
    node.finish(MakeNetwork, StepResult::Done);
    node.stop();
    node.finish(RemoveNetwork, StepResult::Done);
    assert_eq!((node.abandoned.len(), node.status().phase), (1, Phase::Pending));
    node.finish(Prepare, failed("abandoned"));
    assert_eq!((node.status().phase, node.under_way()), (Phase::Complete, vec![]));
    assert_eq!(node.core.collect(None), Ok(vec![]));
}
