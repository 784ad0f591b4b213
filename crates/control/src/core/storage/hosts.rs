//! What is particular to dynamic host volumes: their defaults, and the node that each lives on.

use model::{
    AccessMode, AttachmentMode, Backing, Capability, Node, NodeId, NodeStatus, PluginId, PoolName,
    Volume, VolumeKind, VolumeSpec,
};
use scheduler::{Matcher, describe};

use crate::{Rejection, State};

pub(super) fn complete(spec: &mut VolumeSpec, backing: Option<&Backing>) -> Result<(), Rejection> {
    if backing.is_some_and(|backing| !backing.external_id.starts_with('/')) {
        return Err(Rejection::invalid("host_path", "must be an absolute path"));
    }
    if backing.is_none() && ![PluginId::MKDIR, ""].contains(&spec.plugin.as_str()) {
        return Err(Rejection::invalid(
            "plugin_id",
            "the only plugin for host volumes is \"mkdir\"",
        ));
    }
    spec.plugin = PluginId::MKDIR.into();
    if spec.capabilities.is_empty() {
        // What a job asks for if it names no mode.
        let modes = [AccessMode::SingleNodeWriter, AccessMode::SingleNodeReaderOnly];
        let attachment = AttachmentMode::FileSystem;
        spec.capabilities = modes.map(|access| Capability { access, attachment }).into();
    }
    match spec.capabilities.iter().find(|capability| capability.access.spans_nodes()) {
        Some(it) => Err(Rejection::invalid(
            "capability",
            format!("a host volume cannot be {}", it.access.name()),
        )),
        None => Ok(()),
    }
}

/// The first node that suits. A registration names its node, and has no constraints to meet.
pub(super) fn choose_node(
    state: &State,
    spec: &VolumeSpec,
    is_registered: bool,
) -> Result<NodeId, Rejection> {
    let VolumeKind::Host { node, pool, constraints } = &spec.kind else {
        return Err(Rejection::invalid("type", "must be \"host\""));
    };
    if let Some(pool) = pool.as_ref().filter(|pool| state.node_pool(pool).is_none()) {
        return Err(Rejection::invalid("node_pool", format!("nonexistent node pool {pool:?}")));
    }
    let rules: Vec<_> = constraints.iter().filter(|_| !is_registered).map(Matcher::new).collect();
    let objection = |node: &Node| {
        let (info, name) = (&node.info, &spec.name);
        if !is_registered && node.status != NodeStatus::Ready {
            Some("is down".to_owned())
        } else if !is_in(node, pool.as_ref()) {
            Some(format!("is in node pool {:?}", info.pool))
        } else if info.host_volumes.contains_key(name)
            || state.depot().host_volume(info.id, name).is_some()
        {
            Some(format!("already has a host volume named {name:?}"))
        } else {
            let broken = rules.iter().find(|rule| !rule.matches(info))?;
            Some(format!("does not meet constraint `{}`", describe(&broken.condition)))
        }
    };
    let nodes = match *node {
        Some(node) if state.node(node).is_none() => return Err(Rejection::NodeNotFound { node }),
        Some(node) => node..=node,
        None if is_registered => return Err(Rejection::invalid("node_id", "must be set")),
        None => NodeId::MIN..=NodeId::MAX,
    };
    if let Some(node) = state.nodes(nodes.clone()).find(|node| objection(node).is_none()) {
        return Ok(node.info.id);
    }
    let example = state
        .nodes(nodes)
        .find_map(|node| Some(format!("{} {}", state.name_node(node.info.id), objection(node)?)));
    let reason = format!("suits no node: {}", example.as_deref().unwrap_or("there are none"));
    Err(Rejection::Conflict { what: format!("host volume {:?}", spec.name), reason })
}

pub(super) fn check_update(state: &State, old: &Volume, new: &VolumeSpec) -> Result<(), Rejection> {
    let VolumeKind::Host { node, pool, .. } = &new.kind else { return Ok(()) };
    if node.is_some() && *node != old.home {
        return Err(Rejection::invalid("node_id", "cannot be updated"));
    }
    if old.home.and_then(|id| state.node(id)).is_some_and(|home| !is_in(home, pool.as_ref())) {
        return Err(Rejection::invalid("node_pool", "must be that of the volume's node"));
    }
    Ok(())
}

fn is_in(node: &Node, pool: Option<&PoolName>) -> bool {
    pool.is_none_or(|pool| *pool == node.info.pool || pool.as_str() == PoolName::ALL)
}
