//! The agent's state is lost or damaged, and the host still shows what it owns.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;
use testkit::{is_alive, isolated};

use crate::harness::*;

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_file()).collect()
}

fn ledger_files(client: &Path) -> impl Iterator<Item = PathBuf> {
    ["ledger.db", "ledger.db-wal"]
        .map(|name| client.join(name))
        .into_iter()
        .filter(|it| it.exists())
}

fn cut(file: &Path, length: impl Fn(u64) -> u64) {
    let file = File::options().write(true).open(file).unwrap();
    file.set_len(length(file.metadata().unwrap().len())).unwrap();
}

/// Does `damage` to `client/` while the agent is away. Returns what is in there afterwards.
fn comes_back_from(damage: impl Fn(&Path), log_says: &str) -> Vec<PathBuf> {
    let (server, mut node) = Agent::apart();
    let (db, id) = (server.launch(&Job::probe("db")), node.node_id());
    node.kill();
    damage(&node.data_dir.join("client"));
    node.restart();

    node.wait_until_adopted(&db.alloc);
    node.process.wait_for_output(log_says);
    assert_eq!(node.node_id(), id);
    assert_eq!(server.wait_for_alloc("db", "running"), db.alloc);
    db.assert_undisturbed();

    server.stop_job("db");
    wait_until_no_task_is_left();
    assert_eq!(db.journal.signals(), ["INT"]);
    files_in(&node.data_dir.join("client"))
}

fn is_set_aside(file: &Path) -> bool {
    file.ends_with("ledger.db.damaged-1")
}

#[test]
fn a_deleted_ledger_is_rebuilt() {
    isolated(|| {
        let delete = |client: &Path| fs::remove_file(client.join("ledger.db")).unwrap();
        comes_back_from(delete, "rebuilding it from the host and the server");
    });
}

/// MESOS-9507.
#[test]
fn an_emptied_ledger_is_set_aside_and_rebuilt() {
    isolated(|| {
        let empty = |client: &Path| ledger_files(client).for_each(|file| cut(&file, |_| 0));
        assert!(comes_back_from(empty, "set it aside").iter().any(|file| is_set_aside(file)));
    });
}

#[test]
fn a_truncated_ledger_is_set_aside_and_rebuilt() {
    isolated(|| {
        let halve = |client: &Path| ledger_files(client).for_each(|file| cut(&file, |all| all / 2));
        assert!(comes_back_from(halve, "set it aside").iter().any(|file| is_set_aside(file)));
    });
}

#[test]
fn a_garbled_ledger_is_set_aside_with_its_bytes_and_rebuilt() {
    isolated(|| {
        let garbage = b"not a ledger ".repeat(1000);
        let garble = |client: &Path| {
            ledger_files(client).for_each(|file| fs::write(file, &garbage).unwrap());
        };
        let left = comes_back_from(garble, "set it aside");
        assert_eq!(fs::read(left.iter().find(|it| is_set_aside(it)).unwrap()).unwrap(), garbage);
    });
}

/// nomad #9512.
#[test]
fn a_wiped_client_directory_is_rebuilt() {
    isolated(|| {
        let wipe = |client: &Path| fs::remove_dir_all(client).unwrap();
        comes_back_from(wipe, "rebuilding it from the host and the server");
    });
}

/// MESOS-9507, k8s #84783.
#[test]
fn no_one_state_file_is_needed() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let (db, id) = (server.launch(&Job::probe("db")), node.node_id());
        let run_dir = host::run_dir();
        let attempts = run_dir.join("attempts").join(&db.alloc);
        let places = [node.data_dir.join("client"), node.data_dir.join("alloc"), run_dir, attempts];
        let files: Vec<_> = places.iter().flat_map(|place| files_in(place)).collect();
        assert!(files.len() >= 6, "{files:?}");

        for file in files {
            println!("emptying {file:?}");
            node.kill();
            cut(&file, |_| 0);
            node.restart();
            node.wait_until_adopted(&db.alloc);
            assert_eq!(node.node_id(), id);
            db.assert_undisturbed();
        }
    });
}

/// The process half of the failure: nothing of an orphan is given away before it is dead.
/// dvdi #95, nomad #9512.
#[test]
fn failure_1_an_orphan_counts_as_used_until_it_is_stopped_on_its_own_terms() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let most_of_the_node = json!({ "Resources": { "MemoryMB": 60_000 } });
        let task = Task::stubborn_probe("orphan").killed_by("SIGUSR1", 2);
        let orphan = server.launch(&Job::service("orphan", task.with(most_of_the_node.clone())));
        let wanted = server.launch(&Job::probe("wanted"));

        node.kill_and_wipe();
        server.stop_job("orphan");
        let check = format!("test -e /proc/{} && echo overlap >> heir.journal", orphan.pid);
        let heir = Task::probe_that("heir", "exit 0", &check).with(most_of_the_node);
        server.submit(&Job::service("heir", heir));
        server.wait_for_why("heir", &["Dimension \"memory\" exhausted"]);
        let returned = Instant::now();
        node.restart();

        host::wait_until_dead(orphan.pid);
        assert!(returned.elapsed() >= Duration::from_secs(2), "its kill timeout was cut short");
        assert_eq!(orphan.journal.signals(), ["USR1"]);
        server.wait_for_alloc("orphan", "complete");
        assert_eq!(host::cgroups_of(&orphan.alloc), [] as [PathBuf; 0]);

        let heir = Journal("heir".into());
        assert_eq!([format!("start {}", heir.wait_for_start(1))], *heir.lines());
        wanted.assert_undisturbed();
    });
}

/// nomad #9512.
#[test]
fn with_data_dir_and_run_directory_gone_cgroups_give_a_task_away() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let job = Job::service("db", Task::probe("db").killed_by("SIGHUP", 30)).restarts(5, 0);
        let (db, id) = (server.launch(&job), node.node_id());
        node.kill();
        server.kill();
        fs::remove_dir_all(&node.data_dir).unwrap();
        fs::remove_dir_all("/run/tentpeg").unwrap();
        node.respawn();

        // Its directory went with the rest, so it is broken, and needs no server to be stopped.
        assert_eq!(node.node_id(), id);
        wait_until_no_task_is_left();
        assert_eq!(db.journal.lines(), [format!("start {}", db.pid), "HUP".to_owned()]);

        server.restart();
        db.journal.wait_for_start(2);
        assert_eq!(server.wait_for_alloc("db", "running"), db.alloc);
        node.cli(&["node", "audit"]).succeeds();
    });
}

#[test]
fn a_node_wiped_along_with_its_server_stops_its_tasks_and_joins_the_new_cluster() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let old = agent.launch(&Job::service("old", Task::probe("old").killed_by("SIGHUP", 30)));
        agent.kill();
        fs::remove_dir_all(&agent.data_dir).unwrap();
        agent.restart();

        assert!(!is_alive(old.pid));
        assert_eq!(old.journal.signals(), ["HUP"]);
        agent.launch(&Job::probe("new"));
        agent.cli(&["node", "audit"]).succeeds();
    });
}

#[test]
fn a_running_agent_whose_data_dir_is_removed_starts_its_tasks_afresh() {
    isolated(|| {
        let (server, node) = Agent::apart();
        let db = server.launch(&Job::probe("db").no_retries());
        let elsewhere = node.data_dir.with_extension("gone");
        fs::rename(&node.data_dir, &elsewhere).unwrap();
        fs::remove_dir_all(elsewhere).unwrap();

        db.journal.wait_for_start(2);
        assert!(!is_alive(db.pid));
        server.launch(&Job::probe("new"));
        node.cli(&["node", "audit"]).succeeds();
    });
}

#[test]
fn a_running_agent_whose_data_dir_is_removed_still_keeps_a_second_one_out() {
    isolated(|| {
        let (server, node) = Agent::apart();
        fs::rename(&node.data_dir, node.data_dir.with_extension("gone")).unwrap();
        let db = server.launch(&Job::probe("db"));

        let refusal = node.clean_up().exits_with(1).stderr;
        assert!(refusal.contains("another agent is using data_dir"), "{refusal}");
        db.assert_undisturbed();
    });
}

#[test]
fn a_cgroup_tree_that_is_removed_under_a_running_agent_is_made_again() {
    isolated(|| {
        let (server, node) = Agent::apart();
        server.submit(&Job::batch("first", Task::shell("true")));
        server.wait_for_alloc("first", "complete");
        wait_until_no_task_is_left();
        let mut tree = testkit::cgroups();
        tree.retain(|path| path.to_string_lossy().contains("/tentpeg."));
        tree.sort();
        let mut processes = testkit::processes().into_iter();
        let (agent, plugin) = (node.process.pid(), node.local_plugin());
        host::kill(processes.find(|it| it.parent == agent && it.pid != plugin).unwrap().pid);
        for cgroup in tree.iter().rev() {
            testkit::wait_until("the cgroup is removed", || fs::remove_dir(cgroup).is_ok());
        }

        server.launch(&Job::probe("db").no_retries());
        assert!(tree.iter().all(|cgroup| cgroup.exists()), "{tree:?}");
    });
}

#[test]
fn with_the_run_directory_gone_tasks_are_adopted_and_keep_their_terms_and_exit_codes() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let db = server.launch(&Job::service("db", Task::probe("db").killed_by("SIGHUP", 30)));
        let batch = server.launch(&Job::batch("batch", Task::probe("batch")).no_retries());
        node.kill();
        fs::remove_dir_all("/run/tentpeg").unwrap();
        node.restart();

        for probe in [&db, &batch] {
            node.wait_until_adopted(&probe.alloc);
            probe.assert_undisturbed();
        }
        let error = node.cli(&["alloc", "exec", &db.alloc, "true"]).exits_with(1).stderr;
        assert!(error.contains("the run directory was removed"), "{error}");
        batch.exit_with_42();
        server.wait_for_message(&batch.alloc, "Exit Code: 42");
        server.stop_job("db");
        wait_until_no_task_is_left();
        assert_eq!(db.journal.signals(), ["HUP"]);
    });
}

#[test]
fn a_running_agent_outlives_the_loss_of_its_run_directory_and_ledger() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let (old, id) = (server.launch(&Job::probe("old")), node.node_id());
        fs::remove_dir_all("/run/tentpeg").unwrap();
        fs::remove_dir_all(node.data_dir.join("client")).unwrap();

        let new = server.launch(&Job::probe("new"));
        old.assert_undisturbed();
        server.stop_job("old");
        server.wait_for_alloc("old", "complete");
        assert_eq!(old.journal.signals(), ["INT"]);

        node.kill();
        node.restart();
        node.wait_until_adopted(&new.alloc);
        assert_eq!(node.node_id(), id);
        new.assert_undisturbed();
    });
}

/// nomad #12265 and nomad #1859, without their plugin and runtime.
#[test]
fn with_no_ledger_and_no_server_what_runs_is_left_alone() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let db = server.launch(&Job::probe("db"));
        server.kill();
        node.kill_and_wipe();
        node.respawn();

        node.wait_for_why("db", &["left alone until the server answers", "\"main\": running\n"]);
        db.assert_undisturbed();
        server.restart();
        node.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();
    });
}

/// MESOS-8877, nomad #12744.
#[test]
fn limits_and_environment_are_the_same_after_recovery() {
    let limits_of = |alloc: &str| {
        let v1 = ["memory.limit_in_bytes", "memory.soft_limit_in_bytes", "cpu.shares"];
        let v2 = ["memory.max", "memory.low", "cpu.weight", "cpu.max"];
        let read = |name| Some((name, fs::read(host::cgroup_with(alloc, name)?.join(name)).ok()?));
        v1.into_iter().chain(v2).chain(["pids.max"]).filter_map(read).collect::<Vec<_>>()
    };
    let environment_of = |pid: u32| fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let task = Task::probe("db").with(json!({
            "Resources": { "CPU": 700, "MemoryMB": 96 },
            "Config": { "pids_limit": 77 },
            "Env": { "LISTEN": "${NOMAD_ADDR_sql}" },
        }));
        let ports = json!({ "Networks": [{ "DynamicPorts": [{ "Label": "sql" }] }] });
        let db = server.launch(&Job::service("db", task).restarts(1, 0).with_group(ports));
        let (limits, environment) = (limits_of(&db.alloc), environment_of(db.pid));
        assert!(limits.contains(&("pids.max", b"77\n".into())) && limits.len() >= 4, "{limits:?}");

        node.kill_and_wipe();
        node.restart();
        node.wait_until_adopted(&db.alloc);
        assert_eq!(limits_of(&db.alloc), limits);

        db.exit_with_42();
        assert_eq!(environment_of(db.journal.wait_for_start(2)), environment);
        assert_eq!(limits_of(&db.alloc), limits);
    });
}

#[test]
fn cleanup_needs_no_server_or_port_and_stops_each_task_on_its_own_terms() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let polite = agent.launch(&Job::probe("polite"));
        let task = Task::stubborn_probe("stubborn").killed_by("SIGUSR1", 1);
        let stubborn = agent.launch(&Job::batch("stubborn", task).no_retries());
        agent.kill();

        let ports = [4646, 4647].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
        let began = Instant::now();
        agent.clean_up().succeeds();
        assert!(began.elapsed() >= Duration::from_secs(1), "a kill timeout was cut short");
        assert!(!is_alive(polite.pid) && !is_alive(stubborn.pid));
        assert_eq!(polite.journal.signals(), ["INT"]);
        assert_eq!(stubborn.journal.signals(), ["USR1"]);
        wait_until_nothing_is_left();

        // The jobs were never stopped, so the service runs again. The batch did not finish.
        drop(ports);
        agent.restart();
        polite.journal.wait_for_start(2);
        agent.wait_for_alloc("stubborn", "failed");
    });
}

#[test]
fn cleanup_finds_everything_with_no_state_at_all() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&Job::service("db", Task::probe("db").killed_by("SIGHUP", 30)));
        let unkept = agent.launch(&Job::probe("unkept"));
        agent.kill();
        unkept.kill_keeper();
        fs::remove_dir_all(&agent.data_dir).unwrap();

        let data_dir = format!("-data-dir={}", agent.data_dir.display());
        let flags = ["agent", "-client", &data_dir, "-network-interface=lo", "-recover=cleanup"];
        Program::tentpeg().run(&flags).succeeds();
        assert_eq!(db.journal.signals(), ["HUP"]);
        wait_until_nothing_is_left();
        assert!(!agent.data_dir.join("server").exists(), "it started a server");
    });
}

#[test]
fn cleanup_lists_what_it_cannot_release_and_releases_the_rest() {
    isolated(|| {
        let mut agent = Agent::both().config(r#"client { max_kill_timeout = "1s" }"#).start();
        let [stuck, other] = ["stuck", "other"].map(|name| agent.launch(&Job::probe(name)));
        let refused = agent.clean_up().exits_with(1).stderr;
        assert!(refused.contains("another agent is using data_dir"), "{refused}");
        agent.terminate();
        let cgroup = host::cgroups_of(&stuck.alloc).remove(0);
        let obstacle = host::Mounted::bind(&cgroup, &cgroup);

        let error = agent.clean_up().exits_with(1).stderr;
        let (_, list) = error.split_once("could not release everything:").unwrap();
        assert!(list.contains(&format!("{}.main.1: ", stuck.alloc)), "{list}");
        assert!(list.contains("still in use") && !list.contains(&other.alloc), "{list}");
        assert!(!is_alive(stuck.pid) && host::cgroups_of(&other.alloc).is_empty());

        drop(obstacle);
        agent.clean_up().succeeds();
        wait_until_nothing_is_left();
    });
}

/// nomad #9512.
#[test]
fn a_wipe_and_a_cleanup_touch_no_stranger() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let neighbour = Agent::both().port(6646).start();
        let (ours, theirs) =
            (agent.launch(&Job::probe("ours")), neighbour.launch(&Job::probe("theirs")));

        // A process and a cgroup that bear our allocation's name, outside our tree.
        let mut stranger = Program::new("/bin/sleep").start(&["86400"]);
        let home = host::cgroup_with(&ours.alloc, "pids.max").unwrap();
        let hierarchy = home.ancestors().find(|it| it.ends_with("pids") || it.ends_with("cgroup"));
        let lookalike = hierarchy.unwrap().join(home.file_name().unwrap());
        fs::create_dir(&lookalike).unwrap();
        fs::write(lookalike.join("cgroup.procs"), stranger.pid().to_string()).unwrap();
        let notes = agent.data_dir.join("alloc/notes.txt");
        fs::write(&notes, "the operator's").unwrap();

        agent.kill_and_wipe();
        agent.clean_up().succeeds();

        assert!(!is_alive(ours.pid));
        theirs.assert_undisturbed();
        neighbour.cli(&["node", "audit"]).succeeds();
        assert_eq!(host::pids_in(&lookalike), [stranger.pid()]);
        assert_eq!(fs::read_to_string(notes).unwrap(), "the operator's");
        stranger.signal(Signal::KILL);
    });
}
