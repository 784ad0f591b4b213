//! Asks a plugin whether it is ready, and what it is.

use std::collections::BTreeSet;

use model::controller::{Code, Fault};
use model::{Feature, PluginFacts, PluginRole, Topology};

use super::exchange::{Exchange, ask};
use super::wire::controller_client::ControllerClient;
use super::wire::identity_client::IdentityClient;
use super::wire::node_client::NodeClient;
use super::wire::{ControllerRpc, NodeRpc, PluginCapabilityKind, PluginService, VolumeExpansion};
use super::{Client, request, wire};
use crate::redact::Confidences;
use crate::{PROBE_DEADLINE, limits};

type Features = BTreeSet<Feature>;

impl Client {
    /// Only the services that belong to `role` are asked. A monolith need have no controller.
    pub async fn probe(&self, role: PluginRole) -> Result<PluginFacts, Fault> {
        let exchange = Exchange::open(&self.socket, PROBE_DEADLINE, Confidences::default()).await?;
        let probed = ask!(exchange, IdentityClient::probe, "Probe", wire::ProbeRequest {})?;
        if probed.ready == Some(false) {
            return Err(Fault::new(Code::Unavailable, "the plugin says that it is not ready"));
        }
        let asked = wire::GetPluginInfoRequest {};
        let info = ask!(exchange, IdentityClient::get_plugin_info, "GetPluginInfo", asked)?;
        let mut facts = PluginFacts {
            provider: limits::id("name", info.name)?,
            version: limits::text("vendor_version", info.vendor_version)?,
            features: plugin_features(&exchange).await?,
            ..PluginFacts::default()
        };
        if role == PluginRole::Controller {
            request::require(&facts, Feature::Controller, "CONTROLLER_SERVICE")?;
        }
        let mut services = Vec::new();
        if role.serves_controller() && facts.has(Feature::Controller) {
            services.push(controller_features(&exchange).await?);
        }
        if role.serves_node() {
            services.push(node_features(&exchange).await?);
        }
        facts.features.extend(services.iter().flatten());
        // Each service advertises this for itself, and both are sent the modes.
        if !services.iter().all(|service| service.contains(&Feature::SingleNodeMultiWriter)) {
            facts.features.remove(&Feature::SingleNodeMultiWriter);
        }
        if role.serves_node() {
            describe_node(&exchange, &mut facts).await?;
        }
        Ok(facts)
    }
}

/// CSI requires this call only of a plugin that attaches. A topology is of no use without it either.
async fn describe_node(exchange: &Exchange, facts: &mut PluginFacts) -> Result<(), Fault> {
    let is_needed = facts.has(Feature::Attach) || facts.has(Feature::Topology);
    let asked = wire::NodeGetInfoRequest {};
    let node = match ask!(exchange, NodeClient::node_get_info, "NodeGetInfo", asked) {
        Err(fault) if fault.code == Code::Unimplemented && !is_needed => return Ok(()),
        answer => answer?,
    };
    let place = node.accessible_topology.unwrap_or_default().segments;
    facts.node_id = limits::id("node_id", node.node_id)?;
    facts.max_volumes = limits::count("max_volumes_per_node", node.max_volumes_per_node)?;
    facts.topology = Topology(limits::map("accessible_topology", place)?);
    Ok(())
}

async fn plugin_features(exchange: &Exchange) -> Result<Features, Fault> {
    let asked = wire::GetPluginCapabilitiesRequest {};
    let answer =
        ask!(exchange, IdentityClient::get_plugin_capabilities, "GetPluginCapabilities", asked)?;
    let feature = |capability: wire::PluginCapability| match capability.kind? {
        PluginCapabilityKind::Service(service) => match service.kind() {
            PluginService::ControllerService => Some(Feature::Controller),
            PluginService::VolumeAccessibilityConstraints => Some(Feature::Topology),
            PluginService::Unknown => None,
        },
        PluginCapabilityKind::VolumeExpansion(expansion) => match expansion.kind() {
            VolumeExpansion::Online => Some(Feature::OnlineExpansion),
            VolumeExpansion::Offline => Some(Feature::OfflineExpansion),
            VolumeExpansion::Unknown => None,
        },
    };
    Ok(answer.capabilities.into_iter().filter_map(feature).collect())
}

async fn controller_features(exchange: &Exchange) -> Result<Features, Fault> {
    let answer = ask!(
        exchange,
        ControllerClient::controller_get_capabilities,
        "ControllerGetCapabilities",
        wire::ControllerGetCapabilitiesRequest {}
    )?;
    let feature = |capability: wire::ControllerServiceCapability| {
        Some(match capability.rpc?.kind() {
            ControllerRpc::CreateDeleteVolume => Feature::CreateDelete,
            ControllerRpc::PublishUnpublishVolume => Feature::Attach,
            ControllerRpc::ListVolumes => Feature::ListVolumes,
            ControllerRpc::GetCapacity => Feature::GetCapacity,
            ControllerRpc::CreateDeleteSnapshot => Feature::Snapshot,
            ControllerRpc::ListSnapshots => Feature::ListSnapshots,
            ControllerRpc::CloneVolume => Feature::Clone,
            ControllerRpc::PublishReadonly => Feature::AttachReadOnly,
            ControllerRpc::ExpandVolume => Feature::Expand,
            ControllerRpc::ListVolumesPublishedNodes => Feature::ListAttachedNodes,
            ControllerRpc::VolumeCondition => Feature::Condition,
            ControllerRpc::GetVolume => Feature::GetVolume,
            ControllerRpc::SingleNodeMultiWriter => Feature::SingleNodeMultiWriter,
            ControllerRpc::Unknown => return None,
        })
    };
    Ok(answer.capabilities.into_iter().filter_map(feature).collect())
}

async fn node_features(exchange: &Exchange) -> Result<Features, Fault> {
    let asked = wire::NodeGetCapabilitiesRequest {};
    let answer = ask!(exchange, NodeClient::node_get_capabilities, "NodeGetCapabilities", asked)?;
    let feature = |capability: wire::NodeServiceCapability| {
        Some(match capability.rpc?.kind() {
            NodeRpc::StageUnstageVolume => Feature::Stage,
            NodeRpc::GetVolumeStats => Feature::NodeStats,
            NodeRpc::ExpandVolume => Feature::NodeExpand,
            NodeRpc::VolumeCondition => Feature::NodeCondition,
            NodeRpc::SingleNodeMultiWriter => Feature::SingleNodeMultiWriter,
            NodeRpc::Unknown => return None,
        })
    };
    Ok(answer.capabilities.into_iter().filter_map(feature).collect())
}
