//! ACL tokens, and the bootstrap that makes the first.
//!
//! Secrets are made here, from the system's randomness, and only their hashes go further. So an
//! answer holds a secret only if it is new, or came with the request.

use std::io::ErrorKind;
use std::time::Duration;

use api::{AclToken, duration, view};
use axum::response::Response;
use model::acl::{SecretHash, Token, TokenKind};
use model::{AccessorId, Index, Timestamp};
use serde_json::Value;
use server::{AclCommand, Expiry, RoleLink, State, TokenTerms};
use uuid::Uuid;

use super::{caller, change, done, is_management};
use crate::error::{Error, Result};
use crate::listing;
use crate::request::Request;

/// In the server's directory. It holds the index of the bootstrap that may be repeated.
const RESET_FILE: &str = "acl-bootstrap-reset";

/// A token, and its secret if that is known.
type Issued = (AccessorId, String);

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let only_global = request.query.flag("global")?;
    let matching = listing::ids_with::<AccessorId>(request.prefix())
        .into_iter()
        .flat_map(|accessors| state.acl_tokens(accessors))
        .filter(|token| token.is_global || !only_global);
    let by_accessor = only_global || !request.prefix().is_empty();
    let age = |token: &Token| if by_accessor { Index(0) } else { token.stamps.create_index };
    let items = matching.map(|token| ((age(token), token.accessor), &**token));
    listing::respond(request, items, |it| describe(state, it), |it| describe(state, it))
}

pub fn own(state: &State, request: &Request) -> Result<Response> {
    let Some(token) = caller(state, request)? else {
        return request.json(&view::anonymous_acl_token());
    };
    show(state, request, (token.accessor, request.secret().unwrap_or_default().into()))
}

pub fn read(state: &State, request: &Request) -> Result<Response> {
    let (token, accessor) = (caller(state, request)?, request.id()?);
    match token {
        Some(token) if token.accessor == accessor => own(state, request),
        _ if is_management(token) => show(state, request, (accessor, String::new())),
        _ => Err(Error::denied()),
    }
}

pub async fn bootstrap(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |request: &Request| {
        let api::AclBootstrapRequest { secret } = request.decode()?;
        let secret = if secret.is_empty() { Uuid::new_v4().to_string() } else { secret };
        if secret.parse::<uuid::fmt::Hyphenated>().is_err() {
            return Err(Error::invalid("BootstrapSecret: invalid acl token: it must be a UUID"));
        }
        let (accessor, reset) = (Uuid::new_v4().into(), reset_index(request));
        let command = AclCommand::Bootstrap { accessor, secret: SecretHash::of(&secret), reset };
        Ok((command, (accessor, secret)))
    };
    change(server, request, decide, |state, request, issued| {
        remove_reset_file(request);
        show(state, request, issued)
    })
    .await
}

pub async fn create(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |request: &Request| {
        let body: AclToken = request.decode()?;
        if !body.accessor_id.is_empty() || body.secret_id.as_ref().is_some_and(|it| !it.is_empty())
        {
            return Err(Error::invalid("a new token is given its AccessorID and SecretID"));
        }
        if body.expiration_time.is_some() && ttl(&body.expiration_ttl)?.is_some() {
            return Err(Error::invalid("set ExpirationTime or ExpirationTTL, not both"));
        }
        let (accessor, secret) = (Uuid::new_v4().into(), Uuid::new_v4().to_string());
        let terms = terms(accessor, body)?;
        Ok((AclCommand::CreateToken { terms, secret: SecretHash::of(&secret) }, (accessor, secret)))
    };
    change(server, request, decide, show).await
}

pub async fn update(server: server::Handle, request: Request) -> Result<Response> {
    let decide = |request: &Request| {
        let (accessor, body): (AccessorId, AclToken) = (request.id()?, request.decode()?);
        request.agreed("AccessorID", &body.accessor_id)?;
        Ok((AclCommand::UpdateToken(terms(accessor, body)?), (accessor, String::new())))
    };
    change(server, request, decide, show).await
}

pub async fn delete(server: server::Handle, request: Request) -> Result<Response> {
    change(server, request, |request| Ok((AclCommand::DeleteToken(request.id()?), ())), done).await
}

/// The last line counts, as Nomad's manual appends to the file. Anyone may ask to bootstrap, so
/// what is wrong with the file goes to the log.
fn reset_index(request: &Request) -> Option<Index> {
    let path = request.agent.server_directory.join(RESET_FILE);
    let index = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(error) => Err(error.to_string()),
        Ok(text) => {
            let last = text.split_whitespace().next_back().unwrap_or_default();
            last.parse().map(Index).map_err(|_| "it does not hold an index".to_owned())
        }
    };
    index.inspect_err(|error| tracing::warn!(path = %path.display(), %error, "ignoring a reset of the ACL bootstrap")).ok()
}

/// A restore can bring back the index that it holds, and anyone could then bootstrap.
fn remove_reset_file(request: &Request) {
    let path = request.agent.server_directory.join(RESET_FILE);
    if let Err(error) = std::fs::remove_file(&path)
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!(path = %path.display(), %error, "cannot remove this file; remove it by hand");
    }
}

fn terms(accessor: AccessorId, body: AclToken) -> Result<TokenTerms> {
    let kinds = [TokenKind::Client, TokenKind::Management];
    let kind = kinds.into_iter().find(|kind| kind.name() == body.r#type);
    let expiry = match body.expiration_time {
        // A time too far off to be held, either way, is beyond any token's life.
        Some(at) => Some(Expiry::At(Timestamp(at.as_nanosecond().try_into().unwrap_or(i64::MAX)))),
        None => ttl(&body.expiration_ttl)?.map(Expiry::After),
    };
    Ok(TokenTerms {
        accessor,
        name: body.name,
        kind: kind.ok_or_else(|| Error::invalid(r#"Type: must be "client" or "management""#))?,
        policies: body.policies.into_iter().flatten().map(Into::into).collect(),
        roles: body.roles.into_iter().flatten().map(role_link).collect::<Result<_>>()?,
        is_global: body.global,
        expiry,
    })
}

fn role_link(link: api::AclRoleLink) -> Result<RoleLink> {
    if link.id.is_empty() {
        return Ok(RoleLink::Name(link.name));
    }
    link.id.parse().map(RoleLink::Id).map_err(|problem| Error::invalid(format!("Roles: {problem}")))
}

/// Nothing and zero both mean that the token does not expire.
fn ttl(value: &Value) -> Result<Option<Duration>> {
    let invalid = || Error::invalid(format!("ExpirationTTL: must be {}", duration::EXPECTED));
    Ok(Some(duration::from_json(value).ok_or_else(invalid)?).filter(|ttl| !ttl.is_zero()))
}

pub fn describe(state: &State, token: &Token) -> AclToken {
    view::acl_token(token, token.roles.iter().filter_map(|id| Some(&**state.acl_role(*id)?)))
}

fn show(state: &State, request: &Request, (accessor, secret): Issued) -> Result<Response> {
    let token = state.acl_token(accessor).ok_or_else(|| Error::not_found("ACL token"))?;
    request.json(&AclToken { secret_id: Some(secret), ..describe(state, token) })
}
