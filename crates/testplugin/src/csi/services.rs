//! Routes each gRPC method through the gate to its effect, and advertises what is switched on.

use model::Feature;
use tonic::{Request, Response, Status};
use volume::csi::wire::*;

use super::dispatch::{Head, Reply, Services};
use super::{attach, controller, name_of, node, topology};
use crate::Method;

#[tonic::async_trait]
impl identity_server::Identity for Services {
    async fn get_plugin_info(
        &self,
        _: Request<GetPluginInfoRequest>,
    ) -> Reply<GetPluginInfoResponse> {
        let (name, vendor_version) = ("strict.tentpeg.test".into(), "1.0".into());
        Ok(Response::new(GetPluginInfoResponse { name, vendor_version, ..Default::default() }))
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Reply<GetPluginCapabilitiesResponse> {
        let mut capabilities = self.advertise([
            (Feature::Controller, PluginService::ControllerService),
            (Feature::Topology, PluginService::VolumeAccessibilityConstraints),
        ]);
        capabilities.extend(self.advertise::<_, PluginCapability>([
            (Feature::OnlineExpansion, VolumeExpansion::Online),
            (Feature::OfflineExpansion, VolumeExpansion::Offline),
        ]));
        Ok(Response::new(GetPluginCapabilitiesResponse { capabilities }))
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Reply<ProbeResponse> {
        self.serve(Head::of(Method::Probe, ""), (), |_, state, ()| {
            Ok(ProbeResponse { ready: (!state.settings.is_ready).then_some(false) })
        })
        .await
    }
}

#[tonic::async_trait]
impl controller_server::Controller for Services {
    async fn controller_get_capabilities(
        &self,
        _: Request<ControllerGetCapabilitiesRequest>,
    ) -> Reply<ControllerGetCapabilitiesResponse> {
        if !self.0.role.serves_controller()
            || !self.0.store.read().settings.has(Feature::Controller)
        {
            return Err(Status::unimplemented("this is no controller"));
        }
        let capabilities = self.advertise([
            (Feature::CreateDelete, ControllerRpc::CreateDeleteVolume),
            (Feature::Attach, ControllerRpc::PublishUnpublishVolume),
            (Feature::AttachReadOnly, ControllerRpc::PublishReadonly),
            (Feature::ListVolumes, ControllerRpc::ListVolumes),
            (Feature::ListAttachedNodes, ControllerRpc::ListVolumesPublishedNodes),
            (Feature::GetCapacity, ControllerRpc::GetCapacity),
            (Feature::Snapshot, ControllerRpc::CreateDeleteSnapshot),
            (Feature::ListSnapshots, ControllerRpc::ListSnapshots),
            (Feature::Clone, ControllerRpc::CloneVolume),
            (Feature::Expand, ControllerRpc::ExpandVolume),
            (Feature::SingleNodeMultiWriter, ControllerRpc::SingleNodeMultiWriter),
        ]);
        Ok(Response::new(ControllerGetCapabilitiesResponse { capabilities }))
    }

    async fn create_volume(
        &self,
        request: Request<CreateVolumeRequest>,
    ) -> Reply<CreateVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Create, &it.name).secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capabilities), it, controller::create).await
    }

    async fn delete_volume(
        &self,
        request: Request<DeleteVolumeRequest>,
    ) -> Reply<DeleteVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Delete, name_of(&it.volume_id)).secrets(&mut it.secrets);
        self.serve(call, it, controller::delete).await
    }

    async fn controller_publish_volume(
        &self,
        request: Request<ControllerPublishVolumeRequest>,
    ) -> Reply<ControllerPublishVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Attach, name_of(&it.volume_id))
            .at(&it.node_id)
            .secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capability), it, attach::attach).await
    }

    async fn controller_unpublish_volume(
        &self,
        request: Request<ControllerUnpublishVolumeRequest>,
    ) -> Reply<ControllerUnpublishVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Detach, name_of(&it.volume_id))
            .at(&it.node_id)
            .secrets(&mut it.secrets);
        self.serve(call, it, attach::detach).await
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<ValidateVolumeCapabilitiesResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Validate, name_of(&it.volume_id)).secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capabilities), it, controller::validate).await
    }

    async fn list_volumes(
        &self,
        request: Request<ListVolumesRequest>,
    ) -> Reply<ListVolumesResponse> {
        let it = request.into_inner();
        let call = Head::of(Method::ListVolumes, "");
        self.serve(call, it, controller::list_volumes).await
    }

    async fn get_capacity(
        &self,
        request: Request<GetCapacityRequest>,
    ) -> Reply<GetCapacityResponse> {
        let it = request.into_inner();
        let call = Head::of(Method::Capacity, "");
        self.serve(call.flags(&it.volume_capabilities), it, controller::capacity).await
    }

    async fn create_snapshot(
        &self,
        request: Request<CreateSnapshotRequest>,
    ) -> Reply<CreateSnapshotResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::CreateSnapshot, name_of(&it.source_volume_id))
            .at(&it.name)
            .secrets(&mut it.secrets);
        self.serve(call, it, controller::create_snapshot).await
    }

    async fn delete_snapshot(
        &self,
        request: Request<DeleteSnapshotRequest>,
    ) -> Reply<DeleteSnapshotResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::DeleteSnapshot, "")
            .at(controller::snapshot_name(&it.snapshot_id))
            .secrets(&mut it.secrets);
        self.serve(call, it, controller::delete_snapshot).await
    }

    async fn list_snapshots(
        &self,
        request: Request<ListSnapshotsRequest>,
    ) -> Reply<ListSnapshotsResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::ListSnapshots, "").secrets(&mut it.secrets);
        self.serve(call, it, controller::list_snapshots).await
    }

    async fn controller_expand_volume(
        &self,
        request: Request<ControllerExpandVolumeRequest>,
    ) -> Reply<ControllerExpandVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Expand, name_of(&it.volume_id)).secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capability), it, controller::expand).await
    }
}

#[tonic::async_trait]
impl node_server::Node for Services {
    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Reply<NodeGetCapabilitiesResponse> {
        if !self.0.role.serves_node() {
            return Err(Status::unimplemented("this is only a controller"));
        }
        let capabilities = self.advertise([
            (Feature::Stage, NodeRpc::StageUnstageVolume),
            (Feature::NodeExpand, NodeRpc::ExpandVolume),
            (Feature::SingleNodeMultiWriter, NodeRpc::SingleNodeMultiWriter),
        ]);
        Ok(Response::new(NodeGetCapabilitiesResponse { capabilities }))
    }

    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Reply<NodeGetInfoResponse> {
        let (settings, node) = (self.0.store.read().settings, &self.0.node);
        if !settings.describes_nodes {
            return Err(Status::unimplemented("NodeGetInfo is left out"));
        }
        let place = topology(&settings.zone_of(node));
        Ok(Response::new(NodeGetInfoResponse {
            node_id: node.clone(),
            max_volumes_per_node: settings.max_volumes as i64,
            accessible_topology: settings.has(Feature::Topology).then_some(place),
        }))
    }

    async fn node_get_volume_stats(
        &self,
        _: Request<NodeGetVolumeStatsRequest>,
    ) -> Reply<NodeGetVolumeStatsResponse> {
        Err(Status::unimplemented("GET_VOLUME_STATS is not advertised"))
    }

    async fn node_stage_volume(
        &self,
        request: Request<NodeStageVolumeRequest>,
    ) -> Reply<NodeStageVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Stage, name_of(&it.volume_id))
            .at(&it.staging_target_path)
            .secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capability), it, node::stage).await
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Reply<NodeUnstageVolumeResponse> {
        let it = request.into_inner();
        let call = Head::of(Method::Unstage, name_of(&it.volume_id)).at(&it.staging_target_path);
        self.serve(call, it, node::unstage).await
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Reply<NodePublishVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Publish, name_of(&it.volume_id))
            .at(&it.target_path)
            .secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capability), it, node::publish).await
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Reply<NodeUnpublishVolumeResponse> {
        let it = request.into_inner();
        let call = Head::of(Method::Unpublish, name_of(&it.volume_id)).at(&it.target_path);
        self.serve(call, it, node::unpublish).await
    }

    async fn node_expand_volume(
        &self,
        request: Request<NodeExpandVolumeRequest>,
    ) -> Reply<NodeExpandVolumeResponse> {
        let mut it = request.into_inner();
        let call = Head::of(Method::Grow, name_of(&it.volume_id))
            .at(&it.volume_path)
            .secrets(&mut it.secrets);
        self.serve(call.flags(&it.volume_capability), it, node::grow).await
    }
}
