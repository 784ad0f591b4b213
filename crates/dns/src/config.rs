//! What an operator can choose about DNS.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use model::NamespaceName;

/// The only one that a `resolv.conf` can name.
pub const STANDARD_PORT: u16 = 53;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub enabled: bool,
    pub addresses: Vec<IpAddr>,
    pub port: u16,
    /// Also listens at the bridge's own address, on the standard port.
    pub serves_bridge: bool,
    /// A task's `resolv.conf` lists the host's servers after this one.
    pub keeps_host_servers: bool,
    /// Who may ask, besides the host and its bridge.
    pub clients: Vec<IpNet>,
    pub recursors: Vec<SocketAddr>,
    /// Those whose services are shown. A name that gives none is in the first.
    pub namespaces: Vec<NamespaceName>,
    /// Leaves out instances whose checks give a warning.
    pub only_passing: bool,
    pub ttl: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            enabled: false,
            addresses: vec![Ipv4Addr::LOCALHOST.into()],
            // Consul's, so that hosts which forward to it need no change.
            port: 8600,
            serves_bridge: true,
            keeps_host_servers: true,
            clients: Vec::new(),
            recursors: Vec::new(),
            namespaces: vec![NamespaceName::default()],
            only_passing: false,
            ttl: Duration::ZERO,
        }
    }
}

impl Config {
    /// Where a task in the `bridge` subnet finds it: at its gateway.
    pub fn address_on(&self, bridge: IpNet) -> Option<IpAddr> {
        bridge.hosts().next().filter(|_| self.enabled && self.serves_bridge)
    }

    /// Where a task on the host's network finds it, if a `resolv.conf` can say so.
    pub fn address_on_host(&self) -> Option<IpAddr> {
        self.addresses.first().copied().filter(|_| self.enabled && self.port == STANDARD_PORT)
    }

    /// Each once.
    pub fn sockets(&self, bridge: Option<IpNet>) -> Vec<SocketAddr> {
        let gateway = bridge.and_then(|bridge| self.address_on(bridge));
        let own = self.addresses.iter().map(|address| SocketAddr::new(*address, self.port));
        let mut sockets: Vec<_> = own.chain(gateway.map(|it| (it, STANDARD_PORT).into())).collect();
        sockets.sort();
        sockets.dedup();
        sockets
    }
}
