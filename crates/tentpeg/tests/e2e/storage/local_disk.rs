//! What a task gets from the built-in plugin.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;
use testkit::{isolated, scratch, wait_until};

use super::cast::*;

#[test]
fn a_task_cannot_write_more_than_its_volume_holds() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&Job::writer("db", &agent.made(Volume::local("data"))));
        let output = agent.exec(&db.alloc, "cat data/rows; head -c 33M /dev/zero > data/big");
        assert!(output.starts_with("db\n") && output.contains("No space left"), "{output}");
        let on_the_host = agent.data_dir.join("alloc").join(&db.alloc).join("main/data");
        assert_eq!(fs::read_dir(on_the_host).unwrap().count(), 0);
    });
}

#[test]
fn a_task_that_is_not_root_can_write_a_new_volume() {
    isolated(|| {
        let agent = Agent::both().start();
        let task =
            Task::shell("id -u > data/rows && cat data/rows").with(json!({ "User": "nobody" }));
        agent.submit(&Job::batch("db", task).mounting(&agent.made(Volume::local("data")), "data"));
        agent.wait_for_stdout(&agent.wait_for_alloc("db", "complete"), "main", "65534\n");
    });
}

#[test]
fn a_block_volume_is_a_device_that_keeps_its_bytes() {
    isolated(|| {
        let agent = Agent::both().start();
        let disk = agent.made(Volume::local("disk").block_device());
        for (name, script, wanted) in [
            ("write", "test -b disk && echo kept > disk && wc -c < disk", "33554432"),
            ("read", "head -c 4 disk", "kept"),
        ] {
            agent.submit(
                &Job::batch(name, Task::shell(script)).no_retries().mounting(&disk, "disk"),
            );
            agent.wait_for_stdout(&agent.wait_for_alloc(name, "complete"), "main", wanted);
        }
        volume::wait_until_all_are_released();
    });
}

#[test]
fn a_jobs_mount_options_replace_those_of_its_volume() {
    isolated(|| {
        let agent = Agent::both().start();
        let data =
            agent.made(Volume::local("data").with(r#"mount_options { mount_flags = ["noexec"] }"#));
        let own = json!({ "MountOptions": { "MountFlags": ["noatime"] } });
        for (name, fields, flags) in
            [("plain", json!({}), (true, false)), ("own", own, (false, true))]
        {
            let db = agent.launch(&Job::writer(name, &data).asking(&data, fields));
            let mount = agent.exec(&db.alloc, "grep /main/data /proc/self/mounts");
            assert_eq!((mount.contains("noexec"), mount.contains("noatime")), flags, "{mount}");
            agent.stop_job(name);
        }
    });
}

#[test]
fn xfs_grows_under_its_running_task() {
    isolated(|| {
        let Some(_) = testkit::program("mkfs.xfs") else { return };
        let agent = Agent::both().start();
        let sized = |size: &str| {
            Volume::of_plugin("local", "data")
                .with(&format!("capacity_min = {size:?}"))
                .with(r#"mount_options { fs_type = "xfs" }"#)
        };
        let db = agent.launch(&Job::writer("db", &agent.made(sized("300MiB"))));
        let mebibytes = || {
            let output = agent.exec(&db.alloc, "df -m --output=size data | tail -1");
            output.trim().parse::<u32>().unwrap()
        };
        let before = mebibytes();
        agent.create_volume(&sized("400MiB"));
        assert_eq!(mebibytes(), before + 100);
        db.assert_undisturbed();
    });
}

#[test]
fn a_restore_and_a_clone_hold_what_was_written_when_they_were_taken() {
    isolated(|| {
        let server = Agent::both().start();
        // A second node, to which no copy may go.
        let _other = Agent::client_of(&server).start();
        server.wait_for_plugin("local", 2);
        let db = server.launch(&Job::writer("db", &server.made(Volume::local("data"))));
        let snapshot = server.snapshot("data");
        server.exec(&db.alloc, "echo later >> data/rows");

        for (name, source, wanted) in [
            ("restore", format!("snapshot_id = {snapshot:?}"), "db\nrestore\n"),
            ("clone", format!("clone_id = {:?}", server.external_id("data")), "db\nlater\nclone\n"),
        ] {
            let copy = server.made(Volume::local(name).with(&source));
            assert_eq!(rows_of(&server.launch(&Job::writer(name, &copy)).alloc), wanted);
        }
        assert_eq!(rows_of(&db.alloc), "db\nlater\n");
        server.cli(&["volume", "snapshot", "delete", "local", &snapshot]).succeeds();
        let left = server.cli(&["volume", "snapshot", "list", "-plugin=local"]).succeeds();
        assert_eq!(left, "No snapshots\n");
    });
}

#[test]
fn without_root_dev_has_plain_directories_for_volumes() {
    isolated(|| {
        let Some(setpriv) = testkit::program("setpriv") else { return };
        let temporary = scratch().join("tmp");
        fs::create_dir(&temporary).unwrap();
        fs::set_permissions(&temporary, fs::Permissions::from_mode(0o1777)).unwrap();
        let mut dev = Program::new(setpriv)
            .env("TMPDIR", temporary.to_str().unwrap())
            .start_tentpeg_as_nobody(&["dev"]);
        dev.wait_for_output("Press Ctrl-C");

        let (tentpeg, data) = (Program::tentpeg(), Volume::local("data"));
        tentpeg.run(&["volume", "create", &data.file()]).succeeds();
        for (name, wanted) in [("first", "| first.\n"), ("second", "| first second.\n")] {
            let task = Task::shell(&format!("echo {name} >> data/rows; echo $(cat data/rows)."));
            let job = Job::batch(name, task).mounting(&data, "data").0.to_string();
            tentpeg.clone().stdin(&job).run(&["job", "run", "-detach", "-"]).succeeds();
            dev.wait_for_output(wanted);
        }
        dev.signal(Signal::INT).wait().succeeds();
        wait_until("its directory is gone", || temporary.read_dir().unwrap().count() == 0);
    });
}
