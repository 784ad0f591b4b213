//! What an agent says of itself and of its cluster, and the cluster's upkeep.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use api::{AgentHealth, AgentHealthResponse, AgentMember, AgentSelf, ServerMembers};
use axum::response::Response;
use http::StatusCode;
use serde_json::json;
use server::{Command, Handle};

use super::Order;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{About, Agent, Cluster};

pub fn regions(request: &Request) -> Result<Response> {
    request.json(&[&request.agent.about.region])
}

pub fn leader(_: &Handle, request: &Request) -> Result<Response> {
    request.json(&own_server(request)?)
}

pub fn peers(_: &Handle, request: &Request) -> Result<Response> {
    request.json(&[own_server(request)?])
}

pub fn members(_: &Handle, request: &Request) -> Result<Response> {
    let about = &request.agent.about;
    request.json(&ServerMembers {
        server_name: about.name.clone(),
        server_region: about.region.clone(),
        server_dc: about.datacenter.clone(),
        members: vec![member(about, own_server(request)?)],
    })
}

pub fn servers(request: &Request) -> Result<Response> {
    request.json(&known_servers(&request.agent.about))
}

pub fn describe(request: &Request) -> Result<Response> {
    let Agent { about, acl, cluster, node, .. } = &*request.agent;
    let mut stats = BTreeMap::new();
    if let Cluster::Local(server) = cluster {
        let facts = [
            ("server", true.to_string()),
            ("leader", true.to_string()),
            ("leader_addr", own_server(request)?.to_string()),
            ("index", server.state().index().to_string()),
        ];
        stats.insert("nomad".to_owned(), keyed(facts));
    }
    if let Some(node) = node {
        let servers = known_servers(about).join(",");
        let facts = [("node_id", node.id().to_string()), ("known_servers", servers)];
        stats.insert("client".to_owned(), keyed(facts));
    }
    let config = keyed([
        ("NodeName", json!(about.name)),
        ("Region", json!(about.region)),
        ("Datacenter", json!(about.datacenter)),
        ("AdvertiseAddrs", json!({ "HTTP": about.http_address, "RPC": about.rpc_address })),
        ("Server", json!({ "Enabled": matches!(cluster, Cluster::Local(_)) })),
        ("Client", json!({ "Enabled": node.is_some(), "Servers": about.servers })),
        ("ACL", json!({ "Enabled": acl.enabled })),
        ("UI", json!({ "Enabled": false, "ShowCLIHints": false })),
        ("Version", json!({ "Version": model::NOMAD_VERSION, "Tentpeg": model::VERSION })),
    ]);
    let member = about.rpc_address.map(|address| member(about, address)).unwrap_or_default();
    request.json(&AgentSelf { config, member, stats })
}

pub fn health(request: &Request) -> Result<Response> {
    let agent = &request.agent;
    let (ok, problem) = match &agent.cluster {
        Cluster::Local(server) => (server.watch().has_changed().is_ok(), "the server has stopped"),
        Cluster::Remote(client) => (client.is_connected(), "not connected to a server"),
    };
    let health = || AgentHealth { ok, message: if ok { "ok" } else { problem }.to_owned() };
    let mut response = request.json(&AgentHealthResponse {
        client: agent.node.is_some().then(health),
        server: matches!(agent.cluster, Cluster::Local(_)).then(health),
    })?;
    if !ok {
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
    }
    Ok(response)
}

pub fn collect_garbage(_: &Request) -> Result<Order> {
    Ok(Command::CollectGarbage.into())
}

/// Summaries are derived from the allocations, and so cannot have drifted.
pub fn reconcile_summaries(_: &Handle, _: &Request) -> Result<Response> {
    Ok(Response::default())
}

fn own_server(request: &Request) -> Result<SocketAddr> {
    request.agent.about.rpc_address.ok_or_else(|| Error::internal("the server has no address"))
}

fn known_servers(about: &About) -> Vec<String> {
    about.rpc_address.map_or_else(|| about.servers.clone(), |own| vec![own.to_string()])
}

fn member(about: &About, address: SocketAddr) -> AgentMember {
    AgentMember {
        name: format!("{}.{}", about.name, about.region),
        addr: address.ip().to_string(),
        port: address.port(),
        status: "alive".to_owned(),
        tags: keyed([
            ("role", "nomad".to_owned()),
            ("region", about.region.clone()),
            ("dc", about.datacenter.clone()),
            ("build", model::VERSION.to_owned()),
            ("rpc_addr", address.ip().to_string()),
            ("port", address.port().to_string()),
        ]),
    }
}

fn keyed<V, Map: FromIterator<(String, V)>, const N: usize>(entries: [(&str, V); N]) -> Map {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
