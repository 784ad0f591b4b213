//! What a node tells a server that has lost its state.
#![allow(clippy::unwrap_used, reason = "clippy does not count a test's helpers as tests")]

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use model::protocol::*;
use model::*;
use reconcile::{Event, Found, Ledger, Level, Reconciler, Settings, Step, StepResult};
use reconcile::{StepKind, Tag, VolumeAction, VolumeSeen};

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
    agent.hear(ServerMessage::Assignment(Assignment {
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
    }));
    agent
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
