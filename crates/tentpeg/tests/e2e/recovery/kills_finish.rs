//! A kill that has begun ends with an empty, removed cgroup, whatever stands in its way.
//!
//! A keeper finishes a kill by itself, so most of these kill the keeper first and leave the agent
//! to do it.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use testkit::{Isolation, is_alive, isolated, scratch, wait_until};

use crate::harness::*;

fn stubborn(name: &str, kill_timeout_seconds: u64) -> Job {
    let task = Task::stubborn_probe(name).killed_by("SIGTERM", kill_timeout_seconds);
    Job::service(name, task).no_retries()
}

/// Kills the agent, does `meanwhile`, kills the task's keeper, and starts the next agent.
fn the_next_agent_finishes(agent: &mut Agent, probe: &Probe, meanwhile: impl FnOnce()) {
    agent.kill();
    meanwhile();
    probe.kill_keeper();
    let tops = host::cgroups_of(&probe.alloc);
    let mut own = testkit::cgroups();
    own.retain(|cgroup| tops.iter().any(|top| cgroup.starts_with(top)));
    assert!(own.iter().any(|cgroup| !host::pids_in(cgroup).is_empty()));
    agent.restart();
    wait_until_no_task_is_left();
    agent.wait_for_task(&probe.alloc, "main", |task| task["State"] == "dead");
    agent.cli(&["node", "audit"]).succeeds();
}

/// apache/mesos PR 388.
#[test]
fn failure_2_a_kill_cut_off_after_its_freeze_still_finishes() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&stubborn("db", 30));
        agent.stop_job("db");
        db.journal.wait_for_signal("TERM");
        the_next_agent_finishes(&mut agent, &db, || {
            host::freezers_of(&db.alloc).iter().for_each(|cgroup| host::freeze(cgroup));
        });
    });
}

#[test]
fn a_task_frozen_by_v1_on_a_hybrid_host_dies_although_sigkill_alone_cannot_do_it() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&stubborn("db", 30));
        let [_v2, v1] = &host::freezers_of(&db.alloc)[..] else {
            return testkit::skip("needs hybrid cgroups");
        };
        the_next_agent_finishes(&mut agent, &db, || {
            host::freeze(v1);
            host::signal(db.pid, Signal::KILL);
            assert!(is_alive(db.pid));
        });
    });
}

#[test]
fn a_frozen_task_is_thawed_so_that_it_can_shut_down() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&Job::service("db", Task::probe("db").killed_by("SIGTERM", 30)));
        host::freezers_of(&db.alloc).iter().for_each(|cgroup| host::freeze(cgroup));
        agent.stop_job("db");
        wait_until_no_task_is_left();
        assert_eq!(db.journal.signals(), ["TERM"]);
    });
}

/// Moves the probe's child two cgroups down, and freezes it there, as a container runtime might.
fn freeze_nested(probe: &Probe) {
    for cgroup in host::freezers_of(&probe.alloc) {
        let child = host::pids_in(&cgroup).into_iter().find(|pid| *pid != probe.pid).unwrap();
        let nested = cgroup.join("outer/inner");
        fs::create_dir_all(&nested).unwrap();
        fs::write(nested.join("cgroup.procs"), child.to_string()).unwrap();
        host::freeze(&nested);
    }
}

/// runc #2105.
#[test]
fn a_frozen_nested_cgroup_holds_up_neither_keeper_nor_agent() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let kept = agent.launch(&Job::probe("kept"));
        freeze_nested(&kept);
        agent.stop_job("kept");
        wait_until_no_task_is_left();

        let unkept = agent.launch(&stubborn("unkept", 30));
        the_next_agent_finishes(&mut agent, &unkept, || freeze_nested(&unkept));
    });
}

#[test]
fn with_cgroup_v1_alone_frozen_and_nested_frozen_tasks_die() {
    Isolation::default().cgroup_v1_only().run(|| {
        let mut agent = Agent::both().start();
        let kept = agent.launch(&stubborn("kept", 1));
        freeze_nested(&kept);
        agent.stop_job("kept");
        wait_until_no_task_is_left();

        let unkept = agent.launch(&stubborn("unkept", 30));
        the_next_agent_finishes(&mut agent, &unkept, || {
            freeze_nested(&unkept);
            host::freeze(&host::freezers_of(&unkept.alloc)[0]);
        });
    });
}

#[test]
fn with_cgroup_v1_alone_a_freeze_that_never_completes_is_not_waited_for() {
    Isolation::default().cgroup_v1_only().run(|| {
        let Some(mut mount) = host::HungMount::over(&scratch().join("nfs")) else { return };
        let mut agent = Agent::both().start();
        let task = Task::probe_that("db", ":", "cat nfs/file &");
        let db = agent.launch(&Job::service("db", task).no_retries());
        mount.swallow_request();

        agent.kill();
        db.kill_keeper();
        agent.restart();
        let cgroup = host::freezers_of(&db.alloc).remove(0);
        wait_until("only the hung process is left", || host::pids_in(&cgroup).len() == 1);
        agent.wait_for_why(&db.alloc, &["waiting for its cgroup to"]);
        drop(mount);
        wait_until_no_task_is_left();
    });
}

/// Lights the bomb only once its limit is seen to be in place.
fn launch_fork_bomb(agent: &Agent, name: &str) -> Probe {
    let bomb = format!(
        "mkfifo {name}.fuse
        bomb() {{ while :; do bomb & bomb & wait; done; }}
        (read lit < {name}.fuse; bomb) 2> /dev/null &"
    );
    let task = Task::probe_that(name, "exit 0", &bomb);
    let task = task.with(json!({ "Config": { "pids_limit": 40 } }));
    let probe = agent.launch(&Job::service(name, task).no_retries());
    let cgroup = host::cgroup_with(&probe.alloc, "pids.max").unwrap();
    let read = |file| fs::read_to_string(cgroup.join(file)).unwrap();
    assert_eq!(read("pids.max"), "40\n");
    fs::write(scratch().join(format!("{name}.fuse")), "lit\n").unwrap();
    wait_until("the bomb hits its limit", || !read("pids.events").starts_with("max 0"));
    probe
}

fn fork_bombs_die() {
    let mut agent = Agent::both().start();
    launch_fork_bomb(&agent, "kept");
    agent.stop_job("kept");
    wait_until_no_task_is_left();

    let unkept = launch_fork_bomb(&agent, "unkept");
    the_next_agent_finishes(&mut agent, &unkept, || {});
}

#[test]
fn a_fork_bomb_stays_under_its_pids_limit_and_dies() {
    isolated(fork_bombs_die);
}

#[test]
fn with_cgroup_v1_alone_a_fork_bomb_cannot_outrun_the_kill() {
    Isolation::default().cgroup_v1_only().run(fork_bombs_die);
}

/// k8s #91758, without its plugin: a release that fails is tried again with no restart.
#[test]
fn a_busy_cgroup_stays_listed_and_counted_until_it_can_be_removed() {
    isolated(|| {
        let agent = Agent::both().start();
        let db = agent.launch(&Job::probe("db"));
        let cgroup = host::cgroups_of(&db.alloc).remove(0);
        let obstacle = host::Mounted::bind(&cgroup, &cgroup);

        agent.stop_job("db");
        agent.wait_for_why(&db.alloc, &["will be tried again", "the cgroup is still in use"]);
        assert_eq!(agent.wait_for_alloc("db", "running"), db.alloc);
        let audit = agent.cli(&["node", "audit", "-verbose"]).succeeds();
        let listed = audit.lines().find(|line| line.ends_with(cgroup.to_str().unwrap()));
        assert!(listed.is_some_and(|line| line.contains("being released")), "{audit}");

        drop(obstacle);
        agent.wait_for_alloc("db", "complete");
        wait_until_no_task_is_left();
    });
}

/// apache/mesos PR 388.
#[test]
fn a_stop_outlives_the_server_that_ordered_it_and_the_agent_that_began_it() {
    isolated(|| {
        let (mut server, mut node) = Agent::apart();
        for (name, end_agent) in [("a", Agent::terminate as fn(&mut Agent)), ("b", Agent::kill)] {
            let db = server.launch(&stubborn(name, 1));
            server.stop_job(name);
            db.journal.wait_for_signal("TERM");
            server.kill();
            end_agent(&mut node);
            host::wait_until_dead(db.pid);

            fs::remove_dir_all(node.data_dir.join("client")).unwrap();
            node.respawn();
            wait_until_no_task_is_left();
            server.restart();
            server.wait_for_alloc(name, "complete");
            assert_eq!((db.journal.starts().len(), db.journal.signals().len()), (1, 1));
        }
    });
}

/// nomad #1859, with the keeper in the runtime's place.
#[test]
fn a_keeper_that_does_not_answer_fails_no_task_and_holds_up_no_kill() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let db = agent.launch(&stubborn("db", 1));
        let keeper = host::parent_of(db.pid);
        host::signal(keeper, Signal::STOP);
        agent.kill();
        agent.restart();
        agent.wait_until_adopted(&db.alloc);
        db.assert_undisturbed();

        agent.stop_job("db");
        host::wait_until_dead(db.pid);
        host::signal(keeper, Signal::CONT);
        agent.wait_for_alloc("db", "complete");
        wait_until_no_task_is_left();
    });
}
