//! The agent as a process: its lock, its signals, its log, and dev mode.

use std::fs;
use std::net::TcpListener;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::Value;
use testkit::{isolated, marker, pids_with, scratch};

use crate::harness::*;

#[test]
fn a_second_agent_on_a_data_dir_refuses_to_start() {
    isolated(|| {
        let first = Agent::both().start();
        let same_dir = format!("data_dir = {:?}", first.data_dir);
        let refusal = Agent::both().port(5646).config(&same_dir).spawn().process.wait();
        let expected = format!("another agent is using data_dir {}", first.data_dir.display());
        assert!(refusal.exits_with(1).stderr.contains(&expected));
        first.wait_ready();
    });
}

#[test]
fn sighup_is_harmless_and_a_stop_leaves_tasks_running() {
    isolated(|| {
        let (mut agent, marker) = (Agent::both().start(), marker());
        let pids = agent.start_sleeper("db", &marker);
        agent.process.signal(Signal::HUP).wait_for_output("applied no change");
        for signal in [Signal::TERM, Signal::INT] {
            agent.process.signal(signal).wait().succeeds();
            assert_eq!(pids_with(&marker), pids);
            agent.restart();
        }
    });
}

#[test]
fn a_damaged_store_stops_the_agent_and_no_task() {
    isolated(|| {
        let (mut agent, marker) = (Agent::both().start(), marker());
        let pids = agent.start_sleeper("db", &marker);
        agent.kill();
        fs::remove_file(agent.data_dir.join("server/state.db-wal")).unwrap();
        agent.respawn();
        let refusal = agent.process.wait().exits_with(1).stderr;
        assert!(refusal.contains("state.db is damaged") && refusal.contains("from a backup"));
        assert_eq!(pids_with(&marker), pids);
    });
}

#[test]
fn an_agent_whose_node_halts_fails_and_disturbs_no_task() {
    isolated(|| {
        let server = Agent::server().start();
        let (mut node, marker) = (Agent::client_of(&server).start(), marker());
        let pids = server.start_sleeper("db", &marker);
        node.kill();
        node.set_env(node::crash::VARIABLE, "agent:before-ledger-write:1:panic");
        node.respawn();
        server.submit(&Job::batch("next", Task::shell("true")));
        let log = node.process.wait().exits_with(1).stderr;
        assert!(log.contains("the agent's node stopped on an internal error"), "{log}");
        assert_eq!(pids_with(&marker), pids);
    });
}

#[test]
fn a_server_alone_may_open_a_descriptor_for_each_node_of_a_large_fleet() {
    isolated(|| {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: Some(256), maximum }).unwrap();
        let server = Agent::server().start();
        let limits = fs::read_to_string(format!("/proc/{}/limits", server.process.pid())).unwrap();
        let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
        assert_eq!(line.split_whitespace().next().unwrap().parse().ok(), maximum);
    });
}

#[test]
fn a_node_outlives_its_server_and_finds_it_again() {
    isolated(|| {
        let mut server = Agent::server().start();
        let node = Agent::client_of(&server).start();
        server.kill();
        assert!(node.try_get("jobs").unwrap_err().contains("503"));
        server.restart();
        node.submit(&Job::batch("later", Task::shell("true")));
        node.wait_for_alloc("later", "complete");
    });
}

#[test]
fn a_json_log_names_each_ignored_key() {
    isolated(|| {
        let mut agent = Agent::server().config("log_json = true\nports { serf = 1 }").start();
        let log = agent.process.signal(Signal::TERM).wait().exits_with(0).stderr;
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let warnings: Vec<_> = lines.filter(|line| line["level"] == "WARN").collect();
        assert_eq!(warnings.len(), 1, "{log}");
        assert!(warnings[0]["message"].as_str().unwrap().contains("ports.serf"));
    });
}

#[test]
fn a_dev_agent_moves_off_taken_ports_and_a_hang_up_leaves_nothing() {
    isolated(|| {
        let _taken = [4646, 4647].map(|port| TcpListener::bind(("127.0.0.1", port)).unwrap());
        let temporary = scratch().join("temporary");
        fs::create_dir(&temporary).unwrap();
        let program = Program::tentpeg().env("TMPDIR", temporary.to_str().unwrap());
        let mut dev = program.start(&["agent", "-dev"]);
        dev.wait_for_output("agent started");

        let log = dev.output();
        let (_, rest) = log.split_once("port 4646 is taken, so HTTP is on ").unwrap();
        let address = format!("http://{}", rest.split(' ').next().unwrap());
        let marker = marker();
        let job = format!(
            r#"job "db" {{
                 task "main" {{
                   driver = "raw_exec"
                   config {{
                     command = "/bin/sleep"
                     args    = ["86400", "{marker}"]
                   }}
                 }}
               }}"#
        );
        let cli = Program::tentpeg().env("NOMAD_ADDR", &address).stdin(&job);
        cli.run(&["job", "run", "-detach", "-"]).succeeds();
        testkit::wait_until("the task runs", || !pids_with(&marker).is_empty());

        dev.signal(Signal::HUP).wait().succeeds();
        wait_until_nothing_is_left();
        assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    });
}
