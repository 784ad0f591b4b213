//! How an agent that does not hold the state learns what a token may do.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use http::StatusCode;
use model::AllocId;
use model::acl::{SecretHash, TokenError};
use tokio::time::timeout;

use super::{Standing, servers_lack_acls};
use crate::error::{Error, Result};
use crate::relay;
use crate::request::Request;

const MAX_ENTRIES: usize = 4096;
/// A server answers from memory.
const PATIENCE: Duration = Duration::from_secs(10);
/// An agent with ACLs off must go on answering while its server hangs.
const PATIENCE_WITH_ACLS_OFF: Duration = Duration::from_secs(1);

type Key = (Option<SecretHash>, Option<AllocId>);

pub struct Cache {
    ttl: Duration,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// With the time at which each was asked for. Refusals are not kept.
    standings: HashMap<Key, (Instant, Standing)>,
    /// Whether a server has last said that ACLs are on.
    cluster_has_acls: bool,
    /// When a server was last asked, and did not say so.
    found_open_at: Option<Instant>,
}

/// `None` if ACLs are off. An agent whose own are off follows a server that says otherwise.
pub async fn standing(client: &rpc::Client, request: &Request) -> Result<Option<Standing>> {
    let (has_acls, cache) = (request.agent.has_acls(), &request.agent.acl.cache);
    let key = (request.secret().map(SecretHash::of), request.need.allocation(request));
    if let Some(standing) = cache.get(&key) {
        let has_expired = standing.access.has_expired(SystemTime::now().into());
        return if has_expired { Err(TokenError::Expired.into()) } else { Ok(Some(standing)) };
    }
    let is_guarded = has_acls || cache.known().cluster_has_acls;
    if !is_guarded && (!client.is_connected() || cache.was_lately_open()) {
        return Ok(None);
    }

    let asked_at = Instant::now();
    let patience = if is_guarded { PATIENCE } else { PATIENCE_WITH_ACLS_OFF };
    let answer = timeout(patience, ask(client, request, key.1)).await;
    match answer.unwrap_or_else(|_| Err(Error::unavailable("no answer from a server"))) {
        Ok(Some(standing)) => {
            cache.known().cluster_has_acls = true;
            cache.put(key, asked_at, &standing);
            Ok(Some(standing))
        }
        Ok(None) if has_acls => Err(servers_lack_acls()),
        Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {
            cache.known().cluster_has_acls = true;
            Err(refusal)
        }
        Err(error) if is_guarded => {
            Err(Error::unavailable(format!("cannot check the request's token: {error}")))
        }
        Ok(None) | Err(_) => {
            let mut known = cache.known();
            // Only a server's word takes the guard down. A timeout may have raced with its raising.
            known.cluster_has_acls &= !is_guarded;
            known.found_open_at = Some(Instant::now());
            Ok(None)
        }
    }
}

async fn ask(
    client: &rpc::Client,
    request: &Request,
    alloc: Option<AllocId>,
) -> Result<Option<Standing>> {
    let alloc = alloc.map(|id| id.to_string()).unwrap_or_default();
    let body = relay::look_up(client, request, &format!("agent/access?alloc={alloc}")).await?;
    serde_json::from_slice(&body).map_err(Error::internal)
}

impl Cache {
    pub fn new(ttl: Duration) -> Self {
        Self { ttl, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn was_lately_open(&self) -> bool {
        self.known().found_open_at.is_some_and(|at| at.elapsed() < self.ttl)
    }

    fn get(&self, key: &Key) -> Option<Standing> {
        let known = self.known();
        let (asked_at, standing) = known.standings.get(key)?;
        (asked_at.elapsed() < self.ttl).then(|| standing.clone())
    }

    fn put(&self, key: Key, asked_at: Instant, standing: &Standing) {
        let standings = &mut self.known().standings;
        if standings.len() >= MAX_ENTRIES {
            standings.clear();
        }
        standings.insert(key, (asked_at, standing.clone()));
    }
}
