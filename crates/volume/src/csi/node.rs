//! The calls that mount a volume on this node, and unmount it.
//!
//! Those that the plugin does not offer succeed without being made. The caller makes the staging
//! directory and the target's parent, and checks the mounts afterwards: that is why an undoing call
//! may take NOT_FOUND for success.

use std::path::Path;

use model::controller::Fault;
use model::protocol::MountTerms;
use model::{Feature, PluginFacts, SizeRange};

use super::exchange::{Exchange, ask, done_if_gone};
use super::wire::node_client::NodeClient;
use super::{Client, request, wire};
use crate::redact::Confidences;

impl Client {
    pub async fn stage(
        &self,
        volume: &str,
        staging: &Path,
        terms: &MountTerms,
        facts: &PluginFacts,
    ) -> Result<(), Fault> {
        if !facts.has(Feature::Stage) {
            return Ok(());
        }
        let asked = wire::NodeStageVolumeRequest {
            volume_id: request::id("volume id", volume)?,
            publish_context: terms.publish_context.clone(),
            staging_target_path: request::path(staging)?,
            volume_capability: Some(request::usage(&terms.usage, facts)?),
            secrets: terms.secrets.0.clone(),
            volume_context: terms.context.clone(),
        };
        let exchange = self.open(Confidences::of_terms(terms)).await?;
        ask!(exchange, NodeClient::node_stage_volume, "NodeStageVolume", asked).map(drop)
    }

    pub async fn publish(
        &self,
        volume: &str,
        staging: &Path,
        target: &Path,
        terms: &MountTerms,
        facts: &PluginFacts,
    ) -> Result<(), Fault> {
        let asked = wire::NodePublishVolumeRequest {
            volume_id: request::id("volume id", volume)?,
            publish_context: terms.publish_context.clone(),
            staging_target_path: path_if_staged(staging, facts)?,
            target_path: request::path(target)?,
            volume_capability: Some(request::usage(&terms.usage, facts)?),
            readonly: request::is_read_only(&terms.usage),
            secrets: terms.secrets.0.clone(),
            volume_context: terms.context.clone(),
        };
        let exchange = self.open(Confidences::of_terms(terms)).await?;
        ask!(exchange, NodeClient::node_publish_volume, "NodePublishVolume", asked).map(drop)
    }

    /// Grows the file system at `target` to [`MountTerms::grow_to`].
    pub async fn grow(
        &self,
        volume: &str,
        staging: &Path,
        target: &Path,
        terms: &MountTerms,
        facts: &PluginFacts,
    ) -> Result<(), Fault> {
        if !facts.has(Feature::NodeExpand) {
            return Ok(());
        }
        let asked = wire::NodeExpandVolumeRequest {
            volume_id: request::id("volume id", volume)?,
            volume_path: request::path(target)?,
            capacity_range: request::range(SizeRange { min: terms.grow_to, max: 0 })?,
            staging_target_path: path_if_staged(staging, facts)?,
            volume_capability: Some(request::usage(&terms.usage, facts)?),
            secrets: terms.secrets.0.clone(),
        };
        let exchange = self.open(Confidences::of_terms(terms)).await?;
        ask!(exchange, NodeClient::node_expand_volume, "NodeExpandVolume", asked).map(drop)
    }

    pub async fn unpublish(
        &self,
        volume: &str,
        target: &Path,
        terms: Option<&MountTerms>,
    ) -> Result<(), Fault> {
        let asked = wire::NodeUnpublishVolumeRequest {
            volume_id: request::id("volume id", volume)?,
            target_path: request::path(target)?,
        };
        let exchange = self.open(Confidences::of_earlier(terms)).await?;
        done_if_gone(ask!(
            exchange,
            NodeClient::node_unpublish_volume,
            "NodeUnpublishVolume",
            asked
        ))
    }

    pub async fn unstage(
        &self,
        volume: &str,
        staging: &Path,
        terms: Option<&MountTerms>,
        facts: &PluginFacts,
    ) -> Result<(), Fault> {
        if !facts.has(Feature::Stage) {
            return Ok(());
        }
        let asked = wire::NodeUnstageVolumeRequest {
            volume_id: request::id("volume id", volume)?,
            staging_target_path: request::path(staging)?,
        };
        let exchange = self.open(Confidences::of_earlier(terms)).await?;
        done_if_gone(ask!(exchange, NodeClient::node_unstage_volume, "NodeUnstageVolume", asked))
    }

    pub(super) async fn open(&self, confidences: Confidences) -> Result<Exchange, Fault> {
        Exchange::open(&self.socket, self.deadline, confidences).await
    }
}

fn path_if_staged(staging: &Path, facts: &PluginFacts) -> Result<String, Fault> {
    if facts.has(Feature::Stage) { request::path(staging) } else { Ok(String::new()) }
}
