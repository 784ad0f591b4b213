//! Jobs and nodes to start from.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use control::State;
use model::*;

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn key(id: &str) -> JobKey {
    JobKey { namespace: NamespaceName::default(), id: id.into() }
}

pub const fn node_id(number: u128) -> NodeId {
    NodeId::from_u128(number)
}

/// Room for four instances of [`job`].
pub fn node(number: u128) -> NodeInfo {
    let driver = DriverInfo { usable: true, description: String::new() };
    NodeInfo {
        id: node_id(number),
        name: format!("node-{number}"),
        datacenter: "dc1".into(),
        class: String::new(),
        pool: PoolName::default(),
        http_address: "127.0.0.1:4646".into(),
        serves_https: false,
        secret: None,
        attributes: [("kernel.name".into(), "linux".into()), Dialect::LATEST.attribute()].into(),
        meta: Meta::new(),
        drivers: [(RawExec::NAME.into(), driver)].into(),
        capacity: Capacity {
            cpu_mhz: 4000,
            cores: (0..4).collect(),
            core_mhz: 1000,
            memory_mb: 1000,
            disk_mb: 1000,
            address: Ipv4Addr::LOCALHOST.into(),
            interface: "lo".into(),
            dynamic_ports: 20_000..=20_003,
        },
        reserved: Reserved::default(),
        host_volumes: Default::default(),
        networks: Default::default(),
    }
}

pub fn node_in_rack(number: u128, rack: &str) -> NodeInfo {
    NodeInfo { meta: [("rack".into(), rack.into())].into(), ..node(number) }
}

pub fn large_node(number: u128) -> NodeInfo {
    let (cpu_mhz, memory_mb, disk_mb) = (1 << 30, 1 << 30, 1 << 30);
    let node = node(number);
    NodeInfo { capacity: Capacity { cpu_mhz, memory_mb, disk_mb, ..node.capacity }, ..node }
}

/// One group, `main`, of one task. It is rescheduled once a day, after 5 seconds.
pub fn job(id: &str, kind: JobKind, count: u32) -> JobSpec {
    let restart = RestartPolicy {
        attempts: 0,
        interval: seconds(60),
        delay: seconds(1),
        mode: RestartMode::Fail,
        render_templates: false,
    };
    let reschedule = ReschedulePolicy {
        limit: RescheduleLimit::Within { attempts: 1, interval: Duration::from_hours(24) },
        delay: seconds(5),
        backoff: Backoff::Constant,
        max_delay: Duration::ZERO,
    };
    let task = Task {
        name: "work".into(),
        driver: Driver::RawExec(RawExec { command: "/bin/true".into(), ..Default::default() }),
        user: None,
        env: Default::default(),
        meta: Meta::new(),
        placement: Placement::default(),
        resources: ResourceRequest {
            cpu: CpuRequest::Mhz(500),
            memory_mb: 250,
            memory_max: MemoryMax::AsReserved,
            secrets_mb: None,
        },
        restart,
        logs: LogPolicy { max_files: 1, max_file_mb: 1, disabled: false },
        role: Role::Main,
        leader: false,
        kill_signal: None,
        kill_timeout: seconds(5),
        shutdown_delay: Duration::ZERO,
        plugin: Default::default(),
        services: Vec::new(),
        artifacts: Vec::new(),
        templates: Vec::new(),
        identities: Vec::new(),
        payload_file: None,
        volume_mounts: Default::default(),
    };
    let group = Group {
        disconnect: Default::default(),
        disk_carry: Default::default(),
        update: None,
        migrate: Default::default(),
        scaling: None,
        services: Vec::new(),
        network: Default::default(),
        name: "main".into(),
        count,
        meta: Meta::new(),
        placement: Placement::default(),
        disk_mb: 10,
        ports: Vec::new(),
        restart,
        reschedule: (!kind.runs_on_every_node()).then_some(reschedule),
        shutdown_delay: Duration::ZERO,
        tasks: vec![task],
        volumes: Default::default(),
    };
    JobSpec {
        key: key(id),
        name: id.into(),
        kind,
        region: "global".into(),
        priority: 50,
        datacenters: vec!["*".into()],
        node_pool: PoolName::default(),
        meta: Meta::new(),
        placement: Placement::default(),
        groups: vec![group],
        description: None,
        launcher: None,
        parentage: None,
    }
}

pub fn service(count: u32) -> JobSpec {
    job("web", JobKind::Service, count)
}

pub fn condition(left: &str, operator: &str, right: &str) -> Condition {
    let operator = Operator::SPELLINGS.iter().find(|entry| entry.0 == operator).unwrap().1;
    Condition { left: left.into(), operator, right: right.into() }
}

pub trait VolumeOperations {
    /// Oldest first, ended ones too. They may outlast the volume.
    fn volume_operations(&self, key: &VolumeKey) -> std::vec::IntoIter<&Arc<Operation>>;
}

impl VolumeOperations for State {
    fn volume_operations(&self, key: &VolumeKey) -> std::vec::IntoIter<&Arc<Operation>> {
        let mut own =
            Vec::from_iter(self.operations(..).filter(|it| it.volume.as_ref() == Some(key)));
        own.sort_by_key(|it| (it.stamps.create_index, it.id));
        own.into_iter()
    }
}

pub trait Edit: Sized {
    fn group(self, edit: impl FnOnce(&mut Group)) -> Self;

    fn task(self, edit: impl FnOnce(&mut Task)) -> Self {
        self.group(|group| edit(&mut group.tasks[0]))
    }

    fn memory(self, memory_mb: u32) -> Self {
        self.task(|task| task.resources.memory_mb = memory_mb)
    }

    /// A change that the task sees.
    fn release(self, release: u32) -> Self {
        self.task(|task| task.env = [("RELEASE".into(), release.to_string())].into())
    }

    fn port(self, fixed: Option<u16>) -> Self {
        self.group(|group| {
            group.ports.push(PortRequest {
                label: "http".into(),
                fixed,
                to: None,
                host_network: None,
            })
        })
    }

    fn constrain(self, left: &str, operator: &str, right: &str) -> Self {
        self.group(|group| group.placement.constraints.push(condition(left, operator, right)))
    }
}

impl Edit for JobSpec {
    fn group(mut self, edit: impl FnOnce(&mut Group)) -> Self {
        edit(&mut self.groups[0]);
        self
    }
}

pub fn stray(memory_mb: u32, port: u16) -> Grant {
    let task = TaskGrant {
        cpu_mhz: 1,
        cores: CoreSet::new(),
        memory_mb,
        memory_max: MemoryMax::Unlimited,
    };
    let address = Ipv4Addr::LOCALHOST.into();
    let ports = vec![Port { label: "stray".into(), address, number: port, to: None }];
    Grant { tasks: [("stray".into(), task)].into(), disk_mb: 0, ports, ..Grant::default() }
}
