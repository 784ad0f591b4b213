//! Volumes through power cuts, on the guest's own loop devices.

use std::collections::BTreeSet;

use serde_json::Value;
use testkit::{scratch, wait_until};

use super::*;
use crate::harness::postgres::Postgres;
use crate::harness::{Program, Volume};

const DOCKER_PLUGIN: &str = "e2e --exact --ignored --nocapture --quiet -- \
    testplugin docker /disk/strict monolith old /run/docker/plugins/strict.sock";

fn with_volumes(story: impl FnOnce(&Machine)) {
    with_machine(|machine| machine.add_loop_devices().map_or((), |()| story(machine)));
}

/// Creates the volume, or grows it, and returns as soon as that is acknowledged.
fn create(guest: &Guest, plugin: &str, volume: &Volume) {
    wait_for_answer(guest, SERVER, "plugins?type=csi", |plugins| {
        let is_ready = |it: &Value| it["ID"] == plugin && it["ControllersHealthy"] == 1;
        plugins.as_array().unwrap().iter().any(is_ready)
    });
    let specification = std::fs::read_to_string(volume.file()).unwrap().replace('\n', r"\n");
    guest.run(&format!("printf '{specification}' | tentpeg volume create -"));
}

/// Says what marker it finds on its volume, once it has synced one there.
fn marking(volume: &Volume) -> Job {
    let script = "found=$(cat data/marker || echo nothing)
        [ -e data/marker ] || { echo its marker >data/marker && sync data/marker data; }
        echo $NOMAD_JOB_NAME finds $found >/dev/ttyS2
        exec sleep 86400";
    Job::service(&volume.id, Task::shell(script)).restarts(5, 0).mounting(volume, "data")
}

fn start_docker_plugin(guest: &Guest) {
    guest.run(&format!("mkdir -p /run/docker/plugins; {DOCKER_PLUGIN} >/dev/ttyS0 2>&1 &"));
}

/// The IDs that the Docker plugin counts. It must have seen no violation.
#[track_caller]
fn docker_mounts(guest: &Guest) -> Vec<Value> {
    let state: Value = serde_json::from_str(&guest.run("cat /disk/strict/state.json")).unwrap();
    assert_eq!(state["violations"], json!([]));
    state["volumes"]["docked"]["published"].as_array().unwrap().clone()
}

/// The size of the file system on the one loop device.
#[track_caller]
fn mebibytes(guest: &Guest) -> u32 {
    guest.run("df -Pm | awk '/^.dev.loop/ { print $2; exit }'").trim().parse().unwrap()
}

#[test]
fn volumes_keep_what_was_synced_and_are_mounted_anew() {
    with_volumes(|machine| {
        machine.add_program(&std::env::current_exe().unwrap(), "bin/e2e");
        let (early, late) = (Volume::local("early"), Volume::local("late"));
        let docked = Volume::of_plugin("docker.strict", "docked");
        let guest = machine.boot();
        start_docker_plugin(&guest);
        start_agent(&guest, "old", SERVER, "-server -client");
        for (plugin, volume) in [("local", &early), ("docker.strict", &docked)] {
            create(&guest, plugin, volume);
            guest.run(&submission(&marking(volume)));
        }
        let mut lines = vec!["docked finds nothing", "early finds nothing"];
        wait_until_witnessed(machine, &lines);
        // Few hosts let a test grow ext4 while it is mounted.
        let grown = Volume::of_plugin("local", "early").with(r#"capacity_min = "64MiB""#);
        create(&guest, "local", &grown);
        wait_until("the file system has grown", || mebibytes(&guest) > 32);
        create(&guest, "local", &late);
        guest.cut_power();

        let guest = machine.boot();
        start_agent(&guest, "old", SERVER, "-server -client");
        lines.insert(1, "early finds its marker");
        wait_until_witnessed(machine, &lines);
        assert!(mebibytes(&guest) > 32);
        wait_until("the other task waits for its plugin", || {
            guest.run(&fetch(SERVER, "client/why")).contains("it is not on this node")
        });
        assert_eq!(machine.witnessed(), lines);

        // It refuses, as a violation, any Mount while it counts an ID from before the reboot.
        assert_eq!(docker_mounts(&guest).len(), 1);
        start_docker_plugin(&guest);
        guest.run(&submission(&marking(&late)));
        lines.insert(0, "docked finds its marker");
        lines.push("late finds nothing");
        wait_until_witnessed(machine, &lines);
        let [mount] = &docker_mounts(&guest)[..] else { panic!("it does not count one ID") };
        assert_eq!(mount["is_from_earlier_boot"], false);

        for job in ["early", "late", "docked"] {
            guest.run(&format!("tentpeg job stop -detach {job}"));
        }
        wait_until("every volume is released", || {
            let holdings = "grep /run/tentpeg-mounts/.*/ /proc/mounts; losetup -a";
            guest.run(holdings).is_empty() && docker_mounts(&guest).is_empty()
        });
        let beneath = "find /disk/old /disk/strict/mounts /run -name marker";
        assert_eq!(guest.run(beneath), "", "a task wrote beneath a mount point");
        guest.run("tentpeg node audit");
    });
}

/// The emulator is too slow for `initdb`, so the guest gets a database made here, as `/seed`.
fn add_postgres(machine: &Machine, postgres: &Postgres) {
    for program in ["postgres", "psql"].map(|name| postgres.bin.join(name)) {
        machine.add_program(&program, program.to_str().unwrap());
    }
    let shell = |script: &str| Program::new("/bin/sh").run(&["-c", script]).succeeds();
    let place = |option| shell(&format!("{}/pg_config --{option}", postgres.bin.display()));
    let zones = format!("{}/timezonesets", place("sharedir").trim());
    machine.add_tree(zones.as_ref(), &zones);
    machine.add_file(&format!("{}/none", place("pkglibdir").trim()), "");
    let (user, initdb) = (Postgres::USER, postgres.initdb("seed"));
    shell(&format!("install -d -o {user} seed && runuser -u {user} -- sh -c '{initdb}'"));
    machine.add_tree(&scratch().join("seed"), "seed");
}

fn acknowledged(machine: &Machine) -> BTreeSet<String> {
    Postgres::rows_in(machine.witnessed().iter().map(String::as_str))
}

#[test]
fn postgres_loses_no_row_to_a_cut_or_to_a_wipe_and_then_a_cut() {
    with_volumes(|machine| {
        let Some(postgres) = Postgres::find() else { return };
        add_postgres(machine, &postgres);
        let start = |guest: &Guest| {
            start_agent(guest, "server", SERVER, "-server");
            let pid = start_node(guest, "old", OLD_NODE, &[SERVER]);
            let own = wait_for_answer(guest, OLD_NODE, "agent/self", |_| true);
            (own["stats"]["client"]["node_id"].as_str().unwrap().to_owned(), pid)
        };
        let write = |guest: &Guest| {
            let wanted = acknowledged(machine).len() + 50;
            wait_until("the task is the server", || guest.try_run("pidof postgres").is_ok());
            // The line break ends any row that the last cut left half written.
            guest.run(&format!("{{ echo; {}; }} >/dev/ttyS2 2>&1 &", postgres.writer()));
            wait_until("more rows are acknowledged", || acknowledged(machine).len() >= wanted);
        };

        let guest = machine.boot();
        let (node_id, _) = start(&guest);
        create(&guest, "local", &Postgres::volume());
        guest.run(&submission(&postgres.job("cp -a /seed data/new")));
        write(&guest);
        guest.cut_power();

        let guest = machine.boot();
        let (same_id, agent) = start(&guest);
        assert_eq!(same_id, node_id);
        write(&guest);
        // A living agent would write its id again. Only the removal is synced.
        guest.run(&format!("kill -9 {agent}; while [ -e /proc/{agent} ]; do sleep 0.1; done"));
        // The task's keeper kills it meanwhile, and may be writing of that.
        wait_until("the wipe", || guest.try_run("rm -rf /disk/old").is_ok());
        guest.run("sync /disk");
        guest.cut_power();

        let guest = machine.boot();
        guest.run("test ! -e /disk/old/client -a ! -e /disk/old/alloc");
        assert_eq!(start(&guest).0, node_id);
        write(&guest);
        Postgres::assert_none_lost(&acknowledged(machine), &guest.run(&postgres.reader()));
        wait_for_answer(&guest, SERVER, "nodes", |nodes| nodes.as_array().unwrap().len() == 1);
        guest.run(&format!("tentpeg node audit -address=http://127.0.0.1:{OLD_NODE}"));
    });
}
