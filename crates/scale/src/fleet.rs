//! All of the simulated nodes, and what they have seen between them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use model::NodeInfo;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::node;

/// The server says nothing to a node before it is durable, so each count is of durable things.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// Nodes that have had the first assignment of their present connection.
    pub in_session: u64,
    pub placed: u64,
    /// Allocations whose report the server has confirmed.
    pub running: u64,
    /// Running allocations in the first assignments of all sessions.
    pub found_running: u64,
    pub heartbeats: u64,
    /// Those that were answered only after the next was due.
    pub late_heartbeats: u64,
    pub longest_heartbeat: Duration,
    /// The first thing that went wrong.
    pub failure: Option<String>,
}

#[derive(Clone, Default)]
pub struct SharedTally(Arc<Mutex<Tally>>);

impl SharedTally {
    pub fn lock(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Fleet {
    runtime: Runtime,
    tally: SharedTally,
    may_report: watch::Sender<bool>,
    heartbeat_interval: Duration,
}

impl Fleet {
    pub fn new(heartbeat_interval: Duration) -> Result<Self> {
        // One thread keeps up with the server, and leaves it the other cores.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (tally, may_report) = (SharedTally::default(), watch::Sender::new(true));
        Ok(Self { runtime, tally, may_report, heartbeat_interval })
    }

    pub fn add(&self, info: NodeInfo) {
        let may_report = self.may_report.subscribe();
        self.runtime.spawn(node::run(
            info,
            self.heartbeat_interval,
            may_report,
            self.tally.clone(),
        ));
    }

    /// While they may not, what the server spends is on placements alone.
    pub fn let_report(&self, may_report: bool) {
        self.may_report.send_replace(may_report);
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }
}
