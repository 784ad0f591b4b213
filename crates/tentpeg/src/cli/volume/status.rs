//! `tentpeg volume status`.

use anyhow::{Result, bail, ensure};
use api::client::{Client, Route, routes};
use api::{CsiVolumeListStub, HostVolumeStub};

use super::{Kind, page};
use crate::cli::format::{Detail, bytes, row, table};
use crate::cli::options::{Connection, Style};
use crate::cli::{Outcome, lookup, output, tables};

/// Bounds the listing of a plugin whose pages never end.
const MAX_EXTERNAL_PAGES: usize = 1000;

#[derive(clap::Args)]
#[command(
    after_help = "With -verbose, a list also shows what each plugin has, registered or not.\n\nExamples:\n  tentpeg volume status\n  tentpeg volume status data\n  tentpeg volume status -type host -node 23cf7b64"
)]
pub struct Args {
    /// The volume's ID, or a prefix of it. Without it, volumes are listed
    volume: Option<String>,
    /// Look only at volumes of this type
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Kind>,
    /// List only the CSI volumes of this plugin
    #[arg(long = "plugin_id", alias = "plugin-id", value_name = "PLUGIN")]
    #[arg(conflicts_with_all = ["volume", "node_pool"])]
    plugin_id: Option<String>,
    /// List only the volumes on this node
    #[arg(long, conflicts_with = "volume")]
    node: Option<String>,
    /// List only the host volumes in this node pool
    #[arg(long, value_name = "POOL", conflicts_with = "volume")]
    node_pool: Option<String>,
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct View {
    /// Show only a volume's first section
    #[arg(long)]
    pub short: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub style: Style,
}

impl Args {
    pub fn run(self) -> Outcome {
        let client = self.connection.client()?;
        match &self.volume {
            Some(prefix) => self.view.show_of_kind(&client, prefix, self.kind),
            None => self.list(&client),
        }
    }

    fn list(&self, client: &Client) -> Outcome {
        let (host, csi) = self.routes(client)?;
        let View { detail, style, .. } = &self.view;
        if style.is_for_programs() {
            let mut all = Vec::new();
            for route in host.iter().map(Route::untyped).chain(csi.iter().map(Route::untyped)) {
                all.extend(serde_json::from_value::<Vec<serde_json::Value>>(client.get(&route)?)?);
            }
            return style.print(&all);
        }
        let mut parts = Vec::new();
        if let Some(route) = host {
            let list = tables::host_volumes(&client.get(&route)?, *detail);
            parts.push(format!("Dynamic Host Volumes\n{list}"));
        }
        if let Some(route) = csi {
            let list = tables::csi_volumes(&client.get(&route)?);
            parts.push(format!("Container Storage Interface\n{list}"));
            if detail.verbose && self.node.is_none() {
                parts.extend(self.external(client)?);
            }
        }
        output::done(parts.join("\n\n"))
    }

    /// The lists that the flags leave.
    fn routes(&self, client: &Client) -> Result<(List<HostVolumeStub>, List<CsiVolumeListStub>)> {
        let with_host = self.kind != Some(Kind::Csi) && self.plugin_id.is_none();
        let with_csi = self.kind != Some(Kind::Host) && self.node_pool.is_none();
        ensure!(
            with_host || with_csi,
            "-plugin_id is for CSI volumes, and -node-pool for host volumes"
        );
        let node = self.node.as_ref().map(|prefix| lookup::node(client, prefix)).transpose()?;
        let node = node.as_ref().map(|node| &node.id);
        let host = routes::host_volumes().with_some("node_pool", self.node_pool.as_ref());
        let csi = routes::csi_volumes().with_some("plugin_id", self.plugin_id.as_ref());
        Ok((
            with_host.then(|| host.with_some("node_id", node)),
            with_csi.then(|| csi.with_some("node_id", node)),
        ))
    }

    /// What each plugin that can list its volumes says it has. One that fails hides no other.
    fn external(&self, client: &Client) -> Result<Vec<String>> {
        let mut sections = Vec::new();
        for id in client.get(&routes::plugins())?.into_iter().map(|plugin| plugin.id) {
            if self.plugin_id.as_ref().is_some_and(|wanted| *wanted != id) {
                continue;
            }
            match external_rows(client, &id) {
                Ok(rows) if rows.is_empty() => {}
                Ok(rows) => {
                    let list = table("External ID|Capacity|Nodes", rows);
                    sections.push(format!("Volumes of plugin {id:?}\n{list}"));
                }
                Err(error) => output::warn(format!("Warning: cannot list plugin {id:?}: {error}")),
            }
        }
        Ok(sections)
    }
}

type List<T> = Option<Route<Vec<T>>>;

fn external_rows(client: &Client, plugin: &str) -> Result<Vec<Vec<String>>> {
    let controllers = client.get(&routes::plugin(plugin))?.controllers;
    let mut abilities = controllers.into_values().filter_map(|half| half.controller_info);
    if !abilities.any(|can| can.supports_list_volumes) {
        return Ok(Vec::new());
    }
    let (mut rows, mut token) = (Vec::new(), None);
    for _ in 0..MAX_EXTERNAL_PAGES {
        let page = client.get(&routes::external_volumes(plugin).with_some("next_token", token))?;
        rows.extend(page.volumes.iter().map(|volume| {
            let nodes = volume.published_external_node_ids.join(",");
            row![volume.external_id, bytes(volume.capacity_bytes), nodes]
        }));
        if page.next_token.is_empty() {
            return Ok(rows);
        }
        token = Some(page.next_token);
    }
    bail!("it has more than {MAX_EXTERNAL_PAGES} pages of volumes")
}

impl View {
    pub fn show(&self, client: &Client, prefix: &str) -> Outcome {
        self.show_of_kind(client, prefix, None)
    }

    fn show_of_kind(&self, client: &Client, prefix: &str, kind: Option<Kind>) -> Outcome {
        let found = with_prefix(client, prefix, kind)?;
        let Found { kind, id, namespace, .. } =
            lookup::only("volume", prefix, found, |found| &found.id, candidates)?;
        let (client, Self { short, detail, style }) = (client.in_namespace(&namespace), self);
        match kind {
            Kind::Csi => style.show(&client, &routes::csi_volume(&id), |volume| {
                Ok(page::csi(&volume, *short, *detail))
            }),
            Kind::Host => style.show(&client, &routes::host_volume(&id), |volume| {
                Ok(page::host(&volume, *short, *detail))
            }),
        }
    }
}

/// A volume of either type.
pub(super) struct Found {
    kind: Kind,
    id: String,
    name: String,
    namespace: String,
}

pub(super) fn with_prefix(client: &Client, prefix: &str, kind: Option<Kind>) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    if kind != Some(Kind::Host) {
        let volumes = lookup::by_name(client, routes::csi_volumes(), prefix)?;
        found.extend(volumes.into_iter().map(
            |CsiVolumeListStub { id, name, namespace, .. }| Found {
                kind: Kind::Csi,
                id,
                name,
                namespace,
            },
        ));
    }
    if kind != Some(Kind::Csi) {
        let volumes = lookup::host_volumes(client, prefix)?;
        found.extend(volumes.into_iter().map(|HostVolumeStub { id, name, namespace, .. }| Found {
            kind: Kind::Host,
            id,
            name,
            namespace,
        }));
    }
    Ok(found)
}

pub(super) fn candidates(found: &[Found]) -> String {
    let rows = found.iter().map(|Found { kind, id, name, namespace }| {
        row![id, name, namespace, if *kind == Kind::Csi { "csi" } else { "host" }]
    });
    table("ID|Name|Namespace|Type", rows)
}
