//! What one run of the agent is started with.

use std::sync::Arc;
use std::time::Duration;

use model::{BootId, ClusterId, NodeInfo, SessionId};

#[derive(Debug, Clone)]
pub struct Settings {
    pub info: Arc<NodeInfo>,
    pub boot: BootId,
    /// Random for each run of the agent. Its sessions are numbered on from here.
    pub first_session: SessionId,
    /// The cluster that the host's traces name, which matters if the ledger is lost.
    pub traced_cluster: Option<ClusterId>,
    pub has_cgroup_kill: bool,
    pub max_kill_timeout: Duration,
    pub gc_max_allocs: usize,
    pub restart_offline_after: Option<Duration>,
}
