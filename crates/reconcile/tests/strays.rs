//! What a node tells a server that has lost its state, and what an operator can then order.
#![allow(clippy::unwrap_used, reason = "clippy does not count a test's helpers as tests")]

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use model::protocol::*;
use model::*;
use reconcile::{Action, CgroupSeen, KeeperSeen, Position, Record, Running, Seen};
use reconcile::{Event, Found, Ledger, Level, Reconciler, Settings, Step, StepResult};
use reconcile::{StepKind, Tag, Tally, VolumeAction, VolumeSeen};

const NOW: Now = Now { wall: Timestamp(0), uptime: Uptime(0) };

fn settings() -> Settings {
    let capacity = Capacity {
        cpu_mhz: 1,
        cores: CoreSet::default(),
        core_mhz: 1,
        memory_mb: 1,
        disk_mb: 1,
        address: Ipv4Addr::LOCALHOST.into(),
        interface: "lo".into(),
        dynamic_ports: 1..=1,
    };
    let info = NodeInfo {
        id: NodeId::MAX,
        name: "node".into(),
        datacenter: "dc1".into(),
        class: String::new(),
        pool: PoolName::default(),
        http_address: String::new(),
        serves_https: false,
        secret: None,
        attributes: [].into(),
        meta: Meta::new(),
        drivers: [].into(),
        capacity,
        reserved: Reserved::default(),
        host_volumes: [].into(),
        networks: Default::default(),
    };
    Settings {
        info: Arc::new(info),
        boot: BootId::MAX,
        first_session: SessionId::from_u128(1),
        traced_cluster: None,
        has_cgroup_kill: true,
        max_kill_timeout: Duration::ZERO,
        gc_max_allocs: 1,
        restart_offline_after: None,
    }
}

struct Agent {
    reconciler: Reconciler,
    session: SessionId,
    steps: Vec<Step>,
    /// The last that listed the strays.
    report: Option<Report>,
}

impl Agent {
    fn handle(&mut self, event: Event) {
        self.reconciler.handle(event, NOW);
        let output = self.reconciler.plan(NOW);
        self.steps.extend(output.steps);
        if output.write.is_some() {
            self.handle(Event::Written(Ok(())));
        }
        for FromNode { session, message, .. } in output.messages {
            self.session = session;
            if let NodeMessage::Report(report) = message {
                let confirmed = ServerMessage::Confirmed { report: report.number };
                self.report = report.strays.is_some().then_some(report).or(self.report.take());
                self.hear(confirmed);
            }
        }
    }

    fn hear(&mut self, message: ServerMessage) {
        self.handle(Event::Message(ToNode { session: self.session, message }));
    }

    fn finish(&mut self, is_it: fn(&Step) -> bool, result: StepResult) {
        let step = self.steps.remove(self.steps.iter().position(is_it).unwrap());
        self.handle(Event::Finished(step, result));
    }

    fn held(&self) -> &StrayVolumes {
        &self.report.as_ref().unwrap().stray_volumes
    }
}

/// With no ledger, it has been answered by a server that knows of nothing.
fn registered_agent() -> Agent {
    let reconciler = Reconciler::new(settings(), Ledger::default(), NOW);
    let mut agent = Agent { reconciler, session: SessionId::MIN, steps: Vec::new(), report: None };
    let endpoint =
        reconcile::Endpoint { plugin: "disks".into(), role: PluginRole::Node, task: None };
    agent.handle(Event::Plugins([endpoint].into()));
    agent.handle(Event::Connected);
    agent.hear(ServerMessage::Assignment(empty_assignment()));
    agent
}

fn empty_assignment() -> Assignment {
    Assignment {
        cluster: ClusterId::MAX,
        epoch: Epoch::default(),
        index: Index(1),
        sequence: 0,
        heartbeat_interval: Duration::from_secs(5),
        jobs: Vec::new(),
        allocs: Vec::new(),
        forgotten: Vec::new(),
        claims: Vec::new(),
        errands: Vec::new(),
        unwanted: Vec::new(),
    }
}

fn volumes() -> BTreeSet<VolumeHandle> {
    [VolumeHandle { plugin: "disks".into(), id: "disk".into() }].into()
}

/// Has the agent see the stray's volume mounted, and its plugin ready.
fn see_mount(agent: &mut Agent, stray: AllocId) -> VolumeKey {
    let key = VolumeKey { namespace: NamespaceName::default(), id: "data".into() };
    let (access, attachment) = (AccessMode::SingleNodeWriter, AttachmentMode::FileSystem);
    let capability = Capability { access, attachment };
    let usage = Usage { capability, read_only: false, mount_options: MountOptions::default() };
    let tag = Tag { volume: key.clone(), sharing: Sharing::of(&usage, false) };
    let claims = [(ClaimId { alloc: stray, label: "v".into() }, (Level::Up, tag))].into();
    let seen = StepResult::VolumeSeen(VolumeSeen { stage: Level::Up, claims });
    agent.finish(|step| matches!(step, Step::Volume(_, VolumeAction::Look)), seen);
    agent.finish(|step| matches!(step, Step::Probe(_)), StepResult::Probed(Arc::default()));
    key
}

#[test]
fn a_stray_is_reported_from_its_marks_until_its_volume_is_unstaged() {
    let (mut agent, volumes) = (registered_agent(), volumes());
    let stray = AllocId::MAX;
    let found = Found { directories: [stray].into(), volumes: volumes.clone(), ..Found::default() };
    agent.finish(|step| matches!(step, Step::Inventory), StepResult::Found(found));
    assert_eq!(*agent.held(), [(AllocId::MIN, volumes.clone())].into());

    let key = see_mount(&mut agent, stray);
    agent.finish(
        |step| matches!(step, Step::Volume(_, VolumeAction::Unpublish { .. })),
        StepResult::Done,
    );
    assert_eq!(*agent.held(), [(stray, volumes)].into());
    let grant =
        Grant { volumes: [("v".into(), VolumeGrant::Claimed(key))].into(), ..Grant::default() };
    assert_eq!(agent.report.as_ref().unwrap().strays, Some([(stray, Arc::new(grant))].into()));

    agent.finish(
        |step| matches!(step, Step::Volume(_, VolumeAction::Unstage(..))),
        StepResult::Done,
    );
    assert!(agent.held().is_empty());
    assert_eq!(agent.report.unwrap().strays, Some([].into()));
}

#[test]
fn a_directory_waits_for_the_marks_to_be_read_and_then_only_for_its_own_mounts() {
    let (mut agent, [user, other]) = (registered_agent(), [1, 2].map(AllocId::from_u128));
    let found = Found { directories: [user, other].into(), volumes: volumes(), ..Found::default() };
    agent.finish(|step| matches!(step, Step::Inventory), StepResult::Found(found));
    let order = Assignment { sequence: 1, forgotten: vec![user, other], ..empty_assignment() };
    agent.hear(ServerMessage::Assignment(order));
    let is_going =
        |agent: &Agent| [user, other].map(|id| agent.steps.contains(&Step::RemoveDirectory(id)));
    assert_eq!(is_going(&agent), [false, false]);

    see_mount(&mut agent, user);
    assert_eq!(is_going(&agent), [false, true]);
    agent.finish(|step| step.kind() == StepKind::Unpublish, StepResult::Done);
    agent.finish(|step| step.kind() == StepKind::Unstage, StepResult::Done);
    assert_eq!(is_going(&agent), [true, true]);
}

#[test]
fn a_strays_network_and_its_volume_do_not_wait_for_each_other() {
    let (mut agent, stray) = (registered_agent(), AllocId::MAX);
    let fixtures = [FixtureId { alloc: stray, fixture: Fixture::GroupNetwork }].into();
    let found = Found { fixtures, volumes: volumes(), ..Found::default() };
    agent.finish(|step| matches!(step, Step::Inventory), StepResult::Found(found));
    see_mount(&mut agent, stray);
    let kinds: Vec<_> = agent.steps.iter().map(Step::kind).collect();
    assert!(kinds.contains(&StepKind::RemoveNetwork), "{kinds:?}");
    assert!(kinds.contains(&StepKind::Unpublish), "{kinds:?}");
}

#[test]
fn only_the_stray_that_the_current_session_names_is_stopped() {
    let (mut agent, [named, other]) = (registered_agent(), [1, 2].map(AllocId::from_u128));
    let order = |stray| Assignment { sequence: 1, unwanted: vec![stray], ..empty_assignment() };
    let message = ServerMessage::Assignment(order(other));
    agent.handle(Event::Message(ToNode { session: SessionId::MAX, message }));
    agent.hear(ServerMessage::Assignment(order(named)));

    let attempts = [named, other].map(|alloc| AttemptId { alloc, task: "t".into(), number: 1 });
    let found = Found { attempts: attempts.into(), ..Found::default() };
    agent.finish(|step| matches!(step, Step::Inventory), StepResult::Found(found));
    for _ in [named, other] {
        let keeper = KeeperSeen::Running(Running { started_at: NOW.wall, stopping: false });
        let seen = Seen { keeper, cgroup: CgroupSeen::Populated, ..Seen::NOTHING };
        agent.finish(
            |step| matches!(step, Step::Attempt(_, Action::Observe)),
            StepResult::Seen(seen),
        );
    }
    let touched = agent.steps.iter().filter_map(|step| match step {
        Step::Attempt(attempt, _) => Some(attempt.alloc),
        _ => None,
    });
    assert_eq!(touched.collect::<Vec<_>>(), [named]);
    assert_eq!(agent.report.unwrap().strays.unwrap().len(), 2, "it counts until it is gone");
}

#[test]
fn an_orphan_is_counted_as_pending_then_as_stuck_and_last_as_released() {
    let (mut agent, stray) = (registered_agent(), AllocId::MAX);
    let attempts = [AttemptId { alloc: stray, task: "t".into(), number: 1 }].into();
    let found = Found { attempts, volumes: volumes(), ..Found::default() };
    agent.finish(|step| matches!(step, Step::Inventory), StepResult::Found(found));
    let see = |agent: &mut Agent, keeper, cgroup| {
        let seen = StepResult::Seen(Seen { keeper, cgroup, ..Seen::NOTHING });
        agent.finish(|step| step.kind() == StepKind::Observe, seen);
    };
    let running = Running { started_at: NOW.wall, stopping: false };
    see(&mut agent, KeeperSeen::Running(running), CgroupSeen::Populated);
    see_mount(&mut agent, stray);
    let late = NOW.uptime + chain::STUCK_AFTER;
    assert_eq!(agent.reconciler.tally(late), Tally::default());
    let summary = agent.reconciler.startup().to_string();
    assert_eq!(summary, "started with its ledger lost: has yet to settle 1 task, 1 volume");

    let order = Assignment { sequence: 1, unwanted: vec![stray], ..empty_assignment() };
    agent.hear(ServerMessage::Assignment(order));
    let pending = Tally { orphans_pending: 1, ..Tally::default() };
    assert_eq!(agent.reconciler.tally(NOW.uptime), pending);
    assert_eq!(agent.reconciler.tally(late), Tally { stuck_kills: 1, ..pending });

    agent.finish(|step| step.kind() == StepKind::AskToStop, StepResult::Done);
    see(&mut agent, KeeperSeen::Died, CgroupSeen::Absent);
    let unmounting = Tally { orphans_released: 1, pending_releases: 1, ..pending };
    assert_eq!(agent.reconciler.tally(late), unmounting);
    agent.finish(|step| step.kind() == StepKind::Unpublish, StepResult::Done);
    agent.finish(|step| step.kind() == StepKind::Unstage, StepResult::Done);
    assert_eq!(agent.reconciler.tally(late), Tally { orphans_released: 2, ..Tally::default() });
    assert!(agent.reconciler.has_settled());
}

/// Of a node that has come far in its cluster, and has one allocation of job 7.
fn ledger_of(cluster: ClusterId) -> Ledger {
    let (key, index) = (JobKey { namespace: NamespaceName::default(), id: "old".into() }, Index(7));
    let spec = JobSpec {
        key: key.clone(),
        name: "old".into(),
        kind: JobKind::Service,
        region: "global".into(),
        priority: 50,
        datacenters: Vec::new(),
        node_pool: PoolName::default(),
        meta: Meta::new(),
        placement: Placement::default(),
        groups: Vec::new(),
        description: None,
        launcher: None,
        parentage: None,
    };
    let job = Job {
        spec,
        version: 0,
        stopped: false,
        index,
        create_index: index,
        submitted_at: NOW.wall,
    };
    let record = Record {
        slot: Slot { job: key, group: "g".into(), index: 0 },
        create_index: index,
        job_index: index,
        grant: Arc::default(),
        stop: None,
        status: AllocStatus::default(),
        open: [].into(),
        ending_since: None,
        rendered: Default::default(),
        prestop: None,
    };
    Ledger {
        position: Some(Position { cluster, epoch: Epoch(99), index: Index(99) }),
        jobs: [(index, Arc::new(job))].into(),
        allocs: [(AllocId::MAX, record)].into(),
        debts: [].into(),
    }
}

#[test]
fn a_node_moves_only_when_invited_and_registers_only_once_that_is_durable() {
    let (from, to) = (ClusterId::from_u128(1), ClusterId::MAX);
    let mut ledger = ledger_of(from);
    let mut node = Reconciler::new(settings(), ledger.clone(), NOW);
    let mut handle = |event| {
        node.handle(event, NOW);
        node.plan(NOW)
    };
    let session = handle(Event::Connected).messages[0].session;
    let invitation = |session, from| {
        Event::Message(ToNode { session, message: ServerMessage::Invitation { from, to } })
    };
    for stale in [invitation(SessionId::MAX, from), invitation(session, ClusterId::MIN)] {
        assert!(handle(stale).write.is_none());
    }

    let output = handle(invitation(session, from));
    assert!(output.messages.is_empty() && handle(Event::Connected).messages.is_empty());
    output.write.unwrap().into_iter().for_each(|change| ledger.apply(change));
    let index = ledger.allocs[&AllocId::MAX].job_index;
    assert!(index > Index(1 << 60), "the new cluster will have a job 7 of its own");
    assert_eq!((&*ledger.jobs[&index].spec.name, ledger.position.unwrap().cluster), ("old", to));

    let FromNode { session, message, .. } = handle(Event::Written(Ok(()))).messages.remove(0);
    assert!(matches!(message, NodeMessage::Register { cluster, .. } if cluster == Some(to)));
    let message = ServerMessage::Assignment(empty_assignment());
    let notices = handle(Event::Message(ToNode { session, message })).notices;
    assert_eq!(notices, [reconcile::Notice::Registered { cluster: to }]);
}
