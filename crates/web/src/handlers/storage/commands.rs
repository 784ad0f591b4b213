//! Gives a command, and waits for the operation that it begins.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::StatusCode;
use model::controller::{Code, Fault};
use model::{Operation, OperationStatus};
use serde::Serialize;
use server::{Command, CommandError, Handle, Reply, State};
use tokio::time::Instant;

use crate::blocking;
use crate::error::{Error, Result};
use crate::request::Request;

/// How long a request waits for a plugin. Clients and proxies commonly give up after a minute.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// Carries out the commands of one request, which share its patience.
pub struct Commands<'a> {
    server: &'a Handle,
    deadline: Instant,
}

/// A command that has taken effect.
pub struct Done {
    pub reply: Reply,
    pub operation: Option<Arc<Operation>>,
    /// The first state that was seen to show it.
    pub state: State,
}

impl<'a> Commands<'a> {
    /// The `wait` parameter may shorten it.
    pub fn new(server: &'a Handle, request: &Request) -> Result<Self> {
        let patience = blocking::patience(&request.query)?.min(PATIENCE);
        Ok(Self { server, deadline: Instant::now() + patience })
    }

    pub async fn run(&self, command: Command) -> Result<Done> {
        let reply = self.server.command(command).await?;
        let Some(id) = reply.operation else {
            return Ok(Done { reply, operation: None, state: self.server.state() });
        };
        let has_ended =
            |state: &State| state.operation_or_successor(id).is_none_or(|it| it.status.has_ended());
        let state = until(self.server, self.deadline, has_ended).await?;
        let forgotten = || Error::internal(format!("operation {id} has ended, and is forgotten"));
        let operation = state.operation_or_successor(id).cloned().ok_or_else(forgotten)?;
        outcome(&operation)?;
        Ok(Done { reply, operation: Some(operation), state })
    }
}

/// Answers with an empty body.
pub async fn run(server: &Handle, request: &Request, command: Command) -> Result<Response> {
    let done = Commands::new(server, request)?.run(command).await?;
    Ok(blocking::stamp(Response::default(), done.state.index()))
}

pub fn answer(server: &Handle, request: &Request, body: &impl Serialize) -> Result<Response> {
    Ok(blocking::stamp(request.json(body)?, server.state().index()))
}

/// The first state in which `holds`, or else the latest at the deadline.
pub async fn until(
    server: &Handle,
    deadline: Instant,
    holds: impl FnMut(&State) -> bool,
) -> Result<State> {
    let mut states = server.watch();
    match tokio::time::timeout_at(deadline, states.wait_for(holds)).await {
        Ok(Ok(state)) => Ok(state.clone()),
        Ok(Err(_)) => Err(Error::unavailable(CommandError::Stopping)),
        Err(_) => Ok(server.state()),
    }
}

fn outcome(operation: &Operation) -> Result<()> {
    let (kind, plugin) = (operation.kind.name(), &operation.plugin);
    let what = match &operation.volume {
        Some(volume) => format!("{kind} of volume {:?}", volume.id),
        None => kind.to_owned(),
    };
    let (status, message) = match &operation.status {
        OperationStatus::Finished { .. } => return Ok(()),
        OperationStatus::Failed(fault) => {
            (status_of(fault), format!("{what} failed: plugin {plugin:?}: {fault}"))
        }
        OperationStatus::Dropped(reason) => {
            (StatusCode::CONFLICT, format!("{what} was given up: {reason}"))
        }
        OperationStatus::Pending { trouble } => {
            let unanswered = format!("plugin {plugin:?} has yet to answer");
            let (id, cause) = (operation.id, trouble.as_ref().unwrap_or(&unanswered));
            let message = format!("{what} has not ended, and goes on as operation {id}: {cause}");
            (StatusCode::GATEWAY_TIMEOUT, message)
        }
    };
    Err(Error::new(status, message))
}

fn status_of(fault: &Fault) -> StatusCode {
    use Code::*;
    match fault.code {
        Invalid | OutOfRange | Unimplemented | NotFound => StatusCode::BAD_REQUEST,
        AlreadyExists | FailedPrecondition | Exhausted | Aborted => StatusCode::CONFLICT,
        NotSent | Unavailable | TimedOut | Internal | Denied => StatusCode::BAD_GATEWAY,
    }
}
