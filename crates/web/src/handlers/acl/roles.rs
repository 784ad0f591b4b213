//! ACL roles. A client token may read its own.

use std::sync::Arc;

use api::view;
use axum::response::Response;
use model::RoleId;
use model::acl::{Role, Token};
use server::{AclCommand, RoleTerms, State};
use uuid::Uuid;

use super::{caller, change, done, is_management};
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let token = caller(state, request)?;
    let visible = state.acl_roles().filter(|role| is_management(token) || has(token, role));
    let items = visible.map(|role| (role.id.to_string(), &**role));
    let matching = items.filter(|(id, _)| id.starts_with(request.prefix()));
    listing::respond(request, matching, view::acl_role, view::acl_role)
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    show_if_allowed(state, request, state.acl_role(request.id()?))
}

pub fn read_by_name(state: &State, request: &Request) -> Result<Response> {
    show_if_allowed(state, request, state.acl_role_named(&request.subject))
}

pub async fn create(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |request: &Request| {
        let body: api::AclRole = request.decode()?;
        if !body.id.is_empty() {
            return Err(Error::invalid(
                "ID: a new role is given one; to update, name it in the path",
            ));
        }
        let id = Uuid::new_v4().into();
        Ok((AclCommand::CreateRole(terms(id, body)), id))
    };
    change(server, request, decide, show).await
}

pub async fn update(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |request: &Request| {
        let (id, body): (RoleId, api::AclRole) = (request.id()?, request.decode()?);
        request.agreed("ID", &body.id)?;
        Ok((AclCommand::UpdateRole(terms(id, body)), id))
    };
    change(server, request, decide, show).await
}

pub async fn delete(server: server::Handle, request: Request) -> Result<Response> {
    change(server, request, |request| Ok((AclCommand::DeleteRole(request.id()?), ())), done).await
}

fn terms(id: RoleId, body: api::AclRole) -> RoleTerms {
    let policies = body.policies.into_iter().map(|link| link.name.into()).collect();
    RoleTerms { id, name: body.name, description: body.description, policies }
}

fn has(token: Option<&Token>, role: &Role) -> bool {
    token.is_some_and(|token| token.roles.contains(&role.id))
}

/// Only a management token learns whether another's role exists.
fn show_if_allowed(state: &State, request: &Request, role: Option<&Arc<Role>>) -> Result<Response> {
    let token = caller(state, request)?;
    match role {
        Some(role) if is_management(token) || has(token, role) => show(state, request, role.id),
        None if is_management(token) => Err(Error::not_found("ACL role")),
        _ => Err(Error::denied()),
    }
}

fn show(state: &State, request: &Request, id: RoleId) -> Result<Response> {
    request.json(&view::acl_role(state.acl_role(id).ok_or_else(|| Error::not_found("ACL role"))?))
}
