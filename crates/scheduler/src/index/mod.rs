//! What the indexes are made of: collections that are cheap to clone, and the ways that they change.

mod counts;
mod difference;
mod sets;

use imbl::{OrdMap, OrdSet};

pub use self::counts::Counts;
pub use self::difference::differing_keys;
pub use self::sets::Sets;

/// Whether a thing enters an index or leaves it. One function does both, so that they cannot drift.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Sign {
    pub const fn plus_if(is_member: bool) -> Self {
        if is_member { Self::Plus } else { Self::Minus }
    }

    pub fn apply<V: Ord + Clone>(self, set: &mut OrdSet<V>, value: V) {
        match self {
            Self::Plus => set.insert(value),
            Self::Minus => set.remove(&value),
        };
    }

    pub fn assign<K: Ord + Clone, V: Clone>(self, map: &mut OrdMap<K, V>, key: K, value: V) {
        match self {
            Self::Plus => map.insert(key, value),
            Self::Minus => map.remove(&key),
        };
    }
}

/// A record that comes, goes, or is replaced by a new edition of itself.
#[derive(Clone, Copy)]
pub struct Swap<T> {
    pub old: Option<T>,
    pub new: Option<T>,
}

impl<T> Swap<T> {
    /// The old one leaves, and then the new one enters.
    pub fn sides(self) -> impl Iterator<Item = (T, Sign)> {
        let (old, new) = (self.old.zip(Some(Sign::Minus)), self.new.zip(Some(Sign::Plus)));
        old.into_iter().chain(new)
    }

    pub fn filter_map<K>(self, view: impl Fn(T) -> Option<K>) -> Swap<K> {
        Swap { old: self.old.and_then(&view), new: self.new.and_then(&view) }
    }

    /// What changes in an index that has the record under `key`, if under any. A write to an index
    /// copies part of it, so it pays to leave alone those that stay the same.
    pub fn moves<K: PartialEq>(
        self,
        key: impl Fn(T) -> Option<K>,
    ) -> impl Iterator<Item = (K, Sign)> {
        let keys = self.filter_map(key);
        if keys.old == keys.new { Swap { old: None, new: None } } else { keys }.sides()
    }
}
