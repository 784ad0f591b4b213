//! Stories that the first seeds do not reach, told to a node's core directly.

use std::sync::Arc;
use std::time::Duration;

use model::protocol::{
    Assigned, Assignment, ClaimOrder, MountTerms, NodeMessage, Permit, ServerMessage, ToNode,
};
use model::*;
use reconcile::{
    Action, CgroupSeen, Endpoint, Event, FixtureAction, Found, KeeperSeen, Ledger, Note, Position,
    Reconciler, Running, Seen, Settings, Step, StepKind, StepResult,
};
use sim::workload;

use crate::one_group::{ALLOC, Node, main_task};
use crate::props::{CLUSTER, assigned, assignment, first_version, settings};

const NOW: Now = Now { wall: Timestamp(0), uptime: Uptime(0) };
/// The address of a simulated node.
const HERE: [u8; 4] = [127, 0, 0, 1];
const PLUGIN: &str = "docker.dock";

/// The ledger is from before the mount, the marks went with a reboot, and no report got through.
#[test]
fn a_granted_claim_is_released_though_nothing_shows_that_the_ledger_is_old() {
    let position = Some(Position { cluster: CLUSTER, epoch: Epoch(1), index: Index(1) });
    let mut core = Reconciler::new(settings(), Ledger { position, ..Ledger::default() }, NOW);
    let endpoint = Endpoint { plugin: PLUGIN.into(), role: PluginRole::Monolith, task: None };
    core.handle(Event::Plugins([endpoint.clone()].into()), NOW);
    core.handle(Event::Connected, NOW);
    let session = core.plan(NOW).messages[0].session;
    core.handle(Event::Finished(Step::Inventory, StepResult::Found(Found::default())), NOW);
    core.handle(Event::Finished(Step::Probe(endpoint), StepResult::Probed(Arc::default())), NOW);

    let message = ServerMessage::Assignment(ended_with_a_claim());
    core.handle(Event::Message(ToNode { session, message }), NOW);
    let steps: Vec<_> = core.plan(NOW).steps.iter().map(Step::kind).collect();
    assert!(steps.contains(&StepKind::Unpublish), "{steps:?}");
}

fn ended_with_a_claim() -> Assignment {
    let alloc = AllocId::from_u128(1);
    let job = first_version(workload::job("db", JobKind::Service, 1, Vec::new()));
    let (access, attachment) = (AccessMode::SingleNodeWriter, AttachmentMode::FileSystem);
    let capability = Capability { access, attachment };
    let terms = MountTerms {
        usage: Usage { capability, read_only: false, mount_options: Default::default() },
        context: Default::default(),
        publish_context: Default::default(),
        secrets: Default::default(),
        grow_to: 0,
    };
    let status = Arc::new(AllocStatus { phase: Phase::Complete, ..AllocStatus::default() });
    let ended = Assigned {
        status,
        create_index: Index(2),
        job_index: Index(2),
        ..assigned(alloc, &job, 0, None)
    };
    Assignment {
        index: Index(2),
        jobs: Vec::new(),
        claims: vec![ClaimOrder {
            lease: None,
            id: ClaimId { alloc, label: "data".into() },
            volume: VolumeKey { namespace: Default::default(), id: "data".into() },
            handle: VolumeHandle { plugin: PLUGIN.into(), id: "data".to_owned() },
            sharing: Sharing::Exclusive,
            permit: Permit::Granted(Arc::new(terms)),
        }],
        ..assignment(0, job, vec![ended])
    }
}

/// The server that the second agent meets knows nothing of the task, as after a restore.
#[test]
fn an_exit_that_the_ledger_lacks_is_kept_though_the_server_has_confirmed_it() {
    let mut node = Node::running(vec![main_task("crash", 0)]);
    node.is_disk_full = true;
    node.pass(1, false);
    node.confirm_reports();
    node.is_disk_full = false;
    node.restart_agent();
    let events = &node.core.record(ALLOC).unwrap().status.tasks["crash"].events;
    let has_exit = events.iter().any(|it| matches!(it.kind, EventKind::Exited(_)));
    assert!(has_exit, "{events:?}");
}

#[test]
fn a_node_that_restarts_offline_reports_ahead_of_its_ledger_only_once_that_keeps_failing() {
    let settings = Settings { restart_offline_after: Some(Duration::from_mins(5)), ..settings() };
    let mut core = Reconciler::new(settings, Ledger::default(), NOW);
    core.handle(Event::Connected, NOW);
    let session = core.plan(NOW).messages[0].session;
    core.handle(Event::Finished(Step::Inventory, StepResult::Found(Found::default())), NOW);
    let job = first_version(workload::job("db", JobKind::Service, 1, vec![main_task("db", 0)]));
    let allocs = vec![assigned(ALLOC, &job, 0, None)];
    let message = ServerMessage::Assignment(assignment(0, job, allocs));
    core.handle(Event::Message(ToNode { session, message }), NOW);

    let mut failures = 0;
    loop {
        let now = Now { uptime: NOW.uptime + Duration::from_millis(500) * failures, ..NOW };
        let output = core.plan(now);
        for sent in output.messages {
            let NodeMessage::Report(report) = sent.message else { continue };
            if report.statuses.contains_key(&ALLOC) {
                return assert_eq!(failures, 5);
            }
            let message = ServerMessage::Confirmed { report: report.number };
            core.handle(Event::Message(ToNode { session, message }), now);
        }
        assert!(output.write.is_some() && failures < 5, "after {failures} failures");
        core.handle(Event::Written(Err("the disk is full".to_owned())), now);
        failures += 1;
    }
}

#[test]
fn an_old_ledgers_end_is_not_reported_while_the_allocation_has_a_process() {
    let mut node = Node::running(vec![main_task("hang", 0)]);
    let record = node.saved_record();
    record.open.clear();
    record.status.phase = Phase::Complete;
    record.status.tasks.get_mut("hang").unwrap().state = TaskState::Dead;
    node.restart_agent();
    for (seconds, has_ended) in [(1, false), (40, true)] {
        node.pass(seconds, false);
        node.confirm_reports();
        assert_eq!(node.reported_phase == Some(Phase::Complete), has_ended);
    }
}

/// With no ledger, it has taken its inventory, and is registering.
fn core_that_found(found: Found) -> (Reconciler, SessionId) {
    let mut core = Reconciler::new(settings(), Ledger::default(), NOW);
    core.handle(Event::Connected, NOW);
    let session = core.plan(NOW).messages[0].session;
    core.handle(Event::Finished(Step::Inventory, StepResult::Found(found)), NOW);
    (core, session)
}

fn bridged_job() -> Arc<Job> {
    let mut spec = workload::job("web", JobKind::Service, 3, vec![main_task("main", 0)]);
    spec.groups[0].network.mode = NetworkMode::Bridge;
    first_version(spec)
}

fn with_port(
    id: AllocId,
    job: &Arc<Job>,
    index: u32,
    (address, number): ([u8; 4], u16),
) -> Assigned {
    let ports = vec![Port { label: "http".into(), address: address.into(), number, to: None }];
    let grant = Arc::new(Grant { ports, ..Grant::default() });
    Assigned { grant, ..assigned(id, job, index, None) }
}

#[test]
fn a_forgotten_network_holds_up_only_what_would_wire_a_port_and_until_it_is_gone() {
    let [stray, wired, plain] = [1, 2, 3].map(AllocId::from_u128);
    let attempt = AttemptId { alloc: stray, task: "main".into(), number: 1 };
    let network = FixtureId { alloc: stray, fixture: Fixture::GroupNetwork };
    let fixtures = [network.clone()].into();
    let found = Found { attempts: [attempt.clone()].into(), fixtures, ..Found::default() };
    let (mut core, session) = core_that_found(found);

    let job = bridged_job();
    let allocs = vec![with_port(wired, &job, 0, (HERE, 80)), assigned(plain, &job, 1, None)];
    let message = ServerMessage::Assignment(assignment(0, job, allocs));
    core.handle(Event::Message(ToNode { session, message }), NOW);

    let later = Now { uptime: NOW.uptime + Duration::from_secs(3), ..NOW };
    let have_begun = |core: &mut Reconciler| {
        let _ = core.plan(later);
        [wired, plain].map(|id| !core.record(id).unwrap().open.is_empty())
    };
    assert_eq!(have_begun(&mut core), [false, true]);
    let release = Step::Fixture(network, FixtureAction::Release);
    let never_ran = Seen { keeper: KeeperSeen::NeverRan, ..Seen::NOTHING };
    for (step, result) in [
        (Step::Attempt(attempt.clone(), Action::Observe), StepResult::Seen(never_ran)),
        (release.clone(), StepResult::Failed("DEL failed".into())),
    ] {
        core.handle(Event::Finished(step, result), later);
        assert_eq!(have_begun(&mut core), [false, true]);
    }
    let later = Now { uptime: later.uptime + Duration::from_secs(1), ..NOW };
    assert!(core.plan(later).steps.contains(&release));
    core.handle(Event::Finished(release, StepResult::Done), later);
    assert_eq!(have_begun(&mut core), [true, true]);
}

/// A group's port may be wired on every address, so it is still in the way once its own has gone.
#[test]
fn a_forgotten_port_on_an_address_that_the_node_has_lost_holds_its_number() {
    let [stray, same, other] = [1, 2, 3].map(AllocId::from_u128);
    let attempt = AttemptId { alloc: stray, task: "main".into(), number: 1 };
    let fixtures = [FixtureId { alloc: stray, fixture: Fixture::GroupNetwork }].into();
    let found = Found { attempts: [attempt.clone()].into(), fixtures, ..Found::default() };
    let (mut core, session) = core_that_found(found);

    let job = bridged_job();
    let Assigned { slot, grant, .. } = with_port(stray, &job, 2, ([10, 0, 0, 1], 80));
    let note = Some(Arc::new(Note { slot, grant, plugin: None, mounts_at: None }));
    let dying = Seen { keeper: KeeperSeen::Died, cgroup: CgroupSeen::Populated, ..Seen::NOTHING };
    let seen = StepResult::Seen(Seen { note, ..dying });
    core.handle(Event::Finished(Step::Attempt(attempt, Action::Observe), seen), NOW);
    let allocs = vec![with_port(same, &job, 0, (HERE, 80)), with_port(other, &job, 1, (HERE, 81))];
    let message = ServerMessage::Assignment(assignment(0, job, allocs));
    core.handle(Event::Message(ToNode { session, message }), NOW);

    let _ = core.plan(NOW);
    assert_eq!([same, other].map(|id| !core.record(id).unwrap().open.is_empty()), [false, true]);
}

#[test]
fn leased_work_waits_for_a_nameless_process_for_as_long_as_a_lease_lasts() {
    let attempt = AttemptId { alloc: AllocId::MAX, task: "main".into(), number: 1 };
    let found = Found { attempts: [attempt.clone()].into(), ..Found::default() };
    let (mut core, session) = core_that_found(found);
    let dying = Seen { keeper: KeeperSeen::Died, cgroup: CgroupSeen::Populated, ..Seen::NOTHING };
    let look = Step::Attempt(attempt, Action::Observe);
    core.handle(Event::Finished(look, StepResult::Seen(dying)), NOW);

    let mut spec = workload::job("db", JobKind::Service, 1, vec![main_task("db", 0)]);
    spec.groups[0].disconnect.stop_on_client_after = Some(Duration::from_secs(5));
    let job = first_version(spec);
    let allocs = vec![assigned(ALLOC, &job, 0, None)];
    let message = ServerMessage::Assignment(assignment(0, job, allocs));
    core.handle(Event::Message(ToNode { session, message }), NOW);

    for (seconds, has_begun) in [(1, false), (5, false), (60, true)] {
        let now = Now { uptime: NOW.uptime + Duration::from_secs(seconds), ..NOW };
        let renewal =
            ServerMessage::Renewed { sent_at: now.uptime, assignments: 1, epoch: Epoch(1) };
        core.handle(Event::Message(ToNode { session, message: renewal }), now);
        let _ = core.plan(now);
        assert_eq!(!core.record(ALLOC).unwrap().open.is_empty(), has_begun, "at {seconds}s");
    }
}

#[test]
fn an_allocation_that_a_restore_brings_back_during_its_removal_goes_on_afterwards() {
    let (mut core, session) = core_that_found(Found::default());
    let job = first_version(workload::job("db", JobKind::Service, 1, vec![main_task("db", 0)]));
    let status = Arc::new(AllocStatus { phase: Phase::Complete, ..AllocStatus::default() });
    let ended = vec![Assigned { status, ..assigned(ALLOC, &job, 0, None) }];
    let order = Assignment { forgotten: vec![ALLOC], ..assignment(0, job.clone(), ended) };
    core.handle(Event::Message(ToNode { session, message: ServerMessage::Assignment(order) }), NOW);
    assert!(core.plan(NOW).steps.contains(&Step::RemoveDirectory(ALLOC)));

    core.handle(Event::Connected, NOW);
    let session = core.plan(NOW).messages[0].session;
    let order = assignment(0, job.clone(), vec![assigned(ALLOC, &job, 0, None)]);
    core.handle(Event::Message(ToNode { session, message: ServerMessage::Assignment(order) }), NOW);
    for _ in 0..4 {
        for sent in core.plan(NOW).messages {
            let NodeMessage::Report(report) = sent.message else { continue };
            let message = ServerMessage::Confirmed { report: report.number };
            core.handle(Event::Message(ToNode { session, message }), NOW);
        }
        core.handle(Event::Written(Ok(())), NOW);
    }
    core.handle(Event::Finished(Step::RemoveDirectory(ALLOC), StepResult::Done), NOW);
    let _ = core.plan(NOW);
    assert!(core.record(ALLOC).is_some_and(|record| !record.open.is_empty()));
}

#[test]
fn a_keeper_is_asked_again_before_a_kill_though_its_time_ran_out_meanwhile() {
    let attempt = AttemptId { alloc: ALLOC, task: "main".into(), number: 1 };
    let (mut core, _) = core_that_found(Found { attempts: [attempt].into(), ..Found::default() });
    core.clean_up();
    let keeper = KeeperSeen::Running(Running { started_at: NOW.wall, stopping: false });
    let seen = Seen { keeper, cgroup: CgroupSeen::Populated, ..Seen::NOTHING };
    let mut story = Vec::new();
    for minutes in 0..8 {
        let now = Now { uptime: NOW.uptime + Duration::from_mins(minutes), ..NOW };
        for step in core.plan(now).steps {
            let result = match step.kind() {
                StepKind::Observe => StepResult::Seen(seen.clone()),
                StepKind::ReserveCores => StepResult::Done,
                kind => {
                    story.push(kind);
                    StepResult::Failed("no answer".into())
                }
            };
            core.handle(Event::Finished(step, result), now);
        }
    }
    assert_eq!(story[..3], [StepKind::AskToStop; 3]);
    assert_eq!(story[3..], [StepKind::KillCgroup]);
}

#[test]
fn a_mark_that_cannot_be_read_holds_up_the_directory_of_no_later_allocation() {
    let volumes = [VolumeHandle { plugin: PLUGIN.into(), id: "data".to_owned() }].into();
    let (mut core, session) = core_that_found(Found { volumes, ..Found::default() });
    let job = first_version(workload::job("db", JobKind::Service, 1, Vec::new()));
    for (sequence, is_removed) in [(0_u64, false), (1, true)] {
        let id = AllocId::from_u128(u128::from(sequence) + 1);
        let status = Arc::new(AllocStatus { phase: Phase::Complete, ..AllocStatus::default() });
        let allocs = vec![Assigned { status, ..assigned(id, &job, 0, None) }];
        let order = Assignment { forgotten: vec![id], ..assignment(sequence, job.clone(), allocs) };
        let message = ServerMessage::Assignment(order);
        core.handle(Event::Message(ToNode { session, message }), NOW);
        assert_eq!(core.plan(NOW).steps.contains(&Step::RemoveDirectory(id)), is_removed);
    }
}

/// The server was restored to before the stop, and the ledger that had it is lost.
#[test]
fn a_task_that_a_forgotten_stop_has_ended_runs_again_with_its_group() {
    for ended in ["proxy", "db"] {
        let proxy = workload::task("proxy", Role::Prestart { sidecar: true });
        let mut node = Node::running(vec![proxy, main_task("db", 0), main_task("web", 0)]);
        node.restart_agent_to(Reconciler::shut_down);
        node.pass(9, false);
        let tasks = &mut node.saved_record().status.tasks;
        tasks.get_mut(&TaskName::from(ended)).unwrap().state = TaskState::Dead;
        node.story.clear();
        node.restart_agent();
        node.pass(1, false);
        node.assert_ends(Phase::Running, &["9s run proxy", "9s run db", "9s run web"]);
    }
}
