//! Namespaces, node pools, agents and search.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

wire_types! {
    /// `/v1/namespace/:name`, read or written.
    Namespace {
        "Name" name: String,
        "Description" description: String,
        "Meta" meta: BTreeMap<String, String>,
        /// This and the next four are read only so that a write which sets one can be refused.
        "Quota" quota: String,
        "Capabilities" capabilities: Value,
        "NodePoolConfiguration" node_pool_configuration: Value,
        "VaultConfiguration" vault_configuration: Value,
        "ConsulConfiguration" consul_configuration: Value,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// `/v1/node/pool/:name`, read or written.
    NodePool {
        "Name" name: String,
        "Description" description: String,
        "Meta" meta: BTreeMap<String, String>,
        /// Read only so that a write which sets it can be refused.
        "SchedulerConfiguration" scheduler_configuration: Value,
        "CreateIndex" create_index: u64,
        "ModifyIndex" modify_index: u64,
    }

    /// `/v1/agent/self`.
    AgentSelf {
        /// Clients read `Region`, `Datacenter`, `NodeName`, `Version.Version` and `UI.Enabled`.
        "config" config: Map<String, Value>,
        "member" member: AgentMember,
        /// `node status -self` reads `client.node_id`.
        "stats" stats: BTreeMap<String, BTreeMap<String, String>>,
    }

    /// `/v1/agent/members`.
    ServerMembers {
        "ServerName" server_name: String,
        "ServerRegion" server_region: String,
        "ServerDC" server_dc: String,
        "Members" members: Vec<AgentMember>,
    }

    /// One server.
    AgentMember {
        /// As in `NAME.REGION`.
        "Name" name: String,
        "Addr" addr: String,
        "Port" port: u16,
        "Status" status: String,
        /// Clients read `region`, `dc` and `build`. The leader is the one at `addr` and `port`.
        "Tags" tags: BTreeMap<String, String>,
    }

    /// `/v1/agent/health`: one entry for each role that the agent has.
    AgentHealthResponse {
        #[if_empty(Absent)]
        "client" client: Option<AgentHealth>,
        #[if_empty(Absent)]
        "server" server: Option<AgentHealth>,
    }

    /// The health of one role.
    AgentHealth {
        "ok" ok: bool,
        "message" message: String,
    }

    /// A write to `/v1/search`.
    SearchRequest {
        "Prefix" prefix: String,
        /// `all`, or a kind such as `jobs`, `allocs`, `evals`, `nodes`, `volumes` or `plugins`.
        "Context" context: String,
    }

    /// Its answer, by kind.
    SearchResponse {
        "Matches" matches: BTreeMap<String, Vec<String>>,
        "Truncations" truncations: BTreeMap<String, bool>,
        "Index" index: u64,
    }

    /// The answer to a change that has no more to tell than when it was committed.
    IndexResponse {
        "Index" index: u64,
    }

    /// A node's answer to an order that it has taken.
    Acknowledgement {}
}
