//! What a plugin says of itself and of what it can do.

use model::Properties;
use prost::Message;

use super::Topology;

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginInfoRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginInfoResponse {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub vendor_version: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub manifest: Properties,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProbeRequest {}

/// A plugin that leaves `ready` out is ready.
#[derive(Clone, PartialEq, Message)]
pub struct ProbeResponse {
    #[prost(message, optional, tag = "1")]
    pub ready: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginCapabilitiesRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginCapabilitiesResponse {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<PluginCapability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PluginCapability {
    #[prost(oneof = "PluginCapabilityKind", tags = "1, 2")]
    pub kind: Option<PluginCapabilityKind>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum PluginCapabilityKind {
    #[prost(message, tag = "1")]
    Service(ServiceCapability),
    #[prost(message, tag = "2")]
    VolumeExpansion(ExpansionCapability),
}

#[derive(Clone, PartialEq, Message)]
pub struct ServiceCapability {
    #[prost(enumeration = "PluginService", tag = "1")]
    pub kind: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum PluginService {
    Unknown = 0,
    ControllerService = 1,
    VolumeAccessibilityConstraints = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExpansionCapability {
    #[prost(enumeration = "VolumeExpansion", tag = "1")]
    pub kind: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum VolumeExpansion {
    Unknown = 0,
    Online = 1,
    Offline = 2,
}

#[derive(Clone, PartialEq, Message)]
pub struct ControllerGetCapabilitiesRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct ControllerGetCapabilitiesResponse {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<ControllerServiceCapability>,
}

/// A `oneof` with one case is, on the wire, an optional field.
#[derive(Clone, PartialEq, Message)]
pub struct ControllerServiceCapability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<ControllerRpcCapability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ControllerRpcCapability {
    #[prost(enumeration = "ControllerRpc", tag = "1")]
    pub kind: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum ControllerRpc {
    Unknown = 0,
    CreateDeleteVolume = 1,
    PublishUnpublishVolume = 2,
    ListVolumes = 3,
    GetCapacity = 4,
    CreateDeleteSnapshot = 5,
    ListSnapshots = 6,
    CloneVolume = 7,
    PublishReadonly = 8,
    ExpandVolume = 9,
    ListVolumesPublishedNodes = 10,
    VolumeCondition = 11,
    GetVolume = 12,
    SingleNodeMultiWriter = 13,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGetCapabilitiesRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGetCapabilitiesResponse {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<NodeServiceCapability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeServiceCapability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<NodeRpcCapability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeRpcCapability {
    #[prost(enumeration = "NodeRpc", tag = "1")]
    pub kind: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum NodeRpc {
    Unknown = 0,
    StageUnstageVolume = 1,
    GetVolumeStats = 2,
    ExpandVolume = 3,
    VolumeCondition = 4,
    SingleNodeMultiWriter = 5,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGetInfoRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGetInfoResponse {
    #[prost(string, tag = "1")]
    pub node_id: String,
    #[prost(int64, tag = "2")]
    pub max_volumes_per_node: i64,
    #[prost(message, optional, tag = "3")]
    pub accessible_topology: Option<Topology>,
}

impl From<PluginService> for PluginCapability {
    fn from(kind: PluginService) -> Self {
        Self { kind: Some(PluginCapabilityKind::Service(ServiceCapability { kind: kind.into() })) }
    }
}

impl From<VolumeExpansion> for PluginCapability {
    fn from(kind: VolumeExpansion) -> Self {
        let expansion = ExpansionCapability { kind: kind.into() };
        Self { kind: Some(PluginCapabilityKind::VolumeExpansion(expansion)) }
    }
}

impl From<ControllerRpc> for ControllerServiceCapability {
    fn from(kind: ControllerRpc) -> Self {
        Self { rpc: Some(ControllerRpcCapability { kind: kind.into() }) }
    }
}

impl From<NodeRpc> for NodeServiceCapability {
    fn from(kind: NodeRpc) -> Self {
        Self { rpc: Some(NodeRpcCapability { kind: kind.into() }) }
    }
}
