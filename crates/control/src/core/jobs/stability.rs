//! Which versions of a job are known to work.

use std::collections::BTreeSet;

use model::{Index, JobKey};

use crate::core::Core;
use crate::stored::{Record, Standing};

impl Core {
    /// Joins the step before it, if that has left a key for it.
    pub(in crate::core) fn set_stable(&mut self, index: Index, is_stable: bool) {
        let state = self.state();
        let standing = state.version(index).and_then(|job| state.standing(&job.spec.key));
        let Some(standing) = standing.cloned() else { return };
        let mut stable = self.stable_versions(&standing.key);
        let is_news = if is_stable { stable.insert(index) } else { stable.remove(&index) };
        if is_news {
            let mut step = self.journal.continue_step(self.now.wall);
            let stamps = step.modified(standing.stamps);
            step.put(Record::Standing(Standing { stable, stamps, ..standing }));
        }
    }

    /// Without those that have been collected.
    pub(super) fn stable_versions(&self, key: &JobKey) -> BTreeSet<Index> {
        let marked = self.state().standing(key).into_iter().flat_map(|it| &it.stable);
        marked.copied().filter(|index| self.state().version(*index).is_some()).collect()
    }
}
