//! What an agent says of itself and of its cluster, and the cluster's upkeep.

use std::collections::BTreeMap;

use api::{AgentHealth, AgentHealthResponse, AgentMember, AgentSelf, ServerMembers};
use axum::response::Response;
use http::StatusCode;
use serde_json::json;
use server::{Command, Handle, Member, Standing};

use super::Order;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{About, Agent, Cluster};

pub fn regions(request: &Request) -> Result<Response> {
    request.json(&[&request.agent.about.region])
}

/// Empty while there is none.
pub fn leader(server: &Handle, request: &Request) -> Result<Response> {
    request.json(&standing(server, request)?.leader.unwrap_or_default())
}

pub fn peers(server: &Handle, request: &Request) -> Result<Response> {
    request.json(&standing(server, request)?.addresses())
}

pub fn members(server: &Handle, request: &Request) -> Result<Response> {
    let about = &request.agent.about;
    request.json(&ServerMembers {
        server_name: about.name.clone(),
        server_region: about.region.clone(),
        server_dc: about.datacenter.clone(),
        members: standing(server, request)?.members.iter().map(member).collect(),
    })
}

pub fn servers(request: &Request) -> Result<Response> {
    request.json(&known_servers(&request.agent.about))
}

pub fn describe(request: &Request) -> Result<Response> {
    let Agent { about, cluster, node, .. } = &*request.agent;
    let mut stats = BTreeMap::new();
    if let Cluster::Local(server) = cluster {
        let facts = [
            ("server", true.to_string()),
            ("leader", server.leads().to_string()),
            ("leader_addr", standing(server, request)?.leader.unwrap_or_default()),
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
        ("Server", json!({ "Enabled": cluster.server().is_some() })),
        ("Client", json!({ "Enabled": node.is_some(), "Servers": *about.servers.borrow() })),
        ("ACL", json!({ "Enabled": request.agent.has_acls() })),
        ("UI", json!({ "Enabled": about.has_ui, "ShowCLIHints": false })),
        ("Version", json!({ "Version": model::NOMAD_VERSION, "Tentpeg": model::VERSION })),
    ]);
    let member = own_server(about).as_ref().map(member).unwrap_or_default();
    request.json(&AgentSelf { config, member, stats })
}

pub fn health(request: &Request) -> Result<Response> {
    let agent = &request.agent;
    let own_problem = match &agent.cluster {
        Cluster::Local(server) if server.watch().has_changed().is_err() => {
            Some("the server has stopped".to_owned())
        }
        Cluster::Local(server) => server.standing().and_then(|standing| standing.problem()),
        Cluster::Remote(_) => None,
    };
    let is_cut_off = agent.cluster.is_cut_off();
    let problem = own_problem.or(is_cut_off.then(|| "not connected to a server".to_owned()));
    let ok = problem.is_none();
    let health = || AgentHealth { ok, message: problem.as_deref().unwrap_or("ok").to_owned() };
    let mut response = request.json(&AgentHealthResponse {
        client: agent.node.is_some().then(health),
        server: agent.cluster.server().is_some().then(health),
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

/// A server that has no peers is its cluster's one member, and leads it.
fn standing(server: &Handle, request: &Request) -> Result<Standing> {
    let alone = || own_server(&request.agent.about).map(Standing::alone);
    server.standing().or_else(alone).ok_or_else(|| Error::internal("the server has no address"))
}

fn own_server(about: &About) -> Option<Member> {
    Some(Member {
        name: about.name.clone(),
        region: about.region.clone(),
        datacenter: about.datacenter.clone(),
        address: about.rpc_address?.to_string(),
        version: model::VERSION.to_owned(),
    })
}

fn known_servers(about: &About) -> Vec<String> {
    about.rpc_address.map_or_else(|| about.servers.borrow().clone(), |own| vec![own.to_string()])
}

fn member(server: &Member) -> AgentMember {
    let (host, port) = server.address.rsplit_once(':').unwrap_or((&server.address, ""));
    let host = host.trim_matches(['[', ']']);
    AgentMember {
        name: format!("{}.{}", server.name, server.region),
        addr: host.to_owned(),
        port: port.parse().unwrap_or_default(),
        status: "alive".to_owned(),
        tags: keyed([
            ("role", "nomad".to_owned()),
            ("region", server.region.clone()),
            ("dc", server.datacenter.clone()),
            ("build", server.version.clone()),
            ("rpc_addr", host.to_owned()),
            ("port", port.to_owned()),
        ]),
    }
}

fn keyed<V, Map: FromIterator<(String, V)>, const N: usize>(entries: [(&str, V); N]) -> Map {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
