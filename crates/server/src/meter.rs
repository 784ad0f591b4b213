//! Counts a server's commits, over all of its terms.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Commits {
    /// Syncs of the store, each of which may hold many changes.
    pub saved: u64,
    pub time_saving: Duration,
    pub failed: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Mutex<Commits>>);

impl Meter {
    pub fn count_saved(&self, took: Duration) {
        let mut commits = lock(&self.0);
        commits.saved += 1;
        commits.time_saving += took;
    }

    pub fn count_failed(&self) {
        lock(&self.0).failed += 1;
    }

    pub fn read(&self) -> Commits {
        *lock(&self.0)
    }
}
