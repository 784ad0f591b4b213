//! A task's templates, which [`crate::templates`] renders.

use super::{Failure, Preparing};
use crate::templates::Readiness;

impl Preparing<'_> {
    pub(super) fn templates(&self) -> Result<(), Failure> {
        let (templates, task) = (&self.host.templates, &self.task()?.name);
        let (mut answers, mut told) = (templates.prepare(self.id.alloc, task), None);
        loop {
            match self.wait_for(answers.recv())? {
                Some(Readiness::Waiting(Some(reason))) if told.as_ref() != Some(&reason) => {
                    self.tell(told.insert(reason));
                }
                Some(Readiness::Waiting(_)) => {}
                Some(Readiness::Ready) => return Ok(()),
                Some(Readiness::Failed { reason, is_of_job: true }) => {
                    return Err(Failure::for_good(reason));
                }
                Some(Readiness::Failed { reason, .. }) => return Err(Failure::passing(reason)),
                None => return Err(Failure::passing("its templates ended on an internal error")),
            }
        }
    }
}
