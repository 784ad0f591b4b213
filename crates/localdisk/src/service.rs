//! CSI's three services, each call on a thread of its own: one that hangs stalls no other.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status};
use volume::csi::wire::controller_server::Controller;
use volume::csi::wire::identity_server::Identity;
use volume::csi::wire::node_server::Node;
use volume::csi::wire::*;

use crate::controller::Cancellation;
use crate::error::Result;
use crate::id::Kind;
use crate::plugin::Plugin;

const NAME: &str = "local.tentpeg";

type Answer<T> = std::result::Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Service(pub Arc<Plugin>);

struct CancelOnDrop(Arc<Cancellation>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Service {
    async fn run<T: Send + 'static>(
        &self,
        call: &'static str,
        timeout: Option<Duration>,
        work: impl FnOnce(&Plugin, &Cancellation) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (plugin, cancellation) = (Arc::clone(&self.0), Arc::new(Cancellation::due_in(timeout)));
        let _caller = CancelOnDrop(Arc::clone(&cancellation));
        let (sender, answer) = tokio::sync::oneshot::channel();
        let working = thread::Builder::new().spawn(move || {
            let result = work(&plugin, &cancellation).map_err(Status::from);
            // The others are the caller's to report.
            if let Some(failure) = result.as_ref().err().filter(|it| it.code() == Code::Internal) {
                tracing::warn!(error = failure.message(), "{call} failed");
            }
            let _ = sender.send(result);
        });
        working.map_err(|error| Status::unavailable(format!("cannot start a thread: {error}")))?;
        answer.await.map_err(|_| Status::internal(format!("{call} panicked")))?.map(Response::new)
    }
}

/// gRPC writes it as a number and a letter for the unit.
fn timeout_of(metadata: &MetadataMap) -> Option<Duration> {
    let text = metadata.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

/// Implements a service from lines of `method(Request) -> Response = |plugin, request, cancellation|`.
macro_rules! serve {
    ($service:ident { $(
        $method:ident($request:ty) -> $response:ty = |$plugin:pat_param, $it:pat_param, $cancellation:pat_param| $work:expr;
    )+ }) => {
        #[tonic::async_trait]
        impl $service for Service {$(
            async fn $method(&self, request: Request<$request>) -> Answer<$response> {
                self.run(stringify!($method), timeout_of(request.metadata()), move |$plugin, $cancellation| {
                    let $it = request.get_ref();
                    $work
                })
                .await
            }
        )+}
    };
}

serve!(Identity {
    get_plugin_info(GetPluginInfoRequest) -> GetPluginInfoResponse = |_, _, _| Ok(plugin_info());
    get_plugin_capabilities(GetPluginCapabilitiesRequest) -> GetPluginCapabilitiesResponse =
        |_, _, _| Ok(plugin_capabilities());
    probe(ProbeRequest) -> ProbeResponse = |_, _, _| Ok(ProbeResponse { ready: Some(true) });
});

serve!(Controller {
    controller_get_capabilities(ControllerGetCapabilitiesRequest)
        -> ControllerGetCapabilitiesResponse = |_, _, _| Ok(controller_capabilities());
    create_volume(CreateVolumeRequest) -> CreateVolumeResponse =
        |plugin, it, cancellation| plugin.create_volume(it, cancellation);
    delete_volume(DeleteVolumeRequest) -> DeleteVolumeResponse =
        |plugin, it, _| plugin.delete(Kind::Volume, &it.volume_id).map(empty);
    controller_publish_volume(ControllerPublishVolumeRequest) -> ControllerPublishVolumeResponse =
        |plugin, it, _| plugin.attach(it).map(empty);
    controller_unpublish_volume(ControllerUnpublishVolumeRequest)
        -> ControllerUnpublishVolumeResponse = |plugin, it, _| plugin.detach(it).map(empty);
    controller_expand_volume(ControllerExpandVolumeRequest) -> ControllerExpandVolumeResponse =
        |plugin, it, _| plugin.expand(it);
    validate_volume_capabilities(ValidateVolumeCapabilitiesRequest)
        -> ValidateVolumeCapabilitiesResponse = |plugin, it, _| plugin.validate(it);
    list_volumes(ListVolumesRequest) -> ListVolumesResponse =
        |plugin, it, _| plugin.list_volumes(it);
    get_capacity(GetCapacityRequest) -> GetCapacityResponse = |plugin, it, _| plugin.capacity(it);
    create_snapshot(CreateSnapshotRequest) -> CreateSnapshotResponse =
        |plugin, it, cancellation| plugin.create_snapshot(it, cancellation);
    delete_snapshot(DeleteSnapshotRequest) -> DeleteSnapshotResponse =
        |plugin, it, _| plugin.delete(Kind::Snapshot, &it.snapshot_id).map(empty);
    list_snapshots(ListSnapshotsRequest) -> ListSnapshotsResponse =
        |plugin, it, _| plugin.list_snapshots(it);
});

serve!(Node {
    node_get_capabilities(NodeGetCapabilitiesRequest) -> NodeGetCapabilitiesResponse =
        |_, _, _| Ok(node_capabilities());
    node_get_info(NodeGetInfoRequest) -> NodeGetInfoResponse = |plugin, _, _| Ok(node_info(plugin));
    node_stage_volume(NodeStageVolumeRequest) -> NodeStageVolumeResponse =
        |plugin, it, _| plugin.stage(it).map(empty);
    node_unstage_volume(NodeUnstageVolumeRequest) -> NodeUnstageVolumeResponse =
        |plugin, it, _| plugin.unstage(it).map(empty);
    node_publish_volume(NodePublishVolumeRequest) -> NodePublishVolumeResponse =
        |plugin, it, _| plugin.publish(it).map(empty);
    node_unpublish_volume(NodeUnpublishVolumeRequest) -> NodeUnpublishVolumeResponse =
        |plugin, it, _| plugin.unpublish(it).map(empty);
    node_get_volume_stats(NodeGetVolumeStatsRequest) -> NodeGetVolumeStatsResponse =
        |plugin, it, _| plugin.stats(it);
    node_expand_volume(NodeExpandVolumeRequest) -> NodeExpandVolumeResponse =
        |plugin, it, _| plugin.grow(it);
});

fn empty<T: Default>((): ()) -> T {
    T::default()
}

fn plugin_info() -> GetPluginInfoResponse {
    let (name, vendor_version) = (NAME.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    GetPluginInfoResponse { name, vendor_version, manifest: Default::default() }
}

fn plugin_capabilities() -> GetPluginCapabilitiesResponse {
    let capabilities = vec![
        PluginService::ControllerService.into(),
        PluginService::VolumeAccessibilityConstraints.into(),
        VolumeExpansion::Online.into(),
    ];
    GetPluginCapabilitiesResponse { capabilities }
}

fn controller_capabilities() -> ControllerGetCapabilitiesResponse {
    use ControllerRpc::*;
    let calls = [
        CreateDeleteVolume,
        PublishUnpublishVolume,
        ListVolumes,
        ListVolumesPublishedNodes,
        VolumeCondition,
        GetCapacity,
        CreateDeleteSnapshot,
        ListSnapshots,
        CloneVolume,
        ExpandVolume,
        SingleNodeMultiWriter,
    ];
    ControllerGetCapabilitiesResponse { capabilities: calls.map(Into::into).into() }
}

fn node_capabilities() -> NodeGetCapabilitiesResponse {
    use NodeRpc::*;
    let calls = [StageUnstageVolume, GetVolumeStats, ExpandVolume, SingleNodeMultiWriter];
    NodeGetCapabilitiesResponse { capabilities: calls.map(Into::into).into() }
}

fn node_info(plugin: &Plugin) -> NodeGetInfoResponse {
    NodeGetInfoResponse {
        node_id: plugin.node_id.clone(),
        max_volumes_per_node: 0,
        accessible_topology: Some(Topology { segments: plugin.topology() }),
    }
}
