//! The parts of a layer through which nothing below it shows.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

/// Opaque directories. None is inside another, so only the one that sorts just before a path can be
/// above it, and a question costs one look-up however deep the path is.
#[derive(Default)]
pub struct Opaque(BTreeSet<PathBuf>);

impl Opaque {
    pub fn add(&mut self, directory: &Path) {
        if self.is_above(directory) {
            return;
        }
        while let Some(inner) = self.first_after(directory).filter(|it| it.starts_with(directory)) {
            self.0.remove(&inner);
        }
        self.0.insert(directory.to_owned());
    }

    pub fn is_above(&self, path: &Path) -> bool {
        let before = self.0.range::<Path, _>((Unbounded, Excluded(path))).next_back();
        before.is_some_and(|directory| path.starts_with(directory))
    }

    fn first_after(&self, path: &Path) -> Option<PathBuf> {
        self.0.range::<Path, _>((Excluded(path), Unbounded)).next().cloned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PATH: &str = "(a|a-|b)(/(a|a-|b)){0,3}";

    proptest! {
        #[test]
        fn it_agrees_with_a_look_at_each_ancestor(
            directories in prop::collection::vec(PATH, 0..6),
            path in PATH,
        ) {
            let (mut opaque, path) = (Opaque::default(), Path::new(&path));
            directories.iter().for_each(|directory| opaque.add(directory.as_ref()));
            let is_opaque = |above: &Path| directories.iter().any(|it| Path::new(it) == above);
            prop_assert_eq!(opaque.is_above(path), path.ancestors().skip(1).any(is_opaque));
        }
    }
}
