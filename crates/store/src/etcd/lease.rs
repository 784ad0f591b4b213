//! A server's place in line, which lasts while it renews its lease.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::client::Client;
use super::error::{Error, Result};
use super::wire::{Compare, Grant, Operation, Range, Renew, Revoke, Txn};

/// So many that a silent member can be left for another in good time.
const RENEWALS_PER_LEASE: u32 = 6;

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub key: Vec<u8>,
    /// When the key was made. It sets the order of the line, and numbers the holder's term.
    pub revision: i64,
}

/// Also returns its length, which etcd chooses: a cluster with slow elections grants no short lease.
pub(super) async fn grant(client: &Client, asked: Duration) -> Result<(i64, Duration)> {
    let granted = client.call(Grant { seconds: asked.as_secs().cast_signed() }).await?;
    Ok((granted.lease, granted.seconds.try_into().map_or(asked, Duration::from_secs)))
}

pub(super) async fn line_up(
    client: &Client,
    lease: i64,
    key: Vec<u8>,
    record: Vec<u8>,
) -> Result<Place> {
    let read = Operation::read(Range::one(key.clone()));
    let outcome = client.call(Txn {
        conditions: vec![Compare::created_at(key.clone(), 0)],
        then: vec![Operation::put_under(lease, key.clone(), record), read.clone()],
        otherwise: vec![read],
    });
    let entry = outcome.await?.entries().next().ok_or(Error::Deposed)?;
    Ok(Place { key, revision: entry.created })
}

/// Renews the lease until it is lost, or etcd has been silent for as long as it lasts.
pub(super) async fn keep(client: &Client, lease: i64, length: Duration) -> Result<Infallible> {
    loop {
        let Ok(renewed) = timeout(length, client.call(Renew { lease })).await else {
            return Err(Error::Unavailable(format!("no member renewed the lease in {length:?}")));
        };
        if renewed?.seconds <= 0 {
            return Err(Error::Deposed);
        }
        sleep(length / RENEWALS_PER_LEASE).await;
    }
}

/// Once this succeeds, no request that was made under the lease can commit.
pub(super) async fn revoke(client: &Client, lease: i64) -> Result<()> {
    match client.call(Revoke { lease }).await {
        Err(Error::Deposed) => Ok(()),
        other => other,
    }
}
