//! Variables and their locks.

use std::time::Duration;

use api::view;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use model::acl::VariableCapability::{List, Read, Write};
use model::{Index, Items, Lock, Variable};
use serde_json::Value;
use server::{
    Command, CommandError, Handle, Kind, Rejection, State, VariableCommand, VariableEdit,
};
use uuid::Uuid;

use crate::access::require;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{blocking, listing};

/// Nomad's, for a lock's TTL and for its delay.
const DEFAULT_LOCK_TIME: Duration = Duration::from_secs(15);

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Variables))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    let variable = state.variable(&request.variable_key()?);
    Ok(variable.map_or(state.changed(Kind::Variables), |found| found.stamps.modify_index))
}

/// Those that the request may list, in the namespaces that it asks for.
pub fn matching<'a>(
    state: &'a State,
    request: &'a Request,
    prefix: &'a str,
) -> impl Iterator<Item = &'a Variable> {
    let asked = request.namespaces();
    let namespaces = state.namespaces().map(|namespace| &namespace.name);
    let namespaces = namespaces.filter(move |name| asked.as_ref().is_none_or(|it| it == *name));
    let all = namespaces.flat_map(move |namespace| state.variables_in(namespace, prefix));
    all.filter(|it| request.permissions.on_variable(&it.key, List)).map(|variable| &**variable)
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let items = matching(state, request, request.prefix()).map(|it| (it.key.clone(), it));
    let show = |variable: &Variable| censored(view::variable_stub(variable), request);
    listing::respond(request, items, show, show)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let variable = state.variable(&request.variable_key()?);
    let variable = variable.ok_or_else(|| Error::not_found("variable"))?;
    request.json(&censored(view::variable(variable), request))
}

pub async fn put(server: Handle, request: Request) -> Result<Response> {
    let (command, request) = request.off_thread(admit).await?;
    apply(&server, &request, command).await
}

pub async fn delete(server: Handle, request: Request) -> Result<Response> {
    let (key, check_index) = (request.variable_key()?, check_index(&request)?);
    let command = VariableCommand { key, check_index, holder: None, edit: VariableEdit::Delete };
    apply(&server, &request, command).await
}

/// A conflict is answered with the variable, as Nomad's clients expect.
async fn apply(server: &Handle, request: &Request, command: VariableCommand) -> Result<Response> {
    let is_renewal = command.edit == VariableEdit::Renew;
    let shows_items = matches!(command.edit, VariableEdit::Put(_))
        || !is_renewal && request.permissions.on_variable(&command.key, Read);
    let conflict = match server.command(Command::Variable(Box::new(command))).await {
        Ok(reply) => {
            let response = match &reply.variable {
                Some(variable) if shows_items => request.json(&view::variable(variable))?,
                Some(variable) => request.json(&view::variable_stub(variable))?,
                None => StatusCode::NO_CONTENT.into_response(),
            };
            return Ok(blocking::stamp(response, reply.index));
        }
        Err(CommandError::Rejected(rejection)) => match rejection {
            Rejection::VariableLocked { key } if !is_renewal => view::variable_name(&key),
            Rejection::VariableChanged { key, found } => match found {
                Some(found) if request.permissions.on_variable(&key, Read) => {
                    view::variable(&found)
                }
                Some(found) => view::variable_stub(&found),
                None => view::variable_name(&key),
            },
            other => return Err(other.into()),
        },
        Err(error) => return Err(error.into()),
    };
    let response = (StatusCode::CONFLICT, request.json(&conflict)?).into_response();
    Ok(blocking::stamp(response, server.state().index()))
}

fn admit(request: &Request) -> Result<VariableCommand> {
    let body: api::Variable = request.decode()?;
    let mut key = request.variable_key()?;
    if request.query.text("namespace").is_none() && !body.namespace.is_empty() {
        key.namespace = body.namespace.into();
    }
    require(request.permissions.on_variable(&key, Write))?;
    let (items, lock) = (Items(body.items), body.lock.unwrap_or_default());
    let holder = Some(&lock.id).filter(|id| !id.is_empty()).map(|id| id.parse());
    let holder = holder.transpose().map_err(|_| Error::invalid("Lock.ID: it is not a UUID"))?;
    let asked = |operation| request.query.switch(operation);
    let edit = match (asked("lock-acquire")?, asked("lock-renew")?, asked("lock-release")?) {
        (false, false, false) => VariableEdit::Put(items),
        (true, false, false) => {
            let (ttl, delay) = (lock_time("TTL", &lock.ttl)?, lock_time("LockDelay", &lock.delay)?);
            VariableEdit::Acquire(Lock { id: Uuid::new_v4().into(), ttl, delay }, items)
        }
        (false, true, false) => VariableEdit::Renew,
        (false, false, true) if items.0.is_empty() => VariableEdit::Release,
        (false, false, true) => return Err(Error::invalid("Items: a release cannot change them")),
        _ => return Err(Error::invalid("ask for one operation on a lock at a time")),
    };
    Ok(VariableCommand { key, check_index: check_index(request)?, holder, edit })
}

fn check_index(request: &Request) -> Result<Option<Index>> {
    Ok(request.query.number("cas")?.map(Index))
}

fn lock_time(field: &str, value: &Value) -> Result<Duration> {
    let time = api::duration::from_json(value);
    let problem = || Error::invalid(format!("Lock.{field}: it is not {}", api::duration::EXPECTED));
    Ok(Some(time.ok_or_else(problem)?).filter(|it| !it.is_zero()).unwrap_or(DEFAULT_LOCK_TIME))
}

/// A lock's id lets its bearer write, so as in Nomad only a management token is shown another's.
fn censored(variable: api::Variable, request: &Request) -> api::Variable {
    let lock = variable.lock.filter(|_| request.permissions.is_management());
    api::Variable { lock, ..variable }
}
