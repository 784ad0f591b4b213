//! A CSI plugin that runs in a container, and serves others.

use std::fs;

use model::PluginRole;
use serde_json::json;
use testimage::{Image, Registry, add_program};
use testkit::{isolated, scratch, wait_until};
use testplugin::{Method, Plugin};

use crate::harness::*;

/// The default `stage_publish_base_dir`, which is inside a directory of the task's.
const DEFAULT_BASE: &str = "/local/csi";
const CONSENT: &str = "allow_privileged = true\n volumes { enabled = true }";

/// The image has the plugin's libraries. The program is too large to pull for a test, and is bound.
fn push_image() -> Option<(String, Registry)> {
    let image = Image::busybox()?.layer(|root| {
        add_program(root, &std::env::current_exe().unwrap(), "bin/plugin");
        fs::write(root.join("bin/plugin"), "").unwrap();
    });
    let registry = Registry::start()?;
    Some((registry.push(&image, "plugin:1"), registry))
}

fn plugin_job(plugin: &Plugin, image: &str, base: &str) -> Job {
    let (command, store) = (plugin.command(PluginRole::Monolith, "a"), scratch().join("strict"));
    fs::create_dir_all(&store).unwrap();
    let volumes = [format!("{}:/bin/plugin:ro", command[0]), format!("{0}:{0}", store.display())];
    let task = Task::docker(image, "").with(json!({
        "Config": {
            "command": "/bin/plugin", "args": command[1..], "volumes": volumes,
            "privileged": true, "network_mode": "host",
        },
        "CSIPluginConfig": {
            "ID": "strict", "Type": "monolith", "MountDir": "/csi", "StagePublishBaseDir": base,
        },
        "Resources": { "MemoryMB": 512 },
        "KillTimeout": SECOND,
    }));
    Job::service("plugin", task).restarts(5, 0)
}

/// Returns its allocation, once it has written.
#[track_caller]
fn launch_writer(agent: &Agent, name: &str, image: &str, volume: &Volume) -> String {
    let script = format!("echo {name} >> /data/rows; echo wrote; exec sleep 86400");
    let task = Task::docker(image, &script)
        .with(json!({ "Config": { "network_mode": "host" }, "KillTimeout": SECOND }));
    agent.submit(&Job::service(name, task).mounting(volume, "/data"));
    let alloc = agent.wait_for_alloc(name, "running");
    agent.wait_for_stdout(&alloc, "main", "wrote");
    alloc
}

#[test]
fn a_plugin_serves_through_its_own_restart_and_the_loss_of_the_agents_state() {
    isolated(|| {
        const BASE: &str = "/var/lib/kubelet";
        let Some((image, registry)) = push_image() else { return };
        let plugin = Plugin::csi("strict");
        let mut agent = Agent::both().registry_and(&registry, CONSENT).start();
        agent.submit(&plugin_job(&plugin, &image, BASE));
        let data = Volume::of_plugin("strict", "data").access("single-node-multi-writer");
        agent.create_volume(&data);
        let (served_by, one) = (
            agent.wait_for_alloc("plugin", "running"),
            launch_writer(&agent, "one", &image, &data),
        );
        agent.kill();
        agent.restart();
        agent.wait_until_adopted(&served_by);

        // Its next run publishes from the stage that the last one made, and undoes the last's publish.
        agent.cli(&["alloc", "restart", &served_by]).succeeds();
        agent.wait_for_task(&served_by, "main", |it| {
            it["Restarts"] == 1 && it["State"] == "running"
        });
        let two = launch_writer(&agent, "two", &image, &data);
        let rows = agent.cli(&["alloc", "exec", &one, "cat", "/data/rows"]).succeeds();
        assert_eq!(rows, "one\ntwo\n");
        agent.stop_job("one");
        agent.wait_for_claims("data", 1);
        assert_eq!(volume::mounts().len(), 2, "its stage and one target");
        assert_eq!(fs::read_to_string(volume::target_of(&two).join("rows")).unwrap(), rows);

        // With neither ledger nor server, only the keeper's note says how the plugin sees the host.
        agent.kill_and_wipe();
        agent.clean_up().succeeds();
        use Method::{Attach, Create, Publish, Stage, Unpublish, Unstage};
        let history = [Create, Attach, Stage, Publish, Publish, Unpublish, Unpublish, Unstage];
        assert_eq!(plugin.history("data"), history);
        for call in plugin.calls().iter().filter(|call| call.place.starts_with('/')) {
            assert!(call.place.starts_with(BASE), "{call:?}");
        }
        plugin.assert_no_violations();
        drop(registry);
        wait_until_nothing_is_left();
    });
}

/// The wipe removes the mount point at which the plugin has every volume of the node.
#[test]
fn a_wipe_of_a_plugins_directory_reaches_no_volume() {
    isolated(|| {
        let Some((image, registry)) = push_image() else { return };
        let plugin = Plugin::csi("strict");
        let mut agent = Agent::both().registry_and(&registry, CONSENT).start();
        agent.submit(&plugin_job(&plugin, &image, ""));
        let data = Volume::of_plugin("strict", "data");
        agent.create_volume(&data);
        let rows = volume::target_of(&launch_writer(&agent, "one", &image, &data)).join("rows");

        agent.kill();
        for name in ["alloc", "client", "images"] {
            fs::remove_dir_all(agent.data_dir.join(name)).unwrap();
        }
        assert_eq!(fs::read_to_string(&rows).unwrap(), "one\n");
        agent.restart();
        wait_until("it has written again", || {
            fs::read_to_string(&rows).is_ok_and(|rows| rows == "one\none\n")
        });

        agent.stop_job("one");
        plugin.wait_until_released("data");
        for call in plugin.calls().iter().filter(|call| call.place.starts_with('/')) {
            assert!(call.place.starts_with(DEFAULT_BASE), "{call:?}");
        }
        plugin.assert_no_violations();
    });
}
