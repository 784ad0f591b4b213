//! A volume that is registered by its plugin's id for it is found on whichever node has it.

use std::fs;
use std::path::Path;

use model::{Feature, PluginRole};
use testkit::isolated;

use super::cast::*;

/// Enough that asking a node at random would not pass by luck.
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Registers a volume, and returns an allocation that writes to it.
#[track_caller]
fn register_and_use(server: &Agent, plugin: &str, id: &str, external_id: &str) -> String {
    let found = Volume::of_plugin(plugin, id).with(&format!("external_id = {external_id:?}"));
    server.cli(&["volume", "register", &found.file()]).succeeds();
    server.launch(&Job::writer(id, &found)).alloc
}

#[test]
fn a_docker_volume_of_local_scope_is_tied_to_the_node_whose_plugin_has_it() {
    isolated(|| {
        let server = Agent::server().start();
        let sites = [5646, 6646].map(|port| {
            let plugin = Plugin::docker(format!("docker-{port}")).with(Feature::Topology);
            let directory = format!("/run/plugins-{port}");
            let instance =
                plugin.start(PluginRole::Monolith, "a", &Path::new(&directory).join("own.sock"));
            let config = format!("client {{ docker_plugin_dirs = [{directory:?}] }}");
            (Agent::client_of(&server).port(port).config(&config).start(), plugin, instance)
        });
        server.wait_for_plugin("docker.own", 2);

        for (name, (node, plugin, _)) in NAMES.into_iter().zip(sites.iter().cycle()) {
            let alloc = register_and_use(&server, "docker.own", name, &plugin.add_volume(name));
            assert_eq!(server.node_name_of(&alloc), node.node_name);
        }
        let nowhere = Volume::of_plugin("docker.own", "g").with(r#"external_id = "g""#);
        let refusal = server.cli(&["volume", "register", &nowhere.file()]).exits_with(1).stderr;
        assert!(refusal.contains(r#"no volume "g""#), "{refusal}");
    });
}

#[test]
fn local_volumes_are_recovered_by_their_ids_after_the_servers_state_is_lost() {
    isolated(|| {
        let mut server = Agent::server().start();
        let mut nodes = [5646, 6646].map(|port| Agent::client_of(&server).port(port).start());
        server.wait_for_plugin("local", 2);
        let mut made = Vec::new();
        for (name, node) in NAMES.into_iter().zip(nodes.iter().cycle()) {
            let segments = format!("segments = {{ \"tentpeg/node\" = {:?} }}", node.node_id());
            let request =
                format!("topology_request {{\n required {{\n topology {{\n {segments}\n}}\n}}\n}}");
            let old = format!("old-{name}");
            server.launch(&Job::writer(&old, &server.made(Volume::local(&old).with(&request))));
            made.push((name, server.external_id(&old), node.node_name.clone()));
        }
        server.kill();
        fs::remove_dir_all(&server.data_dir).unwrap();
        server.restart();
        for node in &mut nodes {
            node.terminate();
            node.clean_up().succeeds();
            fs::remove_dir_all(&node.data_dir).unwrap();
            node.restart();
        }
        server.wait_for_plugin("local", 2);

        let listed = server.get_text("volumes/external?plugin_id=local");
        for (name, id, node) in made {
            assert!(listed.contains(&id), "{listed}");
            let alloc = register_and_use(&server, "local", name, &id);
            assert_eq!(server.node_name_of(&alloc), node);
            assert_eq!(rows_of(&alloc), format!("old-{name}\n{name}\n"));
            assert_eq!(server.get(&format!("volume/csi/{name}"))["Capacity"], 32 << 20);
        }
    });
}
