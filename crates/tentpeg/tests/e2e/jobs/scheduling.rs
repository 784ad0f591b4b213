//! The server's decisions, followed through to processes on real nodes.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{isolated, marker, pids_with, wait_for, wait_for_ok, wait_until};

use crate::harness::diary::{self, note};
use crate::harness::script::IDLE;
use crate::harness::*;

/// A silent node is down after [`SILENCE`], which a busy machine must not reach by accident.
const QUICK_HEARTBEATS: &str =
    "server { min_heartbeat_ttl = \"250ms\"\n heartbeat_grace = \"3750ms\" }";
const SILENCE: Duration = Duration::from_secs(4);

fn allocation(agent: &Agent, id: &str) -> Value {
    agent.get(&format!("allocation/{id}"))
}

/// The sorted names of the nodes that a job's allocations are on, once `count` have a status.
#[track_caller]
fn nodes_of(agent: &Agent, job: &str, status: &str, count: usize) -> Vec<String> {
    let allocs = agent.wait_for_allocs(job, status, count);
    let name = |id: &String| allocation(agent, id)["NodeName"].as_str().unwrap().to_owned();
    let mut names: Vec<_> = allocs.iter().map(name).collect();
    names.sort();
    names
}

#[track_caller]
fn wait_for_status(agent: &Agent, path: &str, status: &str) {
    wait_for_ok(&format!("{path} is {status}"), || match agent.try_get(path)? {
        object if object["Status"] == status => Ok(()),
        object => Err(object["Status"].to_string()),
    });
}

fn node_of(agent: &Agent, alloc: &str) -> String {
    format!("node/{}", allocation(agent, alloc)["NodeID"].as_str().unwrap())
}

#[test]
fn each_type_of_job_runs_where_and_for_as_long_as_it_should() {
    isolated(|| {
        let server = Agent::both().start();
        let (per_node, counted) = (marker(), marker());
        server.submit(
            &Job::service("system", Task::sleeper(&per_node)).with(json!({ "Type": "system" })),
        );
        server.submit(&Job::service("service", Task::sleeper(&counted)).count(3));
        server.submit(&Job::batch("batch", Task::shell(&note("batch"))).count(2));
        server.wait_for_allocs("batch", "complete", 2);
        server.wait_for_alloc("system", "running");

        let _late = Agent::client_of(&server).start();
        let both = ["agent-4646", "agent-5646"];
        assert_eq!(nodes_of(&server, "system", "running", 2), both);
        server.submit(
            &Job::service("sysbatch", Task::shell(&note("sysbatch")))
                .with(json!({ "Type": "sysbatch" })),
        );
        assert_eq!(nodes_of(&server, "sysbatch", "complete", 2), both);

        server.wait_for_allocs("service", "running", 3);
        assert_eq!((pids_with(&per_node).len(), pids_with(&counted).len()), (2, 3));
        assert_eq!(diary::lines(), ["batch", "batch", "sysbatch", "sysbatch"]);
        let status = |job| server.get(&format!("job/{job}"))["Status"].take();
        assert_eq!(
            ["service", "system", "batch", "sysbatch"].map(status),
            ["running", "running", "dead", "dead"]
        );
    });
}

#[test]
fn a_change_in_place_makes_a_version_and_restarts_nothing() {
    isolated(|| {
        let (agent, marker) = (Agent::both().start(), marker());
        let stubborn = Task::shell(&format!("trap '' INT; exec sleep 86400 {marker}"));
        let job = |seconds: u64| {
            Job::service("app", stubborn.clone().with(json!({ "KillTimeout": seconds * SECOND })))
        };
        agent.submit(&job(3600));
        let alloc = agent.wait_for_alloc("app", "running");
        let pid = wait_for("it ignores its kill signal", || pids_with(&marker).pop());
        agent.submit(&job(3600));
        assert_eq!(agent.get("job/app")["Version"], 0);

        agent.submit(&job(1).count(2));
        assert_eq!(agent.wait_for_allocs("app", "running", 2)[0], alloc);
        assert_eq!(allocation(&agent, &alloc)["Job"]["Version"], 1);
        assert_eq!(agent.get("job/app/versions")["Versions"].as_array().unwrap().len(), 2);
        assert!(pids_with(&marker).contains(&pid));

        // The running task is stopped on the new version's terms.
        agent.stop_job("app");
        agent.wait_for_allocs("app", "complete", 2);
        let events = agent.events(&alloc, "main");
        assert!(events.time("Terminated") - events.time("Killing") < Duration::from_secs(25));
    });
}

#[test]
fn a_successor_takes_its_predecessors_port_and_never_runs_beside_it() {
    isolated(|| {
        let agent = Agent::both().start();
        let version = |name: &str| {
            let [up, gone] =
                ["up", "gone"].map(|what| note(&format!("{name} {what} $NOMAD_PORT_db")));
            let task = Task::shell(&format!("trap 'sleep 0.5; {gone}; exit' INT; {up}; {IDLE}"));
            let ports = json!({ "ReservedPorts": [{ "Label": "db", "Value": 5432 }] });
            Job::service("db", task).with_group(json!({ "Networks": [ports] }))
        };
        agent.submit(&version("old"));
        let old = agent.wait_for_alloc("db", "running");
        diary::take(1);

        agent.submit(&version("new"));
        assert_eq!(diary::take(2), ["old gone 5432", "new up 5432"]);
        assert_eq!(agent.wait_for_alloc("db", "complete"), old);
        assert_eq!(
            allocation(&agent, &agent.wait_for_alloc("db", "running"))["PreviousAllocation"],
            old
        );
    });
}

#[test]
fn datacenters_pools_and_namespaces_keep_jobs_apart() {
    isolated(|| {
        let server = Agent::both().start();
        let _east = Agent::client_of(&server).config(r#"datacenter = "east""#).start();
        let _pooled =
            Agent::client_of(&server).port(6646).config(r#"client { node_pool = "db" }"#).start();
        let everywhere =
            |id| Job::service(id, Task::shell("true")).with(json!({ "Type": "sysbatch" }));
        for (id, fields, nodes) in [
            ("default", json!({}), &["agent-4646", "agent-5646"][..]),
            ("east", json!({ "Datacenters": ["ea*"] }), &["agent-5646"]),
            ("db", json!({ "NodePool": "db" }), &["agent-6646"]),
            ("all", json!({ "NodePool": "all" }), &["agent-4646", "agent-5646", "agent-6646"]),
        ] {
            server.submit(&everywhere(id).with(fields));
            assert_eq!(nodes_of(&server, id, "complete", nodes.len()), nodes, "{id}");
        }

        server.put("namespace/team", &json!({ "Name": "team" }));
        let [ours, theirs] = [marker(), marker()];
        server.submit(&Job::service("app", Task::sleeper(&ours)));
        server.submit(
            &Job::service("app", Task::sleeper(&theirs)).with(json!({ "Namespace": "team" })),
        );
        let running = || [&ours, &theirs].map(|marker| pids_with(marker).len());
        wait_until("both run", || running() == [1, 1]);
        server.delete("job/app?namespace=team");
        wait_until("only the team's has stopped", || running() == [1, 0]);
    });
}

#[test]
fn an_unplaceable_job_says_why_and_is_placed_when_room_appears() {
    isolated(|| {
        let server = Agent::both().start();
        let big = |id| {
            Job::service(
                id,
                Task::sleeper(&marker()).with(json!({ "Resources": { "MemoryMB": 60_000 } })),
            )
        };
        let why_not = |job: &Job| {
            let id = server.submit(job)["EvalID"].as_str().unwrap().to_owned();
            let mut evaluation = server.get(&format!("evaluation/{id}"));
            let blocked = format!("evaluation/{}", evaluation["BlockedEval"].as_str().unwrap());
            assert_eq!(server.get(&blocked)["Status"], "blocked");
            evaluation["FailedTGAllocs"]["group"].take()
        };
        server.submit(&big("first"));
        assert_eq!(why_not(&big("second"))["DimensionExhausted"], json!({ "memory": 1 }));
        let picky = Job::batch("picky", Task::shell("true")).constrained("${node.class}", "gpu");
        assert_eq!(why_not(&picky)["ConstraintFiltered"], json!({ "${node.class} = gpu": 1 }));

        server.stop_job("first");
        server.wait_for_alloc("second", "running");
        let _gpu = Agent::client_of(&server).config(r#"client { node_class = "gpu" }"#).start();
        assert_eq!(nodes_of(&server, "picky", "complete", 1), ["agent-5646"]);
    });
}

#[test]
fn a_failed_allocation_is_rescheduled_elsewhere_after_its_delay() {
    isolated(|| {
        let server = Agent::both().start();
        let _other = Agent::client_of(&server).start();
        let policy = json!({ "Attempts": 1, "Interval": 3600 * SECOND, "Delay": 5 * SECOND, "DelayFunction": "constant" });
        let job = Job::batch("flaky", Task::shell("exit 1")).no_retries();
        server.submit(&job.with_group(json!({ "ReschedulePolicy": policy })));
        let first = server.wait_for_alloc("flaky", "failed");

        assert_eq!(nodes_of(&server, "flaky", "failed", 2), ["agent-4646", "agent-5646"]);
        let second = allocation(&server, &first)["NextAllocation"].as_str().unwrap().to_owned();
        let failed_at = server.events(&first, "main").time("Terminated");
        assert!(
            server.events(&second, "main").time("Started") - failed_at >= Duration::from_secs(5)
        );
        wait_for_status(&server, "job/flaky", "dead");
    });
}

#[test]
fn a_silent_nodes_work_is_replaced_and_is_stopped_when_the_node_returns() {
    isolated(|| {
        let (server, marker) = (Agent::server().config(QUICK_HEARTBEATS).start(), marker());
        let mut silent = Agent::client_of(&server).start();
        server.submit(&Job::service("app", Task::sleeper(&marker)));
        let old = server.wait_for_alloc("app", "running");
        let old_pid = pids_with(&marker)[0];
        let _spare = Agent::client_of(&server).port(6646).start();

        silent.kill();
        assert_eq!(server.wait_for_alloc("app", "lost"), old);
        wait_for_status(&server, &node_of(&server, &old), "down");
        assert_eq!(nodes_of(&server, "app", "running", 1), ["agent-6646"]);

        silent.restart();
        wait_until("the old copy is stopped", || !testkit::is_alive(old_pid));
        assert_eq!(pids_with(&marker).len(), 1);
    });
}

#[test]
fn a_restarted_server_has_every_acknowledged_job_and_gives_nodes_a_full_grace_period() {
    isolated(|| {
        let (mut server, marker) = (Agent::server().config(QUICK_HEARTBEATS).start(), marker());
        let mut node = Agent::client_of(&server).start();
        server.submit(&Job::service("app", Task::sleeper(&marker)));
        let alloc = server.wait_for_alloc("app", "running");
        let (pids, node_path) = (pids_with(&marker), node_of(&server, &alloc));

        node.kill();
        let last_heard = Instant::now();
        for index in 0..10 {
            server.submit(&Job::batch(&format!("queued-{index}"), Task::shell(&note("ran"))));
        }
        server.kill();
        wait_until("the node's old deadline has passed", || last_heard.elapsed() > SILENCE);
        let restarted = Instant::now();
        server.restart();
        assert_eq!(server.get("jobs?prefix=queued-").as_array().unwrap().len(), 10);
        wait_for_status(&server, &node_path, "down");
        assert!(restarted.elapsed() >= SILENCE);

        // With nowhere else to go, the work carries on.
        assert_eq!(server.wait_for_alloc("app", "unknown"), alloc);
        node.restart();
        assert_eq!(server.wait_for_alloc("app", "running"), alloc);
        assert_eq!(pids_with(&marker), pids);
        for index in 0..10 {
            server.wait_for_alloc(&format!("queued-{index}"), "complete");
        }
        assert_eq!(diary::lines().len(), 10);
    });
}

fn names_in(agent: &Agent, directory: &str) -> Vec<String> {
    let entries = agent.data_dir.join(directory).read_dir().unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name != ".identity").collect()
}

/// Waits until the server and the node know of no job but the one whose allocation this is.
#[track_caller]
fn wait_until_only(agent: &Agent, job: &str, alloc: &str) {
    for (list, field) in [("jobs", "ID"), ("allocations", "JobID"), ("evaluations", "JobID")] {
        wait_for_ok(&format!("the other {list} are collected"), || {
            let all = agent.try_get(list)?;
            let is_done = all.as_array().unwrap().iter().all(|it| it[field] == job);
            if is_done { Ok(()) } else { Err(format!("{all:#}")) }
        });
    }
    wait_until("the other directories are removed", || names_in(agent, "alloc") == [alloc]);
    wait_until("the exit records are removed", || names_in(agent, "exits").is_empty());
    assert_eq!(agent.wait_for_alloc(job, "running"), alloc);
}

#[test]
fn system_gc_removes_all_that_has_ended_from_the_server_and_the_node() {
    isolated(|| {
        let agent = Agent::both().start();
        for id in ["kept", "stopped"] {
            agent.submit(&Job::service(id, Task::sleeper(&marker())));
        }
        agent.submit(&Job::batch("done", Task::shell("true")).count(3));
        let kept = agent.wait_for_alloc("kept", "running");
        agent.wait_for_alloc("stopped", "running");
        agent.stop_job("stopped");
        agent.wait_for_alloc("stopped", "complete");
        agent.wait_for_allocs("done", "complete", 3);
        assert_eq!(names_in(&agent, "alloc").len(), 5);

        agent.put("system/gc", &json!({}));
        wait_until_only(&agent, "kept", &kept);
    });
}

#[test]
fn what_has_ended_is_collected_by_age_with_nobody_asking() {
    isolated(|| {
        let keys =
            ["job_gc_interval", "job_gc_threshold", "eval_gc_threshold", "batch_eval_gc_threshold"];
        let ages = keys.map(|key| format!("{key} = \"300ms\"\n")).concat();
        let agent = Agent::both().config(&format!("server {{\n{ages}}}")).start();
        agent.submit(&Job::service("kept", Task::sleeper(&marker())));
        let kept = agent.wait_for_alloc("kept", "running");
        agent.submit(&Job::batch("done", Task::shell(&note("ran"))));
        diary::take(1);
        wait_until_only(&agent, "kept", &kept);
    });
}

#[test]
fn a_node_keeps_only_so_many_directories_of_ended_allocations() {
    isolated(|| {
        let agent = Agent::both().config("client { gc_max_allocs = 2 }").start();
        agent.submit(&Job::batch("many", Task::shell("true")).count(6));
        agent.wait_for_allocs("many", "complete", 6);
        wait_until("two directories are left", || names_in(&agent, "alloc").len() == 2);
    });
}
