//! `node rejoin`: work that a restored server never heard of, and nodes that meet an empty store.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};
use testkit::{is_alive, isolated, scratch, wait_for_ok};

use crate::harness::{Agent, Job, Probe, Task, Volume, leftovers, volume};

fn rejoin(server: &Agent, args: &[&str]) -> String {
    server.cli(&[&["node", "rejoin"], args].concat()).succeeds()
}

#[track_caller]
fn wait_for_unknown(server: &Agent, node: &str, wanted: &[(&Probe, &str)]) {
    let wanted = wanted.iter().map(|(probe, standing)| (probe.alloc.clone(), json!(standing)));
    let wanted = Value::from_iter(wanted);
    wait_for_ok(&format!("the node's unknown work is {wanted}"), || {
        let node = server.try_get(&format!("node/{node}"))?;
        let found = node.get("UnknownAllocs").cloned().unwrap_or(json!({}));
        if found == wanted { Ok(()) } else { Err(found.to_string()) }
    });
}

/// Waits for the job `heir` to get the volume, and returns all that was ever written to it.
#[track_caller]
fn rows_of_heir(server: &Agent) -> String {
    let rows = volume::target_of(&server.wait_for_alloc("heir", "running")).join("rows");
    wait_for_ok("the heir has written", || {
        let rows = fs::read_to_string(&rows).unwrap();
        if rows.ends_with("heir\n") { Ok(rows) } else { Err(rows) }
    })
}

/// A writer runs under a server whose store is then lost. Also returns its volume, to be registered.
fn writer_of_a_lost_cluster(server: &mut Agent) -> (Probe, Volume) {
    let data = Volume::local("data");
    server.create_volume(&data);
    let writer = server.launch(&Job::writer("old", &data));
    let external_id = server.get("volume/csi/data")["ExternalID"].take();
    server.kill();
    fs::remove_dir_all(&server.data_dir).unwrap();
    server.restart();
    (writer, Volume::local("found").with(&format!("external_id = {external_id}")))
}

fn register_for_heir(server: &Agent, volume: &Volume) {
    server.wait_for_plugin("local", 1);
    server.cli(&["volume", "register", &volume.file()]).succeeds();
    server.submit(&Job::writer("heir", volume));
}

#[test]
fn work_from_after_a_snapshot_is_kept_and_then_stopped_across_restarts() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let (id, data, file) = (node.node_id(), Volume::local("data"), scratch().join("snap"));
        let snapshot = |verb| ["operator", "snapshot", verb, file.to_str().unwrap()];
        server.create_volume(&data);
        let known = server.launch(&Job::probe("known"));
        server.cli(&snapshot("save")).succeeds();
        let writer = server.launch(&Job::writer("late", &data));
        let poststop = Task::shell("true").with(json!({ "Lifecycle": { "Hook": "poststop" } }));
        let other = server.launch(&Job::probe("other").task(poststop.named("tidy")));
        server.cli(&snapshot("restore")).succeeds();

        wait_for_unknown(&server, &id, &[(&writer, "undecided"), (&other, "undecided")]);
        let advice = format!("tentpeg node rejoin -keep|-stop {}", &id[..8]);
        server.wait_for_why(&id, &[&advice]);
        assert!(server.cli(&["node", "status"]).succeeds().contains(&advice));
        assert!(server.cli(&["node", "status", &id]).succeeds().contains("late.group[0]"));
        for (bad, cause) in [
            (&[][..], "-keep"),
            (&["-keep", "-stop"], "cannot be used with"),
            (&["-stop", "-alloc", &known.alloc], "has no unknown allocation"),
        ] {
            let refused = server.cli(&[&["node", "rejoin"], bad, &[&id]].concat()).exits_with(1);
            assert!(refused.stderr.contains(cause), "{}", refused.stderr);
        }
        for bad in [json!({}), json!({ "Action": "stop", "AllocIDs": ["x"] })] {
            let request = server.request(Method::PUT, &format!("node/{id}/rejoin"));
            assert_eq!(request.body(bad.to_string()).send().unwrap().status(), 400);
        }

        // What is kept holds its volume, and is restarted by its own policy, even by a later agent.
        rejoin(&server, &["-keep", &id[..8]]);
        server.submit(&Job::writer("heir", &data));
        server.wait_for_why("heir", &["tentpeg node rejoin"]);
        node.kill();
        node.restart();
        node.wait_for_why(&writer.alloc, &["unknown to the server", "\"main\": running\n"]);
        writer.assert_undisturbed();
        writer.exit_with_42();
        let second = writer.journal.wait_for_start(2);
        wait_for_unknown(&server, &id, &[(&writer, "kept"), (&other, "kept")]);

        // The order outlasts the server that took it, and the agent that it was meant for.
        node.kill();
        rejoin(&server, &["-stop", "-alloc", &writer.alloc[..8], &id]);
        server.kill();
        server.restart();
        node.restart();
        assert_eq!(rows_of_heir(&server), "late\nlate\nheir\n");
        assert!(!is_alive(second) && writer.journal.signals() == ["INT"]);
        other.assert_undisturbed();

        rejoin(&server, &["-stop", &id]);
        wait_for_unknown(&server, &id, &[]);
        assert!(!is_alive(other.pid) && other.journal.signals() == ["INT"]);
        assert!(rejoin(&server, &["-stop", &id]).contains("no unknown allocation"));
        known.assert_undisturbed();
    });
}

#[test]
fn a_node_moves_to_a_new_cluster_with_its_work_and_stays_there_through_a_wipe() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let ((writer, found), id) = (writer_of_a_lost_cluster(&mut server), node.node_id());
        let old_cluster = server.wait_for_node(&id, "foreign")["ForeignCluster"].take();
        server.wait_for_why(&id, &["it belongs to cluster", &writer.alloc[..8], "node rejoin"]);

        assert!(rejoin(&server, &["-keep", &id[..8]]).contains(&writer.alloc));
        let new = server.launch(&Job::probe("new"));
        wait_for_unknown(&server, &id, &[(&writer, "kept")]);
        register_for_heir(&server, &found);
        server.wait_for_why("heir", &["tentpeg node rejoin"]);
        wait_for_ok("the disk names the new cluster", || {
            let copy = fs::read_to_string(node.default_disk().join("node-id")).unwrap();
            if copy.contains(&old_cluster.to_string()) { Err(copy) } else { Ok(()) }
        });

        node.kill_and_wipe();
        node.restart();
        node.wait_until_adopted(&new.alloc);
        writer.assert_undisturbed();

        // With no ledger, its keeper still knows how to stop it.
        rejoin(&server, &["-stop", &id]);
        assert_eq!(rows_of_heir(&server), "old\nheir\n");
        assert!(!is_alive(writer.pid) && writer.journal.signals() == ["INT"]);
        new.assert_undisturbed();
    });
}

#[test]
fn a_node_moves_to_a_new_cluster_without_its_work_and_its_data_stays() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let ((writer, found), id) = (writer_of_a_lost_cluster(&mut server), node.node_id());
        wait_for_unknown(&server, &id, &[(&writer, "undecided")]);
        node.kill();
        rejoin(&server, &["-stop", &id]);
        server.kill();
        server.restart();
        writer.assert_undisturbed();

        node.restart();
        wait_for_unknown(&server, &id, &[]);
        assert_eq!(writer.journal.signals(), ["INT"]);
        leftovers::wait_until_no_task_is_left();
        volume::wait_until_all_are_released();
        register_for_heir(&server, &found);
        assert_eq!(rows_of_heir(&server), "old\nheir\n");
    });
}
