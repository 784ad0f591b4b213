//! ACL policies, roles and tokens.
//!
//! The table of routes keeps changes for management tokens. Reads are judged here, as what a client
//! token may see depends on which token it is, and not on any capability.

pub mod policies;
pub mod roles;
pub mod tokens;

use std::time::SystemTime;

use axum::response::Response;
use model::Index;
use model::acl::{SecretHash, Token, TokenError, TokenKind};
use server::{AclCommand, Command, Kind, State};

use crate::blocking;
use crate::error::{Error, Result};
use crate::request::Request;

/// A caller whose token is no good is not kept waiting.
pub fn changed(state: &State, request: &Request) -> Result<Index> {
    caller(state, request)?;
    Ok(state.changed(Kind::Acl))
}

fn check_enabled(request: &Request) -> Result<()> {
    if request.agent.has_acls() { Ok(()) } else { Err(Error::invalid("ACL support disabled")) }
}

/// The request's token, or `None` if it has none.
fn caller<'a>(state: &'a State, request: &Request) -> Result<Option<&'a Token>> {
    check_enabled(request)?;
    let Some(secret) = request.secret() else { return Ok(None) };
    let token = state.acl_token_with(SecretHash::of(secret)).ok_or_else(Error::denied)?;
    if token.has_expired(SystemTime::now().into()) {
        return Err(TokenError::Expired.into());
    }
    Ok(Some(token))
}

fn is_management(token: Option<&Token>) -> bool {
    token.is_some_and(|token| token.kind == TokenKind::Management)
}

/// Runs the command that `decide` makes of a request, and answers with what `show` finds in the
/// state after it.
async fn change<T: Send + 'static>(
    server: server::Handle,
    request: Request,
    decide: fn(&Request) -> Result<(AclCommand, T)>,
    show: fn(&State, &Request, T) -> Result<Response>,
) -> Result<Response> {
    check_enabled(&request)?;
    let ((command, subject), request) = request.off_thread(decide).await?;
    let reply = server.command(Command::Acl(Box::new(command))).await?;
    Ok(blocking::stamp(show(&server.state(), &request, subject)?, reply.index))
}

/// Acknowledges a write with an empty body.
fn done(_: &State, _: &Request, (): ()) -> Result<Response> {
    Ok(Response::default())
}
