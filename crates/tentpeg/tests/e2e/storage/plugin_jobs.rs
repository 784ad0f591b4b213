//! Plugins that are themselves tasks.

use std::fs;

use model::PluginRole::{Controller, Monolith, Node};
use serde_json::json;
use testkit::{isolated, scratch};

use super::cast::*;

fn with_a_monolith(first: &str) -> (Agent, Plugin, Volume) {
    let (agent, plugin) = (Agent::both().start(), Plugin::csi(STRICT));
    agent.submit(&Job::plugin(&plugin, Monolith, first));
    let data = agent.made(Volume::of_plugin(STRICT, "data"));
    (agent, plugin, data)
}

#[test]
fn a_controller_on_one_node_serves_a_node_plugin_on_another() {
    isolated(|| {
        let (server, plugin) = (Agent::both().start(), Plugin::csi(STRICT));
        let node = Agent::client_of(&server).start();
        server.submit(&Job::plugin(&plugin, Controller, "").on(&server));
        server.submit(&Job::plugin(&plugin, Node, "").on(&node));
        let db = server.launch(&Job::writer("db", &server.made(Volume::of_plugin(STRICT, "data"))));
        assert_eq!(server.node_name_of(&db.alloc), node.node_name);

        // Both outstay their stops, or the volume could never be released.
        for job in ["controller", "node"] {
            server.stop_job(job);
            server.wait_for_why(job, &[r#"volume "data""#]);
        }
        server.stop_job("db");
        wait_until_no_task_is_left();
        assert_eq!(plugin.history("data"), [&MOUNTED[..], &RELEASED].concat());
        for call in plugin.calls().into_iter().filter(|call| call.volume == "data") {
            let is_controllers =
                matches!(call.method, Method::Create | Method::Attach | Method::Detach);
            assert_eq!(Some(call.node) == server.node_name, is_controllers);
        }
    });
}

/// nomad #22192.
#[test]
fn a_plugin_that_is_stopped_along_with_its_user_stops_last() {
    isolated(|| {
        let (mut agent, plugin, data) = with_a_monolith("");
        let db = agent.launch(&Job::slow_to_stop("db", &data));
        agent.stop_job("monolith");
        agent.stop_job("db");
        db.journal.wait_for_signal("TERM");
        agent.kill_and_wipe();
        agent.restart();
        agent.wait_for_why("monolith", &[&db.alloc[..8]]);

        script::open_gate("db");
        agent.wait_for_alloc("monolith", "complete");
        assert_eq!(plugin.history("data")[4..], RELEASED);
        plugin.assert_no_violations();
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_plugin_is_updated_under_a_running_user() {
    isolated(|| {
        let (agent, plugin, data) = with_a_monolith("");
        let db = agent.launch(&Job::writer("db", &data));
        let old = agent.wait_for_alloc("monolith", "running");
        agent.submit(&Job::plugin(&plugin, Monolith, ": a new release"));

        assert_eq!(agent.wait_for_alloc("monolith", "complete"), old);
        agent.wait_for_alloc("monolith", "running");
        db.assert_undisturbed();
        assert_eq!(plugin.history("data"), MOUNTED);
        agent.stop_job("db");
        plugin.wait_until_released("data");
    });
}

#[test]
fn a_plugin_that_never_answers_is_restarted_after_its_health_timeout() {
    isolated(|| {
        let (agent, plugin) = (Agent::both().start(), Plugin::csi(STRICT));
        let mute_at_first = "[ -e ran ] || { touch ran; exec sleep 86400; }";
        let mut job = Job::plugin(&plugin, Monolith, mute_at_first);
        job.task_mut()["CSIPluginConfig"]["HealthTimeout"] = json!(2 * SECOND);
        agent.submit(&job);

        agent.wait_for_message(&agent.wait_for_alloc("monolith", "running"), "health_timeout");
        agent.wait_for_plugin(STRICT, 1);
    });
}

#[test]
fn a_cleanup_with_no_ledger_stops_the_plugin_only_after_it_has_released_its_volumes() {
    isolated(|| {
        let (mut agent, plugin, data) = with_a_monolith("");
        agent.launch(&Job::writer("db", &data));
        agent.kill_and_wipe();

        agent.clean_up().succeeds();
        assert_eq!(plugin.history("data")[4..], [Method::Unpublish, Method::Unstage]);
        plugin.assert_no_violations();
        wait_until_nothing_is_left();
    });
}

#[test]
fn a_shutdown_stops_the_plugin_last_and_detaches_nothing() {
    isolated(|| {
        let (mut agent, plugin, data) = with_a_monolith("");
        let db = agent.launch(&Job::writer("db", &data));
        agent.terminate();

        agent.recover("shutdown").wait().succeeds();
        assert_eq!(plugin.history("data")[4..], [Method::Unpublish, Method::Unstage]);
        wait_until_no_task_is_left();

        agent.restart();
        db.journal.wait_for_start(2);
        assert_eq!(agent.wait_for_alloc("db", "running"), db.alloc);
        assert!(!plugin.history("data").contains(&Method::Detach));
        plugin.assert_no_violations();
    });
}

/// nomad #12744.
#[test]
fn a_plugin_and_its_user_restart_as_they_first_ran_under_a_later_agent() {
    isolated(|| {
        let note = format!("echo $$ > {0}/pid; env | sort > {0}/env", scratch().display());
        let (mut agent, plugin, data) = with_a_monolith(&note);
        let db = agent.launch(&Job::writer("db", &data));
        let read = |name: &str| fs::read_to_string(scratch().join(name)).unwrap();
        let mounts_of = |pid: u32| {
            let table = fs::read_to_string(format!("/proc/{pid}/mounts")).unwrap();
            table.lines().filter(|it| it.contains(&db.alloc)).map(String::from).collect::<Vec<_>>()
        };
        let first = (read("env"), mounts_of(db.pid));
        assert!(first.0.contains("CSI_ENDPOINT=unix://") && first.1.len() == 1, "{first:?}");
        agent.kill();
        agent.restart();
        agent.wait_until_adopted(&db.alloc);

        fs::remove_file(scratch().join("env")).unwrap();
        host::kill(read("pid").trim().parse().unwrap());
        db.exit_with_42();
        let mounts = mounts_of(db.journal.wait_for_start(2));
        agent.stop_job("db");
        plugin.wait_until_released("data");
        assert_eq!((read("env"), mounts), first);
    });
}
