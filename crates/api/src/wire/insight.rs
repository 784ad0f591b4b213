//! Tentpeg's own routes: what needs attention, what an allocation holds, and a node's last start.

use std::collections::BTreeMap;

use crate::Time;

wire_types! {
    /// `/v1/attention`: as much as the token may read.
    Attention {
        /// The worst first.
        "Items" items: Vec<AttentionItem>,
        /// Of all items, those past the limit too.
        "Counts" counts: SeverityCounts,
        /// Empty if the request names a `job` or a `node_id`.
        "Totals" totals: ClusterTotals,
    }

    /// One thing that is wrong, or a group of like things.
    AttentionItem {
        /// `critical`, `warning` or `notice`.
        "Severity" severity: String,
        /// Such as `node-down` or `stuck-kill`.
        "Cause" cause: String,
        /// `node`, `job`, `deployment`, `volume`, `plugin`, `pool`, `profile` or `operation`.
        "Kind" kind: String,
        /// For a pool, its node's.
        "ID" id: String,
        "Namespace" namespace: String,
        "Name" name: String,
        "JobID" job_id: String,
        /// `csi` or `host`, for a volume.
        "VolumeType" volume_type: String,
        "Why" why: String,
        /// How many instances, allocations, volumes, operations or pools it stands for.
        "Count" count: usize,
        /// One of the allocations.
        "AllocID" alloc_id: String,
        "Since" since: Time,
    }

    SeverityCounts {
        "Critical" critical: usize,
        "Warning" warning: usize,
        "Notice" notice: usize,
    }

    /// Each map is by status. What is of nodes is null without the right to read them.
    ClusterTotals {
        /// A node also counts as `draining` or `ineligible`, if it is.
        "Nodes" nodes: Option<BTreeMap<String, usize>>,
        "Jobs" jobs: BTreeMap<String, usize>,
        "Allocations" allocations: BTreeMap<String, usize>,
        "Volumes" volumes: usize,
        "PendingReleases" pending_releases: usize,
        /// What tasks can have of the nodes that are ready.
        "Capacity" capacity: Option<Amounts>,
        "Allocated" allocated: Option<Amounts>,
    }

    Amounts {
        /// In MHz.
        "CPU" cpu: u64,
        "MemoryMB" memory_mb: u64,
        "DiskMB" disk_mb: u64,
    }

    /// What an allocation holds, by the server's account and its node's.
    AllocChain {
        "AllocID" alloc_id: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        /// What the allocation is to its node.
        "Standing" standing: String,
        /// Why the node's links are missing.
        "NodeError" node_error: String,
        /// The server's, as in its `why`.
        "Reasons" reasons: Vec<String>,
        /// The group's and then each task's, in the order in which they are acquired.
        "Links" links: Vec<ChainLink>,
    }

    ChainLink {
        /// `claim`, `attachment`, `stage`, `publish`, `directory`, `network`, `disk`, `files`,
        /// `image`, `cgroup` or `process`.
        "Kind" kind: String,
        /// Empty for what is the group's.
        "Task" task: String,
        /// A volume's label, or the kind of some files.
        "Name" name: String,
        /// A volume's id, a path or a pid.
        "Detail" detail: String,
        /// `absent`, `acquiring`, `held` or `releasing`.
        "State" state: String,
        /// The step that it waits on.
        "Wait" wait: String,
        /// That step has failed, or is overdue.
        "Stuck" is_stuck: bool,
    }

    /// `/v1/client/start`: what a node's agent found when it last started.
    NodeStart {
        "NodeID" node_id: String,
        "StartedAt" started_at: Time,
        /// Null while anything is waiting.
        "SettledAt" settled_at: Time,
        /// Its ledger had tasks running in an earlier boot.
        "Rebooted" has_rebooted: bool,
        "LedgerLost" has_lost_ledger: bool,
        "Summary" summary: String,
        /// What holds up the node as a whole.
        "Troubles" troubles: Vec<String>,
        "Adopted" adopted: StartList,
        /// The orphans.
        "Released" released: StartList,
        /// Tasks that had ended by themselves, or with the host.
        "Ended" ended: StartList,
        "Waiting" waiting: StartList,
    }

    StartList {
        "Total" total: usize,
        /// Those of the first 100 that the token may read.
        "Entries" entries: Vec<StartEntry>,
    }

    StartEntry {
        /// `task`, `volume`, `network` or `image`.
        "Kind" kind: String,
        "AllocID" alloc_id: String,
        "Namespace" namespace: String,
        "JobID" job_id: String,
        /// A task's name or a volume's id.
        "Name" name: String,
        /// What came of it, or what it waits for.
        "Detail" detail: String,
    }

    /// An entry of `/v1/storage/releases`.
    PendingRelease {
        "VolumeID" volume_id: String,
        /// `csi` or `host`.
        "VolumeType" volume_type: String,
        "Namespace" namespace: String,
        /// Empty for a detach.
        "AllocID" alloc_id: String,
        "JobID" job_id: String,
        "NodeID" node_id: String,
        "NodeName" node_name: String,
        /// `unmount` or `detach`.
        "Step" step: String,
        "WaitingFor" waiting_for: String,
        /// Its node is down, or a step has failed or has had no answer for long.
        "Stuck" is_stuck: bool,
        "Since" since: Time,
    }
}
