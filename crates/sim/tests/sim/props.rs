//! What a story hands to a node's core in place of an agent and a server.

use std::sync::Arc;
use std::time::Duration;

use model::protocol::{Assigned, Assignment};
use model::*;
use reconcile::Settings;
use sim::workload;

pub const CLUSTER: ClusterId = ClusterId::from_u128(1);

pub fn settings() -> Settings {
    Settings {
        info: Arc::new(workload::node(NodeId::from_u128(1))),
        boot: BootId::from_u128(1),
        first_session: SessionId::from_u128(1),
        traced_cluster: None,
        has_cgroup_kill: true,
        max_kill_timeout: Duration::from_secs(30),
        gc_max_allocs: 1,
        restart_offline_after: None,
    }
}

pub fn first_version(spec: JobSpec) -> Arc<Job> {
    let (index, submitted_at) = (Index(1), Timestamp(0));
    Arc::new(Job { spec, version: 0, stopped: false, index, create_index: index, submitted_at })
}

pub fn assigned(id: AllocId, job: &Job, instance: u32, stop: Option<Stop>) -> Assigned {
    Assigned {
        id,
        slot: Slot { job: job.spec.key.clone(), group: "g".into(), index: instance },
        create_index: job.index,
        job_index: job.index,
        grant: Arc::default(),
        stop,
        status: Arc::default(),
        needed_by: None,
        may_have_twin: false,
        turn: None,
        probation: None,
    }
}

pub fn assignment(sequence: u64, job: Arc<Job>, allocs: Vec<Assigned>) -> Assignment {
    Assignment {
        cluster: CLUSTER,
        epoch: Epoch(1),
        index: job.index,
        sequence,
        heartbeat_interval: Duration::from_secs(3600),
        jobs: vec![job],
        allocs,
        forgotten: Vec::new(),
        unwanted: Vec::new(),
        claims: Vec::new(),
        errands: Vec::new(),
    }
}
