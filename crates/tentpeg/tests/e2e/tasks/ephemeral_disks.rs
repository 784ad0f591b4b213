//! An ephemeral disk follows its instance.

use serde_json::json;
use testkit::{isolated, scratch};

use crate::harness::*;

/// Each version adds its name to a file in either part of the disk, and prints both.
fn version(name: &str, node: &str) -> Job {
    let script = format!(
        "echo {name} | tee -a local/rows >> ../alloc/data/rows; cat local/rows ../alloc/data/rows | xargs; exec sleep 86400"
    );
    let constraint = json!({ "LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node });
    Job::service("db", Task::shell(&script))
        .with_group(json!({ "EphemeralDisk": { "Migrate": true }, "Constraints": [constraint] }))
}

#[test]
fn it_is_renamed_on_one_node_copied_to_another_and_awaited_while_its_node_is_away() {
    isolated(|| {
        let server = Agent::both().start();
        let mut other = Agent::client_of(&server).start();
        let (here, there) = ("agent-4646", "agent-5646");
        let run = |name, node, rows: &str| {
            server.submit(&version(name, node));
            let alloc = wait_for_successor(&server);
            server.wait_for_stdout(&alloc, "main", &format!("{rows} {rows}\n"));
            server.wait_for_event(&alloc, "main", "Started");
        };
        run("a", there, "a");
        run("b", there, "a b");

        other.kill();
        server.submit(&version("c", here));
        let waiting = wait_for_successor(&server);
        server.wait_for_why(&waiting, &["Waiting for the ephemeral disk", "has yet to end"]);
        other.restart();
        server.wait_for_stdout(&waiting, "main", "a b c a b c\n");
        server.wait_for_event(&waiting, "main", "Started");

        // The files are lost, so it waits until an operator does without them.
        server.submit(&version("d", "nowhere"));
        server.cli(&["alloc", "stop", "-detach", &waiting]).succeeds();
        server.wait_for_task(&waiting, "main", |task| task["State"] == "dead");
        server.wait_for_why(&waiting, &["ended; its directory is kept"]);
        server.get_text(&format!("client/allocation/{waiting}/gc"));
        server.submit(&version("d", there));
        let bereft = wait_for_successor(&server);
        server.wait_for_why(&bereft, &["no longer on its node", "tentpeg alloc stop"]);
        server.cli(&["alloc", "stop", "-detach", &bereft]).succeeds();
        let fresh = wait_for_successor(&server);
        assert_eq!(server.wait_for_stdout(&fresh, "main", "d d\n"), "d d\n");
        let events = server.wait_for_event(&fresh, "main", "Started");
        assert!(events.message("Task Setup").contains("Starting with an empty ephemeral disk"));
    });
}

#[test]
fn it_is_not_taken_from_under_an_allocation_that_a_restored_server_has_forgotten() {
    isolated(|| {
        let server = Agent::both().start();
        let other = Agent::client_of(&server).start();
        let file = scratch().join("snap");
        let snapshot = |verb| server.cli(&["operator", "snapshot", verb, file.to_str().unwrap()]);
        let run = |name| {
            server.submit(&version(name, "agent-5646"));
            server.wait_for_event(&wait_for_successor(&server), "main", "Started");
        };
        run("a");
        snapshot("save").succeeds();
        run("b");
        let forgotten = wait_for_successor(&server);
        server.wait_for_stdout(&forgotten, "main", "a b a b\n");
        snapshot("restore").succeeds();

        server.submit(&version("c", "agent-4646"));
        let waiting = wait_for_successor(&server);
        let why = format!("allocation {} has taken it over", &forgotten[..8]);
        server.wait_for_why(&waiting, &[&why]);
        server.cli(&["node", "rejoin", "-stop", &other.node_id()]).succeeds();
        server.wait_for_stdout(&waiting, "main", "a b c a b c\n");
    });
}

/// The allocation of the job's latest version that is to run.
fn wait_for_successor(server: &Agent) -> String {
    let version = server.get("job/db")["Version"].take();
    testkit::wait_for("a successor", || {
        let allocs = server.get("job/db/allocations");
        let mut allocs = allocs.as_array()?.iter();
        let found =
            allocs.find(|it| it["DesiredStatus"] == "run" && it["JobVersion"] == version)?;
        Some(found["ID"].as_str()?.to_owned())
    })
}
