//! An agent's way to its cluster's state, and to the leader.

use model::{NodeId, call};
use server::{Handle, State};

pub enum Cluster {
    Local(Handle),
    Remote(rpc::Client),
}

/// Who has the last word.
pub(crate) enum Leader<'a> {
    /// This agent's server leads, or has no peers.
    Here(&'a Handle),
    Away(&'a rpc::Client),
}

impl Cluster {
    pub(crate) fn leader(&self) -> Leader<'_> {
        match self {
            Self::Remote(client) => Leader::Away(client),
            Self::Local(server) => {
                let link = server.link().filter(|_| !server.leads());
                link.map_or(Leader::Here(server), Leader::Away)
            }
        }
    }

    /// The way to the leader, unless that is here.
    pub(crate) fn remote(&self) -> Option<&rpc::Client> {
        match self.leader() {
            Leader::Here(_) => None,
            Leader::Away(client) => Some(client),
        }
    }

    /// The way to whoever leads, even if this agent's server believes that it does.
    pub(crate) fn link(&self) -> Option<&rpc::Client> {
        match self {
            Self::Local(server) => server.link(),
            Self::Remote(client) => Some(client),
        }
    }

    /// Whether the leader is elsewhere, and out of reach.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.remote().is_some_and(|client| !client.is_connected())
    }

    pub(crate) fn server(&self) -> Option<&Handle> {
        match self {
            Self::Local(server) => Some(server),
            Self::Remote(_) => None,
        }
    }

    /// What this agent's own server knows. A follower may not know it yet.
    pub(crate) fn known<T>(&self, find: impl FnOnce(&State) -> Option<T>) -> Option<T> {
        find(&self.server()?.state())
    }

    /// A server does not trust other agents, and judges what they relay by its token.
    pub(crate) fn call(
        &self,
        node: NodeId,
        call: call::Request,
        secret: Option<&str>,
    ) -> rpc::Caller {
        match self.leader() {
            Leader::Here(server) => server.call(node, call),
            Leader::Away(client) => client.call(node, call, secret),
        }
    }
}
