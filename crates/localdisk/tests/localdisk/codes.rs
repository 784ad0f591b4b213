//! The codes that CSI's tables of errors prescribe, since callers recover by them.

use tonic::Code;
use volume::csi::wire::{
    ControllerExpandVolumeRequest, CreateVolumeRequest, Mode, NodeExpandVolumeRequest,
    NodePublishVolumeRequest, Topology, TopologyRequirement,
};

use crate::calls::{at_least, capability, creation, refused};
use crate::rig::*;

#[test]
fn a_use_that_exceeds_a_volume_gets_each_calls_own_code() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "ext4", 16 * MIB);
        let as_xfs = volume.by(capability("xfs", Mode::SingleNodeMultiWriter, &[]));
        plugin.attach_to(&volume, "n1").unwrap();
        refused(plugin.stage(&as_xfs), Code::FailedPrecondition, "has ext4");
        refused(plugin.publish(&as_xfs, "main", false), Code::FailedPrecondition, "has ext4");
        let growth = NodeExpandVolumeRequest {
            volume_path: plugin.target(&volume, "main").display().to_string(),
            volume_id: volume.id,
            volume_capability: Some(as_xfs.capability),
            ..Default::default()
        };
        refused(plugin.call(growth), Code::InvalidArgument, "has ext4");
    });
}

#[test]
fn an_expansion_for_a_use_that_the_volume_lacks_grows_nothing() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let expansion = ControllerExpandVolumeRequest {
            volume_id: plugin.create("v", "ext4", 16 * MIB).id,
            capacity_range: at_least(32 * MIB),
            volume_capability: Some(capability("xfs", Mode::SingleNodeMultiWriter, &[])),
            ..Default::default()
        };
        refused(plugin.call(expansion), Code::InvalidArgument, "has ext4");
        assert_eq!(plugin.list()[0].volume.as_ref().unwrap().capacity_bytes, 16 * MIB);
    });
}

#[test]
fn a_publish_with_no_staging_path_is_told_to_stage_first() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let volume = plugin.create("v", "", 16 * MIB);
        let publication = NodePublishVolumeRequest {
            target_path: plugin.target(&volume, "main").display().to_string(),
            volume_id: volume.id,
            volume_capability: Some(volume.capability),
            ..Default::default()
        };
        refused(plugin.call(publication), Code::FailedPrecondition, "staging path");
    });
}

#[test]
fn a_name_that_is_taken_in_another_topology_already_exists() {
    on_kernel(|| {
        let plugin = Setup::new().start();
        let within = |key: &str, node: &str| {
            let requisite = vec![Topology { segments: [(key.into(), node.into())].into() }];
            let places = Some(TopologyRequirement { requisite, preferred: vec![] });
            plugin.make(CreateVolumeRequest {
                accessibility_requirements: places,
                ..creation("v", "", 1)
            })
        };
        let made = within("tentpeg/node", "n1").unwrap();
        refused(within("tentpeg/node", "n2"), Code::AlreadyExists, "topology");
        assert_eq!(within("tentpeg/Node", "n1").unwrap().id, made.id);
    });
}
