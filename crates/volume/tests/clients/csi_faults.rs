//! The CSI client, with a plugin that fails, hangs, dies or talks too much.

use std::time::Duration;

use model::AccessMode::*;
use model::controller::{Call, Code, Page};
use model::{Feature, PluginRole, Properties};
use testplugin::{Fault, Method, Plugin};
use volume::csi::wire;

use crate::harness::*;

#[test]
fn each_status_keeps_its_meaning() {
    use Code::*;
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let passing = [Unavailable, TimedOut, Aborted, Internal, NotFound, FailedPrecondition];
        let lasting = [Exhausted, Invalid, AlreadyExists, OutOfRange, Denied, Unimplemented];
        for code in passing.into_iter().chain(lasting) {
            plugin.inject(Fault::fail(Method::Create, code).once());
            assert_fails(node.call(create("data", Properties::new())).await, code, "CreateVolume");
        }
    });
}

#[test]
fn only_a_plugin_that_attaches_or_has_a_topology_must_describe_its_node() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        plugin.configure(|settings| {
            settings.describes_nodes = false;
            settings.features.remove(&Feature::Attach);
        });
        let node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeWriter).await;
        node.publish(&held, "target").await.unwrap();
        for feature in [Feature::Attach, Feature::Topology] {
            plugin.configure(|settings| _ = settings.features.insert(feature));
            let probed = node.client.probe(PluginRole::Monolith).await;
            assert_fails(probed, Code::Unimplemented, "NodeGetInfo");
            plugin.configure(|settings| _ = settings.features.remove(&feature));
        }
        plugin.assert_no_violations();
    });
}

#[test]
fn not_found_ends_every_undoing_but_a_detach() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let held = node.create("data", SingleNodeWriter).await;
        let faults = [Method::Unpublish, Method::Unstage, Method::Detach, Method::Delete]
            .map(|method| plugin.inject(Fault::fail(method, Code::NotFound)));
        node.unpublish(&held, "target").await.unwrap();
        node.unstage(&held).await.unwrap();
        assert_fails(node.detach(&held).await, Code::NotFound, "ControllerUnpublishVolume");
        node.call(delete(&held.id)).await.unwrap();
        assert!(faults.iter().all(|fault| fault.hits() == 1));
    });
}

#[test]
fn a_call_that_times_out_may_still_happen() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeWriter).await;
        let hang = plugin.inject(Fault::hang_before(Method::Publish).on("data"));
        let hasty = node.client.clone().with_deadline(Duration::from_secs(2));
        let target = node.target("target");
        let outcome = hasty.publish(&held.id, &held.staging, &target, &held.terms, &node.facts);
        assert_fails(outcome.await, Code::TimedOut, "NodePublishVolume got no answer within 2s");
        hang.wait_until_hit();

        assert_fails(node.unpublish(&held, "target").await, Code::Aborted, "under way");
        let other = node.staged("other", SingleNodeWriter).await;
        node.publish(&other, "other").await.unwrap();
        hang.release();
        plugin.wait_for(Method::Publish, "data", 1);
        assert!(is_mounted(&target));
        plugin.assert_no_violations();
    });
}

#[test]
fn only_a_call_that_found_no_plugin_is_not_sent() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let mut node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeWriter).await;
        plugin.inject(Fault::die_after(Method::Publish).once());
        assert_fails(node.publish(&held, "target").await, Code::Unavailable, "cut off");
        assert!(is_mounted(&node.target("target")));
        node.running.kill();
        assert_fails(node.publish(&held, "target").await, Code::NotSent, "csi.sock");
        assert_fails(node.client.probe(PluginRole::Node).await, Code::NotSent, "csi.sock");

        node.running.restart();
        node.publish(&held, "target").await.unwrap();
        node.unpublish(&held, "target").await.unwrap();
        assert!(!is_mounted(&node.target("target")));
        plugin.assert_no_violations();
    });
}

#[test]
fn an_answer_that_is_too_long_leaves_doubt() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        // The list has the name twice.
        plugin.add_volume(&"x".repeat(2 << 20));
        let listed = node.call(Call::ListVolumes { page: Page::default() }).await;
        assert_fails(listed, Code::Internal, "too large");
    });
}

#[test]
fn a_plugin_that_echoes_secrets_and_flags_gets_none_into_a_fault() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let mut held = node.create("data", SingleNodeWriter).await;
        held.terms.usage.mount_options.flags = vec!["pass=tulip".into()];
        for method in [Method::Attach, Method::Stage, Method::Publish, Method::Delete] {
            plugin.inject(Fault::echo_secrets(method));
        }
        for fault in [
            node.attach(&mut held).await.unwrap_err(),
            node.stage(&held).await.unwrap_err(),
            node.publish(&held, "target").await.unwrap_err(),
            node.call(delete(&held.id)).await.unwrap_err(),
        ] {
            let text = fault.message;
            assert!(text.contains(r#"cannot use {"password": "[redacted]"}"#), "{text}");
            assert!(!text.contains("horse") && !text.contains("tulip"), "{text}");
        }
    });
}

#[test]
fn no_message_shows_its_secrets_or_flags_in_debug() {
    macro_rules! shown {
        ($($message:ident),+) => {
            [$(format!("{:?}", wire::$message { secrets: secrets().0, ..Default::default() })),+]
        };
    }
    let requests = shown!(
        CreateVolumeRequest,
        DeleteVolumeRequest,
        ControllerPublishVolumeRequest,
        ControllerUnpublishVolumeRequest,
        ValidateVolumeCapabilitiesRequest,
        CreateSnapshotRequest,
        DeleteSnapshotRequest,
        ListSnapshotsRequest,
        ControllerExpandVolumeRequest,
        NodeStageVolumeRequest,
        NodePublishVolumeRequest,
        NodeExpandVolumeRequest
    );
    let mount = wire::MountVolume { fs_type: "xfs".into(), mount_flags: vec![PASSWORD.into()] };
    let access_type = Some(wire::AccessType::Mount(mount));
    let capability = format!("{:?}", wire::VolumeCapability { access_type, access_mode: None });
    assert!(capability.contains("xfs"));
    for text in requests.iter().chain([&capability]) {
        assert!(!text.contains("horse"), "{text}");
    }
}

#[test]
fn the_fault_of_a_release_shows_nothing_of_the_terms() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let mut held = node.create("data", SingleNodeWriter).await;
        held.terms.usage.mount_options.flags = vec!["pass=injected".into()];
        for method in [Method::Unpublish, Method::Unstage] {
            plugin.inject(Fault::fail(method, Code::Internal));
        }
        assert_fails(node.unpublish(&held, "target").await, Code::Internal, "[redacted]");
        assert_fails(node.unstage(&held).await, Code::Internal, "[redacted]");
    });
}
