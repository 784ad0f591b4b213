//! What one of several servers knows of the others, and of who leads.

use std::time::Instant;

use serde::{Deserialize, Serialize};

/// What a server says of itself in etcd, for as long as it is alive.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub region: String,
    pub datacenter: String,
    /// The advertised `HOST:PORT` for RPC.
    pub address: String,
    pub version: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Standing {
    /// As etcd last said, by name.
    pub members: Vec<Member>,
    /// Its address.
    pub leader: Option<String>,
    /// Since when this server has known of no leader.
    pub leaderless_since: Option<Instant>,
    /// Why this server cannot follow the store or use the leader, if so.
    pub trouble: Option<String>,
}

impl Standing {
    pub fn alone(server: Member) -> Self {
        Self { leader: Some(server.address.clone()), members: vec![server], ..Self::default() }
    }

    pub fn addresses(&self) -> Vec<String> {
        self.members.iter().map(|member| member.address.clone()).collect()
    }

    /// Why no request that needs the leader can be served. It begins with Nomad's words for that.
    pub fn problem(&self) -> Option<String> {
        let cause = self.trouble.as_deref().unwrap_or("the servers are electing one");
        self.leader.is_none().then(|| format!("No cluster leader: {cause}"))
    }

    pub(crate) fn set_leader(&mut self, leader: Option<String>) {
        let since = self.leaderless_since.unwrap_or_else(Instant::now);
        self.leaderless_since = leader.is_none().then_some(since);
        self.leader = leader;
    }
}
