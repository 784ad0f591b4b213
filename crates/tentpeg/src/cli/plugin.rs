//! `tentpeg plugin`.

use api::client::{Client, routes};
use api::{CsiControllerInfo, CsiInfo, CsiNodeInfo, CsiPlugin};

use super::format::{self, Detail, Fields, Page, row, table_if_any};
use super::options::{Connection, Style};
use super::volume::page::segments;
use super::{Outcome, lookup, tables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List storage plugins, or show one with its health on each node
    #[command(
        after_help = "Examples:\n  tentpeg plugin status\n  tentpeg plugin status -verbose local"
    )]
    Status {
        /// The plugin's ID, or a prefix of it. Without it, plugins are listed
        plugin: Option<String>,
        /// The type of plugin. Docker's volume plugins are listed as csi too
        #[arg(long = "type", value_name = "TYPE", value_parser = ["csi"])]
        _kind: Option<String>,
        #[command(flatten)]
        view: View,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(clap::Args)]
pub struct View {
    /// Show only a plugin's first section
    #[arg(long)]
    pub short: bool,
    #[command(flatten)]
    pub detail: Detail,
    #[command(flatten)]
    pub style: Style,
}

impl Command {
    pub fn run(self) -> Outcome {
        let Self::Status { plugin, view, connection, .. } = self;
        let client = connection.client()?;
        match plugin {
            Some(prefix) => view.show(&client, &prefix),
            None => view.style.show(&client, &routes::plugins(), |plugins| {
                Ok(format!("Container Storage Interface\n{}", tables::plugins(&plugins)))
            }),
        }
    }
}

impl View {
    pub fn show(&self, client: &Client, prefix: &str) -> Outcome {
        let id = lookup::plugin(client, prefix)?.id;
        self.style.show(client, &routes::plugin(&id), |plugin| Ok(self.page(&plugin)))
    }

    fn page(&self, plugin: &CsiPlugin) -> Page {
        let head = Fields::default()
            .and("ID", &plugin.id)
            .and("Provider", &plugin.provider)
            .and("Version", &plugin.version)
            .and("Controllers Healthy", plugin.controllers_healthy)
            .and("Controllers Expected", plugin.controllers_expected)
            .and("Nodes Healthy", plugin.nodes_healthy)
            .and("Nodes Expected", plugin.nodes_expected);
        let mut page = Page::new(head.render());
        if self.short {
            return page;
        }
        if self.detail.verbose {
            add_abilities(&mut page, plugin);
        }
        let rows = unhealthy(plugin)
            .map(|(role, node, half)| row![self.detail.id(node), role, half.health_description]);
        page.section("Unhealthy Instances", table_if_any("Node ID|Role|Reason", rows));
        page.section("Allocations", tables::allocations(&plugin.allocations, self.detail));
        page
    }
}

/// What `tentpeg why` says of a plugin.
pub fn reasons(plugin: &CsiPlugin) -> Vec<String> {
    let CsiPlugin {
        controllers_healthy, controllers_expected, nodes_healthy, nodes_expected, ..
    } = plugin;
    let counts = format!(
        "{controllers_healthy} of {controllers_expected} controllers and \
         {nodes_healthy} of {nodes_expected} nodes are healthy"
    );
    let troubles = unhealthy(plugin).map(|(role, node, half)| {
        format!("its {role} half on node {}: {}", format::short_id(node), half.health_description)
    });
    [counts].into_iter().chain(troubles).collect()
}

/// Each with its role and its node.
fn unhealthy(plugin: &CsiPlugin) -> impl Iterator<Item = (&str, &String, &CsiInfo)> {
    [("controller", &plugin.controllers), ("node", &plugin.nodes)]
        .into_iter()
        .flat_map(|(role, halves)| halves.iter().map(move |(node, half)| (role, node, half)))
        .filter(|(_, _, half)| !half.healthy)
}

fn add_abilities(page: &mut Page, plugin: &CsiPlugin) {
    let controller = plugin.controllers.values().find_map(|half| half.controller_info.as_ref());
    page.section("Controller Capabilities", controller.map(of_controller).unwrap_or_default());
    let nodes =
        || plugin.nodes.iter().filter_map(|(id, it)| Some((id, it, it.node_info.as_ref()?)));
    let node = nodes().next().map(|(_, half, node)| of_node(node, half.requires_topologies));
    page.section("Node Capabilities", node.unwrap_or_default());
    let places = nodes()
        .filter_map(|(id, _, node)| Some(row![id, segments(node.accessible_topology.as_ref()?)]));
    page.section("Accessible Topologies", table_if_any("Node ID|Accessible Topology", places));
}

fn of_controller(can: &CsiControllerInfo) -> String {
    listed(&[
        ("ATTACH_READONLY", can.supports_read_only_attach),
        ("CLONE_VOLUME", can.supports_clone),
        ("CONTROLLER_ATTACH_DETACH", can.supports_attach_detach),
        ("CREATE_DELETE_SNAPSHOT", can.supports_create_delete_snapshot),
        ("CREATE_DELETE_VOLUME", can.supports_create_delete),
        ("EXPAND_VOLUME", can.supports_expand),
        ("GET_CAPACITY", can.supports_get_capacity),
        ("GET_VOLUME", can.supports_get),
        ("LIST_SNAPSHOTS", can.supports_list_snapshots),
        ("LIST_VOLUMES", can.supports_list_volumes),
        ("LIST_VOLUMES_PUBLISHED_NODES", can.supports_list_volumes_attached_nodes),
        ("VOLUME_CONDITION", can.supports_condition),
    ])
}

fn of_node(can: &CsiNodeInfo, has_topology: bool) -> String {
    listed(&[
        ("EXPAND_VOLUME", can.supports_expand),
        ("GET_VOLUME_STATS", can.supports_stats),
        ("STAGE_UNSTAGE_VOLUME", can.requires_node_stage_volume),
        ("VOLUME_ACCESSIBILITY_CONSTRAINTS", has_topology),
        ("VOLUME_CONDITION", can.supports_condition),
    ])
}

fn listed(abilities: &[(&str, bool)]) -> String {
    let present = abilities.iter().filter(|(_, is_present)| *is_present);
    present.map(|(name, _)| format!("  {name}")).collect::<Vec<_>>().join("\n")
}
