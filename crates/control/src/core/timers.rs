//! At most one time for each key, the earliest first.

use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Timers<K, T> {
    by_key: BTreeMap<K, T>,
    by_time: BTreeSet<(T, K)>,
}

impl<K, T> Default for Timers<K, T> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Clone, T: Ord + Copy> Timers<K, T> {
    pub fn get(&self, key: &K) -> Option<T> {
        self.by_key.get(key).copied()
    }

    pub fn next(&self) -> Option<T> {
        self.by_time.first().map(|(due, _)| *due)
    }

    /// `None` cancels it.
    pub fn set(&mut self, key: &K, due: Option<T>) {
        let old = match due {
            Some(due) => self.by_key.insert(key.clone(), due),
            None => self.by_key.remove(key),
        };
        if let Some(old) = old {
            self.by_time.remove(&(old, key.clone()));
        }
        self.by_time.extend(due.map(|due| (due, key.clone())));
    }

    pub fn pop_due(&mut self, now: T) -> Option<(T, K)> {
        self.next().filter(|due| *due <= now)?;
        self.by_time.pop_first().inspect(|(_, key)| {
            self.by_key.remove(key);
        })
    }
}
