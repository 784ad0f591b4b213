//! Rebuilds a state from a store's pairs, one at a time, so that their text need not all be held.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::{Allocation, GroupName, Index};

use super::{HEADER_KEY, Header, Key, LoadError, Record};
use crate::State;

#[derive(Default)]
pub struct Loader {
    header: Option<Result<Header, LoadError>>,
    /// The first that was found.
    damage: Option<LoadError>,
    records: Vec<Record>,
    /// The first allocation of each group of each version.
    eldest: BTreeMap<(Index, GroupName), Arc<Allocation>>,
}

impl Loader {
    pub fn of(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        let mut loader = Self::default();
        pairs.into_iter().for_each(|(key, value)| loader.add(key.as_ref(), value.as_ref()));
        loader
    }

    /// Pairs may come in any order. What is wrong with one is told at the end.
    pub fn add(&mut self, key: &str, value: &[u8]) {
        if key == HEADER_KEY {
            self.header = Some(Header::decode(value));
            return;
        }
        match Record::decode(key, value) {
            Ok(Record::Allocation(mut alloc)) => {
                let group = (alloc.job_index, alloc.slot.group.clone());
                match self.eldest.get(&group) {
                    Some(sibling) => share(&mut alloc, sibling),
                    None => drop(self.eldest.insert(group, alloc.clone())),
                }
                self.records.push(Record::Allocation(alloc));
            }
            Ok(record) => self.records.push(record),
            Err(error) => drop(self.damage.get_or_insert(error)),
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.records.iter().map(Record::key)
    }

    pub fn finish(mut self) -> Result<State, LoadError> {
        // A newer format looks like damage, so the header has the first word.
        let header = self.header.transpose()?;
        self.damage.map_or(Ok(()), Err)?;

        let mut state = State::default();
        if let Some(header) = &header {
            header.apply(&mut state);
        }
        self.records.sort_by_cached_key(Record::key);
        for record in self.records {
            let missing = match header {
                Some(_) => record.missing_from(&state).map(|key| key.text()),
                None => Some(HEADER_KEY.into()),
            };
            if let Some(missing) = missing {
                return Err(LoadError::Dangling { key: record.key().text(), missing });
            }
            state.put(record);
        }
        state.assume_all_changed();
        Ok(state)
    }
}

/// JSON spells out what the allocations of a job shared in memory. This shares it again.
pub(super) fn share(alloc: &mut Arc<Allocation>, sibling: &Allocation) {
    fn reuse<T: PartialEq + Clone>(own: &mut T, siblings: &T) {
        if own == siblings {
            own.clone_from(siblings);
        }
    }
    let alloc = Arc::make_mut(alloc);
    reuse(&mut alloc.slot.job, &sibling.slot.job);
    reuse(&mut alloc.slot.group, &sibling.slot.group);
    reuse(&mut alloc.grant, &sibling.grant);
}
