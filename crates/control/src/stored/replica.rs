//! A copy of the state that follows another server's commits.

use std::collections::BTreeMap;

use super::{HEADER_KEY, Header, Key, LoadError, Record};
use crate::State;

/// Applying a batch costs in proportion to the batch, however large the state is.
#[derive(Debug, Default)]
pub struct Replica {
    state: State,
    /// A deletion comes as the text of a key, which is not meant to be parsed.
    keys: BTreeMap<String, Key>,
}

impl Replica {
    /// As [`State::load`].
    pub fn load<K, V>(pairs: impl IntoIterator<Item = (K, V)>) -> Result<Self, LoadError>
    where
        K: AsRef<str>,
        V: AsRef<[u8]>,
    {
        let mut keys = BTreeMap::new();
        let state = State::load_noting(pairs, |key| drop(keys.insert(key.text(), key.clone())))?;
        Ok(Self { state, keys })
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
                    self.keys.insert(text.clone(), record.key());
                    records.insert(record.key(), Some(record));
                }
                None => match self.keys.remove(text) {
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
        for record in records.into_values().flatten() {
            if let Some(missing) = record.missing_from(&self.state) {
                let (key, missing) = (record.key().text(), missing.text());
                return Err(LoadError::Dangling { key, missing });
            }
            let record = self.state.share(record);
            self.state.put(record);
        }
        last.iter().for_each(|key| self.state.delete(key));
        Ok(())
    }
}
