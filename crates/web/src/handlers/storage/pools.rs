//! Storage pools, with their reservations and their pre-existing volumes.

use api::{
    AdmittedImport, AdmittedReservation, PreexistingVolume, Reservation, StoragePool,
    StorageProvider, view,
};
use axum::response::Response;
use model::acl::Level;
use model::acl::NamespaceCapability::CsiWriteVolume;
use model::{Backing, Index, Provider, ProviderKey};
use server::{
    Command, Handle, Import, ImportTerms, Kind, PoolView, ProviderView, ReservationKey,
    ReservationView, State,
};

use super::commands::{Commands, answer, run};
use super::volumes::{self, Type};

use crate::error::{Error, Result};
use crate::handlers::nodes;
use crate::listing::{self, OnNode};
use crate::request::Request;

pub fn changed(state: &State, _: &Request) -> Result<Index> {
    Ok(state.changed(Kind::StoragePools))
}

pub fn list(state: &State, request: &Request) -> Result<Response> {
    let profile = request.query.text("profile");
    let pools = matching(state, request).flat_map(|at| at.all_pools().map(move |pool| (at, pool)));
    let all = request.query.flag("all")?;
    let pools = pools.filter(|(_, pool)| all || pool.free_bytes > 0);
    let pools = pools.filter(|(_, pool)| profile.is_none_or(|name| name == pool.profile.as_str()));
    let items = pools.map(|(at, pool)| (position(at, pool.profile), (at, pool)));
    let show = |(at, view)| pool(state, request, at, view);
    listing::respond(request, items, show, show)
}

pub fn providers(state: &State, request: &Request) -> Result<Response> {
    let items = matching(state, request).map(|at| (position(at, ""), at));
    let show = |at| provider(state, request, at);
    listing::respond(request, items, show, show)
}

pub fn preexisting(state: &State, request: &Request) -> Result<Response> {
    let found = matching(state, request).flat_map(|at| at.preexisting().map(move |it| (at, it)));
    let found = found.filter(|(_, backing)| backing.external_id.starts_with(request.prefix()));
    let items = found.map(|(at, it)| (position(at, &it.external_id), (at.record, it)));
    let show = |(record, backing): (&Provider, &Backing)| PreexistingVolume {
        node_id: record.key.node.to_string(),
        node_name: node_name(state, record),
        plugin_id: record.key.plugin.to_string(),
        external_id: backing.external_id.clone(),
        capacity_bytes: backing.bytes,
        volume_context: backing.context.clone(),
        topologies: backing.topologies.iter().map(view::topology).collect(),
    };
    listing::respond(request, items, show, show)
}

pub async fn reserve(server: Handle, request: Request) -> Result<Response> {
    let ((reservation, bytes), request) = request.off_thread(read_reservation).await?;
    let bytes = bytes.ok_or_else(|| Error::invalid("Bytes is missing"))?;
    run(&server, &request, Command::Reserve { reservation, bytes }).await
}

pub async fn unreserve(server: Handle, request: Request) -> Result<Response> {
    let ((reservation, bytes), request) = request.off_thread(read_reservation).await?;
    run(&server, &request, Command::Unreserve { reservation, bytes }).await
}

pub async fn import(server: Handle, request: Request) -> Result<Response> {
    let (admitted, request) = request
        .off_thread(move |request| {
            let admitted = api::admit_import(request.decode()?, &request.namespace()?);
            admitted.map_err(Error::invalid)
        })
        .await?;
    let AdmittedImport { provider, external_id, volume, profile, capability } = admitted;
    request.require(&volume.namespace, CsiWriteVolume)?;
    let terms = profile.map_or(ImportTerms::AsItIs(capability), ImportTerms::Profile);
    let import = Box::new(Import { provider, external_id, volume: volume.clone(), terms });
    let state = Commands::new(&server, &request)?.run(Command::ImportVolume(import)).await?.state;
    answer(&server, &request, &volumes::csi(&state, Type::Csi.find(&state, &volume)?))
}

fn read_reservation(request: &Request) -> Result<(ReservationKey, Option<u64>)> {
    let admitted = api::admit_reservation(request.decode()?, &request.namespace()?);
    let AdmittedReservation { provider, profile, namespace, bytes } =
        admitted.map_err(Error::invalid)?;
    Ok((ReservationKey { provider, profile, namespace }, bytes))
}

fn matching<'a>(state: &'a State, request: &'a Request) -> impl Iterator<Item = ProviderView<'a>> {
    let (node, plugin) = (OnNode::of(request), request.query.text("plugin_id"));
    state.providers().filter(move |provider| {
        let key = &provider.record.key;
        node.as_ref().is_none_or(|asked| asked.holds(key.node))
            && plugin.is_none_or(|id| id == key.plugin.as_str())
    })
}

fn position(provider: ProviderView, name: &str) -> (ProviderKey, String) {
    (provider.record.key.clone(), name.to_owned())
}

fn pool(state: &State, request: &Request, provider: ProviderView, pool: PoolView) -> StoragePool {
    let record = provider.record;
    let reservations = provider.reservations().filter(|it| it.profile == pool.profile);
    let trouble = provider.profile_troubles().find(|(profile, _)| *profile == pool.profile);
    StoragePool {
        node_id: record.key.node.to_string(),
        node_name: node_name(state, record),
        plugin_id: record.key.plugin.to_string(),
        profile: pool.profile.to_string(),
        free_bytes: pool.free_bytes,
        used_bytes: pool.used_bytes,
        total_bytes: pool.used_bytes.saturating_add(pool.free_bytes),
        reserved_bytes: pool.reserved_bytes,
        version: record.version.to_string(),
        reservations: shown(request, reservations),
        trouble: provider.trouble().or(trouble.map(|(_, it)| it.to_owned())).unwrap_or_default(),
    }
}

fn provider(state: &State, request: &Request, provider: ProviderView) -> StorageProvider {
    let (record, listing) = (provider.record, &provider.record.listing);
    let troubles = provider.profile_troubles().map(|(name, why)| (name.to_string(), why.into()));
    let cut = listing.is_cut_short.then(|| "it has more volumes than can be listed".to_owned());
    StorageProvider {
        node_id: record.key.node.to_string(),
        node_name: node_name(state, record),
        plugin_id: record.key.plugin.to_string(),
        version: record.version.to_string(),
        reservations: shown(request, provider.reservations()),
        trouble: provider.trouble().unwrap_or_default(),
        profile_troubles: troubles.collect(),
        listing_trouble: listing.trouble.clone().or(cut).unwrap_or_default(),
    }
}

/// An operator, who makes reservations, sees those of every namespace.
fn shown<'a>(
    request: &Request,
    all: impl Iterator<Item = ReservationView<'a>>,
) -> Vec<Reservation> {
    let may = &request.permissions;
    let seen = all.filter(|it| may.operator(Level::Read) || may.sees_namespace(it.namespace));
    seen.map(reservation).collect()
}

fn reservation(view: ReservationView) -> Reservation {
    Reservation {
        profile: view.profile.to_string(),
        namespace: view.namespace.to_string(),
        bytes: view.bytes,
        used_bytes: view.used_bytes,
        is_dormant: view.is_dormant,
    }
}

fn node_name(state: &State, provider: &Provider) -> String {
    nodes::name(state, provider.key.node)
}
