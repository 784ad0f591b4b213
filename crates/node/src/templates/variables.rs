//! What a task's templates put in its environment, for those who ask after its launch.

use model::{AllocId, Task, Template};

use super::desk::MAX_KEPT_BYTES;
use super::env_file;
use crate::environment::{Environment, Variables};
use crate::host::Host;
use crate::task_files::{Error, TaskFiles};

impl Host {
    /// An agent that has just started reads them from the task's files, which takes no server.
    pub fn rendered_variables(
        &self,
        alloc: AllocId,
        task: &Task,
        environment: &Environment<'_>,
    ) -> Result<Variables, Error> {
        let mut variables = self.templates.variables(alloc, &task.name);
        if variables.is_empty() {
            let files = self.task_files(alloc, task);
            for block in task.templates.iter().filter(|block| block.is_env) {
                variables.extend(set_by(block, &files, environment)?.unwrap_or_default());
            }
        }
        Ok(variables)
    }
}

/// `None` if its file is gone or spoilt, which a second try would not mend.
pub(super) fn set_by(
    block: &Template,
    files: &TaskFiles,
    environment: &Environment<'_>,
) -> Result<Option<Variables>, Error> {
    let Ok(path) = environment.plain_value("destination", &block.destination) else {
        return Ok(None);
    };
    match files.read(&path, MAX_KEPT_BYTES) {
        Ok(text) => Ok(text.and_then(|text| env_file::parse(&text).ok())),
        Err(error) if error.is_of_job() || matches!(error, Error::SecretsGone) => Ok(None),
        Err(error) => Err(error),
    }
}
