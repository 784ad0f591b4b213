//! What a job can ask of a volume, and where that lets it be placed.

use model::Feature;
use serde_json::json;
use testkit::isolated;

use super::cast::*;

#[test]
fn a_volume_is_made_in_the_zone_that_it_asks_for_and_its_user_follows() {
    isolated(|| {
        let it = Cluster::with(Plugin::csi(STRICT).with(Feature::Topology), "");
        let (other, _instance) = it.add_node();
        for node in [&it.node, &other] {
            let zone = node.node_name.clone().unwrap();
            let request = format!(
                "topology_request {{\n required {{\n topology {{\n segments {{ zone = {zone:?} }}\n}}\n}}\n}}"
            );
            let data = it.server.made(Volume::of_plugin(STRICT, &zone).with(&request));
            let db = it.server.launch(&Job::writer(&zone, &data));
            assert_eq!(it.server.node_name_of(&db.alloc), node.node_name);
        }
        it.plugin.assert_no_violations();
    });
}

#[test]
fn a_node_takes_no_more_volumes_than_its_plugin_allows() {
    isolated(|| {
        let plugin = Plugin::csi(STRICT);
        plugin.configure(|settings| settings.max_volumes = 1);
        let it = Cluster::with(plugin, "");
        it.launch_writer("first");
        it.server.submit(&Job::writer("second", &it.create("second")));
        it.server.wait_for_why("second", &["maximum number of volumes"]);
        assert_eq!(it.plugin.history("second"), [Method::Create]);

        it.server.stop_job("first");
        it.server.wait_for_alloc("second", "running");
    });
}

#[test]
fn with_per_alloc_each_instance_has_a_volume_of_its_own() {
    isolated(|| {
        let it = Cluster::start();
        let ids = ["data[0]", "data[1]"].map(|id| it.create(id).id);
        let data = Volume::of_plugin(STRICT, "data");
        let task = Task::shell("echo $NOMAD_ALLOC_INDEX >> data/rows");
        let job = Job::batch("db", task).count(2).mounting(&data, "data");
        it.server.submit(&job.asking(&data, json!({ "PerAlloc": true })));

        it.server.wait_for_allocs("db", "complete", 2);
        assert_eq!(ids.map(|id| rows(&it.plugin, &id)), ["0\n", "1\n"]);
    });
}

#[test]
fn read_only_can_be_asked_of_the_volume_or_of_one_mount() {
    isolated(|| {
        let it = Cluster::start();
        let [whole, one] = ["whole", "one"].map(|id| it.create(id));
        let mut job =
            Job::probe("db").mounting(&whole, "whole").mounting(&one, "one").mounting(&one, "open");
        job.task_mut()["VolumeMounts"][1]["ReadOnly"] = true.into();
        let db = it.server.launch(&job.asking(&whole, json!({ "ReadOnly": true })));

        let output = it.server.exec(&db.alloc, "touch whole/a one/a open/b; ls one");
        assert!(output.matches("Read-only").count() == 2 && output.ends_with("\nb\n"), "{output}");
        assert!(it.plugin.volume("whole").published[0].read_only);
    });
}

#[test]
fn each_access_mode_admits_whom_it_should() {
    isolated(|| {
        let it = Cluster::start();
        let (other, _instance) = it.add_node();
        // Whether the first user is joined by another on its own node, and by one on another.
        for (mode, beside, afar) in [
            ("single-node-reader-only", false, false),
            ("single-node-writer", false, false),
            ("single-node-single-writer", false, false),
            ("single-node-multi-writer", true, false),
            ("multi-node-reader-only", true, true),
            ("multi-node-single-writer", false, false),
            ("multi-node-multi-writer", true, true),
        ] {
            let data = it.server.made(Volume::of_plugin(STRICT, mode).access(mode));
            let user = |place: &str, node: &Agent, reads: bool| {
                let job = Job::probe(&format!("{mode}-{place}")).mounting(&data, "data").on(node);
                job.asking(&data, json!({ "ReadOnly": reads }))
            };
            let reads = mode.ends_with("reader-only");
            let first = it.server.launch(&user("first", &it.node, reads));
            for (place, node, is_admitted) in [("beside", &it.node, beside), ("afar", &other, afar)]
            {
                let id = format!("{mode}-{place}");
                it.server.submit(&user(place, node, reads));
                match is_admitted {
                    true => drop(it.server.wait_for_alloc(&id, "running")),
                    false => drop(it.server.wait_for_why(&id, &["claim"])),
                }
                assert_eq!(
                    it.server.get(&format!("job/{id}/allocations"))[0].is_object(),
                    is_admitted
                );
            }
            if mode == "multi-node-single-writer" {
                it.server.launch(&user("reader", &other, true));
            }
            first.assert_undisturbed();
        }
        it.plugin.assert_no_violations();
    });
}
