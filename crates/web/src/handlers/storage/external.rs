//! The volumes and snapshots that a plugin has, whether or not the server knows them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use api::{CsiExternalVolumes, CsiSnapshots, view};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use model::call::{self, Output};
use model::controller::{Answer, Call, Listed, Page};
use model::{Feature, NodeInfo, PluginId, PluginRole, Secrets, Snapshot};
use server::{Handle, State};

use super::commands::{PATIENCE, answer};
use super::plugins;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::{paging, relay};

/// Nodes that are asked at a time.
const CONCURRENCY: usize = 8;
/// Keeps a node's answer well within one message.
const MAX_PAGE_SIZE: u32 = 256;
/// Of a list that is merged in memory.
const MAX_MERGED_ENTRIES: usize = 100_000;

trait Entry: Sized + Send {
    const NOUN: &str;
    const FEATURE: Feature;
    fn call(page: Page, secrets: &Secrets) -> Call;
    /// With the token of the next page.
    fn read(answer: Answer) -> Option<(Vec<Self>, String)>;
    fn id(&self) -> &str;
    /// Takes in what another node says of the same thing.
    fn merge(&mut self, _other: Self) {}
}

impl Entry for Listed {
    const NOUN: &str = "volumes";
    const FEATURE: Feature = Feature::ListVolumes;

    fn call(page: Page, _: &Secrets) -> Call {
        Call::ListVolumes { page }
    }

    fn read(answer: Answer) -> Option<(Vec<Self>, String)> {
        let Answer::Volumes { entries, next_token } = answer else { return None };
        Some((entries, next_token))
    }

    fn id(&self) -> &str {
        &self.backing.external_id
    }

    fn merge(&mut self, other: Self) {
        let nodes = BTreeSet::from_iter(self.attached_nodes.drain(..).chain(other.attached_nodes));
        self.attached_nodes = nodes.into_iter().collect();
    }
}

impl Entry for Snapshot {
    const NOUN: &str = "snapshots";
    const FEATURE: Feature = Feature::ListSnapshots;

    fn call(page: Page, secrets: &Secrets) -> Call {
        Call::ListSnapshots { page, secrets: secrets.clone() }
    }

    fn read(answer: Answer) -> Option<(Vec<Self>, String)> {
        let Answer::Snapshots { entries, next_token } = answer else { return None };
        Some((entries, next_token))
    }

    fn id(&self) -> &str {
        &self.id
    }
}

pub async fn volumes(server: Handle, request: Request) -> Result<Response> {
    let (entries, next_token) = list::<Listed>(&server, &request).await?;
    let volumes = entries.into_iter().map(view::external_volume).collect();
    answer(&server, &request, &CsiExternalVolumes { volumes, next_token })
}

pub async fn snapshots(server: Handle, request: Request) -> Result<Response> {
    let (entries, next_token) = list::<Snapshot>(&server, &request).await?;
    let plugin = request.query.required("plugin_id")?;
    let snapshots = entries.iter().map(|snapshot| view::snapshot(snapshot, plugin)).collect();
    answer(&server, &request, &CsiSnapshots { snapshots, next_token })
}

async fn list<E: Entry>(server: &Handle, request: &Request) -> Result<(Vec<E>, String)> {
    let plugin = PluginId::from(request.query.required("plugin_id")?);
    let controllers = controllers::<E>(&server.state(), &plugin)?;
    let lister = Lister { server, plugin, secrets: request.secrets()? };
    let listed = async {
        match controllers {
            Controllers::Any(node) => {
                let size = request.query.number("per_page")?.unwrap_or(0);
                let size = size.min(MAX_PAGE_SIZE.into()) as u32;
                let token = request.query.text("next_token").unwrap_or_default().to_owned();
                lister.page(&node, Page { size, token }).await
            }
            Controllers::Each(nodes) => {
                let entries = lister.merged(nodes).await?.into_iter();
                let page = paging::page(&request.query, entries, |entry| Ok(Some(entry)))?;
                Ok((page.entries, page.next_token.unwrap_or_default()))
            }
        }
    };
    tokio::time::timeout(PATIENCE, listed).await.map_err(|_| {
        let (plugin, seconds) = (&lister.plugin, PATIENCE.as_secs());
        Error::unavailable(format!(
            "plugin {plugin:?} has not listed its {} in {seconds} s",
            E::NOUN
        ))
    })?
}

enum Controllers {
    /// They all see the same storage, so the pages are this one's own.
    Any(Arc<NodeInfo>),
    /// Each may see storage that the others do not.
    Each(Vec<Arc<NodeInfo>>),
}

/// Monoliths in the same place are taken to see the same storage. For Tentpeg's own plugins and
/// Docker's, each node is a place.
fn controllers<E: Entry>(state: &State, plugin: &PluginId) -> Result<Controllers> {
    let healthy = plugins::find(state, plugin)?.controllers().filter(|it| it.is_healthy());
    let healthy = healthy.filter_map(|it| Some((it, it.instance.facts.as_ref()?)));
    let mut healthy = Vec::from_iter(healthy);
    if healthy.is_empty() {
        return Err(Error::unavailable(format!("plugin {plugin:?} has no healthy controller")));
    }
    healthy.retain(|(_, facts)| facts.has(E::FEATURE));
    if healthy.is_empty() {
        return Err(Error::invalid(format!("plugin {plugin:?} cannot list its {}", E::NOUN)));
    }
    if let Some((it, _)) = healthy.iter().find(|(it, _)| it.instance.role == PluginRole::Controller)
    {
        return Ok(Controllers::Any(it.node.info.clone()));
    }
    let mut places = BTreeSet::new();
    healthy.retain(|&(_, facts)| plugin.is_reserved() || places.insert(&facts.topology));
    Ok(Controllers::Each(healthy.into_iter().map(|(it, _)| it.node.info.clone()).collect()))
}

struct Lister<'a> {
    server: &'a Handle,
    plugin: PluginId,
    secrets: Secrets,
}

impl Lister<'_> {
    /// By id. It fails if any node does, so that a part is never taken for the whole.
    async fn merged<E: Entry>(&self, nodes: Vec<Arc<NodeInfo>>) -> Result<BTreeMap<String, E>> {
        let lists = stream::iter(nodes).map(|node| self.whole::<E>(node));
        let mut lists = lists.buffer_unordered(CONCURRENCY);
        let mut merged: BTreeMap<String, E> = BTreeMap::new();
        while let Some(entries) = lists.next().await {
            for entry in entries? {
                match merged.get_mut(entry.id()) {
                    Some(known) => known.merge(entry),
                    None => drop(merged.insert(entry.id().to_owned(), entry)),
                }
            }
            self.check_length::<E>(merged.len())?;
        }
        Ok(merged)
    }

    async fn whole<E: Entry>(&self, node: Arc<NodeInfo>) -> Result<Vec<E>> {
        let (mut whole, mut token) = (Vec::new(), String::new());
        loop {
            let (entries, next) = self.page(&node, Page { size: MAX_PAGE_SIZE, token }).await?;
            whole.extend(entries);
            self.check_length::<E>(whole.len())?;
            if next.is_empty() {
                return Ok(whole);
            }
            token = next;
        }
    }

    async fn page<E: Entry>(&self, node: &NodeInfo, page: Page) -> Result<(Vec<E>, String)> {
        let (plugin, call) = (self.plugin.clone(), Box::new(E::call(page, &self.secrets)));
        let caller = self.server.call(node.id, call::Request::Controller { plugin, call });
        match relay::first_output(caller).await {
            Ok((Output::Controller(answer), _)) => E::read(answer),
            Ok(_) => None,
            Err(mut failure) => {
                let (plugin, name) = (&self.plugin, &node.name);
                failure.message = format!("plugin {plugin:?} on node {name:?}: {failure}");
                return Err(failure.into());
            }
        }
        .ok_or_else(Error::unexpected_answer)
    }

    fn check_length<E: Entry>(&self, length: usize) -> Result<()> {
        if length <= MAX_MERGED_ENTRIES {
            return Ok(());
        }
        let plugin = &self.plugin;
        Err(Error::invalid(format!(
            "plugin {plugin:?} has over {MAX_MERGED_ENTRIES} {}, which is too many to list",
            E::NOUN
        )))
    }
}
