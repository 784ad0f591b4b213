//! Stories that the first seeds do not reach, told to a node's core directly.

use std::sync::Arc;
use std::time::Duration;

use model::protocol::{
    Assigned, Assignment, ClaimOrder, MountTerms, Permit, ServerMessage, ToNode,
};
use model::{
    AccessMode, AllocId, AllocStatus, AttachmentMode, BootId, Capability, ClaimId, ClusterId,
    Epoch, Index, JobKey, NodeId, Now, Phase, PluginRole, SessionId, Sharing, Slot, Timestamp,
    Uptime, Usage, VolumeHandle, VolumeKey,
};
use reconcile::{
    Endpoint, Event, Found, Ledger, Position, Reconciler, Settings, Step, StepKind, StepResult,
};

const NOW: Now = Now { wall: Timestamp(0), uptime: Uptime(0) };
const CLUSTER: ClusterId = ClusterId::from_u128(1);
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

fn settings() -> Settings {
    Settings {
        info: Arc::new(sim::workload::node(NodeId::from_u128(1))),
        boot: BootId::from_u128(1),
        first_session: SessionId::from_u128(1),
        traced_cluster: None,
        has_cgroup_kill: true,
        max_kill_timeout: Duration::from_secs(30),
        gc_max_allocs: 1,
        restart_offline_after: None,
    }
}

fn ended_with_a_claim() -> Assignment {
    let alloc = AllocId::from_u128(1);
    let job = JobKey { namespace: Default::default(), id: "db".into() };
    let (access, attachment) = (AccessMode::SingleNodeWriter, AttachmentMode::FileSystem);
    let capability = Capability { access, attachment };
    let terms = MountTerms {
        usage: Usage { capability, read_only: false, mount_options: Default::default() },
        context: Default::default(),
        publish_context: Default::default(),
        secrets: Default::default(),
        grow_to: 0,
    };
    Assignment {
        cluster: CLUSTER,
        epoch: Epoch(1),
        index: Index(2),
        sequence: 0,
        heartbeat_interval: Duration::from_secs(5),
        jobs: Vec::new(),
        allocs: vec![Assigned {
            id: alloc,
            slot: Slot { job, group: "g".into(), index: 0 },
            create_index: Index(2),
            job_index: Index(2),
            grant: Arc::default(),
            stop: None,
            status: Arc::new(AllocStatus { phase: Phase::Complete, ..AllocStatus::default() }),
            needed_by: None,
            may_have_twin: false,
            turn: None,
            probation: None,
        }],
        forgotten: Vec::new(),
        unwanted: Vec::new(),
        claims: vec![ClaimOrder {
            lease: None,
            id: ClaimId { alloc, label: "data".into() },
            volume: VolumeKey { namespace: Default::default(), id: "data".into() },
            handle: VolumeHandle { plugin: PLUGIN.into(), id: "data".to_owned() },
            sharing: Sharing::Exclusive,
            permit: Permit::Granted(Arc::new(terms)),
        }],
        errands: Vec::new(),
    }
}
