//! The threads that steps do their blocking work on.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};

/// Steps are mostly kernel work, so more at once would only add threads.
const LANES: usize = 8;
/// Work that takes longer may be hung. It keeps its thread, and gives up its lane to the others.
const LANE_TIME: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Lanes(Arc<Semaphore>);

impl Lanes {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(LANES)))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let lane = self.0.acquire().await;
        let mut work = spawn_blocking(work);
        let in_time = tokio::time::timeout(LANE_TIME, &mut work).await;
        drop(lane);
        match in_time {
            Ok(result) => result,
            Err(_) => work.await,
        }
    }

    /// Returns once `work` has ended or given up its lane.
    pub async fn start(&self, work: impl FnOnce() + Send + 'static) {
        let _lane = self.0.acquire().await;
        let _ = tokio::time::timeout(LANE_TIME, spawn_blocking(work)).await;
    }
}
