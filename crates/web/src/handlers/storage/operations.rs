//! The work that the server has for plugins' controllers, and the wait for a piece of it.

use std::sync::Arc;
use std::time::Duration;

use api::{StorageOperation, view};
use axum::response::Response;
use http::StatusCode;
use model::acl::Level;
use model::acl::NamespaceCapability::CsiReadVolume;
use model::controller::{Code, Fault};
use model::{Index, Operation, OperationId, OperationStatus};
use server::{Command, CommandError, Handle, Kind, Reply, State};
use tokio::time::Instant;

use crate::access::Scope;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{dispatch, listing};

/// How long a request waits for a plugin. Clients and proxies commonly give up after a minute.
pub const PATIENCE: Duration = Duration::from_secs(45);

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Operations))
}

/// One that concerns no volume or reservation is in every namespace, for who may read plugins.
pub fn list(state: &State, request: &Request) -> Result<Response> {
    let (scope, status) = (Scope::of(request, CsiReadVolume), request.query.text("status"));
    let ids = listing::ids_with::<OperationId>(request.prefix());
    let operations = ids.into_iter().flat_map(|ids| state.operations(ids)).filter(|operation| {
        let namespace = operation.namespace();
        namespace.map_or(request.permissions.plugin(Level::Read), |own| scope.holds(own))
            && status.is_none_or(|status| status == operation.status.name())
    });
    let items = operations.map(|it| ((it.stamps.create_index, it.id), it.as_ref()));
    let show = |operation| show(state, operation);
    listing::respond(request, items, show, show)
}

pub fn show(state: &State, operation: &Operation) -> StorageOperation {
    view::operation(operation, |node| state.node(node).map(Arc::as_ref))
}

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
        let patience = crate::blocking::patience(&request.query)?.min(PATIENCE);
        Ok(Self { server, deadline: Instant::now() + patience })
    }

    pub async fn run(&self, command: Command) -> Result<Done> {
        let reply = dispatch::apply(self.server, command).await?;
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
