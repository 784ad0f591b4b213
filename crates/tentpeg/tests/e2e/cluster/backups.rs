//! Snapshots: back in time, out of a lost store, and from SQLite to etcd.

use std::fs;

use reqwest::Method;
use serde_json::json;
use testkit::{Etcd, isolated, marker, pids_with, scratch};

use super::servers::{self, leader_of, put_namespace};
use crate::harness::{Agent, Job, Task, Volume};

fn snapshot(agent: &Agent, verb: &str, name: &str) -> String {
    agent.cli(&["operator", "snapshot", verb, scratch().join(name).to_str().unwrap()]).succeeds()
}

/// Only a node that obeys the server runs a new job.
fn assert_node_obeys(server: &Agent, id: &str) {
    server.submit(&Job::batch(id, Task::shell("true")));
    server.wait_for_alloc(id, "complete");
}

#[test]
fn a_restore_and_an_empty_store_disturb_no_task_and_a_bad_file_changes_nothing() {
    isolated(|| {
        let mut server = Agent::server().start();
        let (node, early, late) = (Agent::client_of(&server).start(), marker(), marker());
        let volume = Volume::local("data").with(r#"secrets { password = "hunter2" }"#);
        server.wait_for_plugin("local", 1);
        server.create_volume(&volume);
        let early_pids = server.start_sleeper("early", &early);
        snapshot(&server, "save", "good");
        assert!(snapshot(&server, "inspect", "good").contains("allocation"));
        let late_pids = server.start_sleeper("late", &late);

        let good = fs::read(scratch().join("good")).unwrap();
        assert!(!good.windows(7).any(|window| window == b"hunter2"));
        let padded = [&good[..], &vec![0; 9 << 20]].concat();
        for bad in [good[..good.len() - 1].to_vec(), padded] {
            let answer = server.request(Method::PUT, "operator/snapshot").body(bad).send().unwrap();
            assert_eq!(answer.status(), 400);
        }
        server.get("job/late");

        snapshot(&server, "restore", "good");
        assert!(server.try_get("job/late").is_err());
        assert_node_obeys(&server, "after-restore");

        server.kill();
        let (store, kept) = (server.data_dir.join("server"), scratch().join("kept.key"));
        fs::rename(store.join("key"), &kept).unwrap();
        fs::remove_dir_all(&store).unwrap();
        server.restart();
        node.process.wait_for_output("the node belongs to cluster");
        let answer = server.request(Method::PUT, "operator/snapshot").body(good).send().unwrap();
        assert!(answer.text().unwrap().contains("another key"));

        server.kill();
        fs::remove_dir_all(&store).unwrap();
        fs::create_dir(&store).unwrap();
        fs::rename(kept, store.join("key")).unwrap();
        server.restart();
        snapshot(&server, "restore", "good");
        assert_node_obeys(&server, "after-loss");
        server.get("volume/csi/data");
        assert_eq!((pids_with(&early), pids_with(&late)), (early_pids, late_pids));
    });
}

#[test]
fn a_snapshot_takes_a_cluster_from_sqlite_to_etcd() {
    isolated(|| {
        let Some(etcd) = Etcd::start(1) else { return };
        let key = format!("server {{ key_file = {:?} }}", servers::shared_key());
        let mut old = Agent::server().config(&key).start();
        let (_node, marker) = (Agent::client_of(&old).start(), marker());
        let pids = old.start_sleeper("sleeper", &marker);
        let secret = Task::shell("true").with(json!({ "Env": { "PASSWORD": "hunter2" } }));
        old.submit(&Job::batch("secret", secret));
        snapshot(&old, "save", "moved");
        old.kill();

        let mut servers = servers::start(&etcd, 2);
        let leader = leader_of(&servers);
        snapshot(&servers[1 - leader], "restore", "moved");
        assert_node_obeys(&servers[leader], "on-etcd");
        let stored = etcd.ctl(&["get", "--prefix", "tentpeg/", "--write-out=fields"]);
        assert!(stored.contains("job/default/secret") && !stored.contains("hunter2"));

        servers[leader].terminate();
        let heir = &servers[leader_of(&servers)];
        put_namespace(heir, "later").unwrap();
        heir.get("job/secret");
        assert_eq!(pids_with(&marker), pids);

        let keyless =
            format!(r#"server {{ store "etcd" {{ endpoints = {:?} }} }}"#, etcd.endpoints());
        let mut stranger = Agent::server().port(4696).config(&keyless).spawn();
        assert!(stranger.process.wait().exits_with(1).stderr.contains("share a key"));
        fs::create_dir_all(stranger.data_dir.join("server")).unwrap();
        fs::write(stranger.data_dir.join("server/key"), "A".repeat(43) + "=").unwrap();
        stranger.respawn();
        assert!(stranger.process.wait().exits_with(1).stderr.contains("is not the key"));
    });
}
