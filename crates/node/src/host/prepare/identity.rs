//! The tokens of a task's identities.

use std::pin::pin;
use std::time::Duration;

use super::{Failure, Preparing};
use crate::host::tokens::Error;

/// A server answers far sooner.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// A token is due for renewal with half of its TTL left. While no server answers, a task may restart
/// on it for half of that.
const GRACE: f32 = 0.25;

impl Preparing<'_> {
    pub(super) fn identity(&self) -> Result<(), Failure> {
        let (host, alloc, task) = (self.host, self.id.alloc, self.task()?);
        let wallet = host.tokens.wallet(alloc, &task.name);
        self.wait_for(async {
            let mut fetching = pin!(host.fetch_tokens(alloc, task, &wallet, GRACE));
            if let Ok(fetched) = tokio::time::timeout(QUIET_WAIT, &mut fetching).await {
                return fetched;
            }
            self.tell("Waiting for a server to sign the task's identity");
            fetching.await
        })??;
        Ok(host.hand_over(alloc, self.work, &task.name, &wallet, true)?)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_of_job() { Self::for_good(error) } else { Self::passing(error) }
    }
}
