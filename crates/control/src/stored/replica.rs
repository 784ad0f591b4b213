//! A copy of the state that follows another server's commits.

use std::collections::BTreeMap;

use super::loader::share;
use super::{HEADER_KEY, Header, Key, LoadError, Loader, Record};
use crate::State;

/// Applying a batch costs in proportion to the batch, however large the state is.
#[derive(Debug, Default)]
pub struct Replica {
    state: State,
    keys: Keys,
}

/// A deletion comes as the text of a key, which in general is not meant to be parsed. Those of
/// allocations are, since there are too many to keep.
#[derive(Debug, Default)]
struct Keys(BTreeMap<String, Key>);

impl Keys {
    fn note(&mut self, key: Key) {
        if !matches!(key, Key::Allocation(_)) {
            self.0.insert(key.text(), key);
        }
    }

    fn take(&mut self, text: &str) -> Option<Key> {
        let alloc = text.strip_prefix("allocation/").and_then(|id| id.parse().ok());
        alloc.map(Key::Allocation).or_else(|| self.0.remove(text))
    }
}

impl Replica {
    /// As [`Loader::finish`].
    pub fn load(loader: Loader) -> Result<Self, LoadError> {
        let mut keys = Keys::default();
        loader.keys().for_each(|key| keys.note(key));
        Ok(Self { state: loader.finish()?, keys })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The state to lead from. The last leader may have dated any change as late as its last
    /// commit, and a client must not see such an index fall.
    pub fn succeed(mut self) -> State {
        self.state.assume_all_changed();
        self.state
    }

    /// Takes in the changes of one batch, in any order. After an error, load a new replica.
    pub fn apply(mut self, changes: &[(String, Option<Vec<u8>>)]) -> Result<Self, LoadError> {
        let mut records = BTreeMap::new();
        for (text, value) in changes {
            match value {
                Some(value) if text == HEADER_KEY => Header::decode(value)?.apply(&mut self.state),
                Some(value) => {
                    let record = Record::decode(text, value)?;
                    self.keys.note(record.key());
                    records.insert(record.key(), Some(record));
                }
                None => match self.keys.take(text) {
                    Some(Key::Profiles | Key::Meaning(_)) => {
                        return Err(LoadError::Misplaced { key: text.clone() });
                    }
                    known => records.extend(known.map(|key| (key, None))),
                },
            }
        }
        self.write(records)?;
        Ok(self)
    }

    /// A batch has lost the order in which the core wrote it, and the state's indexes depend on one.
    /// What goes must give up its names before a newcomer takes them, and an operation that ends
    /// must give up its turn. But nodes and versions stay until their allocations have left them.
    fn write(&mut self, records: BTreeMap<Key, Option<Record>>) -> Result<(), LoadError> {
        let mut last = Vec::new();
        for (key, record) in records.iter().rev() {
            match (key, record) {
                (Key::Node(_) | Key::Version(_), None) => last.push(key.clone()),
                (_, None) | (Key::Operation(_), _) => self.state.delete(key),
                _ => {}
            }
        }
        for mut record in records.into_values().flatten() {
            if let Some(missing) = record.missing_from(&self.state) {
                let (key, missing) = (record.key().text(), missing.text());
                return Err(LoadError::Dangling { key, missing });
            }
            if let Record::Allocation(alloc) = &mut record {
                let sibling = self.state.job_allocations(&alloc.slot.job).next().cloned();
                sibling.inspect(|sibling| share(alloc, sibling));
            }
            self.state.put(record);
        }
        last.iter().for_each(|key| self.state.delete(key));
        Ok(())
    }
}
