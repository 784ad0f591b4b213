//! A single-writer volume moves between nodes only on proof, or on an operator's word.

use std::path::Path;

use model::controller::Code;
use testkit::{is_alive, isolated, wait_until};

use super::cast::*;

#[test]
fn a_job_that_moves_starts_only_once_its_old_node_has_let_go() {
    isolated(|| {
        let it = Cluster::start();
        let ((other, _instance), data) = (it.add_node(), it.create("data"));
        let job = Job::slow_to_stop("db", &data);
        let db = it.server.launch(&job.clone().on(&it.node));
        let detach = it.plugin.inject(Fault::fail(Method::Detach, Code::Unavailable));
        it.server.submit(&job.on(&other));

        db.journal.wait_for_signal("TERM");
        it.server.wait_for_why("db", &[&format!("waiting for allocation {}", &db.alloc[..8])]);
        script::open_gate("db");
        it.server.wait_for_why("db", &["to detach the volume", "an injected fault"]);
        assert_eq!(db.journal.starts().len(), 1);
        detach.release();

        db.journal.wait_for_start(2);
        assert_eq!(rows(&it.plugin, "data"), "db\nlast\ndb\n");
        assert_eq!(it.plugin.history("data"), [&MOUNTED[..], &RELEASED, &MOUNTED[1..]].concat());
    });
}

/// nomad #5964.
#[test]
fn a_writer_whose_agent_alone_has_died_gets_no_rival() {
    isolated(|| {
        let mut it = Cluster::with(Plugin::csi(STRICT), QUICK_HEARTBEATS);
        let db = it.server.launch(&Job::writer("db", &it.create("data")));
        let _other = it.add_node();
        it.node.kill();
        it.server.wait_for_why("db", &["which is down", "tentpeg node fence"]);
        db.assert_undisturbed();
        assert_eq!(it.plugin.history("data"), MOUNTED);

        it.node.restart();
        it.node.wait_until_adopted(&db.alloc);
        assert_eq!(it.server.wait_for_alloc("db", "running"), db.alloc);
        db.assert_undisturbed();
        it.plugin.assert_no_violations();
    });
}

/// nomad #13416.
#[test]
fn a_fence_is_all_that_it_takes_to_move_a_volume_from_a_dead_node() {
    isolated(|| {
        let mut it = Cluster::with(Plugin::csi(STRICT), QUICK_HEARTBEATS);
        let (db, id) = (it.launch_writer("db"), it.node.node_id());
        let (other, _instance) = it.add_node();
        it.server.cli(&["node", "fence", &id]).exits_with(1).stderr.find("down").unwrap();
        it.instance.kill();
        host::reboot(&mut it.node, &[&db.alloc]);
        it.plugin.power_off("agent-5646");
        it.server.wait_for_node(&id, "down");

        it.server.cli(&["node", "fence", &id]).succeeds();
        db.journal.wait_for_start(2);
        assert_eq!(
            it.server.node_name_of(&it.server.wait_for_alloc("db", "running")),
            other.node_name
        );
        assert_eq!(rows(&it.plugin, "db"), "db\ndb\n");
        it.plugin.assert_no_violations();
    });
}

/// k8s #101791.
#[test]
fn a_volume_whose_mounts_cannot_be_inspected_stays_claimed() {
    isolated(|| {
        let mut it = Cluster::start();
        let ((other, _instance), data) = (it.add_node(), it.create("data"));
        let job = Job::writer("db", &data);
        let db = it.server.launch(&job.clone().on(&it.node));
        it.node.kill_and_wipe();
        let staging = it.plugin.volume("data").staged.remove(0).place;
        let mark = Path::new(&staging).with_file_name("stage");
        let readable = std::fs::read(&mark).unwrap();
        std::fs::write(&mark, r#"{"format":1000}"#).unwrap();
        it.server.submit(&job.on(&other));
        it.node.restart();

        host::wait_until_dead(db.pid);
        it.server.wait_for_why("db", &["to release the volume", "looking at its mounts failed"]);
        assert_eq!(it.plugin.history("data"), MOUNTED);
        std::fs::write(&mark, readable).unwrap();
        db.journal.wait_for_start(2);
        it.plugin.assert_no_violations();
    });
}

/// A server, two nodes that share a disk, and a writer on the first of them.
fn with_a_shared_disk() -> (Agent, [Agent; 2], Job, Probe) {
    let (disk, data) = volume::shared_disk();
    let server = Agent::server().config(QUICK_HEARTBEATS).start();
    let nodes = [5646, 6646].map(|port| Agent::client_of(&server).port(port).config(&disk).start());
    server.wait_for_plugin("local", 2);
    let data = server.made(data);
    let job = Job::writer("db", &data);
    let db = server.launch(&job.clone().on(&nodes[0]));
    (server, nodes, job, db)
}

#[test]
fn a_volume_of_a_shared_disk_moves_once_its_node_confirms() {
    isolated(|| {
        let (server, [_first, second], job, db) = with_a_shared_disk();
        server.submit(&job.on(&second));
        db.journal.wait_for_start(2);
        let moved = server.wait_for_alloc("db", "running");
        assert_eq!(server.node_name_of(&moved), second.node_name);
        assert_eq!((rows_of(&moved).as_str(), volume::loop_files().len()), ("db\ndb\n", 1));
    });
}

#[test]
fn a_volume_of_a_shared_disk_moves_from_a_fenced_node_which_does_it_no_harm_on_returning() {
    isolated(|| {
        let (server, [mut first, second], job, db) = with_a_shared_disk();
        let id = first.node_id();
        server.exec(&db.alloc, "sync data/rows data");
        first.kill();
        server.wait_for_node(&id, "down");
        server.submit(&job.on(&second));
        server.cli(&["node", "fence", &id]).succeeds();

        // The operator was wrong, and the mount's guard is the last defence.
        db.journal.wait_for_start(2);
        assert!(is_alive(db.pid));
        std::fs::write(volume::target_of(&db.alloc).join("rows"), "stale").unwrap_err();
        first.restart();
        wait_until("the old device is gone", || volume::loop_files().len() == 1);
        assert!(!is_alive(db.pid));
        assert_eq!(rows_of(&server.wait_for_alloc("db", "running")), "db\ndb\n");
    });
}
