//! Blocking queries: a read that waits until what it would show has changed.
//!
//! Each route names the narrowest index that covers its answer, so that other changes do not wake
//! it. What does not exist has the index of its kind, which rises when it is made or removed.

use std::time::Duration;

use axum::response::Response;
use http::{HeaderValue, StatusCode};
use model::Index;
use server::State;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};
use crate::query::Query;
use crate::request::Request;

/// Both are Nomad's.
const DEFAULT_WAIT: Duration = Duration::from_secs(5 * 60);
const MAX_WAIT: Duration = Duration::from_secs(10 * 60);

/// Every commit wakes each of them, so their number bounds what a commit costs.
const MAX_WAITING: usize = 8192;
static WAITING: Semaphore = Semaphore::const_new(MAX_WAITING);

/// When a route's answer last changed.
pub type Changed = fn(&State, &Request) -> Result<Index>;

/// The state to answer from, and the index of the answer.
pub async fn wait(
    server: &server::Handle,
    request: &Request,
    changed: Changed,
) -> Result<(State, Index)> {
    let known = Index(request.query.number("index")?.unwrap_or(0));
    let deadline = Instant::now() + patience(&request.query)?;
    let needs_leader = !request.query.switch("stale")?;
    let mut states = server.watch();
    let (mut may_wait, mut seat) = (true, None);
    loop {
        let state = states.borrow_and_update().clone();
        // A client that was given 0 would ask again at once, for ever.
        let index = changed(&state, request)?.max(state.last_restore().unwrap_or(Index(1)));
        if index > known || !may_wait {
            // Another server may have given this same answer a later index.
            let index = if known <= state.index() { index.max(known) } else { index };
            return Ok((state, index));
        }
        // Held through the wait, it would keep old versions of everything in memory.
        drop(state);
        if seat.is_none() {
            seat = Some(self::seat()?);
        }
        may_wait = tokio::select! {
            changed = states.changed() => match changed {
                Ok(()) => Instant::now() < deadline,
                Err(_) => return Err(Error::unavailable(server::CommandError::Stopping)),
            },
            () = sleep_until(deadline) => false,
            // It may hear of no more changes. The client's next query finds the leader.
            () = server.deposed(), if needs_leader => false,
        };
    }
}

/// Held by whatever every commit wakes.
pub fn seat() -> Result<SemaphorePermit<'static>> {
    take_seat(&WAITING)
}

fn take_seat(seats: &Semaphore) -> Result<SemaphorePermit<'_>> {
    seats.try_acquire().map_err(|_| {
        let message = format!("{MAX_WAITING} blocking queries are waiting, which is the limit");
        Error::new(StatusCode::TOO_MANY_REQUESTS, message)
    })
}

pub fn patience(query: &Query) -> Result<Duration> {
    let Some(text) = query.text("wait") else { return Ok(DEFAULT_WAIT) };
    match api::duration::parse_unsigned(text) {
        Some(Duration::ZERO) => Ok(DEFAULT_WAIT),
        Some(wait) => Ok(wait.min(MAX_WAIT)),
        None => {
            Err(Error::parameter("wait", format!("{text:?} is not {}", api::duration::EXPECTED)))
        }
    }
}

/// Nomad's client reads none of its headers past the first that is missing.
pub fn stamp(mut response: Response, index: Index) -> Response {
    let headers = response.headers_mut();
    headers.insert("x-nomad-index", index.0.into());
    headers.insert("x-nomad-lastcontact", 0.into());
    headers.insert("x-nomad-knownleader", HeaderValue::from_static("true"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_too_many_is_refused_at_once() {
        let seats = Semaphore::new(1);
        let first = take_seat(&seats).unwrap();
        assert!(take_seat(&seats).unwrap_err().message.contains("the limit"));
        drop(first);
        assert!(take_seat(&seats).is_ok());
    }

    #[test]
    fn a_wait_needs_a_unit_and_is_capped() {
        let wait = |query| patience(&Query::parse(query).unwrap());
        assert_eq!(wait("wait=1500ms"), Ok(Duration::from_millis(1500)));
        assert_eq!(wait("wait=9h"), Ok(MAX_WAIT));
        assert_eq!(wait(""), Ok(DEFAULT_WAIT));
        for query in ["wait=5", "wait=-1s"] {
            assert!(wait(query).unwrap_err().message.contains(r#""wait""#));
        }
    }
}
