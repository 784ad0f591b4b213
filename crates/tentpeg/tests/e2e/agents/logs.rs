//! What an agent's log says, and how seldom it says it again.

use std::os::unix::net::UnixListener;
use std::time::Instant;

use rustix::process::Signal;
use serde_json::{Value, json};
use testkit::{isolated, marker, wait_for};

use crate::harness::*;

const JSON: &str = "log_json = true";

/// Those of the agent's latest run that have all of these fields.
fn lines(agent: &Agent, fields: &Value) -> Vec<Value> {
    let log = agent.process.output();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let parsed = whole.map(|line| serde_json::from_str::<Value>(line).expect(line));
    let wanted = fields.as_object().unwrap();
    parsed.filter(|line| wanted.iter().all(|(name, value)| line[name] == *value)).collect()
}

#[track_caller]
fn wait_for_line(agent: &Agent, fields: &Value) -> Value {
    wait_for(&format!("the log has {fields}"), || lines(agent, fields).pop())
}

#[test]
fn the_changes_of_a_life_are_logged_with_their_ids() {
    isolated(|| {
        let Some(_) = testkit::program("mkfs.ext4") else { return };
        let server = Agent::server().config(JSON).config(QUICK_HEARTBEATS).start();
        let mut node = Agent::client_of(&server).config(JSON).start();
        let (id, data) = (node.node_id(), Volume::local("data"));
        server.wait_for_plugin("local", 1);
        server.create_volume(&data);
        server.submit(&Job::writer("db", &data));
        let alloc = server.wait_for_alloc("db", "running");
        let of_task = |message: &str| {
            json!({ "level": "INFO", "message": message, "alloc": alloc, "namespace": "default",
                    "job": "db", "task": "main", "attempt": 1 })
        };
        let started = of_task("Started: Task started by client");
        wait_for_line(&node, &started);
        wait_for_line(&server, &json!({ "message": "a job was registered", "job": "db" }));
        wait_for_line(&server, &json!({ "message": "a volume was added", "volume": "data" }));
        let published = json!({ "step": "publish", "alloc": alloc, "job": "db" });
        let volume = wait_for_line(&node, &published);
        let of_plugin = json!({ "target": "node::chronicle::plugin", "volume": volume["volume"] });
        wait_for_line(&node, &of_plugin);

        node.kill();
        wait_for_line(
            &server,
            &json!({ "level": "WARN", "message": "a node is down", "node": id }),
        );
        node.restart();
        wait_for_line(&node, &of_task("Adopted: Found running on the host, and adopted"));
        server.stop_job("db");
        wait_for_line(&node, &of_task("Killed: Task successfully killed"));
        wait_for_line(&node, &json!({ "step": "unstage", "volume": volume["volume"] }));
        assert!(lines(&node, &started).is_empty(), "the last agent's news was told again");
    });
}

#[test]
fn an_absent_server_and_a_dead_plugin_are_named_once_and_then_counted() {
    isolated(|| {
        let mut server = Agent::server().start();
        server.terminate();
        drop(UnixListener::bind("/run/dead.sock").unwrap());
        let plugin = r#"client { csi_plugin "dead" { endpoint = "unix:///run/dead.sock" } }"#;
        let began_at = Instant::now();
        let node = Agent::client_of(&server).config(JSON).config(plugin).spawn();
        for complaint in [
            json!({ "message": "cannot reach a server; trying on", "server": "127.0.0.1:4647" }),
            json!({ "message": "a plugin is not ready", "plugin": "dead" }),
        ] {
            let counted = wait_for("the repeats are counted", || {
                let lines = lines(&node, &complaint);
                lines.iter().any(|line| line["repeats"].as_u64() > Some(1)).then_some(lines)
            });
            // The first, and one at the end of each pause.
            let most = if began_at.elapsed().as_secs() < 25 { 2 } else { 4 };
            assert!(counted.len() <= most, "{counted:?}");
        }
    });
}

#[test]
fn a_job_cannot_forge_a_line_and_a_hang_up_changes_the_level() {
    isolated(|| {
        let mut agent = Agent::both().config(r#"log_level = "info""#).start();
        let forgery = "x\n2031-01-01T00:00:00Z ERROR forged\u{1b}[2J";
        agent.submit(&Job::batch("liar", Task::command(forgery, &[]).named("a b=c")).no_retries());
        agent.process.wait_for_output("Driver Failure");
        let log = agent.process.output();
        assert!(log.contains("ERROR forged") && log.contains(r#" task="a b=c""#), "{log}");
        assert!(!log.contains("\n2031") && !log.contains('\u{1b}') && !log.contains("DEBUG"));

        write_file("agent-4646/1.hcl", r#"log_level = "debug""#);
        agent.process.signal(Signal::HUP).wait_for_output("applied log_level");
        agent.submit(&Job::service("web", Task::sleeper(&marker())));
        agent.process.wait_for_output("DEBUG node::chronicle::steps: a step is done");
    });
}

#[test]
fn under_the_journal_a_line_has_its_priority_and_no_time() {
    isolated(|| {
        write_file("agent.hcl", "disable_update_check = true");
        let script = r#"export JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2)
            exec "$0" agent -server -config=agent.hcl -data-dir="$PWD/data""#;
        let agent = Program::new("sh").start(&["-c", script, BINARY]);
        agent.wait_for_output("agent started");
        let log = agent.output();
        assert!(log.starts_with("<4>WARN ") && log.contains("\n<6>INFO "), "{log}");
    });
}
