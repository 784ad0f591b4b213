//! Namespaces.

use api::view;
use axum::response::Response;
use model::Index;
use serde_json::Value;
use server::{Command, Kind, State};

use super::{Order, refuse_if_set};
use crate::access::require;
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn any_changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Namespaces))
}

pub fn changed(state: &State, request: &Request) -> Result<Index> {
    require(request.permissions.sees_namespace(&request.subject))?;
    let namespace = state.namespace(&request.subject);
    Ok(namespace.map_or(state.changed(Kind::Namespaces), |found| found.stamps.modify_index))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let matching = state.namespaces().filter(|it| it.name.starts_with(request.prefix()));
    let matching = matching.filter(|it| request.permissions.sees_namespace(&it.name));
    let items = matching.map(|namespace| (namespace.name.to_string(), &**namespace));
    listing::respond(request, items, view::namespace, view::namespace)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    require(request.permissions.sees_namespace(&request.subject))?;
    let namespace = state.namespace(&request.subject);
    request.json(&view::namespace(namespace.ok_or_else(|| Error::not_found("Namespace"))?))
}

pub fn put(request: &Request) -> Result<Order> {
    let body: api::Namespace = request.decode()?;
    refuse_if_set("Quota", &Value::String(body.quota))?;
    refuse_if_set("Capabilities", &body.capabilities)?;
    refuse_if_set("NodePoolConfiguration", &body.node_pool_configuration)?;
    refuse_if_set("VaultConfiguration", &body.vault_configuration)?;
    refuse_if_set("ConsulConfiguration", &body.consul_configuration)?;
    let name = request.agreed("Name", &body.name)?.into();
    Ok(Command::PutNamespace { name, description: body.description, meta: body.meta }.into())
}

pub fn delete(request: &Request) -> Result<Order> {
    Ok(Command::DeleteNamespace { name: request.subject.as_str().into() }.into())
}
