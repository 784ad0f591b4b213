//! The calls to a plugin's controller.

use model::controller::{Answer, Call, Code, Fault, Page, Retry, Shape};
use model::{
    Content, Feature, PluginFacts, Properties, Secrets, SizeRange, Topology, TopologyRequest, Usage,
};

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
        let it = Calling { client: self, call, facts };
        match call {
            Call::Create { name, size, shape, topology, content, secrets } => {
                it.create(name, *size, shape, topology, content.as_ref(), secrets).await
            }
            Call::Validate { volume, context, shape, secrets } => {
                it.validate(volume, context, shape, secrets).await
            }
            Call::Delete { volume, secrets } => it.delete(volume, secrets).await,
            Call::Expand { volume, size, usage, secrets } => {
                it.expand(volume, *size, usage.as_ref(), secrets).await
            }
            Call::Attach { volume, node, usage, context, secrets } => {
                it.attach(volume, node, usage, context, secrets).await
            }
            Call::Detach { volume, node, secrets } => it.detach(volume, node, secrets).await,
            Call::CreateSnapshot { volume, name, parameters, secrets } => {
                it.create_snapshot(volume, name, parameters, secrets).await
            }
            Call::DeleteSnapshot { snapshot, secrets } => {
                it.delete_snapshot(snapshot, secrets).await
            }
            Call::ListVolumes { page } => it.list_volumes(page).await,
            Call::ListSnapshots { page, secrets } => it.list_snapshots(page, secrets).await,
            Call::Capacity { shape, topology } => it.capacity(shape, topology.as_ref()).await,
        }
    }
}

/// One call on its way. Each method builds its request before it connects, so that a bad one fails
/// alike whether the plugin is up or not.
struct Calling<'a> {
    client: &'a Client,
    call: &'a Call,
    facts: &'a PluginFacts,
}

macro_rules! send {
    ($calling:expr, $method:ident, $name:literal, $asked:expr) => {{
        let exchange = $calling.client.open(Confidences::of_call($calling.call)).await?;
        ask!(exchange, ControllerClient::$method, $name, $asked)
    }};
}

impl Calling<'_> {
    async fn create(
        &self,
        name: &str,
        size: SizeRange,
        shape: &Shape,
        topology: &TopologyRequest,
        content: Option<&Content>,
        secrets: &Secrets,
    ) -> Result<Answer, Fault> {
        require(self.facts, Feature::CreateDelete, "CREATE_DELETE_VOLUME")?;
        let content = content.map(|content| request::content(content, self.facts));
        let asked = wire::CreateVolumeRequest {
            name: id("volume's name", name)?,
            capacity_range: request::range(size)?,
            volume_capabilities: request::capabilities(shape, self.facts)?,
            parameters: shape.parameters.clone(),
            secrets: secrets.0.clone(),
            volume_content_source: content.transpose()?,
            accessibility_requirements: request::requirement(topology, self.facts)?,
            mutable_parameters: Properties::new(),
        };
        let made = send!(self, create_volume, "CreateVolume", asked)?;
        answer::backing(made.volume).map(Answer::Volume)
    }

    async fn validate(
        &self,
        volume: &str,
        context: &Properties,
        shape: &Shape,
        secrets: &Secrets,
    ) -> Result<Answer, Fault> {
        if !self.facts.has(Feature::Controller) {
            return Ok(Answer::Done);
        }
        let capabilities = request::capabilities(shape, self.facts)?;
        let asked = wire::ValidateVolumeCapabilitiesRequest {
            volume_id: id("volume id", volume)?,
            volume_context: context.clone(),
            volume_capabilities: capabilities.clone(),
            parameters: shape.parameters.clone(),
            secrets: secrets.0.clone(),
        };
        let verdict =
            send!(self, validate_volume_capabilities, "ValidateVolumeCapabilities", asked)?;
        if verdict.confirmed.is_some_and(|it| answer::confirms(&it, &capabilities)) {
            return self.locate(volume).await;
        }
        let reason = Confidences::of_call(self.call).redact(&verdict.message);
        let reason = if reason.is_empty() { "it gives no reason" } else { &reason };
        let message = format!("the plugin does not confirm these capabilities: {reason}");
        Err(Fault::new(Code::Invalid, message))
    }

    async fn delete(&self, volume: &str, secrets: &Secrets) -> Result<Answer, Fault> {
        require(self.facts, Feature::CreateDelete, "CREATE_DELETE_VOLUME")?;
        let volume_id = id("volume id", volume)?;
        let asked = wire::DeleteVolumeRequest { volume_id, secrets: secrets.0.clone() };
        done_if_gone(send!(self, delete_volume, "DeleteVolume", asked)).map(|()| Answer::Done)
    }

    async fn expand(
        &self,
        volume: &str,
        size: SizeRange,
        usage: Option<&Usage>,
        secrets: &Secrets,
    ) -> Result<Answer, Fault> {
        if !self.facts.has(Feature::Expand) && self.facts.has(Feature::NodeExpand) {
            return Ok(Answer::Expanded { bytes: size.min, grows_on_nodes: true });
        }
        require(self.facts, Feature::Expand, "EXPAND_VOLUME")?;
        let usage = usage.map(|usage| request::usage(usage, self.facts));
        let asked = wire::ControllerExpandVolumeRequest {
            volume_id: id("volume id", volume)?,
            capacity_range: request::range(size)?,
            secrets: secrets.0.clone(),
            volume_capability: usage.transpose()?,
        };
        let grown = send!(self, controller_expand_volume, "ControllerExpandVolume", asked)?;
        let bytes = match limits::count("capacity_bytes", grown.capacity_bytes)? {
            0 => size.min,
            bytes => bytes,
        };
        Ok(Answer::Expanded { bytes, grows_on_nodes: grown.node_expansion_required })
    }

    async fn attach(
        &self,
        volume: &str,
        node: &str,
        usage: &Usage,
        context: &Properties,
        secrets: &Secrets,
    ) -> Result<Answer, Fault> {
        if !self.facts.has(Feature::Attach) {
            return Ok(Answer::Attached { publish_context: Properties::new() });
        }
        let asked = wire::ControllerPublishVolumeRequest {
            volume_id: id("volume id", volume)?,
            node_id: id("node id", node)?,
            volume_capability: Some(request::usage(usage, self.facts)?),
            readonly: request::is_read_only(usage) && self.facts.has(Feature::AttachReadOnly),
            secrets: secrets.0.clone(),
            volume_context: context.clone(),
        };
        let attached = send!(self, controller_publish_volume, "ControllerPublishVolume", asked)?;
        let publish_context = limits::map("publish_context", attached.publish_context)?;
        Ok(Answer::Attached { publish_context })
    }

    async fn detach(&self, volume: &str, node: &str, secrets: &Secrets) -> Result<Answer, Fault> {
        if !self.facts.has(Feature::Attach) {
            return Ok(Answer::Done);
        }
        let asked = wire::ControllerUnpublishVolumeRequest {
            volume_id: id("volume id", volume)?,
            // With none, the plugin would detach the volume from every node.
            node_id: id("node id", node)?,
            secrets: secrets.0.clone(),
        };
        // NOT_FOUND stays a failure. By it, a plugin says that it cannot find the volume or
        // the node, and cannot be sure that they are apart.
        send!(self, controller_unpublish_volume, "ControllerUnpublishVolume", asked)?;
        Ok(Answer::Done)
    }

    async fn create_snapshot(
        &self,
        volume: &str,
        name: &str,
        parameters: &Properties,
        secrets: &Secrets,
    ) -> Result<Answer, Fault> {
        require(self.facts, Feature::Snapshot, "CREATE_DELETE_SNAPSHOT")?;
        let asked = wire::CreateSnapshotRequest {
            source_volume_id: id("volume id", volume)?,
            name: id("snapshot's name", name)?,
            secrets: secrets.0.clone(),
            parameters: parameters.clone(),
        };
        let taken = send!(self, create_snapshot, "CreateSnapshot", asked)?;
        answer::snapshot(taken.snapshot).map(Answer::Snapshot)
    }

    async fn delete_snapshot(&self, snapshot: &str, secrets: &Secrets) -> Result<Answer, Fault> {
        require(self.facts, Feature::Snapshot, "CREATE_DELETE_SNAPSHOT")?;
        let snapshot_id = id("snapshot id", snapshot)?;
        let asked = wire::DeleteSnapshotRequest { snapshot_id, secrets: secrets.0.clone() };
        done_if_gone(send!(self, delete_snapshot, "DeleteSnapshot", asked)).map(|()| Answer::Done)
    }

    async fn list_volumes(&self, page: &Page) -> Result<Answer, Fault> {
        require(self.facts, Feature::ListVolumes, "LIST_VOLUMES")?;
        let (max_entries, starting_token) = paging(page);
        let asked = wire::ListVolumesRequest { max_entries, starting_token };
        let listed = send!(self, list_volumes, "ListVolumes", asked)?;
        let entries = listed.entries.into_iter().map(answer::listed);
        Ok(Answer::Volumes {
            entries: entries.collect::<Result<_, _>>()?,
            next_token: limits::text("next_token", listed.next_token)?,
        })
    }

    async fn list_snapshots(&self, page: &Page, secrets: &Secrets) -> Result<Answer, Fault> {
        require(self.facts, Feature::ListSnapshots, "LIST_SNAPSHOTS")?;
        let (max_entries, starting_token) = paging(page);
        let asked = wire::ListSnapshotsRequest {
            max_entries,
            starting_token,
            secrets: secrets.0.clone(),
            ..Default::default()
        };
        let listed = send!(self, list_snapshots, "ListSnapshots", asked)?;
        let entries = listed.entries.into_iter().map(|it| answer::snapshot(it.snapshot));
        Ok(Answer::Snapshots {
            entries: entries.collect::<Result<_, _>>()?,
            next_token: limits::text("next_token", listed.next_token)?,
        })
    }

    async fn capacity(&self, shape: &Shape, topology: Option<&Topology>) -> Result<Answer, Fault> {
        require(self.facts, Feature::GetCapacity, "GET_CAPACITY")?;
        let place = topology.filter(|_| self.facts.has(Feature::Topology));
        let asked = wire::GetCapacityRequest {
            volume_capabilities: request::capabilities(shape, self.facts)?,
            parameters: shape.parameters.clone(),
            accessible_topology: place.map(request::topology),
        };
        let free = send!(self, get_capacity, "GetCapacity", asked)?.available_capacity;
        Ok(Answer::Capacity { bytes: limits::count("available_capacity", free)? })
    }

    /// A monolith's volumes may be tied to its node, and in CSI only the list says where one is.
    async fn locate(&self, volume: &str) -> Result<Answer, Fault> {
        let facts = self.facts;
        let is_placed = facts.has(Feature::Topology) && !facts.topology.0.is_empty();
        if !is_placed || !facts.has(Feature::ListVolumes) {
            return Ok(Answer::Done);
        }
        let mut token = String::new();
        for _ in 0..SEARCHED_PAGES {
            let page = Page { size: SEARCHED_PAGE_SIZE, token };
            let (entries, next_token) = match self.list_volumes(&page).await {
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
