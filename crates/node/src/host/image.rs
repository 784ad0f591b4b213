//! The steps that get a task's image, and let go of it.

use std::time::Instant;

use model::{AllocId, Fixture, FixtureId, ImageRequest, RegistryLogin, TaskName};
use reconcile::{FixtureAction, StepResult, Work};

use super::launch::PrepareError;
use super::{Host, HostError};

impl Host {
    pub(super) fn image_step(
        &self,
        id: &FixtureId,
        action: &FixtureAction,
        asked_at: Instant,
    ) -> Result<StepResult, HostError> {
        let Fixture::Image(task) = &id.fixture else {
            return Ok(StepResult::Unfit(format!("{id} is not an image")));
        };
        let outcome = match action {
            FixtureAction::Acquire(work) => {
                let wanted = self.wanted_image(id.alloc, work, task)?;
                let timeout = self.config().images.pull_timeout;
                self.images.acquire(id.alloc, task, &wanted, timeout, asked_at)
            }
            FixtureAction::Release => self.images.release(id.alloc, task),
        };
        match outcome {
            Ok(()) => Ok(StepResult::Done),
            Err(error) if error.may_pass() => Err(error.into()),
            Err(error) => Ok(StepResult::Unfit(error.to_string())),
        }
    }

    /// What the task asks for, with its references resolved.
    fn wanted_image(
        &self,
        alloc: AllocId,
        work: &Work,
        task: &TaskName,
    ) -> Result<ImageRequest, PrepareError> {
        let container = work.task(task).and_then(|task| task.driver.container());
        let image =
            &container.ok_or_else(|| PrepareError::NoSuchTask { task: task.clone() })?.image;
        let resolve = |field, text: &str| match text.contains("${") {
            true => self.interpolate(alloc, work, task, field, text),
            false => Ok(text.to_owned()),
        };
        let login = |login: &RegistryLogin| {
            Ok::<_, PrepareError>(RegistryLogin {
                username: resolve("config.auth.username", &login.username)?,
                // An error would quote it, so one that only looks like a reference is taken as it is.
                password: resolve("config.auth.password", &login.password)
                    .unwrap_or_else(|_| login.password.clone()),
                server_address: resolve("config.auth.server_address", &login.server_address)?,
            })
        };
        Ok(ImageRequest {
            name: resolve("config.image", &image.name)?,
            load: image.load.as_deref().map(|path| resolve("config.load", path)).transpose()?,
            login: image.login.as_ref().map(login).transpose()?,
            ..*image
        })
    }
}
