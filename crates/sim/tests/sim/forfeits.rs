//! What a node that comes back does first, when its old work has moved on.

use std::sync::Arc;
use std::time::Duration;

use model::protocol::*;
use model::*;
use reconcile::{CgroupSeen, KeeperSeen, Note, Seen, StepResult, Tag, VolumeSeen};
use reconcile::{Endpoint, Event, Found, Ledger, Level, Reconciler, Settings, Step, StepKind};
use sim::workload;

use crate::props::{assigned, assignment, first_version, settings};

const NOW: Now = Now { wall: Timestamp(0), uptime: Uptime(0) };

fn web() -> Arc<Job> {
    let tasks = vec![workload::task("main", Role::Main)];
    first_version(workload::job("web", JobKind::Service, 2, tasks))
}

fn data() -> VolumeKey {
    VolumeKey { namespace: NamespaceName::default(), id: "data".into() }
}

fn disk() -> VolumeHandle {
    VolumeHandle { plugin: "disks".into(), id: "disk".into() }
}

fn claim_of(alloc: AllocId) -> ClaimId {
    ClaimId { alloc, label: "v".into() }
}

/// Its steps wait until the test finishes them.
struct Node {
    core: Reconciler,
    session: SessionId,
    steps: Vec<Step>,
    /// As the last report that listed the strays had them.
    stray_volumes: StrayVolumes,
}

impl Node {
    fn without_ledger() -> Self {
        let settings =
            Settings { max_kill_timeout: Duration::ZERO, gc_max_allocs: 10, ..settings() };
        let core = Reconciler::new(settings, Ledger::default(), NOW);
        Self {
            core,
            session: SessionId::MIN,
            steps: Vec::new(),
            stray_volumes: StrayVolumes::new(),
        }
    }

    /// No process of theirs is left, but their volume is still mounted.
    fn with_marks(marks: &[(AllocId, Level)]) -> Self {
        let mut node = Self::without_ledger();
        let plugin = Endpoint { plugin: "disks".into(), role: PluginRole::Node, task: None };
        node.handle(Event::Plugins([plugin].into()));
        node.finish(StepKind::Probe, StepResult::Probed(Arc::default()));
        let volumes = [disk()].into();
        node.finish(StepKind::Inventory, StepResult::Found(Found { volumes, ..Found::default() }));
        let tag = Tag { volume: data(), sharing: Sharing::Exclusive };
        let claims = marks.iter().map(|&(alloc, level)| (claim_of(alloc), (level, tag.clone())));
        let seen = VolumeSeen { stage: Level::Up, claims: claims.collect() };
        node.finish(StepKind::LookAtVolume, StepResult::VolumeSeen(seen));
        node.handle(Event::Connected);
        node
    }

    /// Each allocation is an instance of one job.
    fn assign(&mut self, allocs: &[(AllocId, Option<Stop>)]) {
        let job = web();
        let allocs =
            allocs.iter().zip(0..).map(|(&(id, stop), index)| assigned(id, &job, index, stop));
        let message = ServerMessage::Assignment(assignment(0, job.clone(), allocs.collect()));
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    fn assign_with_a_claim(&mut self, alloc: AllocId, permit: Permit) {
        let claims = vec![ClaimOrder {
            id: claim_of(alloc),
            volume: data(),
            handle: disk(),
            sharing: Sharing::Exclusive,
            permit,
            lease: None,
        }];
        let order = assignment(0, web(), vec![assigned(alloc, &web(), 0, None)]);
        let message = ServerMessage::Assignment(Assignment { claims, ..order });
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    fn handle(&mut self, event: Event) {
        self.core.handle(event, NOW);
        let output = self.core.plan(NOW);
        self.session = output.messages.last().map_or(self.session, |message| message.session);
        self.steps.extend(output.steps);
        if output.write.is_some() {
            self.handle(Event::Written(Ok(())));
        }
        for FromNode { session, message, .. } in output.messages {
            let NodeMessage::Report(report) = message else { continue };
            if report.strays.is_some() {
                self.stray_volumes = report.stray_volumes;
            }
            let message = ServerMessage::Confirmed { report: report.number };
            self.handle(Event::Message(ToNode { session, message }));
        }
    }

    fn finish(&mut self, kind: StepKind, result: StepResult) {
        let step = self.steps.remove(self.steps.iter().position(|it| it.kind() == kind).unwrap());
        self.handle(Event::Finished(step, result));
    }

    fn is_starting(&self, alloc: AllocId) -> bool {
        !self.core.record(alloc).unwrap().open.is_empty()
    }
}

#[test]
fn new_work_waits_for_a_forfeited_mount_whichever_is_planned_first() {
    let (first, second) = (AllocId::from_u128(1), AllocId::from_u128(2));
    for (old, new) in [(first, second), (second, first)] {
        let mut node = Node::with_marks(&[(old, Level::Up)]);
        let fenced = Stop { reason: StopReason::Fenced, skip_shutdown_delay: true };
        node.assign(&[(old, Some(fenced)), (new, None)]);
        for step in [StepKind::Unpublish, StepKind::Unstage] {
            assert!(!node.is_starting(new), "before {step:?}");
            node.finish(step, StepResult::Done);
        }
        assert!(node.is_starting(new));
    }
}

/// Neither the server nor a ledger knows the old allocation, so only its keeper's record names it.
#[test]
fn new_work_waits_for_what_a_dead_keeper_left_of_its_instance_and_of_no_other() {
    let [old, successor, neighbour] = [1, 2, 3].map(AllocId::from_u128);
    let mut node = Node::without_ledger();
    node.handle(Event::Connected);
    let attempts = [AttemptId { alloc: old, task: "main".into(), number: 1 }].into();
    node.finish(StepKind::Inventory, StepResult::Found(Found { attempts, ..Found::default() }));
    let Assigned { slot, grant, .. } = assigned(old, &web(), 0, None);
    let note = Some(Arc::new(Note { slot, grant, plugin: None, mounts_at: None }));
    let dead = Seen { keeper: KeeperSeen::Died, note, ..Seen::NOTHING };
    let dying = Seen { cgroup: CgroupSeen::Populated, ..dead.clone() };
    node.finish(StepKind::Observe, StepResult::Seen(dying));

    node.assign(&[(successor, None), (neighbour, None)]);
    assert!(node.is_starting(neighbour) && !node.is_starting(successor));
    node.finish(StepKind::KillCgroup, StepResult::Done);
    node.finish(StepKind::Observe, StepResult::Seen(dead));
    assert!(node.is_starting(successor));
}

/// The server would take the node's silence for a release, and detach a volume that is still staged.
#[test]
fn a_new_claim_does_not_hide_what_a_forgotten_one_has_left() {
    let mut node = Node::without_ledger();
    let plugin = Endpoint { plugin: "disks".into(), role: PluginRole::Node, task: None };
    node.handle(Event::Plugins([plugin].into()));
    node.finish(StepKind::Probe, StepResult::Probed(Arc::default()));
    node.handle(Event::Connected);
    node.assign_with_a_claim(AllocId::MAX, Permit::Withheld(None));

    let found = Found { volumes: [disk()].into(), ..Found::default() };
    let staged = VolumeSeen { stage: Level::Falling, claims: [].into() };
    for (step, result) in [
        (StepKind::Inventory, StepResult::Found(found)),
        (StepKind::LookAtVolume, StepResult::VolumeSeen(staged)),
    ] {
        node.finish(step, result);
        assert_eq!(node.stray_volumes, [(AllocId::MIN, [disk()].into())].into(), "{step:?}");
    }
    node.finish(StepKind::Unstage, StepResult::Done);
    assert!(node.stray_volumes.is_empty());
}

/// A restored server repeats no grant beside a stray, so each would wait for the other.
#[test]
fn a_publish_that_is_suspended_does_not_keep_a_forgotten_claim_from_its_release() {
    let [old, new] = [1, 2].map(AllocId::from_u128);
    let mut node = Node::with_marks(&[(old, Level::Falling), (new, Level::Rising)]);
    node.assign_with_a_claim(new, Permit::Suspended("waiting for a stray".into()));
    for step in [StepKind::Unpublish, StepKind::Unpublish, StepKind::Unstage] {
        assert_eq!(node.stray_volumes, [(old, [disk()].into())].into(), "before {step:?}");
        node.finish(step, StepResult::Done);
    }
    assert_eq!(node.stray_volumes, StrayVolumes::new());
}
