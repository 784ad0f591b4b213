//! News for the server, sent one report at a time and repeated until it is confirmed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use model::protocol::{Report, StorageNews};
use model::{AllocId, Grant, StrayVolumes, Uptime, VolumeHandle};

use crate::alloc::Alloc;
use crate::storage::Storage;

/// Keeps a report small enough that a heartbeat behind it is not held up.
const MAX_STATUSES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    ready: BTreeSet<AllocId>,
    strays: BTreeMap<AllocId, Arc<Grant>>,
    stray_volumes: StrayVolumes,
    strays_changed: bool,
    unconfirmed: Option<Sent>,
    last_number: u64,
}

#[derive(Debug)]
struct Sent {
    revisions: Vec<(AllocId, u64)>,
    had_strays: bool,
    storage: StorageNews,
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

    pub fn set_stray_volumes(&mut self, id: AllocId, volumes: BTreeSet<VolumeHandle>) {
        let old = self.stray_volumes.remove(&id).unwrap_or_default();
        self.strays_changed |= old != volumes;
        if !volumes.is_empty() {
            self.stray_volumes.insert(id, volumes);
        }
    }

    pub fn wake_at(&self) -> Option<Uptime> {
        self.unconfirmed.as_ref().map(|sent| sent.repeat_at)
    }

    pub fn next_report(
        &mut self,
        allocs: &BTreeMap<AllocId, Alloc>,
        storage: &Storage,
        patience: Duration,
        now: Uptime,
    ) -> Option<Report> {
        if let Some(lost) = self.unconfirmed.take_if(|sent| sent.repeat_at <= now) {
            self.strays_changed |= lost.had_strays;
        }
        let has_news = !self.ready.is_empty() || self.strays_changed || storage.has_news();
        if self.unconfirmed.is_some() || !has_news {
            return None;
        }
        let status = |id: &AllocId| Some((*id, Arc::new(allocs.get(id)?.record()?.status.clone())));
        let statuses: BTreeMap<_, _> =
            self.ready.iter().filter_map(status).take(MAX_STATUSES).collect();
        let strays = std::mem::take(&mut self.strays_changed).then(|| self.strays.clone());
        let stray_volumes = strays.as_ref().map(|_| self.stray_volumes.clone()).unwrap_or_default();
        let storage = storage.news();
        self.last_number += 1;
        self.unconfirmed = Some(Sent {
            revisions: statuses.iter().map(|(id, status)| (*id, status.revision)).collect(),
            had_strays: strays.is_some(),
            storage: storage.clone(),
            repeat_at: now + patience,
        });
        Some(Report { number: self.last_number, statuses, strays, stray_volumes, storage })
    }

    /// Returns the revisions, and the news of storage, that the server now has.
    pub fn confirmed(&mut self, number: u64) -> (Vec<(AllocId, u64)>, StorageNews) {
        let sent = self.unconfirmed.take_if(|_| number == self.last_number);
        sent.map(|sent| (sent.revisions, sent.storage)).unwrap_or_default()
    }
}
