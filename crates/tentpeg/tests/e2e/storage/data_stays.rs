//! Only an order that names a volume destroys its data.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use testkit::{isolated, wait_until};

use super::cast::*;

/// moby #41686.
#[test]
fn a_volume_in_use_is_not_deleted_after_a_restart_and_the_refusal_names_its_user() {
    isolated(|| {
        let mut it = Cluster::start();
        let db = it.launch_writer("db");
        it.node.kill_and_wipe();
        it.server.kill();
        it.server.restart();
        it.node.restart();
        it.node.wait_until_adopted(&db.alloc);

        it.server.collect_garbage();
        for order in [&["delete"][..], &["deregister"], &["deregister", "-force"]] {
            let refusal =
                it.server.cli(&[&["volume"], order, &["db"]].concat()).exits_with(1).stderr;
            let user = format!(r#"allocation {} of job "db""#, &db.alloc[..8]);
            assert!(refusal.contains(&user), "{refusal}");
        }
        assert_eq!(
            (rows(&it.plugin, "db").as_str(), &*it.plugin.history("db")),
            ("db\n", &MOUNTED[..])
        );
    });
}

/// MESOS-7366.
#[test]
fn collection_leaves_a_volume_alone_whose_unmount_fails_as_busy() {
    isolated(|| {
        let agent = Agent::both().start();
        let data = agent.made(Volume::local("data"));
        let db = agent.launch(&Job::writer("db", &data));
        let user = File::open(volume::target_of(&db.alloc)).unwrap();
        agent.delete("job/db?purge=true");
        agent.wait_for_status("data", &["releasing", "failed, and will be tried again"]);
        wait_until("the allocation is collected", || {
            agent.collect_garbage();
            agent.try_get(&format!("allocation/{}", db.alloc)).is_err()
        });

        drop(user);
        let directory = agent.data_dir.join("alloc").join(&db.alloc);
        wait_until("its directory is removed", || !directory.exists());
        assert_eq!(rows_of(&agent.launch(&Job::writer("heir", &data)).alloc), "db\nheir\n");
    });
}

/// k8s #72257.
#[test]
fn collection_does_not_delete_through_a_bind_of_a_volume_on_the_same_file_system() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&Job::writer("db", &agent.made(Volume::host("data"))));
        let made = agent.default_disk().join("host_volumes").read_dir().unwrap().next().unwrap();
        let part = write_file(made.unwrap().path().join("part/rows").to_str().unwrap(), "kept");
        let directory = agent.data_dir.join("alloc").join(&db.alloc);
        let bind = host::Mounted::bind(part.parent().unwrap(), &directory.join("main/local"));
        agent.delete("job/db?purge=true");
        volume::wait_until_all_are_released();
        wait_until("the collection has met the bind", || {
            agent.try_get("client/gc").is_err_and(|error| error.contains("is a mount point"))
        });

        drop(bind);
        wait_until("the rest is removed", || {
            agent.try_get("client/gc").is_ok() && !directory.exists()
        });
        assert_eq!(fs::read_to_string(&part).unwrap(), "kept");
        assert_eq!(fs::read_to_string(part.with_file_name("../rows")).unwrap(), "db\n");
    });
}

/// k8s #95183.
#[test]
fn a_volume_that_reads_as_blank_is_not_formatted_again() {
    isolated(|| {
        let agent = Agent::both().start();
        let data = agent.made(Volume::local("data"));
        agent.launch(&Job::writer("db", &data));
        let path = volume::loop_files().remove(0);
        agent.stop_job("db");
        agent.wait_for_claims("data", 0);
        let image = File::options().read(true).write(true).open(&path).unwrap();
        let (mut head, blank) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        image.read_exact_at(&mut head, 0).unwrap();
        image.write_all_at(&blank, 0).unwrap();

        agent.submit(&Job::writer("heir", &data));
        agent.wait_for_why("heir", &["staging it failed"]);
        assert!(fs::read(&path).unwrap().starts_with(&blank));
        image.write_all_at(&head, 0).unwrap();
        Journal("heir".into()).wait_for_start(1);
        assert_eq!(rows_of(&agent.wait_for_alloc("heir", "running")), "db\nheir\n");
    });
}

/// marathon #4603.
#[test]
fn a_task_returns_to_its_data_after_its_node_was_given_up() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let db = server.launch(&Job::writer("db", &server.made(Volume::local("data"))));
        let (_other, id) = (Agent::client_of(&server).port(6646).start(), node.node_id());
        server.exec(&db.alloc, "sync data/rows data");
        host::reboot(&mut node, &[&db.alloc]);
        server.wait_for_node(&id, "down");
        server.cli(&["node", "fence", &id]).succeeds();
        server.wait_for_why("db", &["outside the node's topology"]);
        server.collect_garbage();

        node.restart();
        db.journal.wait_for_start(2);
        assert_eq!(rows_of(&server.wait_for_alloc("db", "running")), "db\ndb\n");
    });
}

/// k8s #120853.
#[test]
fn after_a_reboot_between_two_users_the_second_gets_the_volume_and_no_empty_directory() {
    isolated(|| {
        let mut it = Cluster::start();
        let data = it.create("data");
        let old = it.server.launch(&Job::slow_to_stop("old", &data));
        it.server.stop_job("old");
        old.journal.wait_for_signal("TERM");
        it.server.submit(&Job::writer("new", &data));
        host::reboot(&mut it.node, &[&old.alloc]);
        it.node.restart();

        Journal("new".into()).wait_for_start(1);
        assert_eq!(rows(&it.plugin, "data"), "old\nnew\n");
        it.plugin.assert_no_violations();
    });
}
