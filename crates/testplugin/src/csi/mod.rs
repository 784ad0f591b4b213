//! The CSI plugin: what its services share, and the checks that any call must pass.

mod attach;
mod controller;
mod dispatch;
mod node;
mod services;

use std::sync::Arc;

use model::controller::Code;
use model::{Feature, Properties};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use volume::csi::wire::controller_server::ControllerServer;
use volume::csi::wire::identity_server::IdentityServer;
use volume::csi::wire::node_server::NodeServer;
use volume::csi::wire::{self, Mode};

use crate::gate::{Instance, Verdict, fail, forbid};
use crate::state::{Settings, State};
use crate::{Mount, Volume};

/// Ids differ from names, so that a caller which mixes them up is caught.
const VOLUME_PREFIX: &str = "volume/";
const SNAPSHOT_PREFIX: &str = "snapshot/";
const ZONE_KEY: &str = "zone";

pub(crate) async fn serve(listener: UnixListener, instance: Arc<Instance>) -> anyhow::Result<()> {
    let services = dispatch::Services(instance);
    let server = tonic::transport::Server::builder()
        .add_service(IdentityServer::new(services.clone()))
        .add_service(ControllerServer::new(services.clone()))
        .add_service(NodeServer::new(services));
    Ok(server.serve_with_incoming(UnixListenerStream::new(listener)).await?)
}

pub(crate) fn volume_id(name: &str) -> String {
    format!("{VOLUME_PREFIX}{name}")
}

/// Empty, and so the name of nothing, if the id is not one of ours.
fn name_of(volume_id: &str) -> &str {
    volume_id.strip_prefix(VOLUME_PREFIX).unwrap_or_default()
}

fn find<'a>(state: &'a mut State, volume_id: &str) -> Verdict<&'a mut Volume> {
    forbid(volume_id.is_empty(), "it names no volume")?;
    match state.volumes.get_mut(name_of(volume_id)) {
        Some(volume) => Ok(volume),
        None => fail(Code::NotFound, format!("no volume {volume_id:?}")),
    }
}

fn need(settings: &Settings, feature: Feature) -> Verdict<()> {
    forbid(!settings.has(feature), &format!("{feature:?} is not advertised"))
}

fn topology(zone: &str) -> wire::Topology {
    wire::Topology { segments: [(ZONE_KEY.into(), zone.into())].into() }
}

fn volume_context(volume_id: &str) -> Properties {
    [("made-as".into(), volume_id.into())].into()
}

fn publish_context(node: &str) -> Properties {
    [("attached-to".into(), node.into())].into()
}

/// What holds for every call that brings a volume to a node.
fn check_use(
    settings: &Settings,
    volume: &Volume,
    node: &str,
    (volume_id, context): (&str, &Properties),
) -> Verdict<()> {
    let is_lost = volume.digest.is_some() && *context != volume_context(volume_id);
    forbid(is_lost, "it lacks the volume_context that CreateVolume gave")?;
    let is_elsewhere = volume.zone.as_ref().is_some_and(|zone| *zone != settings.zone_of(node));
    forbid(is_elsewhere, "the volume is in another zone")
}

/// The mount that a capability asks for, at no place yet.
fn check_capability(
    settings: &Settings,
    capability: Option<&wire::VolumeCapability>,
) -> Verdict<Mount> {
    let mode = capability.map_or(Mode::Unknown, wire::VolumeCapability::mode);
    let has_type = capability.is_some_and(|it| it.access_type.is_some());
    forbid(mode == Mode::Unknown || !has_type, "its capability is incomplete")?;
    if let Mode::SingleNodeSingleWriter | Mode::SingleNodeMultiWriter = mode {
        need(settings, Feature::SingleNodeMultiWriter)?;
    }
    let spans_nodes = matches!(
        mode,
        Mode::MultiNodeReaderOnly | Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter
    );
    let is_exclusive = !spans_nodes && mode != Mode::SingleNodeMultiWriter;
    Ok(Mount { spans_nodes, is_exclusive, ..Mount::default() })
}

/// Whether `new` is among `mounts` already. If it is not, it must be able to join them.
fn is_repeat(mounts: &[Mount], new: &Mount) -> Verdict<bool> {
    if let Some(old) = mounts.iter().find(|old| old.node == new.node && old.place == new.place) {
        return forbid(old != new, "it is a repeat with different fields").map(|()| true);
    }
    let clashes = |old: &Mount| old.node != new.node && !(old.spans_nodes && new.spans_nodes);
    forbid(mounts.iter().any(clashes), "another node has this single-node volume")?;
    Ok(false)
}

fn is_on(mounts: &[Mount], node: &str) -> bool {
    mounts.iter().any(|mount| mount.node == node)
}
