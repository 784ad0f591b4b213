//! A task that is found not running waits for the leader's word, and only the leader's.

use std::fs;

use serde_json::json;
use testkit::isolated;

use crate::harness::*;

/// nomad #1795, MESOS-8125.
#[test]
fn failure_5_a_rebooted_node_does_not_restart_what_was_moved() {
    isolated(|| {
        let mut server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let db = server.launch(&Job::probe("db"));
        host::reboot(&mut node, &[&db.alloc]);
        let _other = Agent::client_of(&server).port(6646).start();
        let moved = db.journal.wait_for_start(2);

        server.kill();
        node.respawn();
        node.wait_for_why(&db.alloc[..8], &[AWAITS_ASSIGNMENT]);

        server.restart();
        let replaced = "it was replaced while its node was down";
        node.wait_for_why(&db.alloc, &[replaced, "Node: ended", "the node rebooted"]);
        assert_eq!(db.journal.starts(), [db.pid, moved]);
    });
}

/// The other half of the failure: a node that restores slowly is not declared lost.
#[test]
fn failure_5_registration_and_heartbeats_do_not_wait_for_the_inventory() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let (db, id) = (server.launch(&Job::probe("db")), node.node_id());
        node.kill();
        let Some(mount) = host::HungMount::over(&host::run_dir().join("attempts")) else { return };
        node.respawn();

        server.wait_for_why(&db.alloc, &["Node: wanted", "waiting for the agent to look over"]);
        server.assert_heartbeats_go_on(&id);
        drop(mount);
        node.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();
    });
}

#[test]
fn a_dead_task_waits_for_its_assignment_in_a_system_job_and_beside_a_live_sibling() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let system = server.launch(&Job::probe("system").with(json!({ "Type": "system" })));
        let pair = server.launch(&Job::probe("pair").task(Task::probe("sibling").named("other")));
        let sibling = Journal("sibling".into());
        let sibling_pid = sibling.wait_for_start(1);
        server.kill();
        node.kill();
        system.exit_with_42();
        pair.exit_with_42();
        node.respawn();

        node.wait_for_why("system", &[AWAITS_ASSIGNMENT, "no server in reach"]);
        node.wait_for_why(&pair.alloc[..5], &[AWAITS_ASSIGNMENT, "Task \"other\": running\n"]);
        assert_eq!((system.journal.starts().len(), pair.journal.starts().len()), (1, 1));

        server.restart();
        system.journal.wait_for_start(2);
        pair.journal.wait_for_start(2);
        assert_eq!(sibling.starts(), [sibling_pid]);
    });
}

#[test]
fn a_task_found_running_restarts_under_its_policy_with_no_server() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let db = server.launch(&Job::probe("db").no_retries().restarts(1, 0));
        server.kill();
        node.kill();
        node.respawn();
        node.wait_for_why("db", &["Task \"main\": running\n"]);

        db.exit_with_42();
        db.journal.wait_for_start(2);
        db.exit_with_42();
        node.wait_for_why("db", &["Task \"main\": failed: Exit Code: 42"]);

        server.restart();
        server.wait_for_alloc("db", "failed");
        assert_eq!(server.wait_for_message(&db.alloc, "Exit Code: 42")["Restarts"], 1);
    });
}

#[test]
fn restart_offline_after_starts_a_rebooted_nodes_tasks_with_no_server() {
    isolated(|| {
        let mut server = Agent::server().start();
        let opt_in = r#"client { restart_offline_after = "2s" }"#;
        let mut node = Agent::client_of(&server).config(opt_in).start();
        let db = server.launch(&Job::probe("db"));
        let done = server.launch(&Job::batch("done", Task::probe("done")).no_retries());
        done.exit_with_42();
        server.wait_for_alloc("done", "failed");
        server.kill();
        host::reboot(&mut node, &[&db.alloc]);

        let booted = std::time::Instant::now();
        node.respawn();
        let second = db.journal.wait_for_start(2);
        assert!(booted.elapsed().as_secs() >= 2, "it did not wait for the server first");

        server.restart();
        node.wait_until_adopted(&db.alloc);
        assert_eq!(db.journal.starts(), [db.pid, second]);
        assert_eq!(done.journal.starts(), [done.pid]);
    });
}

#[test]
fn another_clusters_server_starts_and_stops_nothing() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let [live, dead] = ["live", "dead"].map(|name| server.launch(&Job::probe(name)));
        server.kill();
        node.kill();
        dead.exit_with_42();
        let own_cluster = server.data_dir.with_extension("own");
        fs::rename(&server.data_dir, &own_cluster).unwrap();
        server.restart();
        server.submit(&Job::probe("foreign"));

        node.respawn();
        node.wait_for_why(&dead.alloc, &["the server refused this node", AWAITS_ASSIGNMENT]);
        // The host's traces name the cluster too, so a wipe does not hand the node over.
        node.kill_and_wipe();
        node.respawn();
        node.wait_for_why(&live.alloc, &["the server refused this node", "\"main\": running\n"]);
        server.wait_for_node(&node.node_id(), "foreign");
        assert_eq!(dead.journal.starts(), [dead.pid]);

        server.kill();
        fs::remove_dir_all(&server.data_dir).unwrap();
        fs::rename(&own_cluster, &server.data_dir).unwrap();
        server.restart();
        dead.journal.wait_for_start(2);
        live.assert_undisturbed();
        assert!(Journal("foreign".into()).lines().is_empty());
    });
}

/// nomad #18267, k8s #59848.
#[test]
fn a_server_with_old_state_stops_no_new_work_and_revives_no_old() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let old = server.launch(&Job::batch("old", Task::probe("old")));
        server.terminate();
        let [state, backup] = ["", "backup"].map(|suffix| server.data_dir.with_extension(suffix));
        let paths = [&state, &backup].map(|path| path.to_str().unwrap());
        Program::new("/bin/cp").run(&["-a", paths[0], paths[1]]).succeeds();
        server.restart();
        server.stop_job("old");
        server.wait_for_alloc("old", "complete");
        let new = server.launch(&Job::probe("new"));

        server.kill();
        node.kill();
        fs::remove_dir_all(&state).unwrap();
        fs::rename(&backup, &state).unwrap();
        server.restart();
        node.respawn();

        node.wait_for_why(&new.alloc, &["ignoring orders of epoch", "\"main\": running\n"]);

        // Each start of a server opens an epoch, and the node obeys one that is later than its own.
        server.kill();
        server.restart();
        node.wait_for_why(&new.alloc, &["unknown to the server, so left alone"]);
        server.wait_for_why(&node.node_id(), &["which the server never heard of"]);
        server.wait_for_task(&old.alloc, "main", |task| task["State"] == "dead");
        new.assert_undisturbed();
        assert_eq!(old.journal.starts(), [old.pid]);
    });
}
