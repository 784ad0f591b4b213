//! Decides who is answered, and from where.

use std::net::IpAddr;

use ipnet::IpNet;
use tokio::sync::Semaphore;

use crate::cache::{Cache, Follow, Unknown};
use crate::name::{self, Meaning};
use crate::wire::{self, Code, Query, Reply, Transport};
use crate::zone::Zone;
use crate::{Config, recursion};

/// The rest fail at once, so that a dead recursor holds up no service's name.
const MAX_FORWARDED: usize = 256;

pub struct Resolver {
    config: Config,
    bridge: Option<IpNet>,
    cache: Cache,
    forwarded: Semaphore,
}

impl Resolver {
    pub fn new(config: Config, bridge: Option<IpNet>, follow: Follow) -> Self {
        let cache = Cache::new(&config.namespaces, follow);
        let bridge = bridge.filter(|_| config.serves_bridge);
        Self { config, bridge, cache, forwarded: Semaphore::new(MAX_FORWARDED) }
    }

    fn is_local(&self, client: IpAddr) -> bool {
        client.is_loopback()
            || self.config.addresses.contains(&client)
            || self.bridge.is_some_and(|bridge| bridge.contains(&client))
    }

    pub fn admits(&self, client: IpAddr) -> bool {
        self.is_local(client) || self.config.clients.iter().any(|range| range.contains(&client))
    }

    /// Never for a public address, so that no setting makes an open resolver.
    fn recurses_for(&self, client: IpAddr) -> bool {
        let is_private = match client {
            IpAddr::V4(ip) => ip.is_private() || matches!(ip.octets(), [100, 64..=127, ..]),
            IpAddr::V6(ip) => ip.is_unique_local(),
        };
        !self.config.recursors.is_empty()
            && self.admits(client)
            && (is_private || self.is_local(client))
    }

    /// `None` if the message gets no reply.
    pub async fn answer(&self, message: &[u8], client: IpAddr, by: Transport) -> Option<Vec<u8>> {
        let (query, recurses) = (Query::parse(message)?, self.recurses_for(client));
        let reply = match (query.flaw, name::parse(&query.labels)) {
            _ if !self.admits(client) => Code::Refused.into(),
            (Some(flaw), _) => flaw.into(),
            _ if query.class != wire::INTERNET || wire::TRANSFERS.contains(&query.kind) => {
                Code::Refused.into()
            }
            (None, Some((domain, meaning))) => {
                self.look_up(Zone { domain, config: &self.config, kind: query.kind }, meaning).await
            }
            // A resolver that is refused asks its next server.
            (None, None) if !recurses || !query.wants_recursion() => Code::Refused.into(),
            (None, None) => match self.forward(message, &query, by).await {
                Some(reply) if reply.len() <= query.room(by) => return Some(reply),
                Some(_) => Reply { is_truncated: true, ..Reply::default() },
                None => Code::ServerFailure.into(),
            },
        };
        Some(reply.encode(&query, by, recurses))
    }

    async fn look_up(&self, zone: Zone<'_>, meaning: Meaning) -> Reply {
        let selection = match meaning {
            Meaning::Service(selection) => selection,
            Meaning::Apex => return zone.apex(),
            Meaning::Address(address) => return zone.address(address),
            Meaning::Ancestor => return zone.reply(Vec::new()),
            Meaning::Nothing => return zone.no_such_name(),
        };
        match self.cache.instances(selection.namespace.as_deref(), &selection.name).await {
            Ok(found) if found.is_empty() => zone.no_such_name(),
            Ok(found) => {
                zone.service(&selection, found.iter().flat_map(|it| it.iter()), crate::random())
            }
            Err(Unknown) => Code::ServerFailure.into(),
        }
    }

    async fn forward(&self, message: &[u8], query: &Query<'_>, by: Transport) -> Option<Vec<u8>> {
        let _turn = self.forwarded.try_acquire().ok()?;
        recursion::forward(&self.config.recursors, message, query, by).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_clients_are_answered_and_no_public_one_gets_recursion() {
        let resolver = |clients: &[&str]| {
            let clients = clients.iter().map(|range| range.parse().unwrap()).collect();
            let recursors = vec!["127.0.0.1:53".parse().unwrap()];
            let config = Config { clients, recursors, ..Config::default() };
            let follow = Box::new(|_| tokio::sync::watch::channel(None).1);
            Resolver::new(config, "172.26.64.0/20".parse().ok(), follow)
        };
        for (clients, client, admits, recurses) in [
            (&[][..], "127.0.0.1", true, true),
            (&[], "172.26.64.9", true, true),
            (&[], "10.0.0.1", false, false),
            (&["0.0.0.0/0"], "10.0.0.1", true, true),
            (&["0.0.0.0/0"], "192.0.2.1", true, false),
            (&["::/0"], "2001:db8::1", true, false),
        ] {
            let (resolver, client) = (resolver(clients), client.parse().unwrap());
            assert_eq!(
                (resolver.admits(client), resolver.recurses_for(client)),
                (admits, recurses)
            );
        }
    }
}
