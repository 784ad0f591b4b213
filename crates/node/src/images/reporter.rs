//! Turns a pull's progress into task events, each of which costs a ledger write and a report.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use model::FixtureId;
use oci::Progress;
use reconcile::Event;
use tokio::sync::mpsc::UnboundedSender;

use crate::lock;

const INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Reporter<'a> {
    id: &'a FixtureId,
    events: &'a UnboundedSender<Event>,
    last: Mutex<Option<Instant>>,
}

impl<'a> Reporter<'a> {
    pub fn new(id: &'a FixtureId, events: &'a UnboundedSender<Event>) -> Self {
        Self { id, events, last: Mutex::default() }
    }

    pub fn report(&self, progress: Progress) {
        let mut last = lock(&self.last);
        let is_routine = !matches!(progress, Progress::KeepingPin(_));
        if is_routine && last.is_some_and(|last| last.elapsed() < INTERVAL) {
            return;
        }
        *last = Some(Instant::now());
        let _ = self.events.send(Event::Progress(self.id.clone(), progress.to_string()));
    }

    pub fn has_reported(&self) -> bool {
        lock(&self.last).is_some()
    }
}
