//! Finds objects of any kind by the start of their ids, as `status` and shell completion do.

use api::{SearchRequest, SearchResponse};
use axum::response::Response;
use model::acl::NamespaceCapability::{ListJobs, ListScalingPolicies, ReadJob};
use model::acl::{Level, PoolCapability};
use server::Handle;

use super::storage::plugins;
use super::storage::volumes::Type;
use super::{allocations, deployments, evaluations, jobs, nodes, variables};
use crate::access::Scope;
use crate::error::{Error, Result};
use crate::request::Request;

/// As many of each kind as Nomad gives.
const MAX_MATCHES: usize = 20;

pub fn by_prefix(server: &Handle, request: &Request) -> Result<Response> {
    let SearchRequest { prefix, context } = request.decode()?;
    let (state, prefix) = (&server.state(), prefix.as_str());
    let (may, scope) = (&request.permissions, |capability| Scope::of(request, capability));
    let namespaces = state.namespaces().map(|namespace| &namespace.name);
    let pools = state.node_pools().map(|pool| &pool.name);
    let namespaces = namespaces.filter(|name| may.sees_namespace(name));
    let pools = pools.filter(|name| may.in_node_pool(name, PoolCapability::Read));
    let nodes = nodes::matching(state, prefix).filter(|_| may.node(Level::Read));
    let plugins = plugins::matching(state, prefix).filter(|_| may.plugin(Level::List));
    let volumes = |of: Type| of.matching(state, request, prefix).map(|it| &it.spec.key.id);
    let policies = jobs::scaling::matching(state, request, ListScalingPolicies, prefix);
    let present = [
        ("jobs", ids(jobs::matching(state, scope(ListJobs), prefix).map(|it| &it.job.spec.key.id))),
        ("allocs", ids(allocations::matching(state, scope(ReadJob), prefix).map(|it| it.id))),
        ("evals", ids(evaluations::matching(state, scope(ReadJob), prefix).map(|it| it.id))),
        ("scaling_policy", ids(policies.map(|it| it.id))),
        ("deployment", ids(deployments::matching(state, scope(ReadJob), prefix).map(|it| it.id))),
        ("nodes", ids(nodes.map(|it| it.info.id))),
        ("volumes", ids(volumes(Type::Csi))),
        ("host_volumes", ids(volumes(Type::Host))),
        ("vars", ids(variables::matching(state, request, prefix).map(|it| &it.key.path))),
        ("plugins", ids(plugins.map(|it| it.id))),
        ("namespaces", ids(namespaces.filter(|name| name.starts_with(prefix)))),
        ("node_pools", ids(pools.filter(|name| name.starts_with(prefix)))),
    ];

    let mut found = SearchResponse { index: state.index().0, ..SearchResponse::default() };
    for (kind, mut ids) in
        present.into_iter().filter(|(kind, _)| context == "all" || context == *kind)
    {
        found.matches.insert(kind.to_owned(), ids.by_ref().take(MAX_MATCHES).collect());
        found.truncations.insert(kind.to_owned(), ids.next().is_some());
    }
    if found.matches.is_empty() {
        let expected = r#""all" or a kind such as "jobs", "allocs", "evals" or "nodes""#;
        return Err(Error::invalid(format!("Context: {context:?} is not {expected}")));
    }
    request.json(&found)
}

fn ids<'a>(ids: impl Iterator<Item: ToString> + 'a) -> Box<dyn Iterator<Item = String> + 'a> {
    Box::new(ids.map(|id| id.to_string()))
}
