//! Docker volume plugins, which count mounts by ID and need not be idempotent.

use std::fs;
use std::path::Path;

use model::PluginRole;
use rustix::process::Signal;
use testkit::{isolated, scratch, wait_until};

use super::cast::*;

const ID: &str = "docker.strict";

fn with_a_plugin() -> (Agent, Plugin, testplugin::Running, Volume) {
    let (agent, plugin) = (Agent::both().start(), Plugin::docker("docker"));
    let instance =
        plugin.start(PluginRole::Monolith, "a", Path::new("/run/docker/plugins/strict.sock"));
    let data = agent.made(Volume::of_plugin(ID, "data").access("single-node-multi-writer"));
    (agent, plugin, instance, data)
}

fn count(plugin: &Plugin, method: Method) -> usize {
    plugin.history("data").into_iter().filter(|done| *done == method).count()
}

#[test]
fn a_plugin_that_appears_later_is_listed_and_its_volume_is_shared_by_tasks_and_allocations() {
    isolated(|| {
        let (agent, plugin, _instance, data) = with_a_plugin();
        assert!(agent.cli(&["plugin", "status"]).succeeds().contains(ID));
        let task = Task::shell("echo $NOMAD_TASK_NAME >> data/rows; exec sleep 86400");
        let job = Job::service("db", task.clone()).task(task.named("side")).count(2);
        agent.submit(&job.mounting(&data, "data"));
        wait_until("all four have written", || rows(&plugin, "data").lines().count() == 4);

        assert_eq!(plugin.volume("data").published.len(), 2);
        agent.stop_job("db");
        wait_until_released(&plugin, "data");
        assert_eq!([Method::Publish, Method::Unpublish].map(|it| count(&plugin, it)), [2, 2]);
        agent.cli(&["volume", "delete", "data"]).succeeds();
        assert!(plugin.volume_names().is_empty());
    });
}

#[test]
fn a_plugins_directory_that_leaves_the_configuration_is_kept_for_its_volumes_release() {
    isolated(|| {
        let (mut agent, plugin, _instance, data) = with_a_plugin();
        let db = agent.launch(&Job::writer("db", &data));
        agent.terminate();
        let usual = fs::read_to_string(scratch().join("agent-4646/0.hcl")).unwrap();
        write_file("agent-4646/0.hcl", &(usual + "\nclient { docker_plugin_dirs = [] }"));
        agent.restart();
        agent.process.wait_for_output("keeping the directory of Docker plugins");
        agent.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();
        agent.stop_job("db");
        wait_until_released(&plugin, "data");
    });
}

/// dvdi #93.
#[test]
fn every_mount_gets_its_unmount_though_the_agent_dies_in_each() {
    isolated(|| {
        let (mut agent, plugin, _instance, data) = with_a_plugin();
        let other = agent.launch(&Job::writer("other", &data));
        for method in [Method::Publish, Method::Unpublish] {
            let unanswered = plugin.inject(Fault::hang_after(method));
            match method {
                Method::Publish => drop(agent.submit(&Job::writer("db", &data))),
                _ => agent.stop_job("db"),
            }
            unanswered.wait_until_hit();
            agent.kill_and_wipe();
            unanswered.release();
            agent.restart();
            Journal("db".into()).wait_for_start(1);
        }
        agent.wait_for_claims("data", 1);
        assert_eq!(agent.exec(&other.alloc, "cat data/rows"), "other\ndb\n");

        agent.stop_job("other");
        wait_until_released(&plugin, "data");
        assert_eq!(count(&plugin, Method::Publish), count(&plugin, Method::Unpublish));
        volume::wait_until_all_are_released();
    });
}

#[test]
fn after_a_reboot_old_ids_are_unmounted_before_any_new_mount() {
    isolated(|| {
        let (mut agent, plugin, _instance, data) = with_a_plugin();
        let users = ["one", "two"].map(|name| agent.launch(&Job::writer(name, &data)));
        host::reboot(&mut agent, &[&users[0].alloc, &users[1].alloc]);
        agent.restart();

        users.iter().for_each(|user| _ = user.journal.wait_for_start(2));
        use Method::{Publish, Unpublish};
        assert_eq!(plugin.history("data")[3..], [Unpublish, Unpublish, Publish, Publish]);
        plugin.assert_no_violations();
    });
}

#[test]
fn a_task_gets_its_volume_back_after_rclone_is_killed_and_restarted() {
    isolated(|| {
        let Some(rclone) = testkit::program("fusermount3").and(testkit::program("rclone")) else {
            return;
        };
        let agent = Agent::both().start();
        let written = write_file("remote/rows", "old\n");
        let base = format!("--base-dir={}", scratch().join("rclone").display());
        let arguments = ["serve", "docker", &base, "--vfs-cache-mode=writes", "--vfs-write-back=0"];
        let mut plugin = Program::new(&rclone).start(&arguments);
        let remote = format!("parameters {{ remote = {:?} }}", written.parent().unwrap());
        let data = agent.made(Volume::of_plugin("docker.rclone", "data").with(&remote));
        let db = agent.launch(&Job::writer("db", &data));
        let wait_for_rows = |wanted: &str| {
            wait_until("the rows are uploaded", || {
                fs::read_to_string(&written).is_ok_and(|it| it == wanted)
            });
        };
        wait_for_rows("old\ndb\n");

        // Its mount dies with it, so the task has to be restarted to get a live one.
        let _killed = plugin.signal(Signal::KILL).wait();
        db.exit_with_42();
        agent.wait_for_why(&db.alloc, &["docker.rclone"]);
        let _plugin = Program::new(&rclone).start(&arguments);
        db.journal.wait_for_start(2);
        wait_for_rows("old\ndb\ndb\n");

        agent.stop_job("db");
        agent.wait_for_claims("data", 0);
        volume::wait_until_all_are_released();
        assert!(testkit::mounts().iter().all(|mount| !mount.path.starts_with(scratch())));
        agent.cli(&["volume", "delete", "data"]).succeeds();
    });
}
