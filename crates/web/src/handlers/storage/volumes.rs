//! Reads of volumes of both types.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use api::view::{self, VolumeUse};
use api::{CsiPlugin, CsiVolume, CsiVolumeListStub, HostVolume, HostVolumeStub, VolumeClaim};
use axum::response::Response;
use model::acl::NamespaceCapability;
use model::{Index, NodeId, Volume, VolumeKey, VolumeKind};
use server::{Kind, State};

use super::{operations, plugins};
use crate::access::{self, Need, Scope};
use crate::error::{Error, Result};
use crate::handlers::{absent, allocations};
use crate::listing::{self, OnNode};
use crate::request::Request;

/// The two types share their ids, but each route sees only its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Csi,
    Host,
}

impl Type {
    pub fn of(volume: &Volume) -> Self {
        match volume.spec.kind {
            VolumeKind::Csi => Self::Csi,
            VolumeKind::Host { .. } => Self::Host,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Csi => "csi",
            Self::Host => "host",
        }
    }

    pub const fn capability_to_read(self) -> NamespaceCapability {
        match self {
            Self::Csi => NamespaceCapability::CsiReadVolume,
            Self::Host => NamespaceCapability::HostVolumeRead,
        }
    }

    fn capability_to_list(self) -> NamespaceCapability {
        match self {
            Self::Csi => NamespaceCapability::CsiListVolume,
            Self::Host => NamespaceCapability::HostVolumeRead,
        }
    }

    fn judge_list(self, request: &Request) -> Result<()> {
        access::require(Need::Namespace(self.capability_to_list()).is_met(request))
    }

    pub fn find<'a>(self, state: &'a State, key: &VolumeKey) -> Result<&'a Volume> {
        let volume = state.volume(key).filter(|volume| Self::of(volume) == self);
        volume.map(Arc::as_ref).ok_or_else(|| Error::not_found("volume"))
    }

    pub fn matching<'a>(
        self,
        state: &'a State,
        request: &Request,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Volume> + use<'a> {
        let scope = Scope::of(request, self.capability_to_list());
        let namespaces = state.namespaces().map(|namespace| &namespace.name);
        namespaces
            .filter(move |name| scope.holds(name))
            .flat_map(move |name| state.volumes_in(name, prefix))
            .map(Arc::as_ref)
            .filter(move |volume| Self::of(volume) == self)
    }
}

pub fn changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::Volumes))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    match request.query.text("type") {
        Some("csi") => list_csi(state, request),
        Some("host") => list_host(state, request),
        Some(other) => Err(Error::parameter("type", format!("{other:?} is not csi or host"))),
        None => absent::empty_list(state, request),
    }
}

fn list_csi(state: &State, request: &Request) -> Result<Response> {
    Type::Csi.judge_list(request)?;
    let volumes = attached(state, request);
    let ids: BTreeSet<_> = volumes.iter().map(|volume| &volume.spec.plugin).collect();
    let plugins: BTreeMap<_, CsiPlugin> =
        ids.into_iter().map(|id| (id, plugins::totals(state, id))).collect();
    let show = |it: &Volume, used| view::csi_volume(it, &plugins[&it.spec.plugin], used);
    let filtered = |volume| show(volume, readable_use(state, request, volume));
    let items = volumes.into_iter().map(|volume| (volume.spec.key.clone(), volume));
    let with_claims = request.query.flag("claims")?;
    listing::respond(request, items, filtered, |volume| {
        let mut whole = show(volume, in_use(state, volume));
        let claims = (with_claims && may_read(request, volume)).then(|| take(&mut whole.claims));
        CsiVolumeListStub { claims, ..view::csi_volume_stub(whole) }
    })
}

/// The CSI volumes that are asked for, which are only those attached to a node if one is named.
fn attached<'a>(state: &'a State, request: &'a Request) -> Vec<&'a Volume> {
    let Some(node) = OnNode::of(request) else {
        return listed(Type::Csi, state, request).collect();
    };
    let Some(id) = node.whole() else {
        let is_there =
            |it: &&Volume| state.volume_attachments(&it.spec.key).any(|at| node.holds(at.node));
        return listed(Type::Csi, state, request).filter(is_there).collect();
    };
    let scope = Scope::of(request, Type::Csi.capability_to_list());
    let keys = state.node_attachments(id).map(|attachment| &attachment.volume);
    let keys =
        keys.filter(|key| scope.holds(&key.namespace) && key.id.starts_with(request.prefix()));
    let volumes = keys.filter_map(|key| Type::Csi.find(state, key).ok());
    volumes.filter(|volume| has_asked_plugin(request, volume)).collect()
}

fn list_host(state: &State, request: &Request) -> Result<Response> {
    Type::Host.judge_list(request)?;
    let (node, pool) = (OnNode::of(request), request.query.text("node_pool"));
    let volumes = listed(Type::Host, state, request).filter(|volume| {
        let home = volume.home.and_then(|node| state.node(node));
        node.as_ref().is_none_or(|asked| volume.home.is_some_and(|id| asked.holds(id)))
            && pool.is_none_or(|pool| home.is_some_and(|node| node.info.pool.as_str() == pool))
    });
    let items = volumes.map(|volume| (volume.spec.key.clone(), volume));
    let whole = |volume| host(state, volume);
    // To list a host volume takes the right to read it.
    let with_claims = request.query.flag("claims")?;
    listing::respond(request, items, whole, |volume| {
        let mut whole = whole(volume);
        let claims = with_claims.then(|| take(&mut whole.claims));
        HostVolumeStub { claims, ..view::host_volume_stub(whole) }
    })
}

fn listed<'a>(
    r#type: Type,
    state: &'a State,
    request: &'a Request,
) -> impl Iterator<Item = &'a Volume> {
    r#type.matching(state, request, request.prefix()).filter(|it| has_asked_plugin(request, it))
}

fn has_asked_plugin(request: &Request, volume: &Volume) -> bool {
    volume.spec.plugin.starts_with(request.query.text("plugin_id").unwrap_or_default())
}

/// The right to list a volume is not the right to see who holds it.
fn may_read(request: &Request, volume: &Volume) -> bool {
    request.may(&volume.spec.key.namespace, Type::of(volume).capability_to_read())
}

/// A filter could otherwise spell out the holders of a volume that may only be listed.
fn readable_use(state: &State, request: &Request, volume: &Volume) -> VolumeUse {
    let used = in_use(state, volume);
    if may_read(request, volume) {
        return used;
    }
    // A list shows these of a volume's claims.
    let modes = |claim: VolumeClaim| VolumeClaim {
        access_mode: claim.access_mode,
        attachment_mode: claim.attachment_mode,
        ..VolumeClaim::default()
    };
    VolumeUse { claims: used.claims.into_iter().map(modes).collect(), ..VolumeUse::default() }
}

pub fn read_csi(state: &State, request: &Request) -> Result<Response> {
    request.json(&csi(state, Type::Csi.find(state, &request.volume_key()?)?))
}

pub fn read_host(state: &State, request: &Request) -> Result<Response> {
    request.json(&host(state, Type::Host.find(state, &request.volume_key()?)?))
}

pub fn csi(state: &State, volume: &Volume) -> CsiVolume {
    view::csi_volume(volume, &plugins::totals(state, &volume.spec.plugin), in_use(state, volume))
}

pub fn host(state: &State, volume: &Volume) -> HostVolume {
    let home = volume.home.and_then(|node| state.node(node));
    view::host_volume(volume, home.map(Arc::as_ref), in_use(state, volume))
}

pub fn in_use(state: &State, volume: &Volume) -> VolumeUse {
    let key = &volume.spec.key;
    let node = |id: NodeId| state.node(id).map(Arc::as_ref);
    let claims = || state.volume_claims(key);
    let allocs: BTreeSet<_> = claims().map(|claim| claim.id.alloc).collect();
    let attachments = state.volume_attachments(key);
    VolumeUse {
        claims: claims().map(|it| view::claim(it, node(it.node), state.claim_wait(it))).collect(),
        allocations: allocs.into_iter().filter_map(|id| allocations::stub(state, id)).collect(),
        attachments: attachments
            .map(|it| view::attachment(it, node(it.node), state.attachment_wait(it)))
            .collect(),
        operations: state.pending_operations(key).map(|it| operations::show(state, it)).collect(),
    }
}
