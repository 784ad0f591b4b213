//! The threads that steps do their blocking work on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};

/// Steps are mostly kernel work, so more at once would only add threads.
const LANES: usize = 8;
/// Work that takes longer may be hung. It keeps its thread, and gives up its lane to the others.
const LANE_TIME: Duration = Duration::from_millis(100);
/// The same for a runtime or a chain of CNI plugins, which take far longer even when all is well.
const PROGRAM_LANE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Lanes {
    free: Arc<Semaphore>,
    lane_time: Duration,
}

impl Lanes {
    pub fn new() -> Self {
        Self { free: Arc::new(Semaphore::new(LANES)), lane_time: LANE_TIME }
    }

    /// For steps that run programs. In the usual lanes each would pass for hung, and a hundred
    /// containers would start a hundred runtimes at once.
    pub fn for_programs() -> Self {
        Self { lane_time: PROGRAM_LANE_TIME, ..Self::new() }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let lane = self.free.acquire().await;
        let mut work = spawn_blocking(work);
        let in_time = tokio::time::timeout(self.lane_time, &mut work).await;
        drop(lane);
        match in_time {
            Ok(result) => result,
            Err(_) => work.await,
        }
    }

    /// Returns once `work` has ended or given up its lane.
    pub async fn start(&self, work: impl FnOnce() + Send + 'static) {
        let _lane = self.free.acquire().await;
        let _ = tokio::time::timeout(self.lane_time, spawn_blocking(work)).await;
    }
}
