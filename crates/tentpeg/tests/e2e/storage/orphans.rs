//! The node has forgotten who uses its mounts, and they stay until their users are dead.

use std::fs::{self, File};

use testkit::{is_alive, isolated, wait_until};

use super::cast::*;

/// dvdi #95, nomad #9512.
#[test]
fn failure_1_an_orphans_volume_stays_mounted_until_its_last_process_is_dead() {
    isolated(|| {
        let mut it = Cluster::start();
        let orphan = it.server.launch(&Job::slow_to_stop("orphan", &it.create("data")));
        it.node.kill_and_wipe();
        it.server.stop_job("orphan");
        it.server.kill();
        let earlier_calls = it.plugin.calls().len();
        it.node.respawn();

        // The node has the mount and the plugin, and no record of either.
        wait_until("the plugin is probed", || it.plugin.calls().len() > earlier_calls);
        it.node.wait_for_why(&orphan.alloc, &["is mounted"]);
        it.server.restart();
        orphan.journal.wait_for_signal("TERM");
        it.launch_writer("other");
        it.server.wait_for_status("data", &["waiting for its processes to end"]);
        it.plugin.assert_no_violations();
        assert_eq!(it.plugin.history("data"), MOUNTED);

        script::open_gate("orphan");
        it.wait_until_released("data");
        assert_eq!(it.plugin.history("data")[4..], RELEASED);
        assert_eq!(rows(&it.plugin, "data"), "orphan\nlast\n");
    });
}

#[test]
fn failure_1_a_volume_stays_under_an_orphan_that_no_server_has_heard_of() {
    isolated(|| {
        let mut it = Cluster::start();
        let (orphan, gone) = (it.launch_writer("orphan"), it.launch_writer("gone"));
        it.node.kill_and_wipe();
        it.server.kill();
        fs::remove_dir_all(&it.server.data_dir).unwrap();
        gone.exit_with_42();
        it.server.restart();
        it.node.respawn();

        it.plugin.wait_for(Method::Unstage, "gone", 1);
        it.node.wait_for_why(&orphan.alloc, &["Task \"main\": running", "is mounted"]);
        assert_eq!(it.plugin.history("orphan"), MOUNTED);
        it.plugin.assert_no_violations();
        orphan.assert_undisturbed();

        it.node.terminate();
        it.node.clean_up().succeeds();
        for id in ["orphan", "gone"] {
            assert_eq!(it.plugin.history(id)[4..], [Method::Unpublish, Method::Unstage]);
        }
        it.plugin.assert_no_violations();
        volume::wait_until_all_are_released();
    });
}

/// nomad #9512.
#[test]
fn with_all_of_data_dir_gone_an_orphan_is_killed_and_its_volume_released_and_found_again() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let orphan = agent.launch(&Job::slow_to_stop("orphan", &agent.made(Volume::local("data"))));
        let id = agent.external_id("data");
        agent.kill();
        fs::remove_dir_all(&agent.data_dir).unwrap();
        agent.restart();

        // Its mount point went with its directory, so it got no time to write elsewhere.
        assert!(!is_alive(orphan.pid) && orphan.journal.signals().is_empty());
        volume::wait_until_all_are_released();

        agent.wait_for_plugin("local", 1);
        let found = Volume::local("found").with(&format!("external_id = {id:?}"));
        agent.cli(&["volume", "register", &found.file()]).succeeds();
        let heir = agent.launch(&Job::writer("heir", &found));
        assert_eq!(rows_of(&heir.alloc), "orphan\nheir\n");
    });
}

#[test]
fn the_mount_of_a_task_that_died_while_the_agent_was_down_is_released() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.server.launch(&Job::writer("db", &it.create("data")).no_retries());
        it.node.kill_and_wipe();
        db.exit_with_42();
        it.node.restart();

        it.server.wait_for_alloc("db", "failed");
        it.wait_until_released("data");
        assert_eq!(it.plugin.history("data")[4..], RELEASED);
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_volume_that_an_orphan_shares_with_a_live_task_stays() {
    isolated(|| {
        let mut it = Cluster::start();
        let shared = Volume::of_plugin(STRICT, "data").access("single-node-multi-writer");
        let shared = it.server.made(shared);
        let [orphan, live] =
            ["orphan", "live"].map(|name| it.server.launch(&Job::writer(name, &shared)));
        it.node.kill_and_wipe();
        it.server.stop_job("orphan");
        it.node.restart();

        it.server.wait_for_claims("data", 1);
        assert!(!is_alive(orphan.pid));
        assert_eq!(it.plugin.history("data")[4..], [Method::Publish, Method::Unpublish]);
        assert_eq!(it.server.exec(&live.alloc, "cat data/rows"), "orphan\nlive\n");
        live.assert_undisturbed();

        it.server.stop_job("live");
        it.wait_until_released("data");
    });
}

/// MESOS-9507.
#[test]
fn an_emptied_mark_harms_no_task_and_its_volume_is_still_released() {
    isolated(|| {
        let mut it = Cluster::start();
        let (db, other) = (it.launch_writer("db"), it.launch_writer("other"));
        it.node.kill();
        let mounted = it.plugin.volume("db");
        for mount in mounted.staged.iter().chain(&mounted.published) {
            let beside =
                fs::read_dir(std::path::Path::new(&mount.place).parent().unwrap()).unwrap();
            let marks: Vec<_> =
                beside.map(|it| it.unwrap().path()).filter(|it| it.is_file()).collect();
            assert!(!marks.is_empty());
            marks.iter().for_each(|mark| drop(File::create(mark).unwrap()));
        }
        it.node.restart();

        for task in [&db, &other] {
            it.node.wait_until_adopted(&task.alloc);
            task.assert_undisturbed();
        }
        assert_eq!(it.plugin.history("db"), MOUNTED);
        for name in ["db", "other"] {
            it.server.stop_job(name);
            it.wait_until_released(name);
        }
        volume::wait_until_all_are_released();
    });
}
