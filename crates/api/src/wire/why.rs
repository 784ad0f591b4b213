//! Tentpeg's own routes: why something waits or has ended, and what a host holds.

use std::collections::BTreeMap;

use crate::AllocMetric;

wire_types! {
    /// What the server, or a node, can say about a job, an allocation, a node or a volume.
    Why {
        /// `job`, `allocation`, `node` or `volume`.
        "Kind" kind: String,
        "ID" id: String,
        "Reasons" reasons: Vec<String>,
        "FailedTGAllocs" failed_tg_allocs: BTreeMap<String, AllocMetric>,
        "Allocations" allocations: Vec<AllocWhy>,
        /// The agent that was asked has no server in reach.
        "NoServer" no_server: bool,
    }

    /// One allocation's part of a [`Why`]. What its author does not know is empty.
    AllocWhy {
        "ID" id: String,
        "Name" name: String,
        "Namespace" namespace: String,
        "JobID" job_id: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        "NodeStatus" node_status: String,
        "ClientStatus" client_status: String,
        /// The server's.
        "Reasons" reasons: Vec<String>,
        /// What the allocation is to its node.
        "Standing" standing: String,
        /// What each task waits for, or how it ended.
        "Tasks" tasks: BTreeMap<String, String>,
        /// How each of its claims stands on its node.
        "Volumes" volumes: BTreeMap<String, String>,
    }

    /// An entry of `/v1/client/audit`.
    Holding {
        "Kind" kind: String,
        /// A path or a pid.
        "Name" name: String,
        "AllocID" alloc_id: String,
        "Task" task: String,
        /// Counts from 1. 0 for what belongs to no attempt.
        "Attempt" attempt: u32,
        "Standing" standing: String,
        "Leaked" leaked: bool,
    }
}
