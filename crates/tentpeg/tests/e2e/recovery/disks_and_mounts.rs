//! Disks fill, directories vanish and mounts hang. Only the task concerned suffers, and no data.

use std::fs::{self, File};
use std::io::Write;

use testkit::{is_alive, isolated, scratch, wait_until};

use crate::harness::*;

#[test]
fn a_full_disk_fails_new_work_clearly_and_harms_no_running_task() {
    isolated(|| {
        let server = Agent::server().start();
        let disk = scratch().join("agent-5646/data");
        let _disk = host::Mounted::new("tmpfs", &disk, "size=4m");
        let mut node = Agent::client_of(&server).config("client { disk_total_mb = 1000 }").start();
        let db = server.launch(&Job::probe("db"));
        let job = server.launch(&Job::batch("job", Task::probe("job")).no_retries());
        let mut filler = File::create(disk.join("filler")).unwrap();
        while filler.write_all(&[1; 4096]).is_ok() {}

        server.submit(&Job::probe("new").no_retries());
        server.wait_for_alloc("new", "failed");
        server.wait_for_why("new", &["cannot write the node's ledger", "full"]);
        assert!(Journal("new".into()).lines().is_empty());

        node.kill();
        job.exit_with_42();
        node.restart();
        node.wait_until_adopted(&db.alloc);
        server.wait_for_message(&job.alloc, "Exit Code: 42");

        filler.set_len(0).unwrap();
        node.process.wait_for_output("the ledger can be written again");
        server.launch(&Job::probe("later"));
        db.assert_undisturbed();
    });
}

#[test]
fn a_task_whose_directory_is_removed_is_stopped_and_started_afresh() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&Job::probe("db").no_retries());
        let other = agent.launch(&Job::probe("other"));
        let home = agent.data_dir.join("alloc").join(&db.alloc).join("main");
        fs::remove_dir_all(&home).unwrap();

        db.journal.wait_for_start(2);
        assert!(!is_alive(db.pid) && home.join("local").is_dir());
        agent.wait_for_message(&db.alloc, "The task's directory was removed under it");
        other.assert_undisturbed();
    });
}

/// k8s #72257, MESOS-7366.
#[test]
fn collection_does_not_cross_a_mount_in_an_allocations_directory() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&Job::probe("db"));
        let directory = agent.data_dir.join("alloc").join(&db.alloc);
        let rows = write_file("precious/rows", "every row");
        let mount = host::Mounted::bind(rows.parent().unwrap(), &directory.join("alloc/data"));
        agent.stop_job("db");
        agent.wait_for_alloc("db", "complete");

        agent.cli(&["system", "gc"]).succeeds();
        agent.wait_for_why(&db.alloc, &["its directory is stuck", "is a mount point"]);
        assert_eq!(fs::read_to_string(directory.join("alloc/data/rows")).unwrap(), "every row");

        drop(mount);
        agent.kill();
        agent.restart();
        wait_until("the directory is collected", || {
            drop(agent.try_get("client/gc"));
            !directory.exists()
        });
        assert_eq!(fs::read_to_string(rows).unwrap(), "every row");
    });
}

/// nomad #26831.
#[test]
fn forced_collection_leaves_a_task_its_directory_for_its_last_write() {
    isolated(|| {
        let agent = Agent::both().start();
        let last_write =
            r"read go < go; echo > \$NOMAD_TASK_DIR/last && echo saved >> db.journal; exit";
        let task = Task::probe_that("db", last_write, "mkfifo go").killed_by("SIGTERM", 30);
        let db = agent.launch(&Job::service("db", task));
        agent.cli(&["job", "stop", "-purge", "-detach", "db"]).succeeds();
        db.journal.wait_for_signal("TERM");

        agent.cli(&["system", "gc"]).succeeds();
        agent.get("client/gc");
        let refusal = agent.try_get(&format!("client/allocation/{}/gc", db.alloc)).unwrap_err();
        assert!(refusal.contains("has not ended"), "{refusal}");
        fs::write(scratch().join("go"), "go\n").unwrap();
        wait_until_no_task_is_left();
        assert_eq!(db.journal.signals(), ["TERM", "saved"]);
    });
}

/// k8s #101622.
#[test]
fn a_hung_mount_over_one_allocation_delays_no_other_task_and_no_heartbeat() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let [hung, other] = ["hung", "other"].map(|name| server.launch(&Job::probe(name)));
        node.kill();
        let directory = node.data_dir.join("alloc").join(&hung.alloc);
        let Some(mut mount) = host::HungMount::over(&directory) else { return };
        node.restart();
        mount.swallow_request();

        node.wait_until_adopted(&other.alloc);
        other.exit_with_42();
        other.journal.wait_for_start(2);
        server.launch(&Job::probe("new"));
        node.cli(&["node", "audit"]).succeeds();
        server.assert_heartbeats_go_on(&node.node_id());

        drop(mount);
        node.wait_until_adopted(&hung.alloc);
        hung.assert_undisturbed();
    });
}

#[test]
fn a_task_can_be_adopted_and_stopped_with_a_hung_mount_over_its_own_directory() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&Job::probe("db"));
        agent.kill();
        let home = agent.data_dir.join("alloc").join(&db.alloc).join("main");
        let Some(_mount) = host::HungMount::over(&home) else { return };
        agent.restart();

        agent.wait_until_adopted(&db.alloc);
        agent.stop_job("db");
        wait_until_no_task_is_left();
    });
}

#[test]
fn an_exit_code_is_saved_while_a_child_cannot_die_and_outlives_the_keeper() {
    isolated(|| {
        let Some(mut mount) = host::HungMount::over(&scratch().join("nfs")) else { return };
        let agent = Agent::both().start();
        let task = Task::probe_that("job", "exit 0", "cat nfs/file &");
        let job = agent.launch(&Job::batch("job", task).no_retries());
        mount.swallow_request();
        let keeper = host::parent_of(job.pid);

        host::signal(job.pid, rustix::process::Signal::TERM);
        let is_whole = |entry: fs::DirEntry| !entry.path().to_string_lossy().ends_with(".new");
        let exits = agent.data_dir.join("exits");
        wait_until("the exit is saved", || exits.read_dir().unwrap().flatten().any(is_whole));
        assert!(is_alive(keeper));
        assert_eq!(agent.wait_for_alloc("job", "running"), job.alloc);

        host::kill(keeper);
        drop(mount);
        agent.wait_for_alloc("job", "complete");
        assert_eq!(job.journal.starts().len(), 1);
    });
}

/// k8s #74135.
#[test]
fn a_task_that_cannot_die_is_the_only_one_stuck_and_goes_when_its_mount_does() {
    isolated(|| {
        let Some(mut mount) = host::HungMount::over(&scratch().join("nfs")) else { return };
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = Agent::client_of(&server).start();
        let task = Task::probe_that("stuck", "exit 0", "cat nfs/file &").killed_by("SIGTERM", 1);
        let stuck = server.launch(&Job::service("stuck", task));
        mount.swallow_request();

        server.stop_job("stuck");
        server.wait_for_why("stuck", &["being released", "uninterruptible I/O"]);
        server.launch(&Job::probe("other"));
        server.stop_job("other");
        server.wait_for_alloc("other", "complete");
        server.assert_heartbeats_go_on(&node.node_id());
        assert_eq!(server.wait_for_alloc("stuck", "running"), stuck.alloc);

        drop(mount);
        server.wait_for_alloc("stuck", "complete");
        wait_until_no_task_is_left();
    });
}
