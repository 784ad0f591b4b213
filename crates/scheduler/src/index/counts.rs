//! A multiset that is cheap to clone.

use imbl::OrdMap;

use crate::{Sign, differing_keys};

/// Holds no zeros, so equal contents compare equal whatever their history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Counts<K: Ord>(OrdMap<K, u32>);

impl<K: Ord> Default for Counts<K> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone> Counts<K> {
    pub fn get(&self, key: &K) -> u32 {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, u32)> {
        self.0.iter().map(|(key, count)| (key, *count))
    }

    pub fn starting_at(&self, first: K) -> impl Iterator<Item = (&K, u32)> {
        self.0.range(first..).map(|(key, count)| (key, *count))
    }

    /// The keys whose counts are not those of `other`.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = K> + 'a {
        differing_keys(&self.0, &other.0)
    }

    pub fn count(&mut self, key: K, sign: Sign) {
        match (sign, self.0.get_mut(&key)) {
            (Sign::Plus, Some(count)) => *count += 1,
            (Sign::Plus, None) => drop(self.0.insert(key, 1)),
            (Sign::Minus, Some(count @ 2..)) => *count -= 1,
            (Sign::Minus, _) => drop(self.0.remove(&key)),
        }
    }
}
