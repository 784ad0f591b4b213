//! Volumes of the plugins that every node has, from their creation until nothing of them is left.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;

use rustix::process::Signal;
use testkit::{is_alive, isolated, scratch, wait_until};

use crate::harness::*;

fn with_a_writer(agent: &Agent) -> (Volume, Probe) {
    let data = Volume::local("data");
    agent.create_volume(&data);
    let db = agent.launch(&Job::writer("db", &data));
    (data, db)
}

#[test]
fn a_local_volume_outlasts_its_agent_and_its_job_and_leaves_nothing() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let (data, db) = with_a_writer(&agent);
        let mounts = volume::mounts();
        assert_eq!((mounts.len(), volume::loop_files().len()), (2, 1));

        let plugin = agent.local_plugin();
        agent.kill();
        host::wait_until_dead(plugin);
        agent.restart();
        agent.wait_until_adopted(&db.alloc);
        agent.wait_for_why(&db.alloc, &[r#"Volume "data": volume "data" is mounted at /run/"#]);
        let audit = agent.cli(&["node", "audit"]).succeeds();
        for wanted in ["is mounted", "is staged", "loop device", "plugin", "Nothing has leaked"] {
            assert!(audit.contains(wanted), "{audit}");
        }
        db.assert_undisturbed();
        assert_eq!(volume::mounts(), mounts);

        agent.stop_job("db");
        agent.wait_for_claims("data", 0);
        volume::wait_until_all_are_released();
        let heir = agent.launch(&Job::writer("heir", &data));
        assert_eq!(rows_of(&heir.alloc), "db\nheir\n");

        agent.terminate();
        agent.clean_up().succeeds();
        wait_until_nothing_is_left();
    });
}

#[test]
fn a_secret_reaches_no_log_and_no_mark_and_a_query_reaches_the_controller() {
    isolated(|| {
        let agent = Agent::both().config(r#"log_level = "trace""#).start();
        let data = Volume::local("data").with(r#"secrets { password = "hunter2" }"#);
        agent.create_volume(&data);
        agent.launch(&Job::writer("db", &data));
        let listed = agent.get("volumes/external?plugin_id=local")["Volumes"][0].take();
        assert_eq!(listed["ExternalID"], agent.get("volume/csi/data")["ExternalID"]);

        let ledger = agent.data_dir.join("client").display().to_string();
        let search = |text| Program::new("grep").run(&["-rq", text, volume::MOUNT_ROOTS, &ledger]);
        search("sharing").succeeds();
        assert_eq!(search("hunter2").status.code(), Some(1));
        let log = agent.process.output();
        assert!(log.contains("publish") && !log.contains("hunter2"));
    });
}

#[test]
fn an_agent_that_dies_once_it_has_published_starts_the_task_on_that_mount() {
    isolated(|| {
        let order = "agent:after-publish:1:kill";
        let mut agent = Agent::both().env(node::crash::VARIABLE, order).start();
        let data = Volume::local("data");
        agent.create_volume(&data);
        agent.submit(&Job::writer("db", &data));
        let _killed = agent.process.wait();
        let mounts = volume::mounts();

        agent.restart();
        Journal("db".into()).wait_for_start(1);
        assert_eq!((mounts.len(), mounts), (2, volume::mounts()));
    });
}

#[test]
fn a_configured_host_volume_is_mounted_with_no_claim() {
    isolated(|| {
        let directory = write_file("shelf/rows", "old\n").with_file_name("");
        let config = format!(r#"client {{ host_volume "shelf" {{ path = {directory:?} }} }}"#);
        let agent = Agent::both().config(&config).start();
        agent.launch(&Job::writer("db", &Volume::host("shelf")));
        assert_eq!(fs::read_to_string(directory.join("rows")).unwrap(), "old\ndb\n");
        assert!(volume::mounts().is_empty());
    });
}

#[test]
fn a_dynamic_host_volume_is_a_directory_that_only_its_deletion_removes() {
    isolated(|| {
        let agent = Agent::both().start();
        let data = Volume::host("data").with(r#"parameters { mode = "0750", uid = 7 }"#);
        agent.create_volume(&data);
        let id = agent.get("volumes?type=host")[0]["ID"].as_str().unwrap().to_owned();
        let directory = agent.default_disk().join("host_volumes").join(&id);
        let made = directory.metadata().unwrap();
        assert_eq!((made.mode() & 0o777, made.uid()), (0o750, 7));

        let db = agent.launch(&Job::writer("db", &data));
        assert_eq!(rows_of(&db.alloc), "db\n");
        agent.stop_job("db");
        volume::wait_until_all_are_released();
        agent.cli(&["system", "gc"]).succeeds();
        assert_eq!(fs::read_to_string(directory.join("rows")).unwrap(), "db\n");

        let delete = || agent.cli(&["volume", "delete", "-type=host", &id]).status.success();
        wait_until("the server has heard of the release", delete);
        wait_until("the directory is deleted", || !directory.exists());
    });
}

#[test]
fn a_docker_plugin_is_found_when_it_starts_and_its_volume_is_bound() {
    isolated(|| {
        let Some(rclone) = testkit::program("rclone") else { return };
        let mut agent = Agent::both().start();
        let remote = write_file("remote/rows", "old\n").with_file_name("");
        let base = format!("--base-dir={}", scratch().join("rclone").display());
        let arguments = ["serve", "docker", &base, "--vfs-cache-mode=writes", "--vfs-write-back=0"];
        let _plugin = Program::new(rclone).start(&arguments);
        let data = Volume::of_plugin("docker.rclone", "data")
            .with(&format!("parameters {{ remote = {remote:?} }}"));
        agent.create_volume(&data);
        let db = agent.launch(&Job::writer("db", &data));
        assert_eq!(rows_of(&db.alloc), "old\ndb\n");

        agent.kill();
        agent.restart();
        agent.stop_job("db");
        agent.wait_for_claims("data", 0);
        volume::wait_until_all_are_released();
        assert!(testkit::mounts().iter().all(|mount| !mount.path.starts_with(scratch())));
    });
}

#[test]
fn a_configured_socket_is_a_plugin_from_when_something_listens_on_it() {
    isolated(|| {
        let config = r#"client { csi_plugin "own" { endpoint = "unix:///run/own/csi.sock" } }"#;
        let agent = Agent::both().config(config).start();
        agent.wait_for_plugin("own", 0);
        fs::create_dir("/run/own").unwrap();
        fs::create_dir(scratch().join("disk")).unwrap();
        let disk = format!("-disk=default={}", scratch().join("disk").display());
        let arguments = ["csi-plugin", "-endpoint=unix:///run/own/csi.sock", "-node-id=a", &disk];
        let _plugin = Program::tentpeg().start(&arguments);

        let data = Volume::of_plugin("own", "data").with(r#"capacity_min = "32MiB""#);
        agent.create_volume(&data);
        assert_eq!(rows_of(&agent.launch(&Job::writer("db", &data)).alloc), "db\n");
        agent.stop_job("db");
        volume::wait_until_all_are_released();
    });
}

#[test]
fn the_local_plugin_comes_back_if_it_dies_or_loses_its_socket() {
    isolated(|| {
        let agent = Agent::both().start();
        let (_, db) = with_a_writer(&agent);
        let socket = volume::target_of(&db.alloc).ancestors().nth(3).unwrap().join("local.sock");
        let first = agent.local_plugin();
        fs::remove_file(&socket).unwrap();
        host::wait_until_dead(first);
        wait_until("it listens again", || socket.exists());
        host::kill(agent.local_plugin());

        db.assert_undisturbed();
        agent.stop_job("db");
        agent.wait_for_claims("data", 0);
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_node_that_is_wiped_and_then_loses_power_comes_back_as_itself_with_its_volume() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let ((_, db), id) = (with_a_writer(&server), node.node_id());
        host::reboot(&mut node, &[&db.alloc]);
        fs::remove_dir_all(&node.data_dir).unwrap();
        let mut cgroups = testkit::cgroups();
        cgroups.retain(|cgroup| cgroup.to_string_lossy().contains("/tentpeg."));
        cgroups.sort();
        for cgroup in cgroups.iter().rev() {
            wait_until("the cgroup is removed", || fs::remove_dir(cgroup).is_ok());
        }
        node.respawn();

        assert_eq!(node.node_id(), id);
        db.journal.wait_for_start(2);
        assert_eq!(rows_of(&server.wait_for_alloc("db", "running")), "db\ndb\n");
    });
}

#[test]
fn an_agent_whose_default_disk_cannot_be_made_runs_without_it() {
    isolated(|| {
        write_file("agent-4646/data-volumes", "not a directory");
        let agent = Agent::both().start();
        agent.launch(&Job::probe("db"));
        agent.process.wait_for_output("this node has no default disk");
        assert!(agent.try_get("plugin/csi/local").is_err());
    });
}

#[test]
fn a_kill_thaws_the_volume_that_its_task_is_caught_on() {
    isolated(|| {
        let agent = Agent::both().start();
        let data = Volume::local("data");
        agent.create_volume(&data);
        let task = Task::probe_that("db", r"echo >> \$volume/rows", "volume=$OLDPWD/data");
        let job = Job::service("db", task.killed_by("SIGTERM", 1)).mounting(&data, "data");
        let db = agent.launch(&job);
        let frozen = volume::Frozen::at(&volume::target_of(&db.alloc));
        host::signal(db.pid, Signal::USR1);
        volume::wait_until_caught(db.pid);

        agent.stop_job("db");
        host::wait_until_dead(db.pid);
        drop(frozen);
        agent.wait_for_claims("data", 0);
    });
}

#[test]
fn an_agent_caught_on_a_frozen_file_system_gives_way_to_the_next_once_killed() {
    isolated(|| {
        let Some(mkfs) = testkit::program("mkfs.ext4") else { return };
        let (image, allocs) = (scratch().join("image"), scratch().join("agent-4646/data/alloc"));
        fs::create_dir_all(&allocs).unwrap();
        assert!(Command::new(mkfs).arg("-q").arg(&image).arg("32M").status().unwrap().success());
        let mounted = Command::new("mount").arg("-oloop").args([&image, &allocs]).status();
        assert!(mounted.unwrap().success());
        let mut first = Agent::both().config("client { disk_total_mb = 1000 }").start();
        let other = first.launch(&Job::probe("other"));

        let frozen = volume::Frozen::at(&allocs);
        first.submit(&Job::probe("db"));
        volume::wait_until_caught(first.process.pid());
        first.process.signal(Signal::KILL);
        wait_until("its port is free", || std::net::TcpListener::bind("127.0.0.1:4646").is_ok());
        let second = Agent::both().config("client { disk_total_mb = 1000 }").start();
        second.wait_until_adopted(&other.alloc);

        drop(frozen);
        Journal("db".into()).wait_for_start(1);
        other.assert_undisturbed();
    });
}

#[test]
fn a_cleanup_names_a_volume_that_is_stuck_and_releases_it_once_it_can() {
    isolated(|| {
        let mut agent = Agent::both().config(r#"client { max_kill_timeout = "1s" }"#).start();
        let (_, db) = with_a_writer(&agent);
        let user = fs::File::open(volume::target_of(&db.alloc)).unwrap();
        agent.terminate();

        let refusal = agent.clean_up().exits_with(1).stderr;
        let wanted = format!(r#"{}.data: volume "data" is being released"#, db.alloc);
        assert!(refusal.contains(&wanted) && !is_alive(db.pid), "{refusal}");
        let is_news = |line: &&str| line.contains("a step failed") && !line.contains("repeats=");
        assert_eq!(refusal.lines().filter(is_news).count(), 1, "{refusal}");
        drop(user);
        agent.clean_up().succeeds();
        wait_until_nothing_is_left();
    });
}

#[test]
fn dev_releases_its_volumes_at_ctrl_c_and_removes_its_disk() {
    isolated(|| {
        let (tentpeg, data) = (Program::tentpeg(), Volume::local("data"));
        let mut dev = Program::new("setsid").start(&[BINARY, "dev"]);
        dev.wait_for_output("Press Ctrl-C");
        tentpeg.run(&["volume", "create", &data.file()]).succeeds();
        let job = serde_json::json!({ "Job": Job::writer("db", &data).0 }).to_string();
        tentpeg.stdin(&job).run(&["job", "run", "-json", "-detach", "-"]).succeeds();
        Journal("db".into()).wait_for_start(1);
        let image = volume::loop_files().remove(0);

        let group = rustix::process::Pid::from_raw(dev.pid().cast_signed()).unwrap();
        rustix::process::kill_process_group(group, Signal::INT).unwrap();
        let outcome = dev.wait().exits_with(0);
        assert!(!outcome.stderr.contains("plugin=local"), "{}", outcome.stderr);
        wait_until_nothing_is_left();
        assert!(image.ancestors().take_while(|it| *it != scratch()).all(|it| !it.exists()));
    });
}

#[test]
fn without_root_a_volume_is_a_linked_directory_and_dev_says_so() {
    isolated(|| {
        let Some(setpriv) = testkit::program("setpriv") else { return };
        chown(scratch(), Some(65534), None).unwrap();
        let mut dev = Program::new(setpriv).start_tentpeg_as_nobody(&["dev"]);
        dev.wait_for_output("volumes are plain directories");
        let tentpeg = Program::tentpeg();
        for (name, data) in [("one", Volume::local("one")), ("two", Volume::host("two"))] {
            tentpeg.run(&["volume", "create", &data.file()]).succeeds();
            let job = serde_json::json!({ "Job": Job::writer(name, &data).0 }).to_string();
            tentpeg.clone().stdin(&job).run(&["job", "run", "-json", "-detach", "-"]).succeeds();
            Journal(name.into()).wait_for_start(1);
        }
        let rows = || Program::new("find").run(&["-path", "*-volumes/*/rows"]).succeeds();
        assert_eq!(rows().lines().count(), 2);
        tentpeg.run(&["node", "audit"]).succeeds();

        dev.signal(Signal::INT).wait().succeeds();
        assert_eq!(rows(), "");
    });
}
