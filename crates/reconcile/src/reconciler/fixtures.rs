//! What the node is told of its allocations' fixtures, and what it tells of them.

use model::{FixtureId, Now};

use super::Reconciler;
use crate::Wait;
use crate::alloc::fixture;

impl Reconciler {
    pub(super) fn note_progress(&mut self, id: &FixtureId, message: &str, now: Now) {
        let Some(alloc) = self.allocs.get(&id.alloc) else { return };
        for task in alloc.askers_of(&id.fixture) {
            self.amend(id.alloc, |record, _| {
                if let Some(status) = record.status.tasks.get_mut(&task) {
                    let event = fixture::progress_of(&id.fixture, message.to_owned());
                    fixture::note_progress(status, event, now.wall);
                }
            });
        }
    }

    /// Whether the planner counts the fixture as something that may be on the host.
    pub fn holds_fixture(&self, id: &FixtureId) -> bool {
        self.allocs.get(&id.alloc).is_some_and(|alloc| alloc.fixtures.contains(&id.fixture))
    }

    /// Each fixture that may be on the host, and what it is busy with.
    pub fn fixtures(&self) -> impl Iterator<Item = (FixtureId, Option<Wait>)> {
        self.allocs.iter().flat_map(|(&alloc, held)| {
            let waits = held.fixtures.waits();
            waits.map(move |(fixture, wait)| (FixtureId { alloc, fixture: fixture.clone() }, wait))
        })
    }
}
