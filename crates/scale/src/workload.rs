//! What the nodes, their jobs and their reports look like. Each is about as large as a real one.

use std::net::Ipv4Addr;

use model::protocol::Assigned;
use model::{
    AllocStatus, Capacity, Dialect, DriverInfo, EventKind, NodeInfo, NodeSecret, Phase, TaskState,
    TaskStatus, Timestamp, Verdict,
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::Args;

const DATACENTER: &str = "dc1";
const DRIVER: &str = "raw_exec";
const RACKS: u64 = 50;
/// As many as an agent finds on an ordinary host.
const ATTRIBUTES: usize = 40;

const TASK_CPU_MHZ: u64 = 100;
const TASK_MEMORY_MB: u64 = 128;
const GROUP_DISK_MB: u64 = 300;

pub fn node(args: &Args, number: u64) -> NodeInfo {
    let room = (args.allocations * 100).div_ceil(args.nodes * args.fullness);
    let fingerprint = (0..ATTRIBUTES).map(|it| (format!("simulated.fact.{it}"), "1.2.3".into()));
    let driver = DriverInfo { usable: true, description: String::new() };
    NodeInfo {
        id: Uuid::new_v4().into(),
        name: format!("node-{number}"),
        datacenter: DATACENTER.into(),
        class: String::new(),
        pool: Default::default(),
        http_address: "127.0.0.1:0".into(),
        serves_https: false,
        secret: Some(NodeSecret(Uuid::new_v4())),
        attributes: fingerprint.chain([Dialect::LATEST.attribute()]).collect(),
        meta: [("rack".into(), format!("r{}", number % RACKS))].into(),
        drivers: [(DRIVER.into(), driver)].into(),
        capacity: Capacity {
            cpu_mhz: room * TASK_CPU_MHZ,
            cores: Default::default(),
            core_mhz: 2800,
            memory_mb: room * TASK_MEMORY_MB,
            disk_mb: room * GROUP_DISK_MB,
            address: Ipv4Addr::LOCALHOST.into(),
            interface: "lo".into(),
            dynamic_ports: 20_000..=32_000,
        },
        reserved: Default::default(),
        host_volumes: Default::default(),
        networks: Default::default(),
    }
}

/// The request that registers a service job, which by default has a deployment.
pub fn job(args: &Args, id: &str, count: u64) -> Value {
    let spread = args.spread.then(|| json!({ "Attribute": "${meta.rack}", "Weight": 50 }));
    json!({ "Job": {
        "ID": id,
        "Type": "service",
        "Datacenters": [DATACENTER],
        "Spreads": spread.as_slice(),
        "TaskGroups": [{
            "Name": "app",
            "Count": count,
            "EphemeralDisk": { "SizeMB": GROUP_DISK_MB },
            "Tasks": [{
                "Name": "app",
                "Driver": DRIVER,
                "Config": { "command": "/bin/sleep", "args": ["infinity"] },
                "Resources": { "CPU": TASK_CPU_MHZ, "MemoryMB": TASK_MEMORY_MB },
            }],
        }],
    }})
}

/// What a node says once the tasks have started and have proved healthy.
pub fn running_status(alloc: &Assigned, now: Timestamp) -> AllocStatus {
    let state = TaskState::Running;
    let mut task = TaskStatus { state, attempt: 1, started_at: Some(now), ..Default::default() };
    for event in [EventKind::Received, EventKind::Setup, EventKind::Started] {
        task.record(now, event);
    }
    let verdict = alloc.probation.map(|probation| Verdict {
        probation: probation.id,
        is_healthy: true,
        at: now,
        reason: "its tasks have run for 10s".into(),
    });
    let tasks = alloc.grant.tasks.keys().map(|name| (name.clone(), task.clone())).collect();
    AllocStatus { revision: 1, phase: Phase::Running, tasks, verdict, ..Default::default() }
}
