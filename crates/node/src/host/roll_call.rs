//! Which attempts have a keeper among the host's processes. Finding out reads every keeper's title,
//! so one roll call serves all the looks that were asked for before it began.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Instant;

use model::AttemptId;

use crate::lock;

/// Holds when the latest began, and what it found.
#[derive(Default)]
pub(super) struct RollCall(Mutex<Option<(Instant, BTreeSet<AttemptId>)>>);

impl RollCall {
    /// Whether the attempt had a keeper at some moment after `asked_at`.
    pub fn finds(
        &self,
        attempt: &AttemptId,
        asked_at: Instant,
        list_keepers: impl FnOnce() -> linux::Result<BTreeSet<u32>>,
    ) -> linux::Result<bool> {
        if let Some((_, kept)) = lock(&self.0).as_ref().filter(|(began, _)| *began > asked_at) {
            return Ok(kept.contains(attempt));
        }
        let (began, mut kept) = (Instant::now(), BTreeSet::new());
        for pid in list_keepers()? {
            kept.extend(keeper::attempt_kept_by(pid)?);
        }
        let is_kept = kept.contains(attempt);
        *lock(&self.0) = Some((began, kept));
        Ok(is_kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_serves_only_the_looks_that_were_asked_for_before_it() {
        let attempt =
            AttemptId { alloc: model::AllocId::from_u128(1), task: "a".into(), number: 1 };
        let (roll_call, early, mut listings) = (RollCall::default(), Instant::now(), 0);
        let mut look = |asked_at| {
            let list = || {
                listings += 1;
                Ok([std::process::id()].into())
            };
            assert!(!roll_call.finds(&attempt, asked_at, list).unwrap());
            listings
        };
        testkit::wait_until("the clock ticks", || Instant::now() > early);
        assert_eq!([look(early), look(early), look(Instant::now())], [1, 1, 2]);
    }
}
