//! `tentpeg storage pool`.

use anyhow::{Context, Result, bail, ensure};
use api::client::{Client, Route, routes};
use api::{ImportRequest, ReservationRequest, StorageProvider, VolumeCapability};

use super::{View, pool_tables};
use crate::cli::format::{Page, bytes, short_id};
use crate::cli::options::{Connection, Paging};
use crate::cli::{Outcome, lookup, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List each node's free space by profile, with reservations and trouble
    #[command(
        after_help = "Examples:\n  tentpeg storage pool list\n  tentpeg storage pool list -profile fast"
    )]
    List {
        /// Only the pools of this profile
        #[arg(long, value_name = "NAME")]
        profile: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Set space aside for a namespace, on top of what it has there
    #[command(
        after_help = "Examples:\n  tentpeg storage pool reserve -namespace prod -node 23cf7b64 fast 100GiB"
    )]
    Reserve {
        /// The pool's profile
        profile: String,
        /// How much, such as 100GiB
        #[arg(value_parser = jobspec::parse_size)]
        size: u64,
        #[command(flatten)]
        scope: Scope,
    },
    /// Give up some or all of a namespace's reservation
    #[command(after_help = "Examples:\n  tentpeg storage pool unreserve -namespace prod fast")]
    Unreserve {
        /// The pool's profile
        profile: String,
        /// How much [default: all of it]
        #[arg(value_parser = jobspec::parse_size)]
        size: Option<u64>,
        #[command(flatten)]
        scope: Scope,
    },
    /// List the volumes that plugins have, and that are not yet Tentpeg's
    Volumes(Listing),
    /// Make a volume of a pre-existing one
    #[command(
        after_help = "Only a volume that was imported under a profile can be destroyed. Deleting any other only lets it go.\n\nExamples:\n  tentpeg storage pool import vol-4f2a archive\n  tentpeg storage pool import -profile fast vol-4f2a archive"
    )]
    Import(Import),
}

/// Which nodes' plugins are meant.
#[derive(clap::Args)]
pub struct Scope {
    /// Only on this node: its ID, or a prefix of it
    #[arg(long, value_name = "NODE")]
    node: Option<String>,
    /// Only of this plugin
    #[arg(long, value_name = "ID")]
    plugin: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Import {
    /// The plugin's whole ID for it, from "storage pool volumes"
    external_id: String,
    /// The ID to give the volume
    volume: String,
    /// Have the plugin confirm that it suits this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// How it is shared, without a profile [default: single-node-writer]
    #[arg(long, value_name = "MODE", conflicts_with = "profile")]
    access_mode: Option<String>,
    /// How it is attached, without a profile [default: file-system]
    #[arg(long, value_name = "MODE", conflicts_with = "profile")]
    attachment_mode: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::List { profile, listing } => listing.pools(profile.as_deref()),
            Self::Reserve { profile, size, scope } => reserve(&scope, profile, size),
            Self::Unreserve { profile, size, scope } => unreserve(&scope, profile, size),
            Self::Volumes(listing) => listing.preexisting(),
            Self::Import(import) => import.run(),
        }
    }
}

impl Scope {
    fn narrow<T>(&self, client: &Client, route: Route<T>) -> Result<Route<T>> {
        let node = self.node.as_ref().map(|prefix| lookup::node_id(client, prefix)).transpose()?;
        Ok(route.with_some("node_id", node).with_some("plugin_id", self.plugin.as_ref()))
    }

    fn providers(&self, client: &Client) -> Result<Vec<StorageProvider>> {
        Ok(client.get(&self.narrow(client, routes::storage_providers())?)?)
    }
}

impl Listing {
    fn pools(self, profile: Option<&str>) -> Outcome {
        let (client, View { detail, style }) = (self.scope.connection.client()?, self.view);
        let route = self.scope.narrow(&client, self.paging.apply(routes::storage_pools()))?;
        style.show(&client, &route.with_some("profile", profile), |pools| {
            let mut page = Page::new(pool_tables::pools(&pools, detail));
            pool_tables::add_details(&mut page, &self.scope.providers(&client)?, profile, detail);
            Ok(page)
        })
    }

    fn preexisting(self) -> Outcome {
        let (client, View { detail, style }) = (self.scope.connection.client()?, self.view);
        let route = self.scope.narrow(&client, self.paging.apply(routes::preexisting_volumes()))?;
        let providers = self.scope.providers(&client)?;
        for it in providers.iter().filter(|it| !it.listing_trouble.is_empty()) {
            let (place, trouble) = (place(&it.node_id, &it.plugin_id), &it.listing_trouble);
            output::warn(format!("The list of {place} may be incomplete: {trouble}"));
        }
        style.show(&client, &route, |volumes| Ok(pool_tables::preexisting(&volumes, detail)))
    }
}

fn reserve(scope: &Scope, profile: String, size: u64) -> Outcome {
    let client = scope.connection.client()?;
    ensure!(!profile.is_empty(), "the profile's name is empty");
    let pools =
        client.get(&scope.narrow(&client, routes::storage_pools())?.with("profile", &profile))?;
    let found = pools.into_iter().map(|pool| (pool.node_id, pool.plugin_id));
    let (node_id, plugin_id) = only(&format!("free space under profile {profile:?}"), found)?;
    let (place, namespace) = (place(&node_id, &plugin_id), namespace(&client));
    let done =
        format!("Reserved {} of {profile:?} for namespace {namespace:?} in {place}", bytes(size));
    let request = ReservationRequest { node_id, plugin_id, profile, namespace, bytes: Some(size) };
    client.put(&routes::reserve(), &request)?;
    output::done(done)
}

fn unreserve(scope: &Scope, profile: String, size: Option<u64>) -> Outcome {
    let client = scope.connection.client()?;
    let (mut providers, namespace) = (scope.providers(&client)?, namespace(&client));
    providers.retain(|provider| {
        provider.reservations.iter().any(|it| it.profile == profile && it.namespace == namespace)
    });
    let what = format!("a reservation of {profile:?} for namespace {namespace:?}");
    let (node_id, plugin_id) =
        only(&what, providers.into_iter().map(|it| (it.node_id, it.plugin_id)))?;
    let (amount, place) = (size.map_or("all".to_owned(), bytes), place(&node_id, &plugin_id));
    let request = ReservationRequest { node_id, plugin_id, profile, namespace, bytes: size };
    client.put(&routes::unreserve(), &request)?;
    output::done(format!("Gave up {amount} of {what} in {place}"))
}

impl Import {
    fn run(self) -> Outcome {
        let Self { external_id, volume: id, profile, access_mode, attachment_mode, scope } = self;
        let client = scope.connection.client()?;
        let route = scope.narrow(&client, routes::preexisting_volumes())?;
        let mut found = lookup::by_name(&client, route, &external_id)?;
        found.retain(|volume| volume.external_id == external_id);
        let found = found.into_iter().map(|volume| (volume.node_id, volume.plugin_id));
        let (node_id, plugin_id) = only(&format!("a pre-existing volume {external_id:?}"), found)?;
        let capability = profile.is_none().then(|| VolumeCapability {
            access_mode: access_mode.unwrap_or_default(),
            attachment_mode: attachment_mode.unwrap_or_default(),
        });
        let (namespace, profile) = (namespace(&client), profile.unwrap_or_default());
        let request =
            ImportRequest { node_id, plugin_id, external_id, id, namespace, profile, capability };
        let volume = client.put(&routes::import_volume(), &request)?;
        output::done(format!("Imported {} as volume {:?}", volume.external_id, volume.id))
    }
}

/// The one node and plugin that have `what`.
fn only(what: &str, found: impl Iterator<Item = (String, String)>) -> Result<(String, String)> {
    let mut found = Vec::from_iter(found);
    if found.len() > 1 {
        let places = Vec::from_iter(found.iter().map(|(node, plugin)| place(node, plugin)));
        bail!("Several have {what}. Choose one with -node and -plugin:\n  {}", places.join("\n  "));
    }
    found.pop().with_context(|| format!("No matching node has {what}"))
}

fn place(node: &str, plugin: &str) -> String {
    format!("plugin {plugin:?} on node {}", short_id(node))
}

fn namespace(client: &Client) -> String {
    client.namespace().unwrap_or("default").to_owned()
}
