//! The CSI client, with a plugin that behaves.

use std::fs;

use model::AccessMode::*;
use model::controller::{Answer, Call, Code, Page};
use model::{AttachmentMode, Content, Feature, PluginRole, Properties, SizeRange, Topology};
use testkit::scratch;
use testplugin::{Method, Plugin};
use volume::csi::Client;

use crate::harness::*;

#[test]
fn a_volume_lives_its_whole_life_and_every_call_can_be_repeated() {
    isolated(async {
        let plugin = Plugin::csi("plugin").needing_secret("password", PASSWORD);
        let node = Csi::start(&plugin, "a").await;
        node.staged("data", SingleNodeWriter).await;
        let mut held = node.staged("data", SingleNodeWriter).await;
        for _ in 0..2 {
            node.publish(&held, "target").await.unwrap();
        }
        fs::write(node.target("target/row"), "kept").unwrap();
        assert_eq!(fs::read(plugin.volume("data").directory.join("row")).unwrap(), b"kept");

        let (volume, size) = (held.id.clone(), SizeRange { min: 8192, max: 0 });
        let grown = node.call(Call::Expand { volume, size, usage: None, secrets: secrets() }).await;
        assert_eq!(grown, Ok(Answer::Expanded { bytes: 8192, grows_on_nodes: true }));
        held.terms.grow_to = 8192;
        let target = node.target("target");
        node.client.grow(&held.id, &held.staging, &target, &held.terms, &node.facts).await.unwrap();
        assert_eq!(plugin.volume("data").grown_to, 8192);

        for _ in 0..2 {
            node.unpublish(&held, "target").await.unwrap();
            node.unstage(&held).await.unwrap();
            node.detach(&held).await.unwrap();
            node.call(delete(&held.id)).await.unwrap();
        }
        assert!(!target.exists() && !is_mounted(&held.staging));
        assert!(plugin.volume_names().is_empty());
        plugin.assert_no_violations();
    });
}

#[test]
fn a_probe_asks_only_the_services_of_its_role() {
    isolated(async {
        let plugin = Plugin::csi("plugin").with(Feature::Topology);
        plugin.configure(|settings| settings.max_volumes = 7);
        let probe = async |role: PluginRole| {
            let socket = scratch().join("csi.sock");
            let _running = plugin.start(role, "a", &socket);
            Client::new(socket).probe(role).await
        };
        let node = probe(PluginRole::Node).await.unwrap();
        assert_eq!((node.node_id.as_str(), node.max_volumes), ("a", 7));
        assert_eq!(node.topology, Topology(properties([("zone", "a")])));
        assert!(node.has(Feature::Controller) && node.has(Feature::Stage));
        assert!(!node.has(Feature::Attach));
        let controller = probe(PluginRole::Controller).await.unwrap();
        assert!(controller.has(Feature::Attach) && controller.node_id.is_empty());
        let mut advertised = Default::default();
        plugin.configure(|settings| advertised = settings.features.clone());
        assert_eq!(probe(PluginRole::Monolith).await.unwrap().features, advertised);

        plugin.configure(|settings| _ = settings.features.remove(&Feature::Controller));
        assert!(!probe(PluginRole::Monolith).await.unwrap().has(Feature::CreateDelete));
        assert_fails(
            probe(PluginRole::Controller).await,
            Code::Unimplemented,
            "CONTROLLER_SERVICE",
        );
        plugin.configure(|settings| settings.is_ready = false);
        assert_fails(probe(PluginRole::Node).await, Code::Unavailable, "not ready");
    });
}

#[test]
fn what_is_not_advertised_is_skipped_or_refused_and_never_sent() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        plugin.configure(|it| it.features = [Feature::Controller, Feature::CreateDelete].into());
        let node = Csi::start(&plugin, "a").await;
        let mut held = node.staged("data", SingleNodeSingleWriter).await;
        node.publish(&held, "target").await.unwrap();
        let target = node.target("target");
        node.client.grow(&held.id, &held.staging, &target, &held.terms, &node.facts).await.unwrap();
        node.unpublish(&held, "target").await.unwrap();
        node.unstage(&held).await.unwrap();
        node.detach(&held).await.unwrap();

        held.terms.usage = usage(SingleNodeMultiWriter);
        let shared = node.publish(&held, "target").await;
        assert_fails(shared, Code::Unimplemented, "SINGLE_NODE_MULTI_WRITER");
        let [mut clone, mut placed] = [(); 2].map(|()| create("other", Properties::new()));
        if let (Call::Create { content, .. }, Call::Create { topology, .. }) =
            (&mut clone, &mut placed)
        {
            *content = Some(Content::Volume(held.id.clone()));
            topology.required.push(Topology(properties([("zone", "a")])));
        }
        let (volume, size) = (held.id.clone(), SizeRange { min: 8192, max: 0 });
        for (call, capability) in [
            (clone, "CLONE_VOLUME"),
            (placed, "VOLUME_ACCESSIBILITY_CONSTRAINTS"),
            (Call::Expand { volume, size, usage: None, secrets: secrets() }, "EXPAND_VOLUME"),
            (Call::ListVolumes { page: Page::default() }, "LIST_VOLUMES"),
            (Call::ListSnapshots { page: Page::default(), secrets: secrets() }, "LIST_SNAPSHOTS"),
            (Call::DeleteSnapshot { snapshot: "s".into(), secrets: secrets() }, "DELETE_SNAPSHOT"),
            (Call::Capacity { shape: Default::default(), topology: None }, "GET_CAPACITY"),
        ] {
            assert_fails(node.call(call).await, Code::Unimplemented, capability);
        }
        assert_eq!(plugin.history("data"), [Method::Create, Method::Publish, Method::Unpublish]);
        plugin.assert_no_violations();
    });
}

#[test]
fn a_reader_is_attached_read_only_just_where_that_is_advertised() {
    isolated(async {
        let can = Plugin::csi("can");
        let cannot = Plugin::csi("cannot").without(Feature::AttachReadOnly);
        for (plugin, name, expected) in [(can, "a", true), (cannot, "b", false)] {
            let node = Csi::start(&plugin, name).await;
            let held = node.staged("data", MultiNodeReaderOnly).await;
            node.publish(&held, "target").await.unwrap();
            assert_eq!(plugin.volume("data").attached[0].read_only, expected);
            assert!(fs::write(node.target("target/row"), "").is_err());
        }
    });
}

#[test]
fn a_block_volume_is_published_as_a_file() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let mut held = node.create("data", SingleNodeWriter).await;
        held.terms.usage.capability.attachment = AttachmentMode::BlockDevice;
        node.attach(&mut held).await.unwrap();
        node.stage(&held).await.unwrap();
        node.publish(&held, "target").await.unwrap();
        assert_eq!(fs::read(node.target("target")).unwrap().len(), 4096);
    });
}

#[test]
fn a_detach_from_no_node_is_never_sent() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let volume = node.staged("data", SingleNodeWriter).await.id;
        let call = Call::Detach { volume, node: String::new(), secrets: secrets() };
        assert_fails(node.call(call).await, Code::Invalid, "node id is empty");
        plugin.assert_no_violations();
    });
}

#[test]
fn a_volume_is_made_in_the_preferred_zone_among_those_required() {
    isolated(async {
        let plugin = Plugin::csi("plugin").with(Feature::Topology);
        let node = Csi::start(&plugin, "a").await;
        let zone = |name| Topology(properties([("zone", name)]));
        let mut call = create("data", Properties::new());
        if let Call::Create { topology, .. } = &mut call {
            topology.required = vec![zone("b"), zone("c")];
            topology.preferred =
                vec![zone("a"), Topology(properties([("zone", "c"), ("rack", "1")]))];
        }
        assert_eq!(backing(node.call(call).await).topologies, [zone("c")]);
    });
}

#[test]
fn snapshots_are_restored_and_lists_come_in_pages() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        plugin.configure(|settings| settings.capacity = 10_000);
        let node = Csi::start(&plugin, "a").await;
        let volume = node.staged("data", SingleNodeWriter).await.id;
        fs::write(plugin.volume("data").directory.join("row"), "kept").unwrap();
        let (name, parameters) = ("nightly".into(), Properties::new());
        let taken =
            node.call(Call::CreateSnapshot { volume, name, parameters, secrets: secrets() });
        let Ok(Answer::Snapshot(snapshot)) = taken.await else { panic!("no snapshot") };
        assert!(snapshot.is_ready && snapshot.created_at.0 > 0 && snapshot.bytes == 4096);
        let mut restore = create("restored", Properties::new());
        if let Call::Create { content, .. } = &mut restore {
            *content = Some(Content::Snapshot(snapshot.id.clone()));
        }
        let restored = backing(node.call(restore).await);
        assert!(plugin.volume("restored").directory.join("row").exists());
        let free = node.call(Call::Capacity { shape: Default::default(), topology: None }).await;
        assert_eq!(free, Ok(Answer::Capacity { bytes: 10_000 - 2 * 4096 }));

        let list = async |token| match node
            .call(Call::ListVolumes { page: Page { size: 1, token } })
            .await
        {
            Ok(Answer::Volumes { mut entries, next_token }) => (entries.remove(0), next_token),
            other => panic!("{other:?}"),
        };
        let (first, token) = list(String::new()).await;
        assert_eq!(first.attached_nodes, ["a"]);
        let (second, token) = list(token).await;
        assert_eq!((second.backing, token.as_str()), (restored, ""));

        let listed = node.call(Call::ListSnapshots { page: Page::default(), secrets: secrets() });
        let entries = vec![snapshot.clone()];
        assert_eq!(listed.await, Ok(Answer::Snapshots { entries, next_token: String::new() }));
        node.call(Call::DeleteSnapshot { snapshot: snapshot.id, secrets: secrets() })
            .await
            .unwrap();
        assert!(plugin.snapshot_names().is_empty());
    });
}

#[test]
fn a_validation_that_is_not_confirmed_fails() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let (node, id) = (Csi::start(&plugin, "a").await, plugin.add_volume("old"));
        assert_eq!(node.call(validate(&id, Properties::new())).await, Ok(Answer::Done));
        let unconfirmed = node.call(validate(&id, properties([("invalid", "")]))).await;
        assert_fails(unconfirmed, Code::Invalid, "unknown parameter");
        assert_fails(node.call(validate("old", Properties::new())).await, Code::NotFound, "old");
    });
}

#[test]
fn a_plugin_is_reached_at_its_endpoint_however_long_the_path() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let directory = scratch().join("d".repeat(200));
        fs::create_dir(&directory).unwrap();
        let argv = plugin.command(PluginRole::Node, "a");
        let mut command = std::process::Command::new(&argv[0]);
        command.args(&argv[1..]).env("CSI_ENDPOINT", "unix://csi.sock").current_dir(&directory);
        let child = command.spawn().unwrap();
        let client = Client::new(directory.join("csi.sock"));
        testkit::wait_until("the plugin answers", || {
            let runtime = tokio::runtime::Handle::current();
            tokio::task::block_in_place(|| runtime.block_on(client.probe(PluginRole::Node))).is_ok()
        });
        end(child);
    });
}
