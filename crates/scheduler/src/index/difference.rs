//! Compares two maps that share most of their entries.

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

/// The keys that only one has, or whose values differ. What the two share is skipped unread.
pub fn differing_keys<'a, K: Ord + Clone, V: PartialEq>(
    one: &'a OrdMap<K, V>,
    other: &'a OrdMap<K, V>,
) -> impl Iterator<Item = K> + 'a {
    one.diff(other).map(|item| match item {
        DiffItem::Add(key, _) | DiffItem::Remove(key, _) => key.clone(),
        DiffItem::Update { new: (key, _), .. } => key.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_difference_is_missed_or_made_up_however_the_trees_have_split() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut map = OrdMap::<u16, u8>::new();
        for round in 0..400 {
            let before = map.clone();
            for _ in 0..1 << rng.u8(..8) {
                // It grows for half of the rounds, and then shrinks.
                match rng.u16(..400) < round {
                    true => map.remove(&rng.u16(..3000)),
                    false => map.insert(rng.u16(..3000), rng.u8(..3)),
                };
            }
            let expected = (0..3000).filter(|key| before.get(key) != map.get(key));
            assert!(differing_keys(&before, &map).eq(expected), "in round {round}");
        }
    }
}
