//! `tentpeg agent -recover=shutdown`, and what an agent tells its service manager.

use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use serde_json::json;
use testkit::{PATIENCE, isolated, scratch, wait_until};

use crate::harness::script::{IDLE, at_gate, open_gate};
use crate::harness::*;

/// It notes its start and its kill signal, and then does `last`.
fn noting(name: &str, signal: &str, last: &str) -> Task {
    let (start, stop) =
        (diary::note(&format!("{name} starts")), diary::note(&format!("{name} stops")));
    let script = format!("trap '{stop}; {last}; exit 1' {signal}; {start}; {IDLE}");
    let terms = json!({ "KillSignal": format!("SIG{signal}"), "KillTimeout": 30 * SECOND });
    Task::shell(&script).named(name).with(terms)
}

fn prestop(script: &str) -> Task {
    let lifecycle = json!({ "Hook": "prestop", "Timeout": 300 * SECOND });
    Task::shell(script).named("flush").with(json!({ "Lifecycle": lifecycle }))
}

#[test]
fn a_shutdown_withdraws_stops_and_unmounts_in_order_and_the_same_work_comes_back() {
    isolated(|| {
        let (server, mut node) = Agent::apart();
        let data = Volume::local("data");
        server.wait_for_plugin("local", 1);
        server.create_volume(&data);
        let last_words = format!("{}; echo saved >> data/file", at_gate("stop"));
        let service = json!({ "Services": [{ "Name": "db", "Provider": "nomad" }] });
        let sidecar = json!({ "Lifecycle": { "Hook": "prestart", "Sidecar": true } });
        let job = Job::service("db", noting("db", "USR1", &last_words).with(service))
            .task(prestop("echo flushed >> data/file"))
            .task(noting("proxy", "USR2", "true").with(sidecar));
        server.submit(&job.mounting(&data, "data").no_retries());
        let alloc = server.wait_for_alloc("db", "running");
        let is_listed = || server.get("service/db") != json!([]);
        wait_until("the service is listed", is_listed);
        diary::take(2);

        node.kill();
        let mut shutdown = node.recover("shutdown");
        assert_eq!(diary::wait_for_lines(1), ["db stops"]);
        assert!(!is_listed());
        open_gate("stop");
        shutdown.wait().succeeds();
        assert_eq!(diary::take(2), ["db stops", "proxy stops"]);
        assert_eq!((volume::mounts(), volume::loop_files()), (vec![], vec![]));
        assert_eq!(server.wait_for_alloc("db", "pending"), alloc);
        server.wait_for_claims("data", 1);

        node.restart();
        diary::take(2);
        assert_eq!(server.wait_for_alloc("db", "running"), alloc);
        let task = server.wait_for_task(&alloc, "db", |task| task["State"] == "running");
        assert_eq!((&task["Restarts"], &task["Failed"]), (&json!(0), &json!(false)));
        let file = std::fs::read_to_string(volume::target_of(&alloc).join("file"));
        assert_eq!(file.unwrap(), "flushed\nsaved\n");
        server.wait_for_task(&alloc, "flush", |task| task["State"] == "pending");
        wait_until("the service is listed again", is_listed);
    });
}

#[test]
fn a_host_that_is_its_own_server_runs_a_prestop_task_at_each_shutdown_and_at_the_end() {
    isolated(|| {
        let mut agent = Agent::both().start();
        let job = Job::service("db", noting("db", "USR1", "true"));
        agent.submit(&job.task(prestop(&diary::note("flushes"))).no_retries());
        let alloc = agent.wait_for_alloc("db", "running");
        for _ in 0..2 {
            assert_eq!(diary::take(1), ["db starts"]);
            agent.terminate();
            agent.recover("shutdown").wait().succeeds();
            assert_eq!(diary::take(2), ["flushes", "db stops"]);
            agent.restart();
        }
        assert_eq!(diary::take(1), ["db starts"]);
        assert_eq!(agent.wait_for_alloc("db", "running"), alloc);
        agent.cli(&["job", "stop", "-detach", "db"]).succeeds();
        assert_eq!(diary::take(2), ["flushes", "db stops"]);
    });
}

#[test]
fn a_shutdown_needs_neither_a_server_nor_its_ports() {
    isolated(|| {
        let mut agent = Agent::both().start();
        agent.submit(&Job::batch("work", noting("work", "USR1", "true")).no_retries());
        let alloc = agent.wait_for_alloc("work", "running");
        diary::take(1);
        agent.terminate();

        let port = TcpListener::bind(("127.0.0.1", agent.port)).unwrap();
        agent.recover("shutdown").wait().succeeds();
        assert_eq!(diary::take(1), ["work stops"]);
        drop(port);

        agent.restart();
        assert_eq!(diary::take(1), ["work starts"]);
        assert_eq!(agent.wait_for_alloc("work", "running"), alloc);
    });
}

#[test]
fn an_agent_is_ready_with_no_server_and_keeps_its_managers_socket_from_tasks() {
    isolated(|| {
        let path = scratch().join("notify");
        let manager = UnixDatagram::bind(&path).unwrap();
        manager.set_read_timeout(Some(PATIENCE)).unwrap();
        let hear = || {
            let mut message = [0; 256];
            let length = manager.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..length]).lines().next().unwrap().to_owned()
        };
        let mut server = Agent::server().start();
        server.terminate();
        let node = Agent::client_of(&server).env("NOTIFY_SOCKET", path.to_str().unwrap());
        let mut node = node.env("INVOCATION_ID", "1").env("OTHER", "kept").spawn();
        assert_eq!(hear(), "READY=1");
        node.process.signal(Signal::HUP);
        assert_eq!([hear(), hear()], ["RELOADING=1", "READY=1"]);

        server.restart();
        let script = diary::note("$NOTIFY_SOCKET$INVOCATION_ID$OTHER");
        server.submit(&Job::batch("env", Task::shell(&script)));
        assert_eq!(diary::take(1), ["kept"]);
        node.terminate();
        assert_eq!(hear(), "STOPPING=1");
    });
}
