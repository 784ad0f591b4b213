//! A plugin or a server is not there yet, and nothing fails for that.

use model::{Feature, PluginRole};
use serde_json::json;
use testkit::{is_alive, isolated, scratch};

use super::cast::*;

/// nomad #12265.
#[test]
fn failure_3_a_task_is_adopted_and_counted_before_its_plugin_and_its_server_are_back() {
    isolated(|| {
        let ((mut server, mut node), plugin) = (Agent::apart(), Plugin::csi(STRICT));
        let first = format!("echo $$ > {}/pid; {}", scratch().display(), script::at_gate("plugin"));
        script::open_gate("plugin");
        server.submit(&Job::plugin(&plugin, PluginRole::Monolith, &first));
        let mut job =
            Job::writer("db", &server.made(Volume::of_plugin(STRICT, "data"))).no_retries();
        job.task_mut()["Resources"]["MemoryMB"] = 60_000.into();
        let db = server.launch(&job);

        node.kill();
        server.kill();
        std::fs::remove_file(scratch().join("gate-plugin")).unwrap();
        host::kill(std::fs::read_to_string(scratch().join("pid")).unwrap().trim().parse().unwrap());
        node.respawn();
        node.wait_for_why("monolith", &[AWAITS_ASSIGNMENT]);
        node.wait_for_why(&db.alloc, &["Task \"main\": running\n", "is mounted"]);
        node.cli(&["node", "audit"]).succeeds();
        db.assert_undisturbed();

        server.restart();
        node.wait_until_adopted(&db.alloc);
        let greedy = Task::probe("greedy").with(json!({ "Resources": { "MemoryMB": 60_000 } }));
        server.submit(&Job::service("greedy", greedy));
        server.wait_for_why("greedy", &["Dimension \"memory\" exhausted"]);
        assert_eq!(server.wait_for_alloc("db", "running"), db.alloc);
        db.assert_undisturbed();

        server.stop_job("db");
        server.wait_for_alloc("db", "complete");
        server.wait_for_status("data", &["releasing", r#"waiting for plugin "strict""#]);
        script::open_gate("plugin");
        server.wait_for_claims("data", 0);
        plugin.wait_until_released("data");
    });
}

#[test]
fn failure_3_after_a_reboot_a_task_waits_for_its_plugin_and_spends_no_restart() {
    isolated(|| {
        let mut it = Cluster::start();
        // The reboot costs the one restart that it has.
        let db = it.server.launch(&Job::writer("db", &it.create("data")).restarts(1, 0));
        it.instance.kill();
        host::reboot(&mut it.node, &[&db.alloc]);
        it.node.restart();

        let waiting = it.server.wait_for_message(&db.alloc, r#"waiting for plugin "strict""#);
        assert_eq!((&waiting["State"], &waiting["Failed"]), (&json!("pending"), &json!(false)));
        it.server.wait_for_why(&db.alloc, &[r#"waiting for plugin "strict""#]);
        it.instance.restart();

        db.journal.wait_for_start(2);
        assert_eq!(it.server.wait_for_alloc("db", "running"), db.alloc);
        assert_eq!(rows(&it.plugin, "data"), "db\ndb\n");
        it.plugin.assert_no_violations();
    });
}

#[test]
fn a_first_start_waits_for_its_plugin_though_it_may_not_fail_once() {
    isolated(|| {
        let mut it = Cluster::with(Plugin::csi(STRICT).without(Feature::Attach), "");
        let data = it.create("data");
        it.instance.kill();
        it.server.submit(&Job::writer("db", &data).no_retries());
        let alloc = it.server.wait_for_alloc("db", "pending");
        it.server.wait_for_message(&alloc, r#"waiting for plugin "strict""#);

        it.instance.restart();
        let task = it.server.wait_for_task(&alloc, "main", |task| task["State"] == "running");
        assert_eq!(task["Restarts"], 0);
    });
}

/// k8s #91758.
#[test]
fn with_neither_plugin_nor_server_a_task_is_supervised_and_stopped_and_its_release_waits() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.server.launch(&Job::writer("db", &it.create("data")).restarts(1, 0));
        it.node.kill();
        it.server.kill();
        it.instance.kill();
        it.node.respawn();
        it.node.wait_for_why(&db.alloc, &["Task \"main\": running\n"]);

        db.exit_with_42();
        let second = db.journal.wait_for_start(2);
        it.node.wait_for_why(&db.alloc, &["Task \"main\": running\n"]);
        it.node.put(
            &format!("client/allocation/{}/signal", db.alloc),
            &json!({ "Signal": "SIGTERM" }),
        );
        host::wait_until_dead(second);
        it.server.restart();
        it.server.wait_for_status("data", &["releasing", r#"waiting for plugin "strict""#]);
        assert_eq!(it.plugin.history("data"), MOUNTED);

        it.server.stop_job("db");
        it.instance.restart();
        it.wait_until_released("data");
        assert!(rows(&it.plugin, "data").starts_with("db\ndb\n"));
    });
}

#[test]
fn a_cleanup_with_no_plugin_stops_the_task_and_names_what_it_cannot_release() {
    isolated(|| {
        let mut it = Cluster::with(Plugin::csi(STRICT), r#"client { max_kill_timeout = "1s" }"#);
        let db = it.launch_writer("db");
        it.node.kill_and_wipe();
        it.server.kill();
        it.instance.kill();

        let refusal = it.node.clean_up().exits_with(1).stderr;
        assert!(refusal.contains(r#"plugin "strict""#) && !is_alive(db.pid), "{refusal}");
        it.instance.restart();
        it.node.clean_up().succeeds();
        volume::wait_until_all_are_released();
        it.plugin.assert_no_violations();
    });
}

#[test]
fn server_node_and_plugin_can_start_in_any_order() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.launch_writer("db");
        for order in ["snp", "spn", "nsp", "nps", "psn", "pns"] {
            it.server.submit(&Job::writer(order, &it.create(order)));
            it.server.kill();
            it.node.kill();
            it.instance.kill();
            for part in order.chars() {
                match part {
                    's' => it.server.restart(),
                    'p' => it.instance.restart(),
                    _ => {
                        it.node.respawn();
                        it.node.node_id();
                    }
                }
            }
            Journal(order.into()).wait_for_start(1);
            assert_eq!(rows(&it.plugin, order), format!("{order}\n"));
        }
        db.assert_undisturbed();
        it.plugin.assert_no_violations();
    });
}

#[test]
fn a_job_can_come_before_its_volume_and_its_plugin() {
    isolated(|| {
        let (agent, plugin) = (Agent::both().start(), Plugin::csi(STRICT));
        let data = Volume::of_plugin(STRICT, "data");
        agent.submit(&Job::writer("db", &data).no_retries());
        agent.wait_for_why("db", &["missing CSI Volume data"]);
        agent.submit(&Job::plugin(&plugin, PluginRole::Monolith, ""));
        agent.create_volume(&data);
        agent.wait_for_alloc("db", "running");
    });
}
