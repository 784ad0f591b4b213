//! Cancelling an acquisition, which may not have begun yet or may just have ended.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use model::{AllocId, FixtureId};
use oci::CancellationToken;

use crate::lock;

#[derive(Default)]
pub(crate) struct Abandonment(Mutex<HashMap<FixtureId, Entry>>);

#[derive(Default)]
struct Entry {
    /// Of the latest acquisition.
    token: CancellationToken,
    abandoned_at: Option<Instant>,
}

impl Abandonment {
    /// The token is cancelled by any abandonment since `asked_at`, and by none before.
    pub fn watch(&self, id: &FixtureId, asked_at: Instant) -> CancellationToken {
        let mut entries = lock(&self.0);
        let entry = entries.entry(id.clone()).or_default();
        if entry.abandoned_at.is_some_and(|at| at < asked_at) {
            *entry = Entry::default();
        }
        entry.token.clone()
    }

    pub fn abandon(&self, id: &FixtureId) {
        let mut entries = lock(&self.0);
        let entry = entries.entry(id.clone()).or_default();
        entry.abandoned_at = Some(Instant::now());
        entry.token.cancel();
    }

    pub fn forget(&self, id: &FixtureId) {
        lock(&self.0).remove(id);
    }

    pub fn forget_all_of(&self, alloc: AllocId) {
        lock(&self.0).retain(|id, _| id.alloc != alloc);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use model::Fixture;

    use super::*;

    #[test]
    fn it_reaches_the_acquisition_that_was_asked_for_and_no_later_one() {
        let id = FixtureId { alloc: AllocId::from_u128(1), fixture: Fixture::Image("web".into()) };
        let (abandonment, asked_at) = (Abandonment::default(), Instant::now());
        abandonment.abandon(&id);
        assert!(abandonment.watch(&id, asked_at).is_cancelled());

        let later = abandonment.watch(&id, Instant::now() + Duration::from_nanos(1));
        assert!(!later.is_cancelled());
        abandonment.abandon(&id);
        assert!(later.is_cancelled());
    }
}
