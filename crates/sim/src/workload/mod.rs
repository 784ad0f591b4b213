//! The nodes and jobs of a run.

mod containers;
mod leases;
mod pools;
mod rollouts;
mod storage;

use std::net::Ipv4Addr;
use std::time::Duration;

use fastrand::Rng;
use model::{
    Backoff, Capacity, CpuRequest, Driver, DriverInfo, Group, JobKey, JobKind, JobSpec, Lease,
    LogPolicy, MemoryMax, NetworkMode, NodeId, NodeInfo, NodeNetworks, Placement, RawExec,
    RescheduleLimit, ReschedulePolicy, ResourceRequest, RestartMode, RestartPolicy, Role, Task,
};

pub(crate) use self::containers::add_containers;
pub(crate) use self::leases::add_leases;
pub(crate) use self::pools::{MIB, PLAIN, add_pool_volumes, all_profiles, resize, some_profiles};
pub(crate) use self::rollouts::{add_rollouts, is_sick, risky_release, sound_release};
pub(crate) use self::storage::{
    RIVAL, add_volumes, is_plugin, most_instances, must_share_a_node, uses,
};
use crate::clock::{between, one_in};

/// Any one node has room for all the jobs of a run, so that each must end up placed.
pub fn node(id: NodeId) -> NodeInfo {
    let driver = DriverInfo { usable: true, description: String::new() };
    let custom = NetworkMode::Cni(containers::CUSTOM_NETWORK.to_owned());
    let modes = [NetworkMode::None, NetworkMode::Bridge, custom];
    NodeInfo {
        id,
        name: id.short(),
        datacenter: "dc1".to_owned(),
        class: String::new(),
        pool: Default::default(),
        http_address: String::new(),
        serves_https: false,
        secret: None,
        attributes: [
            (Lease::ATTRIBUTE.to_owned(), "true".to_owned()),
            model::Dialect::LATEST.attribute(),
        ]
        .into(),
        meta: Default::default(),
        drivers: Driver::NAMES.map(|name| (name.to_owned(), driver.clone())).into(),
        capacity: Capacity {
            cpu_mhz: 64_000,
            cores: (0..64).collect(),
            core_mhz: 1000,
            memory_mb: 64_000,
            disk_mb: 64_000,
            address: Ipv4Addr::LOCALHOST.into(),
            interface: "lo".to_owned(),
            dynamic_ports: 20_000..=20_100,
        },
        reserved: Default::default(),
        host_volumes: Default::default(),
        networks: NodeNetworks { modes: modes.into(), ..NodeNetworks::default() },
    }
}

pub fn task(name: &str, role: Role) -> Task {
    Task {
        name: name.into(),
        driver: Driver::RawExec(RawExec::default()),
        user: None,
        env: Default::default(),
        meta: Default::default(),
        placement: Placement::default(),
        resources: ResourceRequest {
            cpu: CpuRequest::Mhz(100),
            memory_mb: 100,
            memory_max: MemoryMax::AsReserved,
            secrets_mb: None,
        },
        restart: RestartPolicy {
            attempts: 2,
            interval: Duration::from_secs(60),
            delay: Duration::from_secs(1),
            mode: RestartMode::Fail,
            render_templates: false,
        },
        logs: LogPolicy { max_files: 1, max_file_mb: 1, disabled: false },
        role,
        leader: false,
        kill_signal: None,
        kill_timeout: Duration::from_secs(2),
        shutdown_delay: Duration::ZERO,
        plugin: Default::default(),
        services: Vec::new(),
        artifacts: Vec::new(),
        templates: Vec::new(),
        identities: Vec::new(),
        payload_file: None,
        volume_mounts: Default::default(),
    }
}

/// A job of one group, `g`, that is rescheduled for as long as it fails.
pub fn job(id: &str, kind: JobKind, count: u32, tasks: Vec<Task>) -> JobSpec {
    let delay = Duration::from_secs(5);
    let (limit, backoff) = (RescheduleLimit::Unlimited, Backoff::Constant);
    let reschedule = ReschedulePolicy { limit, delay, backoff, max_delay: delay };
    let group = Group {
        disconnect: Default::default(),
        disk_carry: Default::default(),
        update: None,
        migrate: Default::default(),
        scaling: None,
        services: Vec::new(),
        network: Default::default(),
        name: "g".into(),
        count,
        meta: Default::default(),
        placement: Placement::default(),
        disk_mb: 10,
        ports: Vec::new(),
        restart: task("", Role::Main).restart,
        reschedule: (!kind.runs_on_every_node()).then_some(reschedule),
        shutdown_delay: Duration::ZERO,
        tasks,
        volumes: Default::default(),
    };
    JobSpec {
        key: JobKey { namespace: Default::default(), id: id.into() },
        name: id.to_owned(),
        kind,
        region: "global".to_owned(),
        priority: 50,
        datacenters: vec!["*".to_owned()],
        node_pool: Default::default(),
        meta: Default::default(),
        placement: Placement::default(),
        groups: vec![group],
        description: None,
        launcher: None,
        parentage: None,
    }
}

pub(crate) fn random_job(id: &str, rng: &mut Rng) -> JobSpec {
    use JobKind::{Batch, Service, Sysbatch, System};
    let kind = [Service, Service, Batch, Batch, System, Sysbatch][rng.usize(..6)];
    let mut tasks = vec![task("main", Role::Main)];
    if one_in(rng, 3) {
        let extras = [
            ("second", Role::Main),
            ("init", Role::Prestart { sidecar: false }),
            ("proxy", Role::Prestart { sidecar: true }),
            ("notify", Role::Poststart { sidecar: false }),
            ("shipper", Role::Poststart { sidecar: true }),
            ("tidy", Role::Poststop),
        ];
        let chosen = extras.into_iter().filter(|_| one_in(rng, 3));
        tasks.extend(chosen.map(|(name, role)| task(name, role)));
        tasks[0].leader = one_in(rng, 3);
    }
    for task in &mut tasks {
        task.restart.attempts = rng.u32(..4);
        task.restart.delay = between(rng, 0, 4000);
        task.restart.interval = between(rng, 20_000, 40_000);
        task.restart.mode = if one_in(rng, 3) { RestartMode::Delay } else { RestartMode::Fail };
        task.kill_timeout = between(rng, 100, 5000);
        task.shutdown_delay = if one_in(rng, 5) { between(rng, 1, 2000) } else { Duration::ZERO };
        if one_in(rng, 10) {
            task.resources.cpu = CpuRequest::Cores(1);
        }
    }
    let count = if kind.runs_on_every_node() { 1 } else { rng.u32(1..=2) };
    job(id, kind, count, tasks)
}

/// An edit that needs new allocations, one that does not, or a new count.
pub(crate) fn edit(spec: &mut JobSpec, rng: &mut Rng) {
    let counts = if is_plugin(spec) { 1..=2 } else { 0..=most_instances(spec).min(3) };
    match rng.u32(..3) {
        0 => release(spec, rng),
        1 if !spec.kind.runs_on_every_node() => spec.groups[0].count = rng.u32(counts),
        _ => spec.groups[0].tasks[0].kill_timeout = between(rng, 100, 5000),
    }
}

/// An edit that needs new allocations.
pub(crate) fn release(spec: &mut JobSpec, rng: &mut Rng) {
    spec.groups[0].tasks[0].env.insert("RELEASE".to_owned(), rng.u32(..).to_string());
}

/// Whether a task that exits with 0 has done its work, as Nomad's manual has it.
pub(crate) fn is_finite(kind: JobKind, role: Role) -> bool {
    match role {
        Role::Main => matches!(kind, JobKind::Batch | JobKind::Sysbatch),
        Role::Prestart { sidecar } | Role::Poststart { sidecar } => !sidecar,
        Role::Prestop { .. } | Role::Poststop => true,
    }
}
