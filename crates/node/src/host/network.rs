//! The steps that make a network, and remove it.

use model::FixtureId;
use reconcile::{FixtureAction, StepResult};

use super::{Host, HostError};

impl Host {
    pub(super) fn network_step(
        &self,
        _id: &FixtureId,
        _action: &FixtureAction,
    ) -> Result<StepResult, HostError> {
        Ok(StepResult::Unfit("SCAFFOLD".into()))
    }
}
