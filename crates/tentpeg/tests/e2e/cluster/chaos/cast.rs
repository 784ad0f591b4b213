//! Three members of etcd, three servers, and three nodes that share a disk.

use std::time::Duration;

use testkit::{Etcd, EtcdMember, is_alive, scratch};

use super::network::{Host, Network, Role};
use crate::cluster::servers;
use crate::harness::{Agent, HTTP, QUICK_HEARTBEATS};

/// The name of the disk that every node has.
pub const DISK: &str = "nfs";

pub struct Cluster {
    pub nodes: Vec<Agent>,
    pub servers: Vec<Agent>,
    pub etcd: Etcd,
    pub network: Network,
}

impl Cluster {
    /// Without etcd, the test is reported as skipped.
    pub fn start() -> Option<Self> {
        let network = Network::build();
        let member = |host: Host| EtcdMember {
            client_url: format!("http://{}:2379", host.address()),
            peer_url: format!("http://{}:2380", host.address()),
            namespace: Some(host.namespace()),
        };
        let etcd = Etcd::start_with(Role::Etcd.hosts().map(member).collect(), &[], &[])?;

        let server = |host: Host| {
            let server = Agent::server().port(port(host)).on(&host.namespace(), &host.address());
            server.config(&servers::on(&etcd)).config(QUICK_HEARTBEATS).spawn()
        };
        let servers: Vec<_> = Role::Server.hosts().map(server).collect();

        let path = scratch().join(DISK);
        std::fs::create_dir(&path).unwrap();
        let addresses: Vec<_> = Role::Server.hosts().map(rpc_address).collect();
        let client = format!(
            r#"client {{
              servers = {addresses:?}
              disk {DISK:?} {{
                path   = {path:?}
                shared = true
              }}
            }}"#
        );
        let node = |host: Host| {
            let node = Agent::client_of(&servers[0]).port(port(host));
            node.on(&host.namespace(), &host.address()).config(&client).spawn()
        };
        let nodes: Vec<_> = Role::Node.hosts().map(node).collect();
        servers.iter().chain(&nodes).for_each(Agent::wait_ready);
        Some(Self { nodes, servers, etcd, network })
    }

    /// The first server that takes itself for the leader.
    pub fn leader(&self) -> Option<Host> {
        Role::Server.hosts().find(|&host| self.takes_itself_for_leader(host))
    }

    pub fn takes_itself_for_leader(&self, server: Host) -> bool {
        let url = format!("{}/v1/status/leader", self.servers[server.index].address());
        glance(&url).contains(&rpc_address(server))
    }

    pub fn etcd_leader(&self) -> Option<Host> {
        Role::Etcd.hosts().find(|host| {
            let url = format!("{}/metrics", self.etcd.endpoints()[host.index]);
            glance(&url).contains("\netcd_server_is_leader 1")
        })
    }

    pub fn node_named(&self, name: &str) -> Host {
        let is_it = |host: &Host| self.nodes[host.index].node_name.as_deref() == Some(name);
        Role::Node.hosts().find(is_it).unwrap()
    }

    pub fn pid(&self, Host { role, index }: Host) -> u32 {
        match role {
            Role::Etcd => self.etcd.pid(index),
            Role::Server => self.servers[index].process.pid(),
            Role::Node => self.nodes[index].process.pid(),
        }
    }

    pub fn kill(&mut self, Host { role, index }: Host) {
        match role {
            Role::Etcd => self.etcd.kill(index),
            Role::Server => self.servers[index].kill(),
            Role::Node => self.nodes[index].kill(),
        }
    }

    pub fn respawn(&mut self, Host { role, index }: Host) {
        let agent = match role {
            Role::Etcd => return self.etcd.restart(index),
            Role::Server => &mut self.servers[index],
            Role::Node => &mut self.nodes[index],
        };
        agent.respawn();
        agent.forget_earlier_runs(2);
    }

    #[track_caller]
    pub fn assert_all_are_alive(&self) {
        for host in Host::all() {
            assert!(is_alive(self.pid(host)), "{host} has exited unasked");
        }
    }
}

pub fn rpc_address(server: Host) -> String {
    format!("{}:{}", server.address(), port(server) + 1)
}

/// No two are alike, since an agent's name and directory come from its port.
fn port(host: Host) -> u16 {
    4646 + 10 * u16::try_from(host.number()).unwrap()
}

/// Empty unless the answer comes promptly.
fn glance(url: &str) -> String {
    let answer = HTTP.get(url).timeout(Duration::from_secs(2)).send();
    answer.and_then(|answer| answer.text()).unwrap_or_default()
}
