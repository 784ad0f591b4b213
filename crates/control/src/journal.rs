//! Applies changes to the working state at once, and gathers them into batches of a legal size.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use model::{Allocation, ClusterId, Index, Stamps, Timestamp};

use crate::stored::{Key, Record};
use crate::{Batch, MAX_BATCH_BYTES, MAX_BATCH_KEYS, SEAL_BYTES, State};

/// The most that one ordinary step may write. The limits in [`crate::limits`] keep it so.
const MAX_STEP_BYTES: usize = 800 << 10;
/// Covers a new evaluation, however its job's id is escaped.
const MAX_SMALL_RECORD_BYTES: usize = 8 << 10;
/// Covers the header, which goes into every batch, and the seals on its values.
const OVERHEAD_BYTES: usize = 256 + MAX_BATCH_KEYS * SEAL_BYTES;

pub(crate) struct Journal {
    state: State,
    /// The batch being filled, whose index the state already has.
    open: Option<OpenBatch>,
    sealed: Vec<Batch>,
}

#[derive(Default)]
struct OpenBatch {
    changes: BTreeMap<String, Option<Vec<u8>>>,
    bytes: usize,
}

/// Changes that land in one batch, so that no crash comes between them.
pub(crate) struct Step<'a> {
    state: &'a mut State,
    batch: &'a mut OpenBatch,
    now: Timestamp,
}

impl Journal {
    pub fn new(state: State) -> Self {
        Self { state, open: None, sealed: Vec::new() }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Begins a step that changes at most `keys` keys.
    pub fn step(&mut self, keys: usize, now: Timestamp) -> Step<'_> {
        self.reserve(keys, MAX_STEP_BYTES, now)
    }

    /// Begins a step that may need all of a batch's bytes.
    pub fn large_step(&mut self, now: Timestamp) -> Step<'_> {
        self.reserve(MAX_BATCH_KEYS, MAX_BATCH_BYTES, now)
    }

    /// Adds one small record. It shares a batch with the last step, if that left a key for it.
    pub fn continue_step(&mut self, now: Timestamp) -> Step<'_> {
        self.reserve(1, MAX_SMALL_RECORD_BYTES, now)
    }

    fn reserve(&mut self, keys: usize, bytes: usize, now: Timestamp) -> Step<'_> {
        let is_full = |open: &OpenBatch| {
            open.changes.len() + keys >= MAX_BATCH_KEYS
                || open.bytes + bytes + OVERHEAD_BYTES > MAX_BATCH_BYTES
        };
        if self.open.as_ref().is_some_and(is_full) {
            self.seal();
        }
        let batch = self.open.get_or_insert_with(|| {
            self.state.index = self.state.index.next();
            OpenBatch::default()
        });
        Step { state: &mut self.state, batch, now }
    }

    /// Later steps go into a later batch.
    pub fn seal(&mut self) {
        let Some(OpenBatch { changes, bytes }) = self.open.take() else { return };
        debug_assert!(changes.len() < MAX_BATCH_KEYS && bytes + OVERHEAD_BYTES <= MAX_BATCH_BYTES);
        let changes = changes.into_iter().chain([self.state.header()]).collect();
        self.sealed.push(Batch { index: self.state.index, changes });
    }

    pub fn take_batches(&mut self) -> Vec<Batch> {
        self.seal();
        mem::take(&mut self.sealed)
    }
}

impl Step<'_> {
    pub fn state(&self) -> &State {
        self.state
    }

    pub fn index(&self) -> Index {
        self.state.index
    }

    /// For an object that this step makes.
    pub fn created(&self) -> Stamps {
        self.modified(Stamps {
            create_index: self.index(),
            created_at: self.now,
            ..Stamps::default()
        })
    }

    /// For an object that this step changes.
    pub fn modified(&self, stamps: Stamps) -> Stamps {
        Stamps { modify_index: self.index(), modified_at: self.now, ..stamps }
    }

    /// For an object that this step changes if it exists, and makes if not.
    pub fn stamps(&self, old: Option<Stamps>) -> Stamps {
        old.map_or_else(|| self.created(), |old| self.modified(old))
    }

    pub fn take_lead(&mut self, cluster: ClusterId) {
        self.state.cluster = Some(cluster);
        self.state.epoch.0 += 1;
    }

    pub fn put(&mut self, record: Record) {
        self.write(&record.key(), Some(record.encode()));
        self.state.put(record);
    }

    /// Stamps it as modified, too.
    pub fn put_allocation(&mut self, alloc: Allocation) -> Arc<Allocation> {
        let alloc = Arc::new(Allocation { stamps: self.modified(alloc.stamps), ..alloc });
        self.put(Record::Allocation(alloc.clone()));
        alloc
    }

    pub fn delete(&mut self, key: &Key) {
        self.write(key, None);
        self.state.delete(key);
    }

    fn write(&mut self, key: &Key, value: Option<Vec<u8>>) {
        let key = key.text();
        let key_bytes = key.len();
        let size = |value: &Option<Vec<u8>>| key_bytes + value.as_ref().map_or(0, Vec::len);
        self.batch.bytes += size(&value);
        if let Some(replaced) = self.batch.changes.insert(key, value) {
            self.batch.bytes -= size(&replaced);
        }
    }
}
