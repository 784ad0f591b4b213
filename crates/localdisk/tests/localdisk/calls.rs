//! The plugin's calls, made short.

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use volume::csi::wire::controller_client::ControllerClient;
use volume::csi::wire::node_client::NodeClient;
use volume::csi::wire::*;

use crate::rig::Plugin;

pub type Answer<T = ()> = Result<T, Status>;

pub trait Call {
    type Response;
    async fn send(self, channel: Channel) -> Answer<Self::Response>;
}

macro_rules! calls {
    ($($client:ident.$method:ident($request:ty) -> $response:ty;)+) => {$(
        impl Call for $request {
            type Response = $response;
            async fn send(self, channel: Channel) -> Answer<$response> {
                Ok($client::new(channel).$method(self).await?.into_inner())
            }
        }
    )+};
}

calls! {
    ControllerClient.create_volume(CreateVolumeRequest) -> CreateVolumeResponse;
    ControllerClient.delete_volume(DeleteVolumeRequest) -> DeleteVolumeResponse;
    ControllerClient.controller_publish_volume(ControllerPublishVolumeRequest)
        -> ControllerPublishVolumeResponse;
    ControllerClient.controller_unpublish_volume(ControllerUnpublishVolumeRequest)
        -> ControllerUnpublishVolumeResponse;
    ControllerClient.controller_expand_volume(ControllerExpandVolumeRequest)
        -> ControllerExpandVolumeResponse;
    ControllerClient.validate_volume_capabilities(ValidateVolumeCapabilitiesRequest)
        -> ValidateVolumeCapabilitiesResponse;
    ControllerClient.list_volumes(ListVolumesRequest) -> ListVolumesResponse;
    ControllerClient.get_capacity(GetCapacityRequest) -> GetCapacityResponse;
    ControllerClient.create_snapshot(CreateSnapshotRequest) -> CreateSnapshotResponse;
    ControllerClient.delete_snapshot(DeleteSnapshotRequest) -> DeleteSnapshotResponse;
    ControllerClient.list_snapshots(ListSnapshotsRequest) -> ListSnapshotsResponse;
    NodeClient.node_get_info(NodeGetInfoRequest) -> NodeGetInfoResponse;
    NodeClient.node_stage_volume(NodeStageVolumeRequest) -> NodeStageVolumeResponse;
    NodeClient.node_unstage_volume(NodeUnstageVolumeRequest) -> NodeUnstageVolumeResponse;
    NodeClient.node_publish_volume(NodePublishVolumeRequest) -> NodePublishVolumeResponse;
    NodeClient.node_unpublish_volume(NodeUnpublishVolumeRequest) -> NodeUnpublishVolumeResponse;
    NodeClient.node_get_volume_stats(NodeGetVolumeStatsRequest) -> NodeGetVolumeStatsResponse;
    NodeClient.node_expand_volume(NodeExpandVolumeRequest) -> NodeExpandVolumeResponse;
}

/// `kind` is `block`, or a file system, or empty.
pub fn capability(kind: &str, mode: Mode, flags: &[&str]) -> VolumeCapability {
    let mount_flags = flags.iter().map(ToString::to_string).collect();
    let access_type = match kind {
        "block" => AccessType::Block(BlockVolume {}),
        _ => AccessType::Mount(MountVolume { fs_type: kind.to_owned(), mount_flags }),
    };
    let access_mode = Some(AccessMode { mode: mode.into() });
    VolumeCapability { access_type: Some(access_type), access_mode }
}

pub fn at_least(bytes: i64) -> Option<CapacityRange> {
    Some(CapacityRange { required_bytes: bytes, limit_bytes: 0 })
}

pub fn creation(name: &str, kind: &str, bytes: i64) -> CreateVolumeRequest {
    CreateVolumeRequest {
        name: name.to_owned(),
        capacity_range: at_least(bytes),
        volume_capabilities: vec![capability(kind, Mode::SingleNodeMultiWriter, &[])],
        ..Default::default()
    }
}

/// The creation of a copy of a snapshot or a volume.
pub fn copying(name: &str, kind: &str, bytes: i64, source: &str) -> CreateVolumeRequest {
    let source = match source.starts_with("snap") {
        true => ContentKind::Snapshot(SnapshotSource { snapshot_id: source.to_owned() }),
        false => ContentKind::Volume(VolumeSource { volume_id: source.to_owned() }),
    };
    let volume_content_source = Some(VolumeContentSource { kind: Some(source) });
    CreateVolumeRequest { volume_content_source, ..creation(name, kind, bytes) }
}

#[track_caller]
pub fn refused<T: Debug>(answer: Answer<T>, code: Code, words: &str) {
    let status = answer.unwrap_err();
    assert!(status.code() == code && status.message().contains(words), "{status:?}");
}

/// A volume, and how it is used.
#[derive(Debug, Clone)]
pub struct Used {
    pub id: String,
    pub capability: VolumeCapability,
}

impl Used {
    pub fn by(&self, capability: VolumeCapability) -> Self {
        Self { id: self.id.clone(), capability }
    }

    pub fn snapshotting(&self, name: &str) -> CreateSnapshotRequest {
        let (name, source_volume_id) = (name.to_owned(), self.id.clone());
        CreateSnapshotRequest { name, source_volume_id, ..Default::default() }
    }
}

fn text(path: PathBuf) -> String {
    path.into_os_string().into_string().unwrap()
}

impl Plugin {
    pub fn call<C: Call>(&self, request: C) -> Answer<C::Response> {
        self.call_until(request, std::future::pending())
    }

    /// Hangs up when `end` is ready.
    pub fn call_until<C: Call>(
        &self,
        request: C,
        end: impl Future<Output = ()>,
    ) -> Answer<C::Response> {
        let endpoint = Endpoint::from_shared(format!("unix://{}", self.socket.display())).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            tokio::select! {
                answer = request.send(endpoint.connect_lazy()) => answer,
                () = end => Err(Status::cancelled("hung up")),
            }
        })
    }

    pub fn make(&self, request: CreateVolumeRequest) -> Answer<Used> {
        let capability = request.volume_capabilities[0].clone();
        Ok(Used { id: self.call(request)?.volume.unwrap().volume_id, capability })
    }

    pub fn create(&self, name: &str, kind: &str, bytes: i64) -> Used {
        self.make(creation(name, kind, bytes)).unwrap()
    }

    pub fn delete(&self, volume: &Used) -> Answer {
        let volume_id = volume.id.clone();
        self.call(DeleteVolumeRequest { volume_id, ..Default::default() }).map(drop)
    }

    pub fn list(&self) -> Vec<VolumeEntry> {
        self.call(ListVolumesRequest::default()).unwrap().entries
    }

    pub fn free(&self) -> i64 {
        self.call(GetCapacityRequest::default()).unwrap().available_capacity
    }

    pub fn snapshot(&self, volume: &Used, name: &str) -> Answer<String> {
        Ok(self.call(volume.snapshotting(name))?.snapshot.unwrap().snapshot_id)
    }

    pub fn expand(&self, volume: &Used, bytes: i64) -> Answer<ControllerExpandVolumeResponse> {
        let (volume_id, capacity_range) = (volume.id.clone(), at_least(bytes));
        self.call(ControllerExpandVolumeRequest { volume_id, capacity_range, ..Default::default() })
    }

    pub fn attach_to(&self, volume: &Used, node: &str) -> Answer {
        let request = ControllerPublishVolumeRequest {
            volume_id: volume.id.clone(),
            node_id: node.to_owned(),
            volume_capability: Some(volume.capability.clone()),
            ..Default::default()
        };
        self.call(request).map(drop)
    }

    pub fn detach_from(&self, volume: &Used, node: &str) -> Answer {
        let (volume_id, node_id) = (volume.id.clone(), node.to_owned());
        let request = ControllerUnpublishVolumeRequest { volume_id, node_id, ..Default::default() };
        self.call(request).map(drop)
    }

    pub fn staging(&self, volume: &Used) -> PathBuf {
        self.target(volume, "staging")
    }

    pub fn target(&self, volume: &Used, name: &str) -> PathBuf {
        self.home.join(format!("{} {name}", volume.id))
    }

    pub fn stage(&self, volume: &Used) -> Answer {
        let _ = fs::create_dir(self.staging(volume));
        let request = NodeStageVolumeRequest {
            volume_id: volume.id.clone(),
            staging_target_path: text(self.staging(volume)),
            volume_capability: Some(volume.capability.clone()),
            ..Default::default()
        };
        self.call(request).map(drop)
    }

    pub fn unstage(&self, volume: &Used) -> Answer {
        let (volume_id, staging_target_path) = (volume.id.clone(), text(self.staging(volume)));
        self.call(NodeUnstageVolumeRequest { volume_id, staging_target_path }).map(drop)
    }

    pub fn publish(&self, volume: &Used, name: &str, readonly: bool) -> Answer<PathBuf> {
        let request = NodePublishVolumeRequest {
            volume_id: volume.id.clone(),
            staging_target_path: text(self.staging(volume)),
            target_path: text(self.target(volume, name)),
            volume_capability: Some(volume.capability.clone()),
            readonly,
            ..Default::default()
        };
        self.call(request).map(|_| self.target(volume, name))
    }

    pub fn unpublish(&self, volume: &Used, name: &str) -> Answer {
        let (volume_id, target_path) = (volume.id.clone(), text(self.target(volume, name)));
        self.call(NodeUnpublishVolumeRequest { volume_id, target_path }).map(drop)
    }

    pub fn grow(&self, volume: &Used) -> Answer<i64> {
        let (volume_id, volume_path) = (volume.id.clone(), text(self.target(volume, "main")));
        let request = NodeExpandVolumeRequest { volume_id, volume_path, ..Default::default() };
        Ok(self.call(request)?.capacity_bytes)
    }

    pub fn stats(&self, volume: &Used) -> Answer<Vec<VolumeUsage>> {
        let (volume_id, volume_path) = (volume.id.clone(), text(self.target(volume, "main")));
        let request = NodeGetVolumeStatsRequest { volume_id, volume_path, ..Default::default() };
        Ok(self.call(request)?.usage)
    }

    /// Attaches, stages, and publishes at the target `main`.
    pub fn up(&self, volume: &Used) -> PathBuf {
        self.attach_to(volume, &self.setup.node).unwrap();
        self.stage(volume).unwrap();
        self.publish(volume, "main", false).unwrap()
    }

    pub fn down(&self, volume: &Used) {
        self.unpublish(volume, "main").unwrap();
        self.unstage(volume).unwrap();
        self.detach_from(volume, &self.setup.node).unwrap();
    }
}
