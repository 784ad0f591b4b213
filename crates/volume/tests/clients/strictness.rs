//! The strict plugin catches what it claims to. Other tests prove little unless it does.

use std::fmt::Debug;

use model::AccessMode::*;
use model::controller::Code;
use model::{Feature, Properties};
use testplugin::{Fault, Method, Plugin};

use crate::harness::*;

#[track_caller]
fn assert_caught<T: Debug>(
    plugin: &Plugin,
    outcome: Result<T, model::controller::Fault>,
    rule: &str,
) {
    assert_fails(outcome, Code::FailedPrecondition, rule);
    let violations = plugin.take_violations();
    assert!(violations.len() == 1 && violations[0].contains(rule), "{violations:?}");
}

#[test]
fn a_call_out_of_order_is_caught() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let mut held = node.create("data", SingleNodeWriter).await;
        assert_caught(&plugin, node.stage(&held).await, "not attached");
        node.attach(&mut held).await.unwrap();
        assert_caught(&plugin, node.publish(&held, "target").await, "not staged");
        let astray = Held { staging: node.target("nowhere"), ..held.clone() };
        assert_caught(&plugin, node.stage(&astray).await, "staging directory is missing");
        node.stage(&held).await.unwrap();
        assert_caught(&plugin, node.publish(&held, "no/parent").await, "parent is missing");
        node.publish(&held, "target").await.unwrap();

        assert_caught(&plugin, node.unstage(&held).await, "still published");
        node.unpublish(&held, "target").await.unwrap();
        assert_caught(&plugin, node.detach(&held).await, "still staged");
        node.unstage(&held).await.unwrap();
        assert_caught(&plugin, node.call(delete(&held.id)).await, "still attached");
    });
}

#[test]
fn a_second_user_or_a_changed_repeat_is_caught() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let (a, b) = (Csi::start(&plugin, "a").await, Csi::start(&plugin, "b").await);
        let mut held = a.staged("data", SingleNodeWriter).await;
        a.publish(&held, "first").await.unwrap();
        assert_caught(&plugin, a.publish(&held, "second").await, "only one target");
        assert_caught(&plugin, b.attach(&mut held.clone()).await, "another node");
        held.terms.usage.read_only = true;
        assert_caught(&plugin, a.publish(&held, "first").await, "different fields");
        let changed = a.call(create("data", properties([("tier", "gold")]))).await;
        assert_caught(&plugin, changed, "different fields");

        let on_a = a.staged("shared", MultiNodeSingleWriter).await;
        let mut on_b = b.staged("shared", MultiNodeSingleWriter).await;
        a.publish(&on_a, "shared").await.unwrap();
        assert_caught(&plugin, b.publish(&on_b, "shared").await, "single writer");
        on_b.terms.usage.read_only = true;
        b.publish(&on_b, "shared").await.unwrap();
    });
}

#[test]
fn going_up_after_an_interrupted_undoing_is_caught() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeWriter).await;
        plugin.inject(Fault::fail_after(Method::Unstage, Code::Unavailable).once());
        node.unstage(&held).await.unwrap_err();
        assert_caught(&plugin, node.stage(&held).await, "interrupted Unstage");
        node.unstage(&held).await.unwrap();
        node.stage(&held).await.unwrap();
    });
}

#[test]
fn two_calls_at_once_are_caught_unless_the_first_caller_has_gone() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let late = plugin.inject(Fault::late(Method::Create).once());
        let (client, facts) = (node.client.clone(), node.facts.clone());
        let first =
            tokio::spawn(
                async move { client.call(&create("data", Properties::new()), &facts).await },
            );
        late.wait_until_hit();
        assert_caught(&plugin, node.call(create("data", Properties::new())).await, "under way");
        assert!(plugin.volume_names().is_empty());
        first.abort();
        plugin.wait_for(Method::Create, "data", 1);
    });
}

#[test]
fn an_unpublish_from_under_a_task_is_caught_and_its_neighbour_is_not_blamed() {
    isolated(async {
        let plugin = Plugin::csi("plugin");
        let node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeMultiWriter).await;
        for target in ["alloc1.data", "alloc2.data"] {
            node.publish(&held, target).await.unwrap();
        }
        let task = task_holding(&node.target("alloc1.data"), "alloc1");
        assert_caught(&plugin, node.unpublish(&held, "alloc1.data").await, "still has it mounted");
        node.unpublish(&held, "alloc2.data").await.unwrap();
        end(task);
        node.unpublish(&held, "alloc1.data").await.unwrap();
    });
}

#[test]
fn a_reboot_voids_mounts_and_keeps_attachments() {
    isolated(async {
        let plugin = Plugin::csi("plugin").with(Feature::Topology);
        plugin.configure(|settings| settings.max_volumes = 1);
        let mut node = Csi::start(&plugin, "a").await;
        let held = node.staged("data", SingleNodeWriter).await;
        reboot();
        node.running.restart();
        assert_caught(&plugin, node.publish(&held, "target").await, "not staged");
        node.stage(&held).await.unwrap();
        let mut second = node.create("second", SingleNodeWriter).await;
        assert_fails(node.attach(&mut second).await, Code::Exhausted, "all the volumes");
        let far = Csi::start(&plugin, "b").await;
        assert_caught(&plugin, far.attach(&mut second).await, "another zone");
    });
}
