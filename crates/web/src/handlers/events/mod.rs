//! The event stream: a line of JSON for each sync that changed something of interest.

mod describe;
mod subscription;
mod topic;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use api::EventBatch;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use futures_util::stream::{once, try_unfold};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use model::Index;
use server::{CommandError, Handle, State, Transition};
use tokio::sync::{SemaphorePermit, watch};
use tokio::time::{Instant, sleep_until};

use self::subscription::Subscription;

use crate::error::{Error, Result};
use crate::request::Request;
use crate::workers::off_thread;
use crate::{access, blocking};

/// As often as Nomad's. Writing one is also how the agent learns that a quiet reader has gone.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
const HEARTBEAT: &[u8] = b"{}\n";

pub fn stream(server: Handle, request: Request) -> Result<Response> {
    if !server.history().is_kept() {
        return Err(Error::invalid(
            "the event stream is off: see the server's enable_event_broker",
        ));
    }
    let subscription = Subscription::of(&request)?;
    subscription.judge(&request.permissions)?;
    let first = request.query.number("index")?.unwrap_or(0);
    let reader = Reader {
        _seat: blocking::seat()?,
        states: server.watch(),
        seen: server.history().nearest(Index(first.saturating_sub(1))),
        needs_leader: !request.query.switch("stale")?,
        subscription: Arc::new(subscription),
        server,
        request,
    };
    // A failure breaks the connection, so that the client does not take it for a quiet spell.
    let lines = try_unfold(reader, |mut reader| async move {
        let line = reader.next_line().await.map_err(|error| io::Error::other(error.message))?;
        io::Result::Ok(Some((line, reader)))
    });
    let body = Body::from_stream(once(async { Ok(HEARTBEAT.to_vec()) }).chain(lines));
    Ok(([(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-cache")], body).into_response())
}

/// It holds only an index, so one that stalls keeps no old state in memory.
struct Reader {
    server: Handle,
    request: Request,
    subscription: Arc<Subscription>,
    states: watch::Receiver<State>,
    seen: Index,
    needs_leader: bool,
    _seat: SemaphorePermit<'static>,
}

impl Reader {
    async fn next_line(&mut self) -> Result<Vec<u8>> {
        let heartbeat_at = Instant::now() + HEARTBEAT_INTERVAL;
        while Instant::now() < heartbeat_at {
            // The token may have been revoked or have expired, or its policies have changed.
            let latest = self.states.borrow_and_update().clone();
            access::judge(&latest, &mut self.request)?;
            self.subscription.judge(&self.request.permissions)?;
            drop(latest);

            match self.server.history().after(self.seen).map_err(Error::unavailable)? {
                Some(transition) => {
                    self.seen = transition.after.index();
                    if let Some(line) = self.line_for(transition).await? {
                        return Ok(line);
                    }
                }
                None => self.wait(heartbeat_at).await?,
            }
        }
        Ok(HEARTBEAT.to_vec())
    }

    async fn wait(&mut self, until: Instant) -> Result<()> {
        tokio::select! {
            changed = self.states.changed() => {
                changed.map_err(|_| Error::unavailable(CommandError::Stopping))
            }
            () = sleep_until(until) => Ok(()),
            // It may hear of no more changes. The client's next request finds the leader.
            () = self.server.deposed(), if self.needs_leader => {
                Err(Error::unavailable(CommandError::NotLeader))
            }
        }
    }

    async fn line_for(&self, transition: Transition) -> Result<Option<Vec<u8>>> {
        let (subscription, may) = (self.subscription.clone(), self.request.permissions.clone());
        off_thread(move || {
            let is_shown = |about: &_| subscription.shows(about, &may);
            let events = describe::events(&transition, &is_shown, subscription.with_payloads);
            if events.is_empty() {
                return Ok(None);
            }
            let batch = EventBatch { index: transition.after.index().0, events };
            let mut line = serde_json::to_vec(&batch).map_err(Error::internal)?;
            line.push(b'\n');
            Ok(Some(line))
        })
        .await
    }
}
