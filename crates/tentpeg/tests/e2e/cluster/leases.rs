//! A lease ends a task, and frees its volume, with no help from the agent. The stories assert the
//! order of what happens, and never its speed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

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

pub(super) fn leased(job: Job, seconds: u64) -> Job {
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

/// The ports from which the server's RPC port has been dialled.
fn dialling_ports() -> Vec<String> {
    let port = |address: &str| u16::from_str_radix(address.split_once(':')?.1, 16).ok();
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    let ends = sockets.lines().map(|it| Vec::from_iter(it.split_whitespace().filter_map(port)));
    ends.filter(|ends| ends.get(1) == Some(&4647)).map(|ends| ends[0].to_string()).collect()
}

/// nomad #24679.
#[test]
fn many_tasks_of_a_cut_off_node_are_all_dead_before_any_replacement_starts() {
    const COUNT: u32 = 12;
    isolated(|| {
        let Some(iptables) = testkit::program("iptables").map(Program::new) else { return };
        let discard = |packets: &[&str]| {
            let rule = [&["-A", "INPUT", "-p", "tcp", "--dport", "4647"], packets, &["-j", "DROP"]];
            iptables.run(&rule.concat()).succeeds();
        };
        let (journal, config) = common_directory();
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&config).start();
        let first = node(5646);
        server.submit(&writer("many", Task::shell(WRITE), &Volume::host("data")).count(COUNT));
        let old = wait_for_writers(&journal, COUNT as usize);
        let (ports, _second) = (dialling_ports(), node(6646));

        discard(&["--syn"]);
        ports.iter().for_each(|port| discard(&["--sport", port]));
        assert_all_ended_before_any_successor(&journal, &old);
        first.wait_for_why(&old[0], &["waiting for the leader to renew its lease"]);

        iptables.run(&["-F", "INPUT"]).succeeds();
        server.wait_for_allocs("many", "complete", COUNT as usize);
        assert_all_ended_before_any_successor(&journal, &old);
    });
}

#[test]
fn a_shared_volume_moves_from_a_dead_agent_whose_dirty_pages_never_reach_it() {
    isolated(|| {
        let (disk, data) = volume::shared_disk();
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let node = |port| Agent::client_of(&server).port(port).config(&disk).start();
        let mut first = node(5646);
        server.create_volume(&data);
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
        let late = fs::write(stale.join("late"), "");

        // The old node unmounts last. What is on the image shows only at a fresh mount.
        server.stop_job("db");
        wait_until("the new device is gone", || volume::loop_files().len() == 1);
        first.restart();
        volume::wait_until_all_are_released();
        wait_until("no guard is left", || titled("volume-guard").is_empty());
        let reader = Job::batch("reader", Task::shell("cat data/journal; echo end"));
        server.submit(&reader.mounting(&data, "data"));
        let text =
            server.wait_for_stdout(&server.wait_for_alloc("reader", "complete"), "main", "end");
        let mut rows: Vec<_> = text.lines().collect();
        rows.dedup();
        assert_eq!(rows, [old.as_str(), new.as_str(), "end"]);
        late.unwrap_err();
        assert!([first, second].iter().all(|node| !audit(node).contains("\"init\"")));
    });
}

/// A server, and apart from it a node with a guarded volume.
fn apart_with_a_volume() -> (Agent, Agent, Volume) {
    let (server, (disk, data)) = (Agent::server().start(), volume::shared_disk());
    let offline = r#"client { restart_offline_after = "1ms" }"#;
    let node = Agent::client_of(&server).config(&disk).config(offline).start();
    server.create_volume(&data);
    (server, node, data)
}

/// The only allocation's lease, and the only volume's.
fn pages(alloc: &str) -> [Lease; 2] {
    let only_in = |directory: &Path| fs::read_dir(directory).unwrap().next().unwrap().unwrap();
    let root = only_in(volume::MOUNT_ROOTS.as_ref()).path();
    let mut beside_stages = volume::mounts().into_iter().map(|it| it.with_file_name("lease"));
    let of_volume = beside_stages.find(|page| page.exists()).unwrap();
    [root.join("leases").join(alloc), of_volume].map(|page| Lease::open(&page).unwrap().unwrap())
}

#[test]
fn an_agent_that_restarts_within_the_lease_renews_it_and_disturbs_nothing() {
    isolated(|| {
        let (server, mut node, data) = apart_with_a_volume();
        let db = server.launch(&leased(Job::writer("db", &data), 60));
        let holders = || (processes_of(&db.alloc), titled("volume-guard"));
        let (run_dir, pages, at_first) = (host::run_dir(), pages(&db.alloc), holders());
        for is_wiped in [false, true] {
            node.kill();
            if is_wiped {
                fs::remove_dir_all(&run_dir).unwrap();
                fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            }
            let before = pages.each_ref().map(|page| page.check().expires_at);
            node.restart();
            for (page, before) in pages.iter().zip(before) {
                wait_until("the lease is renewed", || page.check().expires_at > before);
                assert!(page.check().expires_at < linux::uptime() + Duration::from_secs(120));
            }
            node.wait_until_adopted(&db.alloc);
            assert_eq!((db.journal.lines().len(), &holders()), (1, &at_first));
        }
        server.stop_job("db");
        db.journal.wait_for_signal("INT");
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_task_that_its_lease_stopped_says_so_and_runs_again_on_a_fresh_mount_once_a_server_is_back() {
    isolated(|| {
        let (mut server, mut node, data) = apart_with_a_volume();
        let write = r#"echo row >> "$OLDPWD/data/rows"; sync "$OLDPWD/data/rows" "$OLDPWD/data""#;
        let task = Task::probe_that("db", "exit 0", write).killed_by("SIGTERM", 1);
        let job = leased(Job::service("db", task), 2 * SHORT).restarts(0, 0);
        let db = server.launch(&job.mounting(&data, "data"));
        server.kill();
        db.journal.wait_for_signal("TERM");
        wait_until("the guard has acted", || titled("volume-guard").is_empty());
        assert!(processes_of(&db.alloc).is_empty());
        node.wait_for_why(&db.alloc, &["waiting for the leader to renew its lease"]);

        // `restart_offline_after` is no lease.
        node.kill();
        node.respawn();
        node.wait_for_why(&db.alloc, &["waiting for the leader to renew its lease"]);
        assert_eq!(db.journal.starts().len(), 1);

        server.restart();
        db.journal.wait_for_start(2);
        server.wait_for_event(&db.alloc, "main", "Lease Expired");
        assert_eq!(rows(&volume::target_of(&db.alloc).join("rows")), ["row", "row"]);
        assert_eq!(titled("volume-guard").len(), 1);
    });
}
