//! How many connections a listener holds, and for whom.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Nomad's.
const USUAL_PER_CLIENT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub handshake_timeout: Option<Duration>,
    pub per_client: PerClient,
    /// From all clients together.
    pub total: usize,
}

/// How many connections one IP address may have open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PerClient {
    /// Nomad's number. Loopback is exempt, since all that runs on this machine shares it.
    Usual,
    AtMost(usize),
    Unlimited,
}

impl Default for Limits {
    fn default() -> Self {
        let handshake_timeout = Some(Duration::from_secs(5));
        Self { handshake_timeout, per_client: PerClient::Usual, total: 16_384 }
    }
}

impl Limits {
    fn for_client(&self, client: IpAddr) -> usize {
        match self.per_client {
            PerClient::Usual if !client.is_loopback() => USUAL_PER_CLIENT,
            PerClient::AtMost(most) => most,
            PerClient::Usual | PerClient::Unlimited => usize::MAX,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Crowded {
    #[error("one address may have at most {0} connections open")]
    Client(usize),
    #[error("at most {0} connections may be open")]
    Listener(usize),
}

#[derive(Default, Clone)]
pub(crate) struct Census(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    total: usize,
    by_client: HashMap<IpAddr, usize>,
}

impl Census {
    pub fn admit(&self, client: IpAddr, limits: &Limits) -> Result<Place, Crowded> {
        let (client, mut counts) = (client.to_canonical(), self.counts());
        let most = limits.for_client(client);
        if counts.total >= limits.total {
            return Err(Crowded::Listener(limits.total));
        }
        if counts.by_client.get(&client).is_some_and(|&open| open >= most) {
            return Err(Crowded::Client(most));
        }
        counts.total += 1;
        *counts.by_client.entry(client).or_default() += 1;
        Ok(Place { census: self.clone(), client })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counts one connection until it is dropped.
pub(crate) struct Place {
    census: Census,
    client: IpAddr,
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.census.counts();
        counts.total -= 1;
        match counts.by_client.get_mut(&self.client) {
            Some(open @ 2..) => *open -= 1,
            _ => drop(counts.by_client.remove(&self.client)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_but_loopback_has_its_share_of_a_total() {
        let (census, limits) = (Census::default(), Limits { total: 350, ..Limits::default() });
        let fill = |client: &str| {
            let admit = || census.admit(client.parse().unwrap(), &limits).ok();
            Vec::from_iter(std::iter::from_fn(admit))
        };
        let (mut first, second) = (fill("192.0.2.1"), fill("192.0.2.2"));
        assert_eq!((first.len(), second.len(), fill("::ffff:192.0.2.1").len()), (100, 100, 0));
        assert_eq!(fill("127.0.0.1").len(), 150);
        first.pop();
        assert_eq!(fill("192.0.2.1").len(), 1);
        drop((first, second));
        assert!(census.counts().by_client.is_empty());
    }
}
