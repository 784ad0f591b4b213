//! A check by a command in the task, as `alloc exec` runs one. Its keeper kills it if the call is
//! dropped, whether for a timeout or with the agent.

use model::call::{Data, FailureKind, Output, Request};
use model::{AttemptId, Health};
use reconcile::Reading;
use rpc::Caller;

use super::{Error, MAX_OUTPUT_BYTES, reading};
use crate::Handle;

pub(super) async fn check(
    node: &Handle,
    attempt: Option<AttemptId>,
    program: &str,
    args: &[String],
) -> Result<Reading, Error> {
    let AttemptId { alloc, task, .. } = attempt.ok_or(Error::NotMade("it names no task".into()))?;
    let command = [&[program.to_owned()], args].concat();
    let Caller { input, mut output } =
        node.call(Request::Exec { alloc, task, command, tty: false });
    drop(input);
    let mut said = Vec::new();
    loop {
        match output.recv().await {
            Some(Output::Stdout(Data(bytes)) | Output::Stderr(Data(bytes))) => {
                said.extend(bytes.iter().take(MAX_OUTPUT_BYTES - said.len()));
            }
            Some(Output::Exited(exit)) => {
                let health = match exit.code {
                    0 => Health::Passing,
                    1 => Health::Warning,
                    _ => Health::Critical,
                };
                return Ok(reading(health, &said));
            }
            Some(Output::Failed(failure)) if failure.kind == FailureKind::Invalid => {
                return Err(Error::Answer(failure.message));
            }
            Some(Output::Failed(failure)) => return Err(Error::NotMade(failure.message)),
            Some(_) => {}
            None => return Err(Error::NotMade("its call was cut short".into())),
        }
    }
}
