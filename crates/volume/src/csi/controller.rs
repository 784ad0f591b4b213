//! The calls to a plugin's controller.

use model::controller::{Answer, Call, Code, Fault, Page, Retry};
use model::{Feature, PluginFacts, Properties};

use super::exchange::{ask, done_if_gone};
use super::request::{self, id, require};
use super::wire::controller_client::ControllerClient;
use super::{Client, answer, wire};
use crate::limits;
use crate::redact::Confidences;

/// How far a plugin's list is searched for one volume.
const SEARCHED_PAGES: usize = 400;
const SEARCHED_PAGE_SIZE: u32 = 256;

impl Client {
    /// A call that needs a capability which `facts` lack is not made. Where CSI has the caller skip
    /// that step it succeeds, and otherwise it fails as [`Code::Unimplemented`].
    pub async fn call(&self, call: &Call, facts: &PluginFacts) -> Result<Answer, Fault> {
        // The request is built first, so that a bad one fails alike whether the plugin is up or not.
        macro_rules! send {
            ($method:ident, $name:literal, $asked:expr) => {{
                let exchange = self.open(Confidences::of_call(call)).await?;
                ask!(exchange, ControllerClient::$method, $name, $asked)
            }};
        }
        match call {
            Call::Create { name, size, shape, topology, content, secrets } => {
                require(facts, Feature::CreateDelete, "CREATE_DELETE_VOLUME")?;
                let content = content.as_ref().map(|content| request::content(content, facts));
                let asked = wire::CreateVolumeRequest {
                    name: id("volume's name", name)?,
                    capacity_range: request::range(*size)?,
                    volume_capabilities: request::capabilities(shape, facts)?,
                    parameters: shape.parameters.clone(),
                    secrets: secrets.0.clone(),
                    volume_content_source: content.transpose()?,
                    accessibility_requirements: request::requirement(topology, facts)?,
                    mutable_parameters: Properties::new(),
                };
                let made = send!(create_volume, "CreateVolume", asked)?;
                answer::backing(made.volume).map(Answer::Volume)
            }
            Call::Validate { .. } if !facts.has(Feature::Controller) => Ok(Answer::Done),
            Call::Validate { volume, context, shape, secrets } => {
                let capabilities = request::capabilities(shape, facts)?;
                let asked = wire::ValidateVolumeCapabilitiesRequest {
                    volume_id: id("volume id", volume)?,
                    volume_context: context.clone(),
                    volume_capabilities: capabilities.clone(),
                    parameters: shape.parameters.clone(),
                    secrets: secrets.0.clone(),
                };
                let verdict =
                    send!(validate_volume_capabilities, "ValidateVolumeCapabilities", asked)?;
                if verdict.confirmed.is_some_and(|it| answer::confirms(&it, &capabilities)) {
                    return self.locate(volume, facts).await;
                }
                let reason = Confidences::of_call(call).redact(&verdict.message);
                let reason = if reason.is_empty() { "it gives no reason" } else { &reason };
                let message = format!("the plugin does not confirm these capabilities: {reason}");
                Err(Fault::new(Code::Invalid, message))
            }
            Call::Delete { volume, secrets } => {
                require(facts, Feature::CreateDelete, "CREATE_DELETE_VOLUME")?;
                let volume_id = id("volume id", volume)?;
                let asked = wire::DeleteVolumeRequest { volume_id, secrets: secrets.0.clone() };
                done_if_gone(send!(delete_volume, "DeleteVolume", asked)).map(|()| Answer::Done)
            }
            Call::Expand { size, .. }
                if !facts.has(Feature::Expand) && facts.has(Feature::NodeExpand) =>
            {
                Ok(Answer::Expanded { bytes: size.min, grows_on_nodes: true })
            }
            Call::Expand { volume, size, usage, secrets } => {
                require(facts, Feature::Expand, "EXPAND_VOLUME")?;
                let usage = usage.as_ref().map(|usage| request::usage(usage, facts));
                let asked = wire::ControllerExpandVolumeRequest {
                    volume_id: id("volume id", volume)?,
                    capacity_range: request::range(*size)?,
                    secrets: secrets.0.clone(),
                    volume_capability: usage.transpose()?,
                };
                let grown = send!(controller_expand_volume, "ControllerExpandVolume", asked)?;
                let bytes = match limits::count("capacity_bytes", grown.capacity_bytes)? {
                    0 => size.min,
                    bytes => bytes,
                };
                Ok(Answer::Expanded { bytes, grows_on_nodes: grown.node_expansion_required })
            }
            Call::Attach { .. } if !facts.has(Feature::Attach) => {
                Ok(Answer::Attached { publish_context: Properties::new() })
            }
            Call::Attach { volume, node, usage, context, secrets } => {
                let asked = wire::ControllerPublishVolumeRequest {
                    volume_id: id("volume id", volume)?,
                    node_id: id("node id", node)?,
                    volume_capability: Some(request::usage(usage, facts)?),
                    readonly: request::is_read_only(usage) && facts.has(Feature::AttachReadOnly),
                    secrets: secrets.0.clone(),
                    volume_context: context.clone(),
                };
                let attached = send!(controller_publish_volume, "ControllerPublishVolume", asked)?;
                let publish_context = limits::map("publish_context", attached.publish_context)?;
                Ok(Answer::Attached { publish_context })
            }
            Call::Detach { .. } if !facts.has(Feature::Attach) => Ok(Answer::Done),
            Call::Detach { volume, node, secrets } => {
                let asked = wire::ControllerUnpublishVolumeRequest {
                    volume_id: id("volume id", volume)?,
                    // With none, the plugin would detach the volume from every node.
                    node_id: id("node id", node)?,
                    secrets: secrets.0.clone(),
                };
                // NOT_FOUND stays a failure. By it, a plugin says that it cannot find the volume or
                // the node, and cannot be sure that they are apart.
                send!(controller_unpublish_volume, "ControllerUnpublishVolume", asked)?;
                Ok(Answer::Done)
            }
            Call::CreateSnapshot { volume, name, parameters, secrets } => {
                require(facts, Feature::Snapshot, "CREATE_DELETE_SNAPSHOT")?;
                let asked = wire::CreateSnapshotRequest {
                    source_volume_id: id("volume id", volume)?,
                    name: id("snapshot's name", name)?,
                    secrets: secrets.0.clone(),
                    parameters: parameters.clone(),
                };
                let taken = send!(create_snapshot, "CreateSnapshot", asked)?;
                answer::snapshot(taken.snapshot).map(Answer::Snapshot)
            }
            Call::DeleteSnapshot { snapshot, secrets } => {
                require(facts, Feature::Snapshot, "CREATE_DELETE_SNAPSHOT")?;
                let snapshot_id = id("snapshot id", snapshot)?;
                let asked = wire::DeleteSnapshotRequest { snapshot_id, secrets: secrets.0.clone() };
                done_if_gone(send!(delete_snapshot, "DeleteSnapshot", asked)).map(|()| Answer::Done)
            }
            Call::ListVolumes { page } => {
                require(facts, Feature::ListVolumes, "LIST_VOLUMES")?;
                let (max_entries, starting_token) = paging(page);
                let asked = wire::ListVolumesRequest { max_entries, starting_token };
                let listed = send!(list_volumes, "ListVolumes", asked)?;
                let entries = listed.entries.into_iter().map(answer::listed);
                Ok(Answer::Volumes {
                    entries: entries.collect::<Result<_, _>>()?,
                    next_token: limits::text("next_token", listed.next_token)?,
                })
            }
            Call::ListSnapshots { page, secrets } => {
                require(facts, Feature::ListSnapshots, "LIST_SNAPSHOTS")?;
                let (max_entries, starting_token) = paging(page);
                let asked = wire::ListSnapshotsRequest {
                    max_entries,
                    starting_token,
                    secrets: secrets.0.clone(),
                    ..Default::default()
                };
                let listed = send!(list_snapshots, "ListSnapshots", asked)?;
                let entries = listed.entries.into_iter().map(|it| answer::snapshot(it.snapshot));
                Ok(Answer::Snapshots {
                    entries: entries.collect::<Result<_, _>>()?,
                    next_token: limits::text("next_token", listed.next_token)?,
                })
            }
            Call::Capacity { shape, topology } => {
                require(facts, Feature::GetCapacity, "GET_CAPACITY")?;
                let place = topology.as_ref().filter(|_| facts.has(Feature::Topology));
                let asked = wire::GetCapacityRequest {
                    volume_capabilities: request::capabilities(shape, facts)?,
                    parameters: shape.parameters.clone(),
                    accessible_topology: place.map(request::topology),
                };
                let free = send!(get_capacity, "GetCapacity", asked)?.available_capacity;
                Ok(Answer::Capacity { bytes: limits::count("available_capacity", free)? })
            }
        }
    }

    /// A monolith's volumes may be tied to its node, and in CSI only the list says where one is.
    async fn locate(&self, volume: &str, facts: &PluginFacts) -> Result<Answer, Fault> {
        let is_placed = facts.has(Feature::Topology) && !facts.topology.0.is_empty();
        if !is_placed || !facts.has(Feature::ListVolumes) {
            return Ok(Answer::Done);
        }
        let mut token = String::new();
        for _ in 0..SEARCHED_PAGES {
            let list = Call::ListVolumes { page: Page { size: SEARCHED_PAGE_SIZE, token } };
            let (entries, next_token) = match Box::pin(self.call(&list, facts)).await {
                Ok(Answer::Volumes { entries, next_token }) => (entries, next_token),
                Err(fault) if fault.code.retry() != Retry::Never => return Err(fault),
                _ => break,
            };
            match entries.into_iter().find(|entry| entry.backing.external_id == volume) {
                Some(entry) => return Ok(Answer::Volume(entry.backing)),
                None if next_token.is_empty() => break,
                None => token = next_token,
            }
        }
        Ok(Answer::Done)
    }
}

fn paging(page: &Page) -> (i32, String) {
    (page.size.try_into().unwrap_or(i32::MAX), page.token.clone())
}
