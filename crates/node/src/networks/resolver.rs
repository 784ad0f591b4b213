//! The node's DNS listener, and which tasks are told of it.

use std::net::IpAddr;

use model::Dns;
use model::inquiry::{Asker, Inquiry};
use rpc::Inquirer;
use tokio::sync::watch;

use super::Attached;
use crate::NetworksConfig;

/// No resolver reads more of them.
const MAX_SERVERS: usize = 3;

/// `None` if it is off. Call it within a runtime.
pub(crate) fn listen(
    config: &NetworksConfig,
    inquirer: &Inquirer,
) -> Result<Option<dns::Listener>, dns::BindError> {
    let (bridge, inquirer) = (linux::is_root().then_some(config.bridge.subnet), inquirer.clone());
    let follow = Box::new(move |inquiry| follow(&inquirer, inquiry));
    config.dns.enabled.then(|| dns::Listener::start(config.dns.clone(), bridge, follow)).transpose()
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
