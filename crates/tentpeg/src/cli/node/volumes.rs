//! The plugins and volumes in a node's status.

use anyhow::Result;
use api::client::{Client, routes};
use api::{CsiVolumeListStub, Node};

use crate::cli::format::{Fields, Page, row, table_if_any};
use crate::cli::tables;

pub struct Storage<'a> {
    node: &'a Node,
    claimed: Vec<CsiVolumeListStub>,
}

impl<'a> Storage<'a> {
    pub fn of(client: &Client, node: &'a Node) -> Result<Self> {
        Ok(Self { node, claimed: claimed_on(client, &node.id)? })
    }

    pub fn add_fields(&self, fields: Fields) -> Fields {
        fields
            .and("CSI Controllers", joined(self.node.csi_controller_plugins.keys()))
            .and("CSI Drivers", joined(self.node.csi_node_plugins.keys()))
            .and("Host Volumes", joined(self.node.host_volumes.keys()))
            .and("CSI Volumes", joined(self.claimed.iter().map(|volume| &volume.id)))
    }

    pub fn add_sections(&self, page: &mut Page) {
        let host =
            self.node.host_volumes.iter().map(|(name, it)| row![name, it.read_only, it.path]);
        page.section("Host Volumes", table_if_any("Name|ReadOnly|Source", host));
        if !self.claimed.is_empty() {
            page.section("CSI Volumes", tables::csi_volumes(&self.claimed));
        }
    }
}

fn joined<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(String::as_str).collect::<Vec<_>>().join(",")
}

/// Those that the token may list, which may be none: the right to a node is not one to volumes.
pub fn claimed_on(client: &Client, node_id: &str) -> Result<Vec<CsiVolumeListStub>> {
    match client.in_namespace("*").get(&routes::csi_volumes().with("node_id", node_id)) {
        // An agent from before there were volumes has no such route.
        Err(error) if error.is_denied() || error.is_not_found() => Ok(Vec::new()),
        claimed => Ok(claimed?),
    }
}
