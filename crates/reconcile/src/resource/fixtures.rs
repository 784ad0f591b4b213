//! The image, the network and the files that an attempt needs. They are its allocation's: see
//! [`crate::alloc::fixture`].

use std::sync::Arc;

use super::{Progress, Resource, View};
use crate::{StepKind, StopTerms, Wait, Work};

pub(super) struct Fixtures;

impl Resource for Fixtures {
    fn acquire(&self, view: &View, _: &Arc<Work>) -> Progress {
        match view.attempt.awaited().next() {
            Some(fixture) if fixture.is_preparation() => {
                Progress::Await(Wait::Preparation(fixture.clone()))
            }
            Some(fixture) => Progress::Await(Wait::Step(StepKind::to_acquire(fixture))),
            None => Progress::Done,
        }
    }

    /// They outlive the attempt, so that a restart keeps its address and needs no registry.
    fn release(&self, _: &View, _: Option<StopTerms>) -> Progress {
        Progress::Done
    }
}
