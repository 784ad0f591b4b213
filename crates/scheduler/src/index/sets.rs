//! An index from each key to a set, which is cheap to clone.

use std::ops::RangeBounds;

use imbl::{OrdMap, OrdSet};

use crate::Sign;

/// Holds no empty set, so equal contents compare equal whatever their history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sets<K: Ord, V: Ord>(OrdMap<K, OrdSet<V>>);

impl<K: Ord, V: Ord> Default for Sets<K, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone, V: Ord + Clone> Sets<K, V> {
    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        self.0.get(key).into_iter().flatten()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &OrdSet<V>)> {
        self.0.iter()
    }

    pub fn size(&self, key: &K) -> usize {
        self.0.get(key).map_or(0, OrdSet::len)
    }

    pub fn keys(&self, range: impl RangeBounds<K>) -> impl Iterator<Item = &K> {
        self.0.range(range).map(|(key, _)| key)
    }

    pub fn count(&mut self, key: K, value: V, sign: Sign) {
        let set = self.0.entry(key.clone()).or_default();
        sign.apply(set, value);
        if set.is_empty() {
            self.0.remove(&key);
        }
    }
}
