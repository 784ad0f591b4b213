//! A lease ends a task, and frees its volume, with no help from the agent. The stories assert the
//! order of what happens, and never its speed.

use std::fs;
use std::path::{Path, PathBuf};

use linux::Lease;
use rustix::process::Signal;
use serde_json::{Value, json};
use testimage::{Image, Registry};
use testkit::{is_alive, isolated, scratch, wait_for, wait_until};

use crate::harness::*;

/// In seconds. On a busy machine it may lapse by itself, which only restarts the task.
const SHORT: u64 = 4;

/// Appends its allocation's id to `data/journal` without end, from a daemon that only SIGKILL stops.
const WRITE: &str = r#"trap '' TERM
    setsid sh -c 'while :; do echo $NOMAD_ALLOC_ID >> data/journal; sleep 0.2; done' &
    wait"#;

fn leased(job: Job, seconds: u64) -> Job {
    job.with_group(json!({ "Disconnect": { "StopOnClientAfter": seconds * SECOND } }))
}

fn writer(name: &str, task: Task, volume: &Volume) -> Job {
    leased(Job::service(name, task.killed_by("SIGTERM", 1)), SHORT).mounting(volume, "data")
}

/// A directory that every node has as the host volume `data`, and their configuration.
fn common_directory() -> (PathBuf, String) {
    let path = scratch().join("common");
    fs::create_dir(&path).unwrap();
    let journal = path.join("journal");
    fs::write(&journal, "").unwrap();
    for path in [&path, &journal] {
        fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    }
    (journal, format!("client {{\n host_volume \"data\" {{ path = {path:?} }}\n}}"))
}

fn rows(journal: &Path) -> Vec<String> {
    fs::read_to_string(journal).unwrap_or_default().lines().map(str::to_owned).collect()
}

#[track_caller]
fn wait_for_writers(journal: &Path, count: usize) -> Vec<String> {
    wait_for(&format!("{count} allocations have written"), || {
        let mut writers = rows(journal);
        writers.sort();
        writers.dedup();
        (writers.len() >= count).then_some(writers)
    })
}

/// Waits until each of `old` has a successor that writes, and holds the journal to their order.
#[track_caller]
fn assert_all_ended_before_any_successor(journal: &Path, old: &[String]) {
    wait_for_writers(journal, 2 * old.len());
    assert!(old.iter().all(|alloc| processes_of(alloc).is_empty()));
    let rows = rows(journal);
    let first_new = rows.iter().position(|row| !old.contains(row));
    let last_old = rows.iter().rposition(|row| old.contains(row));
    assert!(last_old < first_new, "row {last_old:?} is old, and row {first_new:?} is new");
}

fn processes_of(alloc: &str) -> Vec<u32> {
    let listed = host::cgroups_of(alloc).into_iter().flat_map(|cgroup| host::pids_in(&cgroup));
    let mut pids: Vec<_> = listed.filter(|pid| is_alive(*pid)).collect();
    pids.sort_unstable();
    pids.dedup();
    pids
}

fn titled(title: &str) -> Vec<u32> {
    let processes = testkit::processes().into_iter();
    processes.filter(|it| it.argv.iter().any(|word| word == title)).map(|it| it.pid).collect()
}

/// What an audit lists, which must hold no leak.
#[track_caller]
fn audit(node: &Agent) -> String {
    let holdings: Value =
        serde_json::from_str(&node.cli(&["node", "audit", "-json"]).succeeds()).unwrap();
    holdings.to_string().to_lowercase()
}

/// nomad #5964, under each driver.
#[test]
fn writers_whose_agent_and_keepers_are_stopped_never_write_beside_their_successors() {
    isolated(|| {
        let parts = testkit::program("runc").and_then(|_| Image::busybox().zip(Registry::start()));
        let Some((image, registry)) = parts else { return };
        let (image, (journal, config)) = (registry.push(&image, "app:1"), common_directory());
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&config).registry(&registry);
        let (first, in_root) = (node(5646).start(), format!("cd /; {WRITE}"));
        let on_host = json!({ "Config": { "network_mode": "host" } });
        for (name, task) in [
            ("raw", Task::shell(WRITE)),
            ("exec", Task::exec(&in_root)),
            ("docker", Task::docker(&image, &in_root).with(on_host)),
        ] {
            server.submit(&writer(name, task, &Volume::host("data")));
        }
        let (old, keepers) = (wait_for_writers(&journal, 3), titled("tentpeg-keeper"));
        let _second = node(6646).start();

        host::stop(first.process.pid());
        let keepers = keepers.into_iter().filter_map(|pid| linux::PidFd::open(pid).unwrap());
        let keepers: Vec<_> = keepers.collect();
        keepers.iter().for_each(|keeper| keeper.signal(model::Signal::Stop).unwrap());
        assert_all_ended_before_any_successor(&journal, &old);

        keepers.iter().for_each(|keeper| keeper.signal(model::Signal::Cont).unwrap());
        host::signal(first.process.pid(), Signal::CONT);
        for alloc in &old {
            wait_until("its cgroups are released", || host::cgroups_of(alloc).is_empty());
            server.wait_for_why(alloc, &["lease"]);
        }
        assert_all_ended_before_any_successor(&journal, &old);
    });
}

/// nomad #24679.
#[test]
fn many_tasks_of_a_killed_agent_are_all_dead_before_any_replacement_starts() {
    const COUNT: u32 = 12;
    isolated(|| {
        let (journal, config) = common_directory();
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&config).start();
        let mut first = node(5646);
        server.submit(&writer("many", Task::shell(WRITE), &Volume::host("data")).count(COUNT));
        let old = wait_for_writers(&journal, COUNT as usize);
        let _second = node(6646);
        first.kill();
        assert_all_ended_before_any_successor(&journal, &old);
    });
}

#[test]
fn a_shared_volume_moves_from_a_dead_agent_whose_dirty_pages_never_reach_it() {
    isolated(|| {
        let path = scratch().join("nfs");
        fs::create_dir(&path).unwrap();
        let disk =
            format!("client {{\n disk \"nfs\" {{\n path = {path:?}\n shared = true\n }}\n}}");
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&disk).start();
        let mut first = node(5646);
        let data = server.made(Volume::local("data").with(r#"parameters { disk = "nfs" }"#));
        let task = Task::shell(
            "echo $NOMAD_ALLOC_ID >> data/journal; sync data/journal data
            head -c 1000000 /dev/zero > data/dirty-$NOMAD_ALLOC_ID; echo up; exec sleep 86400",
        );
        server.submit(
            &leased(Job::service("db", task.killed_by("SIGTERM", 1)), 2 * SHORT)
                .mounting(&data, "data"),
        );
        let old = server.wait_for_alloc("db", "running");
        server.wait_for_stdout(&old, "main", "up");
        let holdings = audit(&first);
        assert!(
            ["\"guard\"", "\"init\"", "\"lease\""].iter().all(|it| holdings.contains(it)),
            "{holdings}"
        );
        let (second, stale) = (node(6646), volume::target_of(&old));
        server.wait_for_plugin("local", 2);

        first.kill();
        let new = wait_for("a successor runs", || {
            let allocs = server.try_get("job/db/allocations").ok()?;
            let is_new = |it: &&Value| it["ID"] != *old && it["ClientStatus"] == "running";
            Some(allocs.as_array()?.iter().find(is_new)?["ID"].as_str()?.to_owned())
        });
        server.wait_for_stdout(&new, "main", "up");
        assert!(processes_of(&old).is_empty());
        fs::write(stale.join("late"), "").unwrap_err();

        // The old node unmounts. What is on the image shows only at a fresh mount.
        first.restart();
        wait_until("the old device is gone", || volume::loop_files().len() == 1);
        server.stop_job("db");
        volume::wait_until_all_are_released();
        wait_until("no guard is left", || titled("volume-guard").is_empty());
        let reader = Job::batch("reader", Task::shell("cat data/journal; echo end"));
        server.submit(&reader.mounting(&data, "data"));
        let text =
            server.wait_for_stdout(&server.wait_for_alloc("reader", "complete"), "main", "end");
        let mut rows: Vec<_> = text.lines().collect();
        rows.dedup();
        assert_eq!(rows, [old.as_str(), new.as_str(), "end"]);
        assert!([first, second].iter().all(|node| !audit(node).contains("\"init\"")));
    });
}

#[test]
fn an_agent_that_restarts_within_the_lease_renews_it_and_disturbs_nothing() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let db = server.launch(&leased(Job::probe("db"), 60));
        let (run_dir, pids) = (host::run_dir(), processes_of(&db.alloc));
        let page = Path::new(volume::MOUNT_ROOTS).join(run_dir.file_name().unwrap()).join("leases");
        let lease = Lease::open(&page.join(&db.alloc)).unwrap().unwrap();
        for is_wiped in [false, true] {
            node.kill();
            if is_wiped {
                fs::remove_dir_all(&run_dir).unwrap();
                fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            }
            let before = lease.check().expires_at;
            node.restart();
            wait_until("the lease is renewed", || lease.check().expires_at > before);
            node.wait_until_adopted(&db.alloc);
            assert_eq!((db.journal.lines().len(), &processes_of(&db.alloc)), (1, &pids));
        }
        server.stop_job("db");
        db.journal.wait_for_signal("TERM");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_task_that_its_lease_stopped_says_so_and_runs_again_once_a_server_is_back() {
    isolated(|| {
        let (mut server, _node) = Agent::apart();
        let job = leased(Job::service("db", Task::probe("db")), 2 * SHORT).restarts(0, 0);
        let db = server.launch(&job);
        server.kill();
        db.journal.wait_for_signal("TERM");
        wait_until("the task is dead", || processes_of(&db.alloc).is_empty());
        server.restart();
        db.journal.wait_for_start(2);
        server.wait_for_event(&db.alloc, "main", "Lease Expired");
    });
}
