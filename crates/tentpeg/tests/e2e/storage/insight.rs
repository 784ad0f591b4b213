//! What an operator is shown of real faults: attention, an allocation's chain, and a node's start.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{isolated, scratch, wait_for_ok};

use super::cast::*;

/// Waits until these fields of the rows at `pointer` are as expected, and returns the whole answer.
#[track_caller]
fn wait_for_rows(agent: &Agent, path: &str, pointer: &str, fields: &str, rows: &[&str]) -> Value {
    wait_for_ok(&format!("{path} has {rows:?}"), || {
        let answer = agent.try_get(path)?;
        let found = rows_at(&answer, pointer, fields);
        if found == rows { Ok(answer) } else { Err(format!("{found:?} in {answer:#}")) }
    })
}

fn rows_at(answer: &Value, pointer: &str, fields: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row = |row: &Value| Vec::from_iter(fields.split(' ').map(|it| text(&row[it]))).join(" ");
    answer.pointer(pointer).unwrap().as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn wait_for_attention(agent: &Agent, items: &[&str]) -> Value {
    wait_for_rows(agent, "attention", "/Items", "Cause Kind Name", items)
}

#[track_caller]
fn wait_for_chain(agent: &Agent, alloc: &str, links: &[&str]) -> Value {
    wait_for_rows(agent, &format!("allocation/{alloc}/chain"), "/Links", "Kind State Stuck", links)
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().unwrap().contains(words), "{text}");
}

#[test]
fn a_wiped_node_tells_what_it_adopted_and_which_release_waits_for_its_plugin() {
    isolated(|| {
        let mut it = Cluster::start();
        let (kept, orphan) = (it.launch_writer("kept"), it.launch_writer("orphan"));
        let kinds = ["claim", "attachment", "stage", "publish", "directory", "cgroup", "process"];
        let held = kinds.map(|kind| format!("{kind} held false"));
        let held = held.each_ref().map(String::as_str);
        let chain = wait_for_chain(&it.node, &kept.alloc, &held);
        assert_eq!(chain["Links"][6]["Detail"], format!("pid {}", kept.pid));
        let totals = wait_for_attention(&it.server, &[])["Totals"].take();
        assert_eq!((&totals["Nodes"], &totals["Volumes"]), (&json!({ "ready": 1 }), &json!(2)));
        let node = it.server.get("nodes?allocated=true")[0].take();
        assert_eq!((&node["Allocated"], &node["Allocations"]), (&totals["Allocated"], &json!(2)));
        let volumes = it.server.get("volumes?type=csi&claims=true");
        assert_eq!(volumes[0]["Claims"][0]["AllocID"], kept.alloc);

        it.node.kill_and_wipe();
        it.instance.kill();
        it.server.stop_job("orphan");
        let chain = wait_for_chain(&it.server, &kept.alloc, &held[..2]);
        assert_ne!(chain["NodeError"], "");

        it.node.restart();
        let path = format!("client/start?node_id={}", it.node.node_id());
        let wait_for_list = |server, list: &str, rows: &[&str]| {
            wait_for_rows(server, &path, &format!("/{list}/Entries"), "Kind Name", rows)
        };
        wait_for_list(&it.server, "Released", &["task main"]);
        let start = wait_for_list(&it.server, "Waiting", &["volume orphan"]);
        assert_eq!((&start["LedgerLost"], &start["SettledAt"]), (&json!(true), &Value::Null));
        assert_says(&start["Summary"], "adopted 1 task, 1 volume; released 1 task; has yet to");
        assert_says(&start["Released"]["Entries"][0]["Detail"], "its job was stopped");
        let stuck = [
            "claim releasing true",
            "attachment held false",
            "stage held false",
            "publish releasing true",
            "directory held false",
            "cgroup absent false",
            "process absent false",
        ];
        let chain = wait_for_chain(&it.server, &orphan.alloc, &stuck);
        assert_says(&chain["Links"][3]["Wait"], r#"waiting for plugin "strict""#);
        let items = ["plugin-unhealthy plugin strict", "release-pending volume orphan"];
        wait_for_attention(&it.node, &items);
        let releases = it.server.get("storage/releases");
        assert_eq!(rows_at(&releases, "", "VolumeID Step Stuck"), ["orphan unmount true"]);

        it.instance.restart();
        wait_for_attention(&it.server, &[]);
        wait_for_list(&it.server, "Released", &["task main", "volume orphan"]);
        let summary = "ledger lost: adopted 1 task, 1 volume; released 1 task";
        it.node.process.wait_for_output(summary);
        assert!(
            it.server.cli(&["why", "-verbose", &it.node.node_id()]).succeeds().contains(summary)
        );
        kept.assert_undisturbed();
    });
}

#[test]
fn a_rebooted_node_tells_that_it_waits_for_the_leader() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let db = server.launch(&Job::probe("db").restarts(1, 0));
        server.kill();
        host::reboot(&mut node, &[&db.alloc]);
        node.respawn();
        wait_for_ok("the task waits", || {
            let start = node.try_get("client/start")?;
            let waits = rows_at(&start, "/Waiting/Entries", "Detail").concat();
            if waits.contains("the leader's assignment") { Ok(()) } else { Err(start.to_string()) }
        });

        server.restart();
        node.process.wait_for_output("started after a reboot: saw the end of 1 task");
        let start = node.get("client/start");
        assert_eq!(rows_at(&start, "/Ended/Entries", "JobID Name"), ["db main"]);
        assert_eq!((&start["Rebooted"], &start["LedgerLost"]), (&json!(true), &json!(false)));
    });
}

#[test]
fn a_kill_that_cannot_finish_is_shown_until_its_fault_ends() {
    isolated(|| {
        let Some(mkfs) = testkit::program("mkfs.ext4") else { return };
        let (image, disk) = (scratch().join("image"), scratch().join("disk"));
        fs::create_dir(&disk).unwrap();
        assert!(Command::new(mkfs).arg("-q").arg(&image).arg("8M").status().unwrap().success());
        assert!(
            Command::new("mount").arg("-oloop").args([&image, &disk]).status().unwrap().success()
        );
        let agent = Agent::both().start();
        let task = Task::probe_that("db", &format!("echo >> {}/rows", disk.display()), "true");
        let db = agent.launch(&Job::service("db", task.killed_by("SIGTERM", 1)));
        // It is no volume of Tentpeg's, so no kill thaws it.
        let frozen = volume::Frozen::at(&disk);
        host::signal(db.pid, Signal::USR1);
        volume::wait_until_caught(db.pid);

        agent.stop_job("db");
        let links = ["directory held false", "cgroup held false", "process releasing true"];
        wait_for_chain(&agent, &db.alloc, &links);
        let attention = wait_for_attention(&agent, &["stuck-kill job db"]);
        assert_eq!(attention["Items"][0]["AllocID"], db.alloc);
        let why = agent.cli(&["why", "-verbose", &db.alloc]).succeeds();
        assert!(why.contains(&format!("pid {}", db.pid)), "{why}");

        drop(frozen);
        wait_for_attention(&agent, &[]);
        let links = ["directory held false", "cgroup absent false", "process absent false"];
        wait_for_chain(&agent, &db.alloc, &links);
    });
}
