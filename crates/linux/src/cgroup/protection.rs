//! Making tasks' `memory.low` count on cgroup v2, where a cgroup is protected only as far as all its
//! ancestors are.
//!
//! So the tree and `shared/` each carry the sum of the tasks under them. `max` would not do: with the
//! mount option `memory_recursiveprot`, it protects all that any task holds beyond its reservation.

use std::collections::BTreeMap;
use std::path::Path;

use model::AttemptId;

use super::files::{read, write_if_present};
use super::hierarchy::SHARED;
use crate::Result;
use crate::files::names_in;

const LOW: &str = "memory.low";

/// One attempt's `memory.low`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reservation {
    pub bytes: u64,
    /// Its cgroup is under `shared/`.
    pub is_shared: bool,
}

#[derive(Debug, Default)]
pub(super) struct Protection {
    reservations: BTreeMap<AttemptId, Reservation>,
    sums: Sums,
    /// What the kernel is known to have.
    written: Option<Sums>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
struct Sums {
    all: u64,
    shared: u64,
}

impl Protection {
    /// The tasks' own files are the record, so no crash can leave a sum wrong for good.
    pub fn read(tree: &Path) -> Result<Self> {
        let mut found = Self::default();
        for (parent, is_shared) in [(tree.to_owned(), false), (tree.join(SHARED), true)] {
            for name in names_in(&parent)? {
                let Ok(attempt) = name.parse() else { continue };
                // Anything but a number, such as `max`, is not what Tentpeg wrote.
                let bytes = read(&parent.join(name), LOW)?.and_then(|it| it.trim().parse().ok());
                found.set(&attempt, bytes.map(|bytes| Reservation { bytes, is_shared }));
            }
        }
        Ok(found)
    }

    /// `None` if the attempt's cgroup is gone.
    pub fn set(&mut self, attempt: &AttemptId, reservation: Option<Reservation>) {
        if let Some(old) = self.reservations.remove(attempt) {
            self.sums.change(old, u64::saturating_sub);
        }
        if let Some(new) = reservation {
            self.sums.change(new, u64::saturating_add);
            self.reservations.insert(attempt.clone(), new);
        }
    }

    pub fn write(&mut self, tree: &Path) -> Result<()> {
        if self.written.take() != Some(self.sums) {
            write_if_present(tree, LOW, self.sums.all)?;
            write_if_present(&tree.join(SHARED), LOW, self.sums.shared)?;
        }
        self.written = Some(self.sums);
        Ok(())
    }
}

impl Sums {
    fn change(&mut self, Reservation { bytes, is_shared }: Reservation, by: fn(u64, u64) -> u64) {
        self.all = by(self.all, bytes);
        if is_shared {
            self.shared = by(self.shared, bytes);
        }
    }
}
