//! Waiting that ends when a pull is cancelled or runs out of time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::error::{PullError, Result};

/// Keeps a deadline within what an `Instant` can hold.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// A pull is blocking code on threads of its own. It does all of its waiting through this, on a
/// runtime that those threads drive, so it costs the agent's workers nothing.
pub(crate) struct Patience {
    runtime: Arc<Detached>,
    cancel: CancellationToken,
    limit: Duration,
    deadline: Instant,
}

impl Patience {
    pub fn new(cancel: &CancellationToken, limit: Duration) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| PullError::System(format!("cannot start a pull: {error}")))?;
        Ok(Self {
            runtime: Arc::new(Detached(Some(runtime))),
            cancel: cancel.child_token(),
            limit,
            deadline: Instant::now() + limit.min(LONGEST),
        })
    }

    /// For a part of the work, which can be cancelled alone.
    pub fn part(&self) -> Self {
        Self { runtime: self.runtime.clone(), cancel: self.cancel.child_token(), ..*self }
    }

    /// For a part of the work that may take no longer than `limit`.
    pub fn part_within(&self, limit: Duration) -> Self {
        match Instant::now() + limit {
            deadline if deadline < self.deadline => Self { limit, deadline, ..self.part() },
            _ => self.part(),
        }
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    pub fn check(&self) -> Result<()> {
        match (self.cancel.is_cancelled(), Instant::now() >= self.deadline) {
            (true, _) => Err(PullError::Cancelled),
            (_, true) => Err(PullError::TimedOut(self.limit)),
            _ => Ok(()),
        }
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        self.runtime.0.as_ref().ok_or(PullError::Cancelled)?.block_on(async {
            tokio::select! {
                done = work => Ok(done),
                () = self.cancel.cancelled() => Err(PullError::Cancelled),
                () = tokio::time::sleep_until(self.deadline.into()) => {
                    Err(PullError::TimedOut(self.limit))
                }
            }
        })
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        self.wait(async { tokio::time::sleep(time).await })
    }
}

/// A runtime whose end does not wait for a name lookup that hangs.
struct Detached(Option<Runtime>);

impl Drop for Detached {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
