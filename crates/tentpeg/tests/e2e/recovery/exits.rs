//! However long the agent was away, and whoever died meanwhile, each end is known and counted once.

use std::fs;

use testkit::{is_alive, isolated, scratch, wait_for, wait_until};

use crate::harness::*;

fn batch(name: &str) -> Job {
    Job::batch(name, Task::probe(name)).no_retries()
}

/// docker/for-linux #761.
#[test]
fn exit_code_42_is_reported_whether_it_comes_during_an_outage_or_after() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let [during, after] = ["during", "after"].map(|name| agent.launch(&batch(name)));
        agent.kill();
        during.exit_with_42();
        agent.restart();
        agent.wait_until_adopted(&after.alloc);
        after.exit_with_42();

        for probe in [during, after] {
            agent.wait_for_message(&probe.alloc, "Exit Code: 42");
            agent.wait_for_alloc(&probe.journal.0, "failed");
        }
        wait_until_no_task_is_left();
    });
}

#[test]
fn an_exit_code_outlives_a_reboot_and_a_wiped_ledger() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let job = server.launch(&batch("job"));
        node.kill();
        job.exit_with_42();
        host::reboot(&mut node, &[&job.alloc]);
        fs::remove_dir_all(node.data_dir.join("client")).unwrap();
        node.restart();

        server.wait_for_message(&job.alloc, "Exit Code: 42");
        server.wait_for_alloc("job", "failed");
        assert_eq!(job.journal.starts(), [job.pid]);
    });
}

/// nomad #5883.
#[test]
fn a_finished_batch_task_never_runs_again() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        let job = server.launch(&Job::batch("job", Task::probe("job")).restarts(5, 0));
        server.kill();
        host::signal(job.pid, rustix::process::Signal::TERM);
        node.wait_for_why("job", &["ended: Exit Code: 0"]);

        // The server has not heard of the end, and the node forgets it.
        node.kill_and_wipe();
        server.restart();
        node.restart();
        assert_eq!(server.wait_for_alloc("job", "complete"), job.alloc);

        // Now only the server knows.
        node.kill();
        fs::remove_dir_all(&node.data_dir).unwrap();
        node.restart();
        server.launch(&Job::probe("later"));
        assert_eq!(job.journal.starts(), [job.pid]);
    });
}

/// containerd #6860, nomad #5883, k8s #84783.
#[test]
fn however_often_the_agent_is_killed_during_launches_each_task_runs_once() {
    const COUNT: usize = 24;
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let script = format!("echo $NOMAD_ALLOC_INDEX >> {:?}", scratch().join("runs.journal"));
        let job = Job::batch("runs", Task::shell(&script)).restarts(5, 0).count(COUNT as u32);
        let (journal, directories) = (Journal("runs".into()), node.data_dir.join("alloc"));
        let progress = || journal.lines().len() + fs::read_dir(&directories).unwrap().count();

        let mut before = progress();
        server.submit(&job);
        while journal.lines().len() < COUNT {
            wait_until("a launch moves on", || {
                progress() > before || journal.lines().len() >= COUNT
            });
            node.kill();
            before = progress();
            node.respawn();
        }

        server.wait_for_allocs("runs", "complete", COUNT);
        let mut runs: Vec<usize> = journal.lines().iter().map(|it| it.parse().unwrap()).collect();
        runs.sort_unstable();
        assert_eq!(runs, Vec::from_iter(0..COUNT));
        wait_until_no_task_is_left();
    });
}

#[test]
fn a_node_marked_down_keeps_what_nobody_replaced_and_its_results_count() {
    isolated(|| {
        let server = Agent::server().config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).start();
        let (db, job) = (server.launch(&Job::probe("db")), server.launch(&batch("job")));
        node.kill();
        server.wait_for_alloc("db", "unknown");
        server.wait_for_why("db", &["its node has been down since", "running, when last reported"]);
        host::signal(job.pid, rustix::process::Signal::TERM);
        host::wait_until_dead(job.pid);

        node.restart();
        assert_eq!(server.wait_for_alloc("db", "running"), db.alloc);
        assert_eq!(server.wait_for_alloc("job", "complete"), job.alloc);
        assert_eq!(server.get("allocations").as_array().unwrap().len(), 2);
        assert_eq!(job.journal.starts(), [job.pid]);
        db.assert_undisturbed();
    });
}

/// A probe that holds a lock for as long as any of its processes lives, and says if it was taken.
fn exclusive(name: &str) -> Job {
    let lock = format!("exec 9> {name}.lock; flock -n 9 || echo overlap >> {name}.journal");
    Job::service(name, Task::probe_that(name, "exit 0", &lock)).restarts(5, 0)
}

fn assert_replaced_without_overlap(agent: &Agent, db: &Probe) {
    let second = db.journal.wait_for_start(2);
    assert_eq!(db.journal.lines(), [db.pid, second].map(|pid| format!("start {pid}")));
    assert!(!is_alive(db.pid));
    agent.wait_for_message(&db.alloc, "Outcome unknown: its keeper died");
    agent.cli(&["node", "audit"]).succeeds();
}

/// nomad #5408.
#[test]
fn a_keeper_killed_under_a_running_agent_leads_to_no_second_copy() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&exclusive("db"));
        db.kill_keeper();
        assert_replaced_without_overlap(&agent, &db);
    });
}

/// nomad #5408.
#[test]
fn a_keeper_killed_while_the_agent_is_away_leads_to_no_second_copy() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&exclusive("db"));
        agent.kill();
        db.kill_keeper();
        agent.restart();
        assert_replaced_without_overlap(&agent, &db);
    });
}

/// A stranger that holds `pid`. Any signal that Tentpeg sends would end it.
fn decoy_on(pid: u32) -> Running {
    wait_for("the decoy gets its pid", || {
        fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
        Some(Program::new("/bin/sleep").start(&["86400"])).filter(|decoy| decoy.pid() == pid)
    })
}

/// nomad #17960, crun #1200, MESOS-8125.
#[test]
fn a_stranger_on_a_reused_pid_is_neither_signalled_nor_waited_for() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let [ended, cut_off] = ["ended", "cut-off"].map(|name| agent.launch(&batch(name)));
        agent.kill();
        let ended_keeper = host::parent_of(ended.pid);
        ended.exit_with_42();
        // This one's record still says that it runs, under its old pid.
        let cut_off_keeper = cut_off.kill_keeper();
        // The kernel reuses no pid that still names a live child's process group.
        let cgroup = host::cgroups_of(&cut_off.alloc).remove(0);
        host::pids_in(&cgroup).into_iter().for_each(host::kill);
        let decoys = [ended.pid, ended_keeper, cut_off.pid, cut_off_keeper].map(decoy_on);

        agent.restart();
        agent.wait_for_message(&ended.alloc, "Exit Code: 42");
        agent.wait_for_message(&cut_off.alloc, "Outcome unknown");
        for name in ["ended", "cut-off"] {
            agent.wait_for_alloc(name, "failed");
            agent.cli(&["job", "stop", "-purge", "-detach", name]).succeeds();
        }
        agent.cli(&["system", "gc"]).succeeds();
        agent.terminate();
        agent.clean_up().succeeds();
        assert!(decoys.iter().all(|decoy| is_alive(decoy.pid())));
    });
}

#[test]
fn restart_counts_survive_a_crash_and_a_wipe() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let db = server.launch(&Job::probe("db").no_retries().restarts(2, 0));
        for (restarts, wipe) in [(1, false), (2, true)] {
            db.exit_with_42();
            db.journal.wait_for_start(restarts + 1);
            let is_back = |task: &serde_json::Value| {
                task["Restarts"] == restarts && task["State"] == "running"
            };
            server.wait_for_task(&db.alloc, "main", is_back);
            node.kill();
            if wipe {
                fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            }
            node.restart();
            node.wait_until_adopted(&db.alloc);
        }
        db.exit_with_42();
        server.wait_for_alloc("db", "failed");
        assert_eq!(db.journal.starts().len(), 3);
    });
}

#[test]
fn a_restart_delay_survives_a_crash_and_a_wipe() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let db = server.launch(&Job::probe("db").restarts(2, 3600));
        db.exit_with_42();
        server.wait_for_message(&db.alloc, "Task restarting in");
        for wipe in [false, true] {
            node.kill();
            if wipe {
                fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            }
            node.restart();
            node.wait_for_why("db", &["waiting out its restart delay", "after: Exit Code: 42"]);
        }
        assert_eq!(db.journal.starts(), [db.pid]);
    });
}
