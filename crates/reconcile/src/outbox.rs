//! News for the server, sent one report at a time and repeated until it is confirmed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::protocol::Report;
use model::{AllocId, Grant, Uptime};

use crate::alloc::Alloc;

/// Keeps a report small enough that a heartbeat behind it is not held up.
const MAX_STATUSES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    ready: BTreeSet<AllocId>,
    strays: BTreeMap<AllocId, Arc<Grant>>,
    strays_changed: bool,
    unconfirmed: Option<Sent>,
    last_number: u64,
}

#[derive(Debug)]
struct Sent {
    revisions: Vec<(AllocId, u64)>,
    had_strays: bool,
    repeat_at: Uptime,
}

impl Outbox {
    /// A new session knows nothing of what the last one was sent.
    pub fn start_over(&mut self) {
        self.unconfirmed = None;
        self.strays_changed = true;
    }

    pub fn set_ready(&mut self, id: AllocId, is_ready: bool) {
        if is_ready {
            self.ready.insert(id);
        } else {
            self.ready.remove(&id);
        }
    }

    pub fn set_stray(&mut self, id: AllocId, grant: Option<Arc<Grant>>) {
        if self.strays.get(&id) != grant.as_ref() {
            self.strays_changed = true;
            match grant {
                Some(grant) => self.strays.insert(id, grant),
                None => self.strays.remove(&id),
            };
        }
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.unconfirmed.as_ref().map(|sent| sent.repeat_at)
    }

    pub fn next_report(
        &mut self,
        allocs: &BTreeMap<AllocId, Alloc>,
        patience: Duration,
        now: Uptime,
    ) -> Option<Report> {
        if let Some(lost) = self.unconfirmed.take_if(|sent| sent.repeat_at <= now) {
            self.strays_changed |= lost.had_strays;
        }
        if self.unconfirmed.is_some() || (self.ready.is_empty() && !self.strays_changed) {
            return None;
        }
        let status = |id: &AllocId| Some((*id, Arc::new(allocs.get(id)?.record()?.status.clone())));
        let statuses: BTreeMap<_, _> =
            self.ready.iter().filter_map(status).take(MAX_STATUSES).collect();
        let strays = std::mem::take(&mut self.strays_changed).then(|| self.strays.clone());
        self.last_number += 1;
        self.unconfirmed = Some(Sent {
            revisions: statuses.iter().map(|(id, status)| (*id, status.revision)).collect(),
            had_strays: strays.is_some(),
            repeat_at: now + patience,
        });
        Some(Report { number: self.last_number, statuses, strays, storage: Default::default() })
    }

    /// Returns the revisions that the server now has.
    pub fn confirmed(&mut self, number: u64) -> Vec<(AllocId, u64)> {
        let sent = self.unconfirmed.take_if(|_| number == self.last_number);
        sent.map(|sent| sent.revisions).unwrap_or_default()
    }
}
