//! A multiset that is cheap to clone.

use imbl::OrdMap;

/// Whether a thing enters an index or leaves it. One function does both, so that they cannot drift.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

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

    pub fn count(&mut self, key: K, sign: Sign) {
        match (sign, self.get(&key)) {
            (Sign::Plus, count) => self.0.insert(key, count + 1),
            (Sign::Minus, 0 | 1) => self.0.remove(&key),
            (Sign::Minus, count) => self.0.insert(key, count - 1),
        };
    }
}
