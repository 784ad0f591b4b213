//! The node's DNS listener, and which tasks are told of it.

use std::net::IpAddr;

use model::Dns;
use model::inquiry::{Asker, Inquiry};
use rpc::Inquirer;
use tokio::sync::watch;

use super::Attached;
use crate::layout::Layout;
use crate::{IpNet, NetworksConfig};

/// No resolver reads more of them.
const MAX_SERVERS: usize = 3;

/// The node's listener, and one for each former subnet of the bridge, whose tasks know only their
/// own gateway. There are none if it is off. Call it within a runtime.
pub(crate) fn listen(
    config: &NetworksConfig,
    layout: &Layout,
    inquirer: &Inquirer,
) -> Result<Vec<dns::Listener>, dns::BindError> {
    if !config.dns.enabled {
        return Ok(Vec::new());
    }
    let start = |config, bridge| {
        let inquirer = inquirer.clone();
        dns::Listener::start(config, bridge, Box::new(move |inquiry| follow(&inquirer, inquiry)))
    };
    let subnet = config.bridge.subnet;
    let mut listeners = vec![start(config.dns.clone(), linux::is_root().then_some(subnet))?];
    let recorded = cni::Subnet::recorded_in(&layout.subnets()).unwrap_or_default();
    let is_former = |it: &IpNet| it.addr().is_ipv4() && it.addr() != subnet.addr();
    for former in recorded.into_iter().map(|it| it.range).filter(is_former) {
        match start(dns::Config { addresses: Vec::new(), ..config.dns.clone() }, Some(former)) {
            Ok(listener) => listeners.push(listener),
            Err(error) => tracing::warn!(%error, "tasks on the bridge's former subnet have no DNS"),
        }
    }
    Ok(listeners)
}

fn follow(inquirer: &Inquirer, inquiry: Inquiry) -> dns::Findings {
    let (mut standing, (sender, findings)) =
        (inquirer.watch(Asker::Node, inquiry), watch::channel(None));
    tokio::spawn(async move {
        loop {
            tokio::select! {
                finding = standing.changed() => drop(sender.send(Some(finding))),
                () = sender.closed() => return,
            }
        }
    });
    findings
}

/// The listener, as one task reaches it.
pub(crate) struct OwnResolver {
    address: IpAddr,
    keeps_host_servers: bool,
}

impl OwnResolver {
    /// On the host's network only an image gets it, since other tasks expect the host's own file.
    pub fn of(config: &NetworksConfig, joined: Option<&Attached>, has_image: bool) -> Option<Self> {
        let subnet = config.bridge.subnet;
        let address = match joined {
            Some(network) if network.addresses.iter().any(|address| subnet.contains(address)) => {
                config.dns.address_on(subnet)
            }
            Some(_) => None,
            None => config.dns.address_on_host().filter(|_| has_image),
        };
        Some(Self { address: address?, keeps_host_servers: config.dns.keeps_host_servers })
    }

    /// Puts it first. The host's servers then get what it refuses, and all while the agent is away.
    pub fn lead(&self, of_host: &mut Dns) {
        let address = self.address.to_string();
        of_host.servers.retain(|server| self.keeps_host_servers && *server != address);
        of_host.servers.insert(0, address);
        of_host.servers.truncate(MAX_SERVERS);
        // With it, some queries for services would go to a server that denies them.
        of_host.options.retain(|option| option != "rotate");
    }
}
