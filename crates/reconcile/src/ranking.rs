//! Things in the order of a key that each may have.

use std::collections::{BTreeMap, BTreeSet};

use model::AllocId;

#[derive(Debug)]
pub(crate) struct Ranking<K, Id = AllocId> {
    pub keys: BTreeMap<Id, K>,
    pub order: BTreeSet<(K, Id)>,
}

impl<K, Id> Default for Ranking<K, Id> {
    fn default() -> Self {
        Self { keys: BTreeMap::new(), order: BTreeSet::new() }
    }
}

impl<K: Ord + Clone, Id: Ord + Clone> Ranking<K, Id> {
    pub fn set(&mut self, id: Id, key: Option<K>) {
        if self.keys.get(&id) == key.as_ref() {
            return;
        }
        if let Some(earlier) = self.keys.remove(&id) {
            self.order.remove(&(earlier, id.clone()));
        }
        if let Some(key) = key {
            self.keys.insert(id.clone(), key.clone());
            self.order.insert((key, id));
        }
    }

    pub fn first(&self) -> Option<&K> {
        self.order.first().map(|(key, _)| key)
    }

    pub fn pop(&mut self) -> Option<Id> {
        let (_, id) = self.order.pop_first()?;
        self.keys.remove(&id);
        Some(id)
    }

    pub fn take_up_to(&mut self, last: &K) -> Vec<Id> {
        let next = || if self.first()? <= last { self.pop() } else { None };
        std::iter::from_fn(next).collect()
    }
}
