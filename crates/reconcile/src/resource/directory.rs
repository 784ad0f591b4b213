//! A task's directory.

use std::sync::Arc;

use super::{Progress, Resource, View};
use crate::attempt::Launch;
use crate::{Action, StopTerms, Work};

pub(super) struct Directory;

impl Resource for Directory {
    /// Made anew for each attempt, since an earlier one may have lost or harmed it.
    fn acquire(&self, view: &View, work: &Arc<Work>) -> Progress {
        match view.attempt.launch {
            Launch::Intended => Progress::Do(Action::MakeDirectory(work.clone())),
            _ => Progress::Done,
        }
    }

    /// It outlives the attempt, for the next one and for its logs, and goes with the allocation.
    fn release(&self, _: &View, _: Option<StopTerms>) -> Progress {
        Progress::Done
    }
}
