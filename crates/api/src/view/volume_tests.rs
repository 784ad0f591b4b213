//! Views of volumes and plugins.

use model::*;
use serde_json::json;

use super::VolumeUse;
use crate::{CsiPlugin, Intent, admit_csi_volume, decode};

fn volume() -> Volume {
    let spec = json!({
        "ID": "db", "PluginID": "p", "ExternalID": "x", "Secrets": {"a": "hunter2"},
        "MountOptions": {"FSType": "xfs", "MountFlags": ["pass=hunter2", "ro"]},
        "RequestedCapabilities": [{"AccessMode": "multi-node-single-writer", "AttachmentMode": "file-system"}],
    });
    let admitted =
        admit_csi_volume(decode::from_value(&spec).unwrap(), Intent::Register, "default");
    let admitted = admitted.unwrap();
    Volume {
        spec: admitted.spec,
        backing: admitted.backing,
        home: None,
        origin: Origin::Registered,
        is_being_deleted: false,
        grows_on_nodes: false,
        pool: None,
        stamps: Stamps::default(),
    }
}

#[test]
fn a_volume_shows_its_readers_and_writers_and_no_secret() {
    let volume = volume();
    let claim = |number, read_only| {
        let job = JobKey { namespace: Default::default(), id: "j".into() };
        let (capability, mount_options) =
            (volume.spec.capabilities[0], volume.spec.mount_options.clone());
        let claim = Claim {
            id: ClaimId { alloc: AllocId::from_u128(number), label: "v".into() },
            volume: volume.spec.key.clone(),
            node: NodeId::MIN,
            slot: Slot { job, group: "g".into(), index: 0 },
            usage: Usage { capability, read_only, mount_options },
            is_granted: read_only,
            status: ClaimStatus::default(),
            stamps: Stamps::default(),
        };
        super::claim(&claim, None, None)
    };
    let used = VolumeUse { claims: vec![claim(1, true), claim(2, false)], ..Default::default() };
    let shown = json!(super::csi_volume(&volume, &CsiPlugin::default(), used));
    assert_eq!(shown["ReadAllocs"], json!({AllocId::from_u128(1).to_string(): null}));
    assert_eq!(shown["WriteAllocs"], json!({AllocId::from_u128(2).to_string(): null}));
    assert_eq!(
        [&shown["Claims"][0]["Phase"], &shown["Claims"][1]["Phase"]],
        ["mounting", "waiting"]
    );
    assert_eq!(shown["MountOptions"], json!({"FSType": "xfs", "MountFlags": ["[REDACTED]"]}));
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
}

#[test]
fn a_volume_is_schedulable_only_with_a_healthy_node_and_any_controller_that_it_needs() {
    let is_schedulable = |volume: &Volume, nodes_healthy, controller_required| {
        let plugin = CsiPlugin { nodes_healthy, controller_required, ..Default::default() };
        super::csi_volume(volume, &plugin, VolumeUse::default()).schedulable
    };
    assert!(is_schedulable(&volume(), 1, false));
    assert!(!is_schedulable(&volume(), 0, false) && !is_schedulable(&volume(), 1, true));
    assert!(!is_schedulable(&Volume { is_being_deleted: true, ..volume() }, 1, false));
}

#[test]
fn an_operation_shows_none_of_its_secrets() {
    let secrets = volume().spec.secrets;
    let operation = Operation {
        id: OperationId::MIN,
        plugin: "p".into(),
        volume: None,
        kind: OperationKind::DeleteSnapshot { snapshot: "s".into(), secrets },
        controller: None,
        charge: None,
        successor: None,
        secrets: Default::default(),
        status: OperationStatus::Pending { trouble: Some("no controller".into()) },
        stamps: Stamps::default(),
    };
    let shown = json!(super::operation(&operation, |_| None));
    assert_eq!([&shown["Kind"], &shown["StatusDescription"]], ["delete-snapshot", "no controller"]);
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
}
