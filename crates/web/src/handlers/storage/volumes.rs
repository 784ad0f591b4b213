//! Reads of volumes of both types.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use api::view::{self, VolumeUse};
use api::{CsiPlugin, CsiVolume, CsiVolumeListStub, HostVolume, HostVolumeStub};
use axum::response::Response;
use model::acl::NamespaceCapability;
use model::{Index, NodeId, Volume, VolumeKey, VolumeKind};
use server::{Kind, State};

use super::{absent, allocations, operations, plugins};
use crate::access::{self, Need, Scope};
use crate::error::{Error, Result};
use crate::listing;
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
    let is_on_node = |volume: &&Volume| {
        let mut attachments = state.volume_attachments(&volume.spec.key);
        request.query.text("node_id").is_none_or(|prefix| {
            attachments.any(|attachment| attachment.node.to_string().starts_with(prefix))
        })
    };
    let volumes = Vec::from_iter(listed(Type::Csi, state, request).filter(is_on_node));
    let ids: BTreeSet<_> = volumes.iter().map(|volume| &volume.spec.plugin).collect();
    let plugins: BTreeMap<_, CsiPlugin> =
        ids.into_iter().map(|id| (id, plugins::summary(state, id))).collect();
    let whole = |volume: &Volume| {
        view::csi_volume(volume, &plugins[&volume.spec.plugin], in_use(state, volume))
    };
    let items = volumes.into_iter().map(|volume| (volume.spec.key.clone(), volume));
    let shows_claims = claims_asked(request)?;
    listing::respond(request, items, whole, |volume| {
        let mut whole = whole(volume);
        let claims = shows_claims(volume).then(|| take(&mut whole.claims));
        CsiVolumeListStub { claims, ..view::csi_volume_stub(whole) }
    })
}

fn list_host(state: &State, request: &Request) -> Result<Response> {
    Type::Host.judge_list(request)?;
    let (node, pool) = (request.query.text("node_id"), request.query.text("node_pool"));
    let volumes = listed(Type::Host, state, request).filter(|volume| {
        let home = volume.home.and_then(|node| state.node(node));
        node.is_none_or(|prefix| volume.home.is_some_and(|id| id.to_string().starts_with(prefix)))
            && pool.is_none_or(|pool| home.is_some_and(|node| node.info.pool.as_str() == pool))
    });
    let items = volumes.map(|volume| (volume.spec.key.clone(), volume));
    let whole = |volume| host(state, volume);
    let shows_claims = claims_asked(request)?;
    listing::respond(request, items, whole, |volume| {
        let mut whole = whole(volume);
        let claims = shows_claims(volume).then(|| take(&mut whole.claims));
        HostVolumeStub { claims, ..view::host_volume_stub(whole) }
    })
}

/// The right to list a volume is not the right to see who holds it.
fn claims_asked(request: &Request) -> Result<impl Fn(&Volume) -> bool> {
    let is_asked = request.query.flag("claims")?;
    Ok(move |volume: &Volume| {
        is_asked && request.may(&volume.spec.key.namespace, Type::of(volume).capability_to_read())
    })
}

fn listed<'a>(
    r#type: Type,
    state: &'a State,
    request: &'a Request,
) -> impl Iterator<Item = &'a Volume> {
    let plugin = request.query.text("plugin_id").unwrap_or_default();
    let volumes = r#type.matching(state, request, request.prefix());
    volumes.filter(move |volume| volume.spec.plugin.starts_with(plugin))
}

pub fn read_csi(state: &State, request: &Request) -> Result<Response> {
    request.json(&csi(state, Type::Csi.find(state, &request.volume_key()?)?))
}

pub fn read_host(state: &State, request: &Request) -> Result<Response> {
    request.json(&host(state, Type::Host.find(state, &request.volume_key()?)?))
}

pub fn csi(state: &State, volume: &Volume) -> CsiVolume {
    view::csi_volume(volume, &plugins::summary(state, &volume.spec.plugin), in_use(state, volume))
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
