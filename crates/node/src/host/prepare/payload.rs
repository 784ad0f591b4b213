//! The file of `dispatch_payload`.

use super::{Failure, Preparing};
use crate::task_dirs::LOCAL;
use crate::task_files::Access;

impl Preparing<'_> {
    /// Each attempt finds it as it was dispatched, whatever an earlier one did to it.
    pub(super) fn write_payload(&self) -> Result<(), Failure> {
        let (task, payload) = (self.task()?, self.work.job.spec.payload());
        let Some(file) = task.payload_file.as_ref().filter(|_| !payload.is_empty()) else {
            return Ok(());
        };
        let access = Access { mode: 0o644, uid: None, gid: None };
        Ok(self.host.task_files(self.id.alloc, task).write(
            &format!("{LOCAL}/{file}"),
            payload,
            access,
        )?)
    }
}
