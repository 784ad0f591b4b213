//! The steps that get a task's image, and let go of it.

use model::FixtureId;
use reconcile::{FixtureAction, StepResult};

use super::{Host, HostError};

impl Host {
    pub(super) fn image_step(
        &self,
        _id: &FixtureId,
        _action: &FixtureAction,
    ) -> Result<StepResult, HostError> {
        Ok(StepResult::Unfit("SCAFFOLD".into()))
    }
}
